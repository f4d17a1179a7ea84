"""Tasks: named sets of classes, such as `vehicles`, that datasets and labellers serve."""

from labelwright.core.ontology import Ontology
from labelwright.store.labellers import Labeller, best_first
from labelwright.store.workspace import Workspace


def task_classes(workspace: Workspace, ontology: Ontology) -> dict[str, list[str]]:
    """Each task's classes: those that its training datasets cover, or else its labellers."""
    spelled: dict[str, list[str]] = {}
    for stored in workspace.datasets.all("human", "machine"):
        spelled.setdefault(stored.record.task, []).extend(stored.record.covers)
    for labeller in workspace.labellers.ranked():
        spelled.setdefault(labeller.task, list(labeller.classes))
    return {
        task: list(dict.fromkeys(c.name for name in names for c in ontology.targets_under(name)))
        for task, names in spelled.items()
    }


def task_of(name: str, tasks: dict[str, list[str]]) -> str:
    """The narrowest task with this class. A class in no task is a task of its own."""
    holding = [task for task, classes in tasks.items() if name in classes]
    return min(holding, key=lambda task: len(tasks[task]), default=name)


def best_labellers(workspace: Workspace, ontology: Ontology) -> dict[str, Labeller]:
    """For each class that has a labeller: the best on gold, or else the newest."""
    able: dict[str, list[Labeller]] = {}
    for labeller in workspace.labellers.all():
        for entry in filter(None, map(ontology.find, labeller.classes)):
            able.setdefault(entry.name, []).append(labeller)
    return {name: best_first(own, name)[0] for name, own in able.items()}
