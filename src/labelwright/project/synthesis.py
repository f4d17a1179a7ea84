"""The verb that renders labelled pages."""

import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path

from labelwright.project.base import Base, PathLike, optional_path
from labelwright.project.tables import only_for
from labelwright.store.workspace import SETTINGS_NAME, open_workspace
from labelwright.synth.page import USUAL_MARGIN
from labelwright.workflows.classes import Names
from labelwright.workflows.rows.contents import is_table_project
from labelwright.workflows.synthetic.preparing import SynthOptions
from labelwright.workflows.synthetic.rendering import SynthResult, synth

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
            *(pages, seed, classes),
            [Path(place).expanduser() for place in _several(corpus)],
            _several(fonts),
            {field: Path(file).expanduser() for field, file in (values or {}).items()},
            *(layouts, degradations, optional_path(like), dpi, margin, name, format, overwrite),
        )
        folder = None if out is None else Path(out).expanduser().resolve()
        is_alone = folder and not (self.folder / SETTINGS_NAME).is_file()
        opened = open_workspace(self.folder, "read" if folder else "create")
        with nullcontext() if is_alone else opened as workspace:
            only_for("boxes", synth=bool(workspace and not folder and is_table_project(workspace)))
            return synth(workspace, folder, options, self._progress)


def _several(places: Places) -> list[str]:
    return [os.fspath(p) for p in ([places] if isinstance(places, str | os.PathLike) else places)]
