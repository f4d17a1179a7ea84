"""Match the classes that pages are rendered with to the project's own."""

from collections.abc import Sequence

from labelwright.core.ontology import Ontology, name_key
from labelwright.store.workspace import Workspace

_SYNONYMS = {"word": ("words", "text"), "date": ("dates",), "amount": ("price",)}


def rendered_as(spelling: str, renderable: Sequence[str], ontology: Ontology) -> str | None:
    """Which of `renderable` a class stands for, by its name, an alias or a common synonym."""
    entry = ontology.find(spelling)
    keys = [name_key(name) for name in (spelling, *((entry.name, *entry.aliases) if entry else ()))]
    known = {name_key(other): own for own in renderable for other in _SYNONYMS.get(own, ())}
    known |= {name_key(own): own for own in renderable}
    return next((known[key] for key in keys if key in known), None)


def project_spellings(workspace: Workspace, rendered: Sequence[str]) -> dict[str, str]:
    """What the ontology, or else a gold dataset, calls each rendered class."""
    ontology, spellings = workspace.ontology(), {}
    gold = [name for stored in workspace.datasets.all("gold") for name in stored.record.covers]
    for name in reversed([*ontology.names, *gold]):
        if own := rendered_as(name, rendered, ontology):
            spellings[own] = name
    return {own: spellings.get(own, own) for own in rendered}
