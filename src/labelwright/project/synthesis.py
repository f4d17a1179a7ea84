"""The verb that renders labelled pages."""

import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path

from labelwright.core.errors import LabelwrightError
from labelwright.project.base import Base, PathLike, optional_path
from labelwright.store.workspace import SETTINGS_NAME, open_workspace
from labelwright.synth.page import USUAL_MARGIN
from labelwright.workflows.classes import Names
from labelwright.workflows.rows.contents import is_table_project
from labelwright.workflows.synthetic.preparing import SynthOptions
from labelwright.workflows.synthetic.rendering import SynthResult, into_folder, into_project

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
    ) -> SynthResult:
        """Render labelled pages for `train`, or into the folder `out`, which needs no project.

        `values` gives fields of your own: for each class, a file with one text a line.
        """
        options = SynthOptions(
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
                if is_table_project(workspace):
                    raise LabelwrightError("This project holds rows. Give synth a folder as OUT.")
                return into_project(workspace, options, self._progress)
        has_project = (self.folder / SETTINGS_NAME).is_file()
        with open_workspace(self.folder, "read") if has_project else nullcontext() as project:
            return into_folder(project, Path(out).expanduser().resolve(), options, self._progress)


def _several(places: Places) -> list[str]:
    return [os.fspath(p) for p in ([places] if isinstance(places, str | os.PathLike) else places)]
