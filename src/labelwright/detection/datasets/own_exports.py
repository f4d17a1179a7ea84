"""Recognise a model's labels in one of our own exports, whose format may not mark them."""

import json
from collections.abc import Iterable
from pathlib import Path

from labelwright import formats
from labelwright.core.dataset import BoxDataset
from labelwright.core.errors import LabelwrightError, listed
from labelwright.core.files import EXPORT_MANIFEST, as_text
from labelwright.formats.survey import Survey

# As deep as `labels/train/a.txt` lies in an export.
_DEPTH = 3
_LABEL_SUFFIXES = (".txt", ".xml", ".json", ".csv")
# A ZIP keeps times to two seconds, and a copy writes its files one after another.
_SLACK_SECONDS = 2


def kind_of(path: Path, read: formats.Imported, asked: str | None, notes: list[str]) -> str | None:
    """The kind of a dataset: as `asked`, or else `machine` for an export with a model's boxes."""
    files = (folder / EXPORT_MANIFEST for folder in (path, *path.parents[:_DEPTH]))
    manifest = next(filter(Path.is_file, files), None)
    if manifest is None or asked == "machine" or formats.get(read.format).keeps_details:
        return asked
    shares = _machine_shares(manifest, read.dataset)
    if not any(shares.values()):
        return asked
    by_model = listed((f"{name} {share:.0%}" for name, share in shares.items() if share), 5)
    fact = f"was exported with a model's boxes ({by_model})"
    if asked is not None:
        notes.append(f"{as_text(path.name)} {fact}, which count as {asked} labels from here on.")
        return asked
    if edited := _first_newer(Survey(path).files(*_LABEL_SUFFIXES), manifest):
        raise LabelwrightError(
            f"{path} {fact}, and {edited.name} has changed since. If people have checked every "
            "image, add it with --as human; if not, with --as machine."
        )
    notes.append(
        f"{as_text(path.name)} {fact}, which {read.format} does not mark, so it was added as "
        "machine labels. If people have checked every image, add it with --as human --replace."
    )
    return "machine"


def _machine_shares(manifest: Path, dataset: BoxDataset) -> dict[str, float]:
    """For each class that has boxes here, the share of the export's that a model drew."""
    try:
        shares = json.loads(manifest.read_bytes())["machine_share"]
        boxed = set(dataset.boxes["class"].unique())
        # Labels without their class list go by number, so any class may be among them.
        is_named = not boxed.isdisjoint(shares)
        return {n: float(share or 0) for n, share in shares.items() if n in boxed or not is_named}
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return {}  # `synth` and `review --send` write manifests of their own.


def _first_newer(files: Iterable[Path], manifest: Path) -> Path | None:
    written = manifest.stat().st_mtime + _SLACK_SECONDS
    return next((file for file in files if file.stat().st_mtime > written), None)
