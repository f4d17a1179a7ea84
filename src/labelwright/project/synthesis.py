"""The verb that renders labelled pages."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path

from labelwright import verbs
from labelwright.core.errors import LabelwrightError
from labelwright.core.files import on_disk
from labelwright.core.requests import Names
from labelwright.project.base import Base, PathLike, optional_path
from labelwright.store.workspace import SETTINGS_NAME, open_workspace
from labelwright.synth.page import USUAL_MARGIN

Places = PathLike | Sequence[PathLike]


class Synthesis(Base):
    def synth(
        self,
        out: PathLike | None = None,
        *,
        pages: int = 200,
        seed: int = 0,
        classes: Names | None = None,
        corpus: Places = (),
        fonts: Places = (),
        values: Mapping[str, PathLike] | None = None,
        layouts: Names | None = None,
        degradations: Names | None = None,
        like: PathLike | None = None,
        dpi: int | None = None,
        margin: float = USUAL_MARGIN,
        name: str | None = None,
        format: str | None = None,
        overwrite: bool = False,
    ) -> verbs.SynthResult:
        """Render labelled pages for `train`, or into the folder `out`, which needs no project.

        `values` gives fields of your own: for each class, a file with one text a line.
        """
        options = verbs.SynthOptions(
            pages,
            seed,
            classes,
            [Path(place).expanduser() for place in _several(corpus)],
            _several(fonts),
            {field: Path(file).expanduser() for field, file in (values or {}).items()},
            layouts,
            degradations,
            optional_path(like),
            dpi,
            margin,
            name,
            format,
            overwrite,
        )
        if out is None:
            with open_workspace(self.folder, "create") as workspace:
                if verbs.is_table_project(workspace):
                    raise LabelwrightError("This project holds rows. Give synth a folder as OUT.")
                return verbs.into_project(workspace, options, self._progress)
        has_project = (self.folder / SETTINGS_NAME).is_file()
        with open_workspace(self.folder, "read") if has_project else nullcontext() as project:
            return verbs.into_folder(
                project, on_disk(Path(out).expanduser(), "a set"), options, self._progress
            )


def _several(places: Places) -> list[str]:
    return [os.fspath(p) for p in ([places] if isinstance(places, str | os.PathLike) else places)]
