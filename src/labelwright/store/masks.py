"""The masks that a segmenter made for the current boxes, and the styles that it drew them in.

They are one file, which is replaced whole. It can be deleted: `segment` makes it again.
"""

import json
import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import polars as pl

from labelwright.core.boxes import CORNER_SCHEMA, CORNERS
from labelwright.core.files import replacing

BOX_KEY = ("item", *CORNERS)
"""The columns that tell which box a mask belongs to."""
MACHINE_MASKS = pl.Schema(
    {
        "item": pl.String(),
        **CORNER_SCHEMA,
        # Null where nothing fitted the box.
        "mask": pl.String(),
        "quality": pl.Float32(),
        # A fingerprint of the model and the style.
        "maker": pl.String(),
    }
)
MASKS_FILE = "masks.parquet"
# Small groups, sorted by item, let one image's masks be read without the rest.
_ROWS_A_GROUP = 2_000
_DAMAGE = (OSError, pl.exceptions.PolarsError)


class MachineMasks:
    """The stored machine masks of a project or a snapshot. A damaged file counts as empty."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / MASKS_FILE

    def stamp(self) -> str | None:
        """A text that changes whenever the masks do; None if there are none."""
        with suppress(OSError):
            status = self._path.stat()
            return f"{status.st_size}-{status.st_mtime_ns}"
        return None

    def read(self, items: pl.Series | None = None) -> pl.DataFrame:
        """MACHINE_MASKS, of these items or of all."""
        with suppress(*_DAMAGE):
            rows = pl.scan_parquet(self._path, glob=False)
            if items is not None:
                rows = rows.filter(pl.col("item").is_in(items.implode()))
            return rows.collect()
        return MACHINE_MASKS.to_frame()

    def styles(self) -> dict[str, Any]:
        """The fields of each class's learned style."""
        with suppress(*_DAMAGE), self._path.open("rb") as file:
            return dict(json.loads(pl.read_parquet_metadata(file)["styles"]))
        return {}

    def write(self, masks: pl.DataFrame, styles: Mapping[str, Any]) -> None:
        """Replace the masks, unless they are the same."""
        masks = masks.select(MACHINE_MASKS.names()).unique(BOX_KEY, keep="first").sort(BOX_KEY)
        if not (masks.equals(self.read()) and styles == self.styles()):
            with replacing(self._path) as draft:
                details = {"styles": json.dumps(styles)}
                masks.write_parquet(draft, row_group_size=_ROWS_A_GROUP, metadata=details)

    def copy_to(self, folder: Path) -> None:
        """Keep the masks as they are now in another folder, by a link where the disk has them."""
        if self._path.is_file():
            try:
                os.link(self._path, folder / MASKS_FILE)
            except OSError:
                shutil.copyfile(self._path, folder / MASKS_FILE)
