"""`init`: start a project, or change its classes."""

from dataclasses import dataclass
from pathlib import Path

from labelwright.annotations.classes import look_for, replace_ontology
from labelwright.core.display import Displayable
from labelwright.core.errors import LabelwrightError, check_choice
from labelwright.core.files import as_text
from labelwright.core.requests import Names
from labelwright.store.settings_file import read_classes, read_sources
from labelwright.store.workspace import Workspace

_TEMPLATES = Path(__file__).with_name("templates")


@dataclass(frozen=True)
class InitResult(Displayable):
    """The project that `init` started or changed, and its classes."""

    project: str
    settings: str
    classes: list[str]
    ontology_version: int


def template_names() -> list[str]:
    """The names of the bundled templates."""
    return sorted(path.stem for path in _TEMPLATES.glob("*.yaml"))


def init(
    workspace: Workspace, classes: Names | None, ontology: Path | None, template: str | None
) -> InitResult:
    """Set the project's classes from a list, an ontology file or a template, and save them."""
    if ontology and template:
        raise LabelwrightError("Give --ontology or --template, not both.")
    if template:
        check_choice("template", template, template_names())
        ontology = _TEMPLATES / f"{template}.yaml"
    if ontology:
        replace_ontology(workspace, read_classes(ontology))
        for key, sources in read_sources(ontology).items() if template else ():
            _add_sources(workspace, key, sources)
    if classes is not None:
        look_for(workspace, classes)
    current = workspace.ontology()
    workspace.save_settings()
    return InitResult(
        project=as_text(workspace.root),
        settings=as_text(workspace.file.path),
        classes=current.names,
        ontology_version=current.version if current.classes else 0,
    )


def _add_sources(workspace: Workspace, key: str, sources: object) -> None:
    before = getattr(workspace.file.settings, key)
    workspace.file.change({key: sources})
    if before and before != getattr(workspace.file.settings, key):
        raise LabelwrightError(
            f"{workspace.file.path} has `{key}`, which this template would replace. "
            "Start it in another folder with --project, and copy what you need."
        )
