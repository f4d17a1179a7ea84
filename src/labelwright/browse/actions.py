"""Bulk actions: one thing done to many items, which is undone as a whole."""

import secrets
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from labelwright.annotations.answers import gold_items
from labelwright.annotations.recording import record
from labelwright.browse.browser import Selected
from labelwright.browse.corrections import (
    Corrections,
    Target,
    Verdict,
    correct_boxes,
    correct_rows,
    correct_tracks,
)
from labelwright.browse.listings import box_id
from labelwright.classification.contents import row_state
from labelwright.classification.human_labels import with_people
from labelwright.classification.kind import Classification
from labelwright.classification.presence import is_multi_label
from labelwright.core.boxes import CORNERS
from labelwright.core.dataset import SPLITS
from labelwright.core.errors import LabelwrightError, check_choice, listed
from labelwright.core.items import fingerprint
from labelwright.ingest.identity import DECODING_BUDGET, remember_pixels
from labelwright.store.actions import Action, ActionKind
from labelwright.store.queues import PICKS, Queue
from labelwright.store.reviewers import stored_name
from labelwright.store.workspace import Workspace

MOST_ANSWERED_ITEMS, MOST_ANSWERED_BOXES, MOST_ANSWERED_TRACKS = 20_000, 200_000, 1000
CHOSEN = "chosen"
"""The strategy of a queue whose items a person chose."""
_ANSWERS: tuple[ActionKind, ...] = ("confirm", "reject", "rename")
_MOST_NAMED = 5
_DONE = {
    "confirm": "Confirmed {}",
    "reject": "Rejected {}",
    "rename": 'Renamed {} to "{}"',
    "exclude": "Excluded {}",
    "include": "Brought back {}",
    "split": "Moved {} to {}",
    "queue": "Queued {} for review",
}
_LEFT_ALONE = {
    "changed": "changed meanwhile",
    "blind": "waiting for a blind audit",
    "gold": "gold",
    "excluded": "excluded",
    "unchanged": "with nothing to change",
}


@dataclass(frozen=True)
class Order:
    """What a person asks to have done to some targets."""

    kind: ActionKind
    reviewer: str
    origin: str
    version: int
    """The version of the answers that they saw. An item that was answered since is left alone."""
    value: str | None = None
    """The class of `rename`, or the split of `split`, where None takes an earlier choice away."""
    keep_repeats: bool = False
    request: str = field(default_factory=lambda: secrets.token_hex(16))


@dataclass(frozen=True)
class ActionResult:
    """What a bulk action did, or would do."""

    request: str | None
    """What undoes it. None if nothing was stored."""
    kind: ActionKind
    value: str | None
    items: int
    boxes: int
    tracks: int
    what: str
    """Those counts in words, such as `12 boxes on 5 images`."""
    summary: str
    left_alone: dict[str, int] = field(default_factory=dict)
    """By cause: `changed`, `blind`, `gold`, `excluded` or `unchanged`."""
    notes: list[str] = field(default_factory=list)
    undone: bool = False


def targets_of(selected: Selected) -> list[Target]:
    """A target for each track that a query selects, or else for each item."""
    if selected.tracks.height:
        tracks = selected.tracks.select("item", "sequence", "track").rows()
        return [Target(item=item, track=(clip, track)) for item, clip, track in tracks]
    boxes, objects = defaultdict(list), selected.boxes.filter(pl.col("state") != "ignored")
    # Past the limit no action reads the boxes, except to refuse them.
    objects = objects.head(MOST_ANSWERED_BOXES + 1)
    for item, name, *corners in objects.select("item", "class", *CORNERS).iter_rows():
        boxes[item].append(box_id(item, corners, name))
    items = selected.items
    labels = items.get_column("class", default=pl.Series([None] * items.height))
    return [
        Target(item=item, boxes=boxes.get(item, []), label=label)
        for item, label in zip(items["item"], labels, strict=True)
    ]


def digest(targets: Sequence[Target], kind: ActionKind) -> str:
    """A fingerprint of what an action would touch, by which a preview is tied to the action."""
    if kind not in _ANSWERS:
        return fingerprint(sorted(one.item for one in targets))
    return fingerprint(sorted(one.model_dump_json() for one in targets))


def act(
    workspace: Workspace, order: Order, targets: Sequence[Target], *, dry_run: bool = False
) -> ActionResult:
    """Do one thing to all the targets that it may be done to. A repeated request counts once."""
    logged, kind = workspace.actions.get(order.request), order.kind
    if logged and (kind not in _ANSWERS or workspace.answers.has(order.request)):
        return described(workspace, logged.action)
    order = _checked(workspace, order, targets)
    left = _Remaining(workspace, _merged(targets, by_track=kind in _ANSWERS))
    left.drop_barred(order)
    corrections = _corrections(workspace, order, left) if kind in _ANSWERS else Corrections()
    items = list(dict.fromkeys(one.item for one in left.targets))
    tracks = sum(one.track is not None for one in left.targets)
    action = Action(
        *(order.request, stored_name(workspace.connection, order.reviewer), kind, order.value),
        *(len(items), corrections.boxes, tracks),
    )
    is_stored = bool(items) and not dry_run
    if is_stored:
        _store(workspace, action, items, corrections)
    notes = left.notes()
    if corrections.repeats:
        notes.append(
            f"A machine's other boxes on the same objects give way: {corrections.repeats}."
        )
    result = described(workspace, action)
    return replace(
        result, request=order.request if is_stored else None, left_alone=left.counts, notes=notes
    )


def undo(workspace: Workspace, reviewer: str, request: str | None = None) -> ActionResult:
    """Take back one of the reviewer's own actions: by default, the latest that still stands."""
    log = workspace.actions
    own = (one for one in log.latest() if one.action.is_by(reviewer) and not one.undone)
    if (logged := log.get(request) if request else next(own, None)) is None:
        raise LabelwrightError(f"{reviewer} has no bulk action left to undo.")
    if not (action := logged.action).is_by(reviewer):
        raise LabelwrightError(f"That action is {action.reviewer}'s. Only they can undo it.")
    # The log goes last, so an undo that is killed half way is still offered.
    workspace.answers.undo(f"undo-{action.request}", reviewer, action.request)
    workspace.actions.undo(f"undo-{action.request}", reviewer, action)
    result = described(workspace, action)
    return replace(result, request=None, summary=f"Undone: {result.summary}", undone=True)


def described(workspace: Workspace, action: Action) -> ActionResult:
    """A stored action, in words."""
    noun = "row" if Classification.holds(workspace) else "image"
    what = f"{action.items:,} {noun}{'s' * (action.items != 1)}"
    if action.tracks:
        what = f"{action.tracks:,} track{'s' * (action.tracks != 1)}"
    elif action.boxes:
        what = f"{action.boxes:,} box{'es' * (action.boxes != 1)} on {what}"
    adds = action.kind == "rename" and is_multi_label(workspace)
    summary = ('Gave {} the class "{}"' if adds else _DONE[action.kind]).format(
        what, action.value or "the automatic split"
    )
    return ActionResult(
        *(action.request, action.kind, action.value, action.items, action.boxes, action.tracks),
        what=what,
        summary=f"{summary}." if action.items else "Nothing was changed.",
    )


class _Remaining:
    """The targets that an action is still to touch, and how many it leaves alone and why."""

    def __init__(self, workspace: Workspace, targets: list[Target]) -> None:
        self._workspace, self.targets = workspace, targets
        self.counts: dict[str, int] = {}
        self._changed: list[str] = []

    def drop(self, cause: str, applies: Callable[[Target], bool]) -> None:
        """Leave alone the targets to which a cause applies."""
        if dropped := [one.item for one in self.targets if applies(one)]:
            self.targets = [one for one in self.targets if not applies(one)]
            self.counts[cause] = self.counts.get(cause, 0) + len(dropped)
            self._changed += dropped if cause == "changed" else []

    def drop_barred(self, order: Order) -> None:
        """Leave alone the items that this action may not touch, or would not change."""
        workspace, kind = self._workspace, order.kind
        ids = pl.Series("id", [one.item for one in self.targets], pl.String)
        gold, excluded = gold_items(workspace), set(workspace.actions.excluded())
        if Classification.holds(workspace):
            known = row_state(workspace).scan("known").filter("here").select("key").collect()["key"]
            gold = with_people(workspace, ids.to_frame()).filter("gold")["id"]
        else:
            known = workspace.items.table(ids.unique().sort())["item"]
        gone = ids.filter(~ids.is_in(known.implode()))
        barred = {"changed": workspace.answers.changed_since(order.version).union(gone)}
        if kind in (*_ANSWERS, "queue"):
            barred["blind"] = workspace.queues.hidden_items()
        if kind not in ("exclude", "include"):
            barred["gold"] = set(gold)
        if kind == "queue":
            barred |= {
                "excluded": excluded,
                "unchanged": {t.item for t in workspace.queues.waiting()},
            }
        elif kind == "split":
            chosen = dict(workspace.actions.splits()["item", "split"].rows())
            barred["unchanged"] = {item for item in ids if chosen.get(item) == order.value}
        elif kind not in _ANSWERS:
            barred["unchanged"] = excluded if kind == "exclude" else set(ids) - excluded
        for cause, items in barred.items():
            # A track is more than the frame that shows it, and `correct_tracks` checks its clip.
            self.drop(cause, lambda one: one.track is None and one.item in items)  # noqa: B023

    def notes(self) -> list[str]:
        """What was left alone, with the names of the first images that changed."""
        causes = (f"{count:,} {_LEFT_ALONE[cause]}" for cause, count in self.counts.items())
        notes = [f"Left alone: {listed(causes)}."] if self.counts else []
        if self._changed and not Classification.holds(self._workspace):
            first = pl.Series("item", self._changed[: _MOST_NAMED + 1]).unique().sort()
            if names := self._workspace.items.table(first)["name"].sort().to_list():
                more = " and others" * (len(names) > _MOST_NAMED)
                notes.append(f"Look again at {', '.join(names[:_MOST_NAMED])}{more}.")
        return notes


def _checked(workspace: Workspace, order: Order, targets: Sequence[Target]) -> Order:
    """The order with the project's name for its class, or an error if it can't be carried out."""
    kind, value = order.kind, None
    if kind == "rename":
        value = workspace.ontology().get(order.value or "").name
    elif kind == "split" and (value := order.value) is not None:
        check_choice("split", value, SPLITS)
    elif kind == "reject" and Classification.holds(workspace):
        raise LabelwrightError(
            "A row can't be rejected. Give it another class, exclude it, or turn its class down in "
            "`labelwright review`."
        )
    tracks = sum(one.track is not None for one in targets)
    if tracks and kind in ("exclude", "include", "split"):
        raise LabelwrightError(
            "Only images are excluded or moved. Reject a track, or use its frames."
        )
    for noun, count, most in (
        ("tracks", tracks, MOST_ANSWERED_TRACKS),
        ("boxes", sum(len(one.boxes) for one in targets), MOST_ANSWERED_BOXES),
        ("items", len({one.item for one in targets}), MOST_ANSWERED_ITEMS),
    ):
        if count > most and kind in _ANSWERS:
            raise LabelwrightError(f"One action can {kind} up to {most:,} {noun}. Choose fewer.")
    return replace(order, value=value)


def _merged(targets: Sequence[Target], *, by_track: bool) -> list[Target]:
    """One target for each item, or with `by_track` for each track."""
    merged: dict[object, Target] = {}
    for one in targets:
        if one.track and not by_track:
            one = Target(item=one.item)
        if earlier := merged.get(key := one.track or one.item):
            one = one.model_copy(update={"boxes": earlier.boxes + one.boxes})
        merged[key] = one
    return list(merged.values())


def _corrections(workspace: Workspace, order: Order, left: _Remaining) -> Corrections:
    keep_repeats = order.keep_repeats and order.kind == "reject"
    verdict = Verdict(
        order.reviewer, order.origin, order.kind != "reject", order.value, keep_repeats
    )
    if not left.targets:
        return Corrections()
    if tracks := [one for one in left.targets if one.track]:
        corrections = correct_tracks(workspace, tracks, verdict, order.version)
    else:
        correct = correct_rows if Classification.holds(workspace) else correct_boxes
        corrections = correct(workspace, left.targets, verdict)
    changed, done = (set(map(id, own)) for own in (corrections.changed, corrections.done))
    left.drop("changed", lambda one: id(one) in changed)
    left.drop("unchanged", lambda one: id(one) not in done)
    return corrections


def _store(
    workspace: Workspace, action: Action, items: list[str], corrections: Corrections
) -> None:
    budget = 4 * DECODING_BUDGET
    if action.kind in _ANSWERS:
        # The log goes first, so that no answer is ever stored without a way to undo it.
        workspace.actions.append(action)
        record(workspace, action.request, corrections.answers, budget)
    elif action.kind == "queue":
        run = workspace.runs.latest()
        picks = pl.DataFrame([(item, CHOSEN, 1.0, None) for item in items], PICKS, orient="row")
        queue = Queue(CHOSEN, False, 1, 0, len(items), run.id if run else None)
        workspace.actions.append(replace(action, queue=workspace.queues.add(queue, picks)))
        remember_pixels(workspace, items, budget)
    else:
        workspace.actions.append(action, items)
