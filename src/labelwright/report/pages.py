"""Fill a template. Every value is escaped, so users' text stays text."""

import base64
import re
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

from labelwright.core.files import replacing

REPORT_NAME = "labelwright-report.html"
_KEY = re.compile(rb'<meta name="labels" content="(\w*)">')
_OUT_OF_DATE = b'id="out-of-date"'


def render(template: str, **values: Any) -> str:
    """A template's HTML with these values."""
    return str(_environment().get_template(template).render(**values))


def write_page(template: str, path: Path, **values: Any) -> Path:
    """Write a page from a template, whole or not at all."""
    from labelwright.report import charts

    written = datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
    page = render(template, charts=charts, written=written, **values)
    with replacing(path, durable=False) as draft:
        draft.write_text(page, "utf-8")
    return path


@cache
def _environment() -> Any:
    """It keeps the compiled templates: compiling one takes longer than filling it."""
    # Imported here, as commands that write no page also use this module.
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["count"] = "{:,}".format
    environment.filters["share"] = lambda value: "n/a" if value is None else f"{value:.2f}"
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    return environment


def shows(path: Path, key: str) -> bool:
    """Whether a report shows the labels that have this fingerprint."""
    with path.open("rb") as file:
        found = _KEY.search(file.read(2048))
    return bool(found and found[1] == key.encode())


def mark_out_of_date(path: Path) -> None:
    """Show a report's warning that the labels have changed since it was written."""
    page = path.read_bytes()
    marked = page.replace(_OUT_OF_DATE + b" hidden", _OUT_OF_DATE, 1)
    if marked != page:
        with replacing(path, durable=False) as draft:
            draft.write_bytes(_KEY.sub(b"", marked, 1))
