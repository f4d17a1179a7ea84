"""The web app: its page, and the routes that the page calls."""

import json
import pkgutil
import secrets
import sqlite3
from importlib import import_module
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse, PlainTextResponse
from fastapi.staticfiles import StaticFiles

from labelwright.core.errors import LabelwrightError, one_line
from labelwright.review import pixels, routes
from labelwright.review.context import AppContext
from labelwright.review.guard import Guard, content_policy

BUNDLE = Path(__file__).with_name("bundle")
NO_BUNDLE = (
    f"The web app is missing from {BUNDLE}. It is built when Labelwright is installed, so install "
    "it again. In a checkout, `npm ci && npm run build` in web/ builds it too."
)


def make_app(context: AppContext, token: str) -> FastAPI:
    """The web app for a project, which answers only to requests that carry `token`."""
    app = _api()
    app.state.context = context
    app.add_middleware(Guard, token=token)
    for fault in (LabelwrightError, RequestValidationError, sqlite3.OperationalError):
        app.add_exception_handler(fault, _explain)
    app.mount("/assets", StaticFiles(directory=BUNDLE / "assets", check_dir=False))
    app.add_route("/{address:path}", _page)
    return app


def schema() -> str:
    """The routes' OpenAPI schema as JSON, from which the client's types are generated."""
    return json.dumps(_api().openapi())


def _api() -> FastAPI:
    app = FastAPI(title="Labelwright", openapi_url=None)
    for module in pkgutil.iter_modules(routes.__path__):
        app.include_router(import_module(f"{routes.__name__}.{module.name}").router)
    return app


def _page(request: Request) -> Response:
    """The page, which is the same at every address, since it picks the view itself."""
    if request.scope["path"].startswith("/api/"):
        return JSONResponse({"error": "There is no such route."}, 404)
    if not (file := BUNDLE / "index.html").is_file():
        return PlainTextResponse(NO_BUNDLE, 503)
    nonce = secrets.token_urlsafe(16)
    return HTMLResponse(
        file.read_text("utf-8").replace("STYLE_NONCE", nonce),
        headers={"Content-Security-Policy": content_policy(nonce)},
    )


def _explain(request: Request, error: Exception) -> JSONResponse:
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        return JSONResponse({"error": f"{'.'.join(map(str, first['loc']))}: {first['msg']}"}, 422)
    # A locked or full database may recover, so the page is told to try again.
    codes = {pixels.NotServed: 404, sqlite3.OperationalError: 503}
    status = getattr(error, "http_status", None) or codes.get(type(error), 400)
    return JSONResponse({"error": one_line(error)}, status)
