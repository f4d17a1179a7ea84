"""What changed in the labels between runs, and between versions of a labeller. It needs no gold."""

from dataclasses import replace

import numpy as np
import polars as pl

from labelwright.core.batch import FULL, Batch
from labelwright.detection.audit.results import Drift
from labelwright.detection.labels.batches import merged_classes, run_batch
from labelwright.methods.comparison import compare, narrowed
from labelwright.store.runs import Run
from labelwright.store.workspace import Workspace

_MOST_IMAGES = 2_000
_ANY = "any"


def drifts(workspace: Workspace, run: Run | None, against: Run | None) -> list[Drift]:
    """The drift of the run from `against` or the run before, and of each labeller's versions."""
    pairs: list[tuple[Run | None, Run]] = []
    if run:
        earlier = [one for one in workspace.runs.all("label") if one.id < run.id]
        pairs += [
            (against or next(reversed(earlier), None), run),
            (_other_version(earlier, run), run),
        ]
    fills = workspace.runs.all("fill")
    for name, latest in {one.manifest["labeller"]: one for one in fills}.items():
        own = [one for one in fills if one.manifest["labeller"] == name]
        pairs.append((_other_version(own, latest), latest))
    found = (_drift(workspace, before, after) for before, after in dict.fromkeys(pairs) if before)
    return [drift for drift in found if drift]


def _other_version(runs: list[Run], run: Run) -> Run | None:
    weights = run.sources[0].revision
    return next((one for one in reversed(runs) if one.sources[0].revision != weights), None)


def _drift(workspace: Workspace, before: Run, after: Run) -> Drift | None:
    """None for runs that share no image or no class."""
    classes, translate = merged_classes(
        workspace.ontology(), after.manifest["coverage"]["classes"], {}
    )
    old, new = (_kept(run_batch(run, classes, translate)) for run in (before, after))
    is_shared = new.items.is_in(old.items.implode()).to_numpy()
    # Ids are hashes, so the lowest are a random sample.
    sample = new.items.filter(is_shared).bottom_k(_MOST_IMAGES)
    compared = narrowed(new, sample), narrowed(old, sample)
    by_class = {}
    for name, judged in compare(*compared).by_class.items():
        same, added, were = judged.kept_counts.sum(axis=0).tolist()
        by_class[name] = {"before": were, "after": same + added, "same": same}
    if not by_class:
        return None
    total = {key: sum(row[key] for row in by_class.values()) for key in ("before", "after", "same")}
    later, earlier = (_nameless(batch, list(by_class)) for batch in compared)
    in_place = max(
        int(compare(later, earlier).by_class[_ANY].kept_counts[:, 0].sum()), total["same"]
    )
    counts = np.bincount(new.boxes["image"].to_numpy(), minlength=len(new.items))
    same_weights = before.sources[0].revision == after.sources[0].revision
    return Drift(
        between="runs" if same_weights else "labeller versions",
        before=before.id,
        after=after.id,
        changed=_changed(before, after),
        pictures=len(sample),
        same=total["same"],
        renamed=in_place - total["same"],
        added=total["after"] - in_place,
        removed=total["before"] - in_place,
        by_class=by_class,
        new_pictures=int((~is_shared).sum()),
        boxes_a_picture={
            name: round(float(counts[rows].mean()), 2) if rows.any() else None
            for name, rows in (("shared", is_shared), ("new", ~is_shared))
        },
    )


def _kept(batch: Batch) -> Batch:
    return replace(batch, boxes=batch.boxes.filter("keep"))


def _nameless(batch: Batch, classes: list[str]) -> Batch:
    boxes = batch.boxes.filter(pl.col("class").is_in(classes)).with_columns(
        pl.lit(_ANY).alias("class")
    )
    return replace(
        batch, classes=[_ANY], coverage=np.full((len(batch.items), 1), FULL), boxes=boxes
    )


def _changed(before: Run, after: Run) -> list[str]:
    def parts(run: Run) -> dict[str, object]:
        return {
            **{source.name: source.fingerprint for source in run.sources},
            **{key: run.manifest[key] for key in ("ontology", "policy", "thresholds")},
            "pictures": run.manifest["coverage"]["items_digest"],
        }

    old, new = parts(before), parts(after)
    return [name for name in old | new if old.get(name) != new.get(name)]
