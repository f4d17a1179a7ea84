"""Build the web app for browser tests, and open it as a reviewer."""

from urllib.parse import urlsplit

from filelock import FileLock

from web import bundle


def build_if_stale():
    with FileLock(bundle.WEB / ".build.lock"):
        bundle.build_in_place()


def visit(page, url, address="/home", reviewer="first"):
    """Open a page of the server at `url`. With `reviewer=None`, the app doesn't know a name."""
    server = urlsplit(url)
    if reviewer:
        page.add_init_script(f"sessionStorage.reviewer ??= {reviewer!r}")
    page.goto(f"http://{server.netloc}{address}{'&' if '?' in address else '?'}{server.query}")
