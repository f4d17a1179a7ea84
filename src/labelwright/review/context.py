"""What the routes of one server share."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import InitVar, dataclass, field
from pathlib import Path
from typing import Annotated, Any, TypeVar

from fastapi import Depends, Request

from labelwright.review.folders import Folders
from labelwright.review.jobs import Jobs
from labelwright.review.learning import Learner
from labelwright.store.workspace import SETTINGS_NAME, Workspace, open_workspace

Shared = TypeVar("Shared")


@dataclass
class AppContext:
    """The project that a server shows, how it was started, and its long-lived objects."""

    root: Path
    project_type: Callable[..., Any]
    """`Project`, whose verbs the app calls. It is handed in, as it lies in the layer above."""
    folders: Folders
    blind: bool = False
    learn: InitVar[bool] = True
    jobs: Jobs = field(default_factory=Jobs)
    _shared: dict[object, Any] = field(default_factory=dict)
    _locks: dict[object, threading.Lock] = field(default_factory=dict)

    def __post_init__(self, learn: bool) -> None:
        self.learner = Learner(self.root, self.jobs, self.project_type, learn)

    @property
    def has_project(self) -> bool:
        """Whether the folder holds a project yet. The app can start one."""
        return (self.root / SETTINGS_NAME).is_file()

    def opened(self) -> AbstractContextManager[Workspace]:
        """The project, without its lock, on a connection of its own."""
        return open_workspace(self.root, "read")

    def shared(self, make: Callable[["AppContext"], Shared]) -> Shared:
        """The server's one object of a kind, which `make` builds when it is first needed."""
        with self._locks.setdefault(make, threading.Lock()):
            if make not in self._shared:
                self._shared[make] = make(self)
            return self._shared[make]


async def _context_of(request: Request) -> AppContext:
    return request.app.state.context


Context = Annotated[AppContext, Depends(_context_of)]
"""The type of a route's parameter that receives the server's context."""
