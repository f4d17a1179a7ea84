"""Seeded fuzzing: damage sound files, and expect either a sound result or a clear error."""

import random
import re
import shutil
from contextlib import suppress

import polars as pl

from labelwright import LabelwrightError, formats
from labelwright.core.dataset import BOXES, IMAGES, BoxDataset
from labelwright.formats.tables.reading import read_table
from labelwright.store.settings_file import SettingsFile
from tests.formats.builders import lay_out

_TOKEN = re.compile(rb'"[^"\n]*"|-?\d+\.?\d*|\w+|\[[^\[\]]*\]|\{[^{}]*\}|<[^<>]*>')
_ODD = (
    *(b"", b"null", b"true", b"[]", b"{}", b'""', b"[[]]", b"[null]", b'{"a":1}', b'"\\ud800"'),
    *(b"0", b"-1", b"0.5", b"1e999", b"NaN", b"2147483648", b"9" * 30, b"1e30", b"1,5", b"1_0"),
    *(
        b'"',
        b",",
        b";",
        b"\n",
        b"\0",
        b"\xff",
        "猫²".encode(),
        b"../..",
        b"<a>",
        b"&",
        b"*a",
        b"!!x",
    ),
)
_OTHERS = {
    "table.csv": 'id,text,label\n1,"a, b",spam\n2,c,\n3,d,ham\n',
    "table.jsonl": '{"id": 1, "text": "a", "tags": [1, 2]}\n{"id": 2, "label": {"a": 0.5}}\n',
    "labelwright.yaml": (
        "classes:\n  - date\n  - {name: car, id: 3, parent: vehicle, aliases: [van]}\n"
        "policy: {threshold: {car: 0.3}, accept: 0.7}\ntiling: {size: 640}\n"
        "regions:\n  - {name: iso, label: date, pattern: '\\d{4}-\\d\\d'}\n"
    ),
    "a.txt": "imagesource:x\ngsd:0.1\n10 10 30 10 30 30 10 30 cat 0\n",
    "boxes.csv": "filename,width,height,class,xmin,ymin,xmax,ymax\na.jpg,100,50,cat,1,2,30,40\n",
    "open.csv": "ImageID,LabelName,XMin,XMax,YMin,YMax,IsGroupOf\na,cat,0.1,0.5,0.1,0.5,0\n",
    "create.json": (
        '[{"image": "a.jpg", "annotations": [{"label": "cat", '
        '"coordinates": {"x": 20, "y": 20, "width": 10, "height": 10}}]}]'
    ),
    "bare.csv": "cat,10,20,50,20,a.jpg,100,50\ndog,1,2,5,2,a.jpg,100,50\n",
    "via.json": (
        '{"a": {"filename": "a.jpg", "file_attributes": {"k": "v"}, "regions": [{'
        '"shape_attributes": {"name": "circle", "cx": 9, "cy": 9, "r": 5}, '
        '"region_attributes": {"label": {"cat": true}, "score": "0.5"}}]}}'
    ),
    "via3.json": (
        '{"attribute": {"1": {"aname": "k", "options": {"0": "cat"}}}, '
        '"file": {"1": {"fname": "a.jpg"}}, "view": {"1": {"fid_list": [1]}}, '
        '"metadata": {"x": {"vid": 1, "z": [], "xy": [9, 1, 5, 5, 1, 9, 5], "av": {"1": "0"}}}}'
    ),
    "vott.json": (
        '{"tags": [{"name": "cat"}], "assets": {"1": {"asset": {"name": "a.jpg"}, "regions": '
        '[{"type": "POLYGON", "tags": ["cat"], "points": [{"x": 1, "y": 2}, {"x": 8, "y": 9}]}]}}}'
    ),
    "studio.csv": (
        'annotator,id,image,label\n1,1,a.jpg,"[{""x"": 1, ""y"": 2, ""width"": 3, '
        '""height"": 4, ""rectanglelabels"": [""cat""]}]"\n'
    ),
    "a.xml": (
        "<annotation><object><name>cat</name><type>bounding_box</type>"
        "<attributes>rotation=30</attributes><polygon><pt><x>1</x><y>2</y></pt>"
        "<pt><x>8</x><y>9</y></pt></polygon></object></annotation>"
    ),
}
_ONLY_READ = {
    "bare.csv": "makesense",
    "via.json": "via",
    "via3.json": "via",
    "vott.json": "vott",
    "studio.csv": "label-studio-csv",
    "a.xml": "labelme-xml",
    "a.txt": "dota",
    "boxes.csv": "tensorflow-csv",
    "open.csv": "open-images",
    "create.json": "createml",
}
TARGETS = [*formats.names(writable=True), *_OTHERS]


def damaged(content, chance):
    for _ in range(chance.choice((1, 1, 2, 4))):
        tokens = list(_TOKEN.finditer(content))
        at, kind = chance.randrange(len(content) + 1), chance.random()
        if tokens and kind < 0.8:
            token = chance.choice(tokens)
            new = chance.choice(_ODD) if kind < 0.65 else chance.choice(tokens)[0]
            content = content[: token.start()] + new + content[token.end() :]
        elif kind < 0.95:
            content = content[:at] + chance.randbytes(1) + content[at + chance.randrange(9) :]
        else:
            content = content[:at]
    return content


def fuzz(target, folder, seeds):
    """Raises at the first seed that ends in anything but a result or a `LabelwrightError`."""
    files, read = _sound_files(target, folder)
    read()
    for seed in seeds:
        chance = random.Random(f"{target} {seed}")
        file = chance.choice(files)
        sound = file.read_bytes()
        file.write_bytes(damaged(sound, chance))
        try:
            with suppress(LabelwrightError):
                read(skip_bad=seed % 2 == 0)
        except BaseException as error:
            error.add_note(f"{target}, seed {seed}, {file.name}: {file.read_bytes()[:2000]!r}")
            raise
        finally:
            file.write_bytes(sound)


def _sound_files(target, folder):
    shutil.rmtree(folder, ignore_errors=True)
    if target not in _OTHERS:
        out = folder / "out"
        out.mkdir(parents=True)
        formats.write(
            _dataset(lay_out(folder, {"a.jpg": (100, 50), "b.jpg": (100, 50)})), out, target
        )
        others = (".jpg", ".png")
        files = sorted(f for f in out.rglob("*") if f.is_file() and f.suffix not in others)
        return files, lambda **options: _check(formats.read(out, target, **options).dataset)
    file = lay_out(folder, {target: _OTHERS[target]}) / target
    if format := _ONLY_READ.get(target):
        return [file], lambda **options: _check(formats.read(file, format, **options).dataset)
    return [file], lambda **_: (SettingsFile if file.suffix == ".yaml" else read_table)(file)


def _dataset(folder):
    images = {"name": ["a.jpg", "b.jpg"], "width": [100] * 2, "height": [50] * 2, "frame": [1, 2]}
    images |= {"path": [str(folder / name) for name in images["name"]], "sequence": ["s"] * 2}
    boxes = {"image": [0, 0, 1], "class": ["cat", "dog", "cat"], "track": [1, 2, 1]}
    boxes |= {"x1": [10, 40, 12], "y1": [10] * 3, "x2": [30, 70, 32], "y2": [30] * 3}
    boxes |= {"mask": ["[[10, 10, 30, 10, 30, 30]]", None, None], "ignore": [False, True, False]}
    boxes |= {"box3d": [[1.5, 1.6, 4.0, 0.0, 1.0, 10.0, 0.1]] * 3}
    return BoxDataset.build(["cat", "dog"], images | {"split": ["train"] * 2}, boxes)


def _check(dataset):
    assert (dataset.images.schema, dataset.boxes.schema) == (IMAGES, BOXES)
    sound = pl.all_horizontal(
        pl.col("image").is_between(0, dataset.images.height - 1),
        pl.col("class").is_in(dataset.classes).fill_null(pl.col("ignore")),
        pl.col("x1").is_between(0, pl.col("x2")) & pl.col("y1").is_between(0, pl.col("y2")),
    )
    assert dataset.boxes.select(sound.fill_null(False).all()).item()
