"""Build the web app for browser tests, and open it as a reviewer."""

import subprocess
from pathlib import Path
from urllib.parse import urlsplit

from filelock import FileLock

WEB = Path(__file__).parents[1] / "web"
PAGE = WEB.parent / "src" / "labelwright" / "review" / "bundle" / "index.html"


def build_if_stale():
    sources = [*WEB.glob("*.js*"), WEB / "index.html", *(WEB / "src").rglob("*.*")]
    newest = max(file.stat().st_mtime for file in sources if not file.name.endswith(".d.ts"))
    with FileLock(WEB / ".build.lock"):
        if not PAGE.is_file() or PAGE.stat().st_mtime < newest:
            subprocess.run(["npm", "run", "--silent", "build"], cwd=WEB, check=True)


def visit(page, url, address="/home", reviewer="first"):
    """Open a page of the server at `url`. With `reviewer=None`, the app doesn't know a name."""
    server = urlsplit(url)
    if reviewer:
        page.add_init_script(f"sessionStorage.reviewer ??= {reviewer!r}")
    page.goto(f"http://{server.netloc}{address}{'&' if '?' in address else '?'}{server.query}")
