"""Label Studio's JSON, JSON-MIN and CSV exports. Coordinates are percentages of the image."""

from labelwright.formats.builtin.label_studio import csv_reader, reader, writer
from labelwright.formats.registry import Format

LABEL_STUDIO = Format(
    recognise=reader.recognise,
    read=reader.read,
    write=writer.write,
    keeps_ignore=True,
    keeps_masks=True,
    keeps_columns=("obb", "keypoints", "attributes"),
    only_rectangles=True,
    units="fractions",
)
LABEL_STUDIO_CSV = Format(recognise=csv_reader.recognise, read=csv_reader.read)
