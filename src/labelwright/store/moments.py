"""Moments in a project's history, and the project as it stood at one."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace

from labelwright.core.items import fingerprint
from labelwright.store import census
from labelwright.store.database import connect
from labelwright.store.workspace import Workspace


@dataclass(frozen=True)
class Moment:
    """A point in a project's history. Nothing is overwritten, so a few numbers name it."""

    run: int | None
    """The latest run of `label`."""
    datasets: tuple[int, ...]
    """The ids of the datasets in use, or of the tables in a project of rows."""
    answer: int
    """The id of the last answer or undo; 0 before the first."""
    row_state: int = 0
    """In a project of rows, the id of the record of which row is which."""
    action: int = 0
    """The id of the last bulk action, such as an exclusion, or of its undo."""


def now(workspace: Workspace) -> Moment:
    """The project's present moment."""
    run, execute = workspace.runs.latest(), workspace.connection.execute
    in_use = execute(
        """SELECT id FROM datasets WHERE NOT removed
        UNION ALL SELECT id FROM row_tables WHERE NOT removed ORDER BY id"""
    )
    datasets = tuple(number for (number,) in in_use)
    (row_state,) = execute("SELECT coalesce(max(id), 0) FROM row_states").fetchone()
    answer, action = workspace.answers.version(), workspace.actions.version()
    return Moment(run.id if run else None, datasets, answer, row_state, action)


def state_of(workspace: Workspace, begun: Moment | None = None) -> str:
    """A fingerprint that changes with the project's labels, files, classes and queues.

    For a result that was `begun` earlier, it is one that later answers and runs do not match.
    """
    moment = now(workspace)
    if begun:
        moment = replace(begun, row_state=moment.row_state)
    files, classes = census.stamp(workspace.connection), workspace.ontology().names
    return fingerprint(repr(moment), files, classes, workspace.queues.count())


@contextmanager
def as_of(workspace: Workspace, moment: Moment) -> Iterator[Workspace]:
    """The project with the runs, datasets, answers and actions that it had then, to be read only.

    Its images, classes and settings are the present ones.
    """
    in_use = ", ".join(f"{number:d}" for number in moment.datasets)
    # SQLite looks a name up among the temporary tables first, so these hide the project's own.
    script = f"""
        CREATE TEMP VIEW runs AS SELECT * FROM main.runs
            WHERE purpose != 'label' OR id <= {moment.run or 0:d};
        CREATE TEMP VIEW answers AS SELECT * FROM main.answers WHERE id <= {moment.answer:d};
        CREATE TEMP VIEW standing AS SELECT * FROM answers WHERE undoes IS NULL
            AND NOT EXISTS (SELECT 1 FROM answers AS later WHERE later.undoes = answers.request);
        CREATE TEMP VIEW actions AS SELECT * FROM main.actions WHERE id <= {moment.action:d};
        CREATE TEMP TABLE row_states (id INTEGER PRIMARY KEY, folder TEXT, record TEXT);
        INSERT INTO row_states SELECT * FROM main.row_states WHERE id <= {moment.row_state:d};
    """
    for table in ("datasets", "row_tables"):
        script += f"""
            CREATE TEMP TABLE {table} AS SELECT * FROM main.{table};
            UPDATE {table} SET removed = id NOT IN ({in_use});
        """
    with closing(connect(workspace.data / "project.db")) as connection:
        connection.executescript(script)
        yield Workspace(workspace.root, connection)
