"""MOTChallenge: a folder for each sequence, with `gt/gt.txt`, `seqinfo.ini` and `img1/`."""

from labelwright.formats.builtin.mot.files import recognise
from labelwright.formats.builtin.mot.reader import read
from labelwright.formats.builtin.mot.writer import write
from labelwright.formats.registry import Format

MOT = Format(recognise=recognise, read=read, write=write, keeps_ignore=True, keeps_tracks=True)
