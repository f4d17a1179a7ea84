"""The server's routes."""

import sqlite3
from pathlib import Path
from typing import Annotated, Any

from fastapi import FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from pydantic import FiniteFloat
from pydantic_core import to_json

from labelwright.core.errors import LabelwrightError, one_line
from labelwright.review import pixels
from labelwright.review.guard import Guard
from labelwright.review.messages import Click, Next, Preview, Submission, Undo
from labelwright.review.service import ReviewService

STATIC = Path(__file__).with_name("static")
Window = Annotated[list[FiniteFloat] | None, Query(min_length=4, max_length=4)]


def make_app(service: ReviewService, token: str) -> FastAPI:
    """The web app: the page, and the routes that it calls with `token`."""
    app = FastAPI(openapi_url=None)
    app.add_middleware(Guard, token=token)
    app.mount("/static", StaticFiles(directory=STATIC))
    for fault in (LabelwrightError, RequestValidationError, sqlite3.OperationalError):
        app.add_exception_handler(fault, _explain)
    segmenter = pixels.Segmenter()

    @app.get("/")
    def page() -> FileResponse:
        return FileResponse(STATIC / "index.html")

    @app.get("/api/project")
    def project() -> dict[str, Any]:
        return service.describe()

    @app.get("/api/progress")
    def progress() -> dict[str, int]:
        return service.progress()

    @app.post("/api/next")
    def next_item(asked: Next) -> Response:
        return Response(to_json({"card": service.next_item(asked)}), media_type="application/json")

    @app.post("/api/tracks")
    def tracks(asked: Preview) -> Response:
        return Response(to_json(service.preview(asked)), media_type="application/json")

    @app.post("/api/answers")
    def answer(submission: Submission) -> dict[str, bool]:
        service.record(submission)
        return {"saved": True}

    @app.post("/api/undo")
    def undo(asked: Undo) -> dict[str, bool]:
        service.undo(asked)
        return {"saved": True}

    @app.post("/api/pick")
    def pick_more() -> dict[str, int]:
        return {"queued": service.pick_more()}

    @app.get("/api/picture")
    def image(item: str, window: Window = None) -> Response:
        path = service.image_file(item)
        if window:
            x1, y1, x2, y2 = window
            content, media_type = pixels.crop(path, item, (x1, y1, x2, y2))
        else:
            content, media_type = pixels.whole(path, item)
        # The page loads images ahead, and shows the browser's copy.
        headers = {"Cache-Control": "private, max-age=86400, immutable"}
        return Response(content, media_type=media_type, headers=headers)

    @app.post("/api/segment")
    def segment(click: Click) -> dict[str, list[list[float]]]:
        with service.opened() as workspace:
            return {"boxes": segmenter.boxes(workspace, click)}

    return app


def _explain(request: Request, error: Exception) -> JSONResponse:
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        return JSONResponse({"error": f"{'.'.join(map(str, first['loc']))}: {first['msg']}"}, 422)
    # A locked or full database may recover, so the page is told to try again.
    codes = {pixels.NotServed: 404, sqlite3.OperationalError: 503}
    return JSONResponse({"error": one_line(error)}, codes.get(type(error), 400))
