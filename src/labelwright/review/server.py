"""Run the review server on loopback, in the background."""

import os
import secrets
import socket
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

from labelwright.core.display import Displayable
from labelwright.core.errors import LabelwrightError
from labelwright.verbs.report import refresh_report

if TYPE_CHECKING:
    from labelwright.review.context import AppContext

# The same port each time lets the browser find the answers that it kept through a restart.
USUAL_PORT = 8765


@dataclass
class ReviewServer(Displayable):
    """A review server, which runs until `stop`, or the end of a `with` block or the program."""

    url: str
    waiting: int

    def start(self, context: "AppContext", listener: socket.socket, token: str) -> None:
        """Start serving the project in a background thread."""
        import uvicorn

        from labelwright.review.app import make_app
        from labelwright.review.routes.browse import start_browsing

        config = uvicorn.Config(
            make_app(context, token),
            log_level="warning",
            lifespan="off",
            ws="none",
            proxy_headers=False,
        )
        self._context, self._server = context, uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()
        context.learner.start()
        start_browsing(context)

    @property
    def is_running(self) -> bool:
        """Whether it still serves."""
        return self._thread.is_alive() and not self._server.should_exit

    def wait(self) -> None:
        """Block until the server has stopped."""
        # Polars' signal handler restarts a wait that has no time limit, so Ctrl+C would go unheard.
        while self._thread.is_alive():
            self._thread.join(0.2)

    def stop(self) -> None:
        """Stop serving, and wait until the open requests have finished."""
        from labelwright.review.routes.browse import stop_browsing

        self._server.should_exit = True
        self._context.learner.stop()
        self._context.jobs.close()
        self.wait()
        stop_browsing(self._context)
        refresh_report(self._context.root)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


_WITHOUT_A_PORT: dict[tuple[Path, bool], ReviewServer] = {}


def serve(context: "AppContext", port: int | None) -> ReviewServer:
    """Start a review server on loopback, with a new token in its address.

    Without a `port`, it replaces this program's earlier one for the project. A notebook's cell that
    is run again would otherwise leave a server that nothing can stop.
    """
    key = context.root, context.blind
    if port is None and (earlier := _WITHOUT_A_PORT.pop(key, None)) and earlier.is_running:
        earlier.stop()
    waiting = 0
    if context.has_project:
        with context.opened() as workspace:
            waiting = len(workspace.queues.waiting())
    listener, token = _listen(port), secrets.token_urlsafe(24)
    server = ReviewServer(f"http://127.0.0.1:{listener.getsockname()[1]}/?token={token}", waiting)
    try:
        server.start(context, listener, token)
    except BaseException:
        listener.close()
        raise
    if port is None:
        _WITHOUT_A_PORT[key] = server
    return server


def _listen(port: int | None) -> socket.socket:
    # asyncio turns off Nagle's algorithm, which holds replies for 40 ms, only if TCP is named.
    listener = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    if os.name == "posix":
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind(("127.0.0.1", USUAL_PORT if port is None else port))
    except (OSError, OverflowError) as error:
        listener.close()
        if port is None:
            return _listen(0)
        raise LabelwrightError(
            f"Cannot use port {port} ({error}). Choose another --port."
        ) from error
    listener.listen()
    return listener
