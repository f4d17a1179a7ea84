"""`explain`: which sources saw what on one image, and which rule decided each label."""

import os
import re
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from labelwright.annotations.answers import answer_records
from labelwright.annotations.consensus import consensus
from labelwright.core import geometry
from labelwright.core.batch import BY_MACHINE
from labelwright.core.boxes import CORNERS, corners
from labelwright.core.display import Displayable
from labelwright.core.errors import LabelwrightError, listed
from labelwright.core.files import as_text, resolved
from labelwright.core.items import Item
from labelwright.core.labels import ACCEPTED, CHECKS, PASSED, REJECTED, label_id, reasons_in_words
from labelwright.detection.labels.current import CurrentLabels, Scope
from labelwright.detection.labels.track_sets import is_run
from labelwright.detection.tracks.review import FrameTracks
from labelwright.methods.merging import SAME_OBJECT_IOU
from labelwright.methods.overlaps import close_pairs
from labelwright.methods.proposals import FINDERS
from labelwright.methods.resolve import fusion_of
from labelwright.store.answers import Opinion
from labelwright.store.runs import Run
from labelwright.store.shard_cache import TABLES
from labelwright.store.workspace import Workspace

Record = dict[str, Any]
ClaimIndex = dict[tuple[str, str, int], list[tuple[int, Record]]]
"""Claims with their places, by source and by their number under `claim` or `about`."""
_REFERENCE = re.compile(r"(?P<image>.+):(?P<label>\d{1,9})")


@dataclass(frozen=True)
class Explanation(Displayable):
    """The evidence on one image, its labels in a run, and what has become of them since."""

    item: str
    name: str
    paths: list[str]
    run: int | None
    sources: list[Record]
    looks: list[Record]
    labels: list[Record]
    """The label asked for, or all of the image's that are not rejected."""
    rejected: int
    datasets: list[Record]
    """What each added dataset says of the image, then what the reviewers' answers come to."""
    answers: list[Record]
    """Each reviewer's own answer, with how the image was picked."""
    text: str | None = None
    """The words that were read on a page."""
    tracks: list[Record] = field(default_factory=list)
    """The boxes here of the tracks that reviewers have answered."""
    current: list[Record] = field(default_factory=list)
    """The image's objects as they stand, each with the `layer` that gave it."""


def explain(workspace: Workspace, reference: str, run_id: int | None) -> Explanation:
    """Explain an image's labels. `reference` is its path, name or id, with `:N` for one."""
    match = None if Path(reference).is_file() else _REFERENCE.fullmatch(reference)
    item = _find(workspace, match["image"] if match else reference)
    return explain_item(workspace, item, run_id, int(match["label"]) if match else None)


def explain_item(
    workspace: Workspace, item: Item, run_id: int | None = None, label: int | None = None
) -> Explanation:
    """Explain all of an image's labels, or the one with this number."""
    is_chosen = label is not None
    run = workspace.runs.get(run_id) if run_id or is_chosen else workspace.runs.latest()
    answers = answer_records(workspace, item.id)
    agreed = consensus(workspace.answers.standing(item=item.id))
    view = CurrentLabels(workspace, Scope(run=run_id, items=[item.id], gold=True))
    tracks, outcomes = FrameTracks(workspace, view.run, item.id), _Outcomes(view)
    looks, labels, rejected, text = [], [], 0, None
    if run:
        looks_table, claims, every = (run.rows_of(table, [item.id]) for table in TABLES)
        looks = [
            {**look, "views": len(look["views"]) // 4}
            for look in looks_table.drop("item").to_dicts()
        ]
        text = " ".join(claims.filter(source="reader")["text"]) or None
        rejected = every.filter(state=REJECTED).height
        chosen = every.filter(
            pl.col("label") == label if is_chosen else pl.col("state") != REJECTED
        )
        if is_chosen and not chosen.height:
            raise LabelwrightError(
                f"{item.name} has {every.height} labels in run {run.id}, counted from 0, and no "
                f"label {label}."
            )
        by_number, sources = _by_number(claims), _Sources(looks, run)
        labels = [
            outcomes.applied_to(
                tracks.applied_to(_label(row, by_number, sources, run)), row["label"]
            )
            for row in chosen.to_dicts()
        ]
    return Explanation(
        item=item.id,
        name=item.name,
        paths=[as_text(path) for path in workspace.items.paths_of(item.id)],
        run=run.id if run else None,
        sources=[asdict(source) for source in run.sources] if run else [],
        looks=looks,
        labels=labels,
        rejected=rejected,
        datasets=[*_in_datasets(workspace, item), *_in_review(answers, agreed.opinion)],
        answers=answers,
        text=text,
        tracks=tracks.answered,
        current=outcomes.current,
    )


def _find(workspace: Workspace, text: str) -> Item:
    for path in (resolved(Path(text)), Path(os.path.abspath(text))):  # noqa: PTH100  (keeps links)
        if file := workspace.items.file(path):
            return workspace.items.get(file.item)
    found = workspace.items.with_path_ending(as_text(Path(text).as_posix()))
    if not found and re.fullmatch(r"[0-9a-f]{4,}", text):
        found = workspace.items.with_id_prefix(text)
    if len(found) == 1:
        return found[0]
    if found:
        paths = listed((as_text(item.path or item.name) for item in found), 4)
        raise LabelwrightError(f"{text!r} fits several images: {paths}. Give more of the path.")
    raise LabelwrightError(
        f"The project has no image {text!r}. Give its path (scan.pdf#page=1 for a page), or a "
        "label's ID from the report."
    )


class _Sources:
    """The sources behind the labels of one image."""

    def __init__(self, looks: list[Record], run: Run) -> None:
        classes = {look["source"]: look["classes"] for look in looks}
        added = [source for source in run.sources[::-1] if source.role == "dataset"]
        self.added = {name: source for source in added for name in classes.get(source.name, ())}
        """By class, the dataset that supplied it here in the detector's place."""
        self.finders = [source.name for source in run.sources if source.role in FINDERS]
        self.pooled = list(fusion_of(run.sources, 0).weights)
        """The sources that a label's `parts` are of."""
        roles = ("reader", "rule", "student", "check")
        self.voters = [source.name for source in run.sources if source.role in roles]


def _by_number(claims: pl.DataFrame) -> ClaimIndex:
    index: ClaimIndex = {}
    for place, claim in enumerate(claims.drop("mask").iter_rows(named=True)):
        record = {key: claim[key] for key in ("source", "claim", "class", "view", "cut", "text")}
        record |= {"score": claim["score"] and round(claim["score"], 4), "box": _box(claim)}
        for column in ("claim", "about"):
            index.setdefault((claim["source"], column, claim[column]), []).append((place, record))
    return index


def _label(row: Record, claims: ClaimIndex, sources: _Sources, run: Run) -> Record:
    def claimed(source: str, column: str, numbers: list[int]) -> list[Record]:
        keys = ((source, column, number) for number in numbers if number is not None)
        found = dict(claim for key in keys for claim in claims.get(key, ()))
        return [found[place] for place in sorted(found)]

    added, voters = sources.added.get(row["class"]), sources.voters
    finders = [added.name] if added else sources.finders
    proposed = [
        claim
        for name in finders
        for claim in claimed(name, "claim", [row["claim"], *row["alternatives"]])
    ]
    # Each source's best claim on the object. The label's own comes first among its source's.
    proposed.sort(key=lambda claim: claim["claim"] != row["claim"])
    best = {claim["source"]: claim for claim in proposed[::-1]}
    numbers = [] if added else [claim["claim"] for claim in proposed]
    checks = {check: row[f"{check}_check"] for check in CHECKS}
    return {
        "id": label_id(row["item"], row["label"]),
        **{
            key: row[key]
            for key in ("name", "class", "state", "keep", *geometry.names())
            if key != "mask"
        },
        "score": round(row["score"], 4),
        "box": _box(row),
        "has_mask": row["mask"] is not None,
        "probabilities": {
            name: round(share, 3)
            for name, share in zip(row["classes"], row["probabilities"], strict=True)
        },
        "checks": checks,
        "reasons": reasons_in_words(row),
        "runner_up": row["runner_up"],
        "parts": {
            name: round(part, 2)
            for name, part in zip(sources.pooled, row["parts"] or (), strict=False)
        },
        "rule": _rule(row, checks, run, added.settings if added else {}),
        "claims": [
            *(best[name] for name in finders if name in best),
            *claimed("namer", "about", numbers),
            *claimed("refiner", "about", [] if added else [row["claim"]]),
            *claimed("verifier", "claim", [row["verifier_claim"]]),
            *claimed("tracker", "claim", [row["label"]]),
            *(claim for name in voters for claim in claimed(name, "about", [row["claim"]])),
        ],
        "alternatives": [claim for claim in proposed if claim is not best[claim["source"]]],
    }


def _rule(row: Record, checks: dict[str, str], run: Run, own: Record) -> str:
    """Added detections have their `own` thresholds and required checks."""
    policy = run.manifest["policy"] | own
    threshold = own.get("thresholds", run.manifest["thresholds"])[row["class"]]
    if "flicker" in row["reasons"] or "in_no_track" in row["reasons"]:
        return "Rejected: the neighbouring frames do not confirm it."
    if row["keep"] and row["observed"] is False:
        return "Unresolved: it stays in its track, and is unknown in a detector's training set."
    if row["state"] == ACCEPTED:
        return f"Accepted: every required check passed ({listed(policy['require'])})."
    if row["state"] == REJECTED:
        return f"Rejected: its score is under {min(policy['reject'], threshold):g}."
    if "not_understood" in row["reasons"]:
        return "Unresolved, and not exported: its class is unknown until people box some."
    if "unlocated" in row["reasons"]:
        return "Unresolved, and never exported as an object: it marks the class as unknown here."
    open_checks = listed(check for check in policy["require"] if checks[check] != PASSED)
    guess = "exported: its score reaches" if row["keep"] else "not exported: its score is under"
    return f"Unresolved ({open_checks or 'existence'}), and {guess} the threshold of {threshold:g}."


class _Outcomes:
    """What the current labels have made of the run's labels on one image."""

    def __init__(self, view: CurrentLabels) -> None:
        self.current: list[Record] = []
        self._view, self._rows, self._rivals = view, dict[int, Record](), dict[int, int]()
        # Labels that `export` can't read yet still have their evidence.
        with suppress(LabelwrightError):
            boxes, labels = view.boxes().filter("keep", ~pl.col("ignore")), view.run_labels()
            self.current = [
                {"class": row["class"], "box": _box(row), "layer": row["layer"]}
                | {"by": "machine" if row["by_machine"] else "human"}
                for row in boxes.with_columns(by_machine=BY_MACHINE).iter_rows(named=True)
            ]
            fates = labels.select("label", "state", "present_class", "stands", "exported")
            self._rows = fates.rows_by_key("label", named=True, unique=True)
            above = [number for number, layer in enumerate(view.layers) if not is_run(layer)]
            boxes = boxes.filter(pl.col("batch").is_in(above))
            pairs = close_pairs(corners(labels), corners(boxes), SAME_OBJECT_IOU)
            same = labels["present_class"].gather(pairs.first) == boxes["class"].gather(
                pairs.second
            )
            pairs = pairs.where(same.fill_null(False).to_numpy())
            layers = boxes["batch"].gather(pairs.second)
            rivals = zip(labels["label"].gather(pairs.first), layers, strict=True)
            self._rivals = dict(sorted(rivals, reverse=True))
            self._columns = {name: column for column, name in enumerate(view.classes)}

    def applied_to(self, label: Record, number: int) -> Record:
        """A label, with a reviewer's verdict as `review` and whether it is in `current`."""
        row = self._rows.get(number, {})
        label = {"review": None, **label, "current": bool(row.get("exported"))}
        verdict, outcome = self._outcome(number, row, judged=label["review"] is not None)
        if not outcome:
            return label
        rule = f"{label['rule']} Since then, {outcome}."
        return label | {"review": verdict or label["review"], "rule": rule}

    def _outcome(self, number: int, row: Record, judged: bool) -> tuple[str | None, str]:
        """A reviewer's verdict, and in words what overruled the label."""
        run = self._view.run
        if not row and run and run.removed:
            return None, f"{listed(run.removed)} was removed or replaced, so it is not exported"
        if not row.get("present_class") or row["stands"]:
            return None, ""
        rival = self._rivals.get(number)
        provider = int(self._view.merged.provider[0, self._columns[row["present_class"]]])
        place = provider if rival is None else rival
        layer = self._view.layers[place] if place >= 0 else None
        if layer and "dataset" in layer.lineage:
            name = layer.lineage["dataset"]
            if rival is None:
                return None, f"{name} has labelled this image without it, so it is not exported"
            return None, f"a box of {name} has replaced it"
        if layer and layer.kind == "disputed":
            return "disputed", "reviewers disagree, so it is unresolved until a ruling"
        is_answer = layer is not None and "answers" in layer.lineage
        if is_answer and rival is not None:
            return "confirmed", "a reviewer's box of this object has replaced it"
        # A verdict on a single box leaves the run to provide the rest of its class.
        was_shown = row["state"] != REJECTED and place >= 0 and rival is None and not judged
        if is_answer or was_shown:
            return "rejected", "a reviewer's answer has rejected it, so it is not exported"
        return None, ""


def _in_datasets(workspace: Workspace, item: Item) -> list[Record]:
    found = []
    for stored, position in workspace.datasets.holding(item.id):
        image, boxes = workspace.datasets.read_image(stored, position)
        gaps = {key: image[key] for key in ("unknown", "partial")}
        found.append(
            {
                "dataset": stored.record.name,
                "kind": stored.record.kind,
                "covers": [name for name in stored.record.covers if name not in gaps["unknown"]],
                "partial": gaps["partial"],
                "boxes": [
                    {"class": box["class"], "box": _box(box), "ignore": box["ignore"]}
                    for box in boxes.to_dicts()
                ],
            }
        )
    return found


def _in_review(answers: list[Record], opinion: Opinion) -> list[Record]:
    if not answers:
        return []
    partial = {mark.name for mark in opinion.boxes if mark.name} - set(opinion.complete)
    return [
        {
            "dataset": f"Review by {listed(dict.fromkeys(one['reviewer'] for one in answers))}",
            "kind": "gold" if any(one["gold"] for one in answers) else "human",
            "covers": [*opinion.complete, *sorted(partial)],
            "partial": sorted(partial),
            "boxes": [
                {"class": m.name, "box": list(m.box), "ignore": m.ignore} for m in opinion.boxes
            ],
        }
    ]


def _box(row: Record) -> list[float]:
    return [round(row[corner], 2) for corner in CORNERS]
