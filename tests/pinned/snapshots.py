"""What each scenario gives: labels, manifest, `--json` and exports, without prose or timings.

To alter them on purpose, run `python -m tests.pinned.snapshots` and read the diff.
"""

import json
import re
import tempfile
from pathlib import Path

import polars as pl
from pydantic_core import to_jsonable_python

from labelwright import Project
from tests import blobs
from tests.pinned import scenarios

PINNED = Path(__file__).parent / "outputs"
_PROSE = {"notes", "reason", "trained_on", "rule"}
# These follow the clock, the folder, or the versions of libraries.
_UNSTEADY = {
    *("sealed", "added", "seconds", "machine_seconds", "cache_bytes", "fingerprint", "revision"),
    *("sha256_prefixes", "item_ranges", "derived", "inputs", "libraries", "labelwright"),
    "items_digest",
}


def outputs_of(scenario, folder: Path) -> dict:
    project = Project(folder / "project")
    found = {"label": scenario(project, folder), "status": project.status()}
    manifest = max(project.folder.glob(".labelwright/runs/*/manifest.json"))
    found["manifest"] = json.loads(manifest.read_bytes())
    found["manifest"]["imports"] = found["manifest"].get("added")
    if scenario is scenarios.rows:
        found["labels"] = _lines(project.labels().sort("id"))
        found["export"] = project.export(folder / "out.csv")
        found["exported"] = _lines(pl.read_csv(folder / "out.csv"))
    else:
        labels = project.labels().sort("item", "label").drop("path")
        found["labels"] = _lines(labels.with_columns(pl.col("item").str.tail(6)))
        found["export"] = project.export(folder / "out", gaps="partial")
        coco = json.loads((folder / "out/annotations.json").read_bytes())
        found["exported"] = {key: coco[key] for key in ("categories", "images", "annotations")}
    if "tracking" in found["manifest"]:
        format = "kitti-tracking" if scenario is scenarios.lidar else "mot"
        project.export(folder / "tracks", format=format, pictures=False)
        (file,) = (*folder.glob("tracks/*/gt/gt.txt"), *folder.glob("tracks/label_02/*.txt"))
        separator = " " if scenario is scenarios.lidar else ","
        found["tracks"] = _lines(pl.read_csv(file, has_header=False, separator=separator))
    return _steady(to_jsonable_python(found), str(folder))


def _lines(table: pl.DataFrame) -> dict:
    return table.to_dict(as_series=False)


def _steady(value, folder: str):
    if isinstance(value, dict):
        kept = (key for key in value if key not in _PROSE | _UNSTEADY)
        return {key: _steady(value[key], folder) for key in kept}
    if isinstance(value, list):
        return [_steady(one, folder) for one in value]
    if isinstance(value, str):
        return value.replace(folder, "")
    return round(value, 4) if isinstance(value, float) else value


def _spelled(value, indent: str = "") -> str:
    """JSON with a line for each key near the top and for each record, so that a diff is short."""
    inner = indent + " "
    if isinstance(value, dict) and value and len(indent) < 2:
        lines = (f"{inner}{json.dumps(k)}: {_spelled(v, inner)}" for k, v in value.items())
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    return re.sub(r"(?<=\}), (?=\{)", f",\n{inner}", json.dumps(value))


def main() -> None:
    PINNED.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as name, blobs.installed(Path(name, "site")):
        for scenario in scenarios.ALL:
            (folder := Path(name, scenario.__name__).resolve()).mkdir()
            text = _spelled(outputs_of(scenario, folder))
            (PINNED / f"{scenario.__name__}.json").write_text(text + "\n")


if __name__ == "__main__":
    main()
