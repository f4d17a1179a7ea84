"""What the verbs print in a project that classifies rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from labelwright.cli.printing import counted, say, say_some, table
from labelwright.cli.summaries.common import interval, say_notes, summary
from labelwright.cli.summaries.reviewing import say_review
from labelwright.core.errors import listed
from labelwright.methods.intervals import Estimate

if TYPE_CHECKING:
    from labelwright.classification.add import TableAdded
    from labelwright.classification.audit import RowsAudited
    from labelwright.classification.eval import RowsScored
    from labelwright.classification.explain import RowExplanation
    from labelwright.classification.export import RowsExported
    from labelwright.classification.label import RowsLabelled
    from labelwright.classification.scoring import RowScores
    from labelwright.classification.status import RowsStatus
    from labelwright.classification.trainer import RowsTrained
    from labelwright.core.manifest import HeldOutRows
    from labelwright.store.row_tables import TableRecord

_MOST_SOURCES, _MOST_IN_MATRIX, _MOST_SUSPECTS, _MOST_CHARACTERS = 25, 8, 10, 500
_NOT_MEASURED = "not measured. Label a blind sample: labelwright pick --strategy audit"


@summary
def _added(result: TableAdded) -> None:
    if result.kind == "votes":
        held = f"{counted(result.labels, 'vote')} of {counted(result.sources, 'source')}"
    else:
        held = counted(result.labels, f"{result.kind} label") if result.labels else "no labels"
    say(f"Added {result.name}: {counted(result.rows, 'row')} ({result.new_rows:,} new), {held}.")
    say(f"Columns: {listed(result.columns)}. Classes: {listed(result.classes) or 'none yet'}.")
    say_notes(result.notes)


@summary
def _removed(result: TableRecord) -> None:
    say(f"Removed the table {result.name}, of {counted(result.rows, 'row')}.")


@summary
def _labelled(result: RowsLabelled) -> None:
    say(
        f"Run {result.run}: {counted(result.rows, 'row')} ({result.computed:,} computed, "
        f"{result.cached:,} cached, {result.failed:,} failed) in {result.seconds:.1f} s.",
        "bold",
    )
    _say_sources(result.sources)
    if result.agreement and 1 < len(names := result.agreement["sources"]) <= _MOST_IN_MATRIX:
        rates = (
            [f"{at} {name}", *("" if rate is None else f"{rate:.2f}" for rate in row)]
            for at, (name, row) in enumerate(zip(names, result.agreement["rate"], strict=True), 1)
        )
        table(("agreement", *(str(at + 1) for at in range(len(names)))), rates)
    if votes := result.votes:
        say(
            f"{counted(votes['covered'], 'row')} with a vote, {votes['overlapping']:,} with "
            f"several, {votes['in_conflict']:,} in conflict."
        )
    for source in (source for source in result.sources if "bias" in source):
        _say_bias(source)
    if any("unknown" in counts for counts in result.by_class.values()):
        rows = ((name, *counts.values()) for name, counts in result.by_class.items())
        table(("class", "present", "probably present", "absent", "unknown"), rows)
    _say_states(result.states, result.gold)
    if result.none_of_these:
        say(f"Rows that fit none of the classes: {result.none_of_these:,}.")
    if held_out := result.zero_shot and result.zero_shot["held_out"]:
        _say_held_out(held_out)
    if result.scores or not held_out:
        _say_quality(result.scores)
    if result.failures:
        say("Failures:", "red")
        say_some([f"{f['id']}, {f['source']}: {f['reason']}" for f in result.failures])
    say_notes(result.notes)
    say(f"Report: {result.report}")


@summary
def _scored(result: RowsScored) -> None:
    say(f"Run {result.run}", "bold")
    _say_sources(result.sources)
    _say_classes(result)
    _say_quality(result)
    say_notes(result.notes)


@summary
def _audited(result: RowsAudited) -> None:
    _say_quality(result if result.gold else None)
    if result.gold:
        _say_classes(result)
    if result.checked:
        say(
            f"{len(result.suspects):,} of {counted(result.checked, 'label')} look wrong, judged by "
            f"{result.predictions}. `train --drop-flagged` leaves them out; --json lists them all."
        )
        if result.suspects:
            rows = (list(suspect.values()) for suspect in result.suspects[:_MOST_SUSPECTS])
            table(("id", "label", "from", "suggested", "score"), rows, text_columns=4)
        if result.transition and len(result.classes) <= _MOST_IN_MATRIX:
            noise = zip(result.classes, result.transition, strict=True)
            table(("true class, labelled as", *result.classes), ([n, *row] for n, row in noise))
    if drift := result.drift:
        counts = (f"{count:,} {how}" for how, count in drift.items() if how != "before")
        say(f"Labels since run {drift['before']}: {listed(counts)}.")
    if result.kappa is not None:
        shared = counted(result.shared_rows, "row")
        say(f"Reviewers' agreement on {shared}: {result.kappa:.2f} ({result.kappa_kind}).")
        if result.kappa_by_class:
            table(("class", "Fleiss' kappa"), result.kappa_by_class.items())
    say_notes(result.notes)


@summary
def _trained(result: RowsTrained) -> None:
    dropped = f", without {result.dropped:,} flagged" if result.dropped else ""
    say(
        f"Trained on {counted(result.rows, 'row')} ({result.human:,} labelled by people{dropped}) "
        f"in {result.seconds:.1f} s: {listed(result.features)} of {listed(result.columns)}, "
        f"with {result.loss}.",
        "bold",
    )
    if result.members:
        tuned = (
            (
                one.name,
                one.setting or "",
                "" if one.weight is None else f"{one.weight:.2f}",
                interval(one.agreement),
            )
            for one in result.members
        )
        table(("model", "setting", "weight", "agrees with held-out labels"), tuned)
    if scores := result.scores:
        _say_classes(scores)
        if result.accuracy is None:
            _say_quality(scores)
        else:
            say(f"Accuracy on {counted(scores.gold, 'gold row')}: {interval(scores.recall)}.")
    else:
        say(f"Accuracy: {_NOT_MEASURED}")
    say(f"It labelled {counted(result.filled, 'row')} that had no vote, in run {result.run}.")
    say_notes(result.notes)
    say(f"Report: {result.report}")


@summary
def _exported(result: RowsExported) -> None:
    say(f"Wrote {counted(result.rows, 'row')} to {result.path}.", "bold")
    if result.splits:
        say(f"Splits: {listed(f'{count:,} {name}' for name, count in result.splits.items())}.")
    _say_states(result.states, result.gold)
    say_notes(result.notes)


@summary
def _status(result: RowsStatus) -> None:
    say(f"Project {result.project}", "bold")
    say(f"Classes: {listed(result.classes) or 'none'}.")
    heads = ("name", "kind", "rows", "labels")
    table(("table", *heads[1:]), ([t[head] for head in heads] for t in result.tables), 2)
    excluded = f", {result.excluded:,} excluded" if result.excluded else ""
    say(f"{counted(result.rows, 'row')}, {result.human:,} labelled by people{excluded}.")
    _say_states(result.states, result.gold)
    _say_quality(result.scores)
    say(f"Cost: {result.machine_seconds:,.0f} s of labelling in {counted(result.runs, 'run')}.")
    for name, spent in result.spending.items():
        say(f"  {name}: {counted(int(spent['requests']), 'request')}, costing {spent['cost']:.4f}")
    say_notes(result.notes)
    say_review(result.review, result.cost)


@summary
def _explained(result: RowExplanation) -> None:
    say(f"Row {result.id}{' (gold)' if result.gold else ''}", "bold")
    fields = {"image": result.picture} | result.fields if result.picture else result.fields
    say_some([f"{name}: {str(value)[:_MOST_CHARACTERS]}" for name, value in fields.items()])
    if result.votes:
        rows = (
            (v["source"], v["label"] or v["status"], v["detail"] or "", v["accuracy"])
            for v in result.votes
        )
        table(("source", "vote", "detail", "estimated accuracy"), rows, text_columns=3)
    if result.features:
        say(f"Votes on similar rows count too, by {' and '.join(result.features)}.")
    if result.classes:
        standing = (
            (name, own["state"], own["origin"] or "", own["probability"])
            for name, own in result.classes.items()
        )
        table(("class", "state", "from", "probability"), standing, text_columns=3)
    elif result.probabilities:
        likeliest = sorted(result.probabilities.items(), key=lambda pair: -pair[1])
        say(f"Probabilities: {listed((f'{name} {p:.3f}' for name, p in likeliest), 5)}.")
    who = result.by if result.origin == "human" else result.origin
    origin = f", from {who}" if who else ""
    say(f"{result.label or 'No label'}{origin}: {result.state}, as {result.reason}.", "bold")


def _say_held_out(found: HeldOutRows) -> None:
    now, before = (
        interval(Estimate(**one)) for one in (found["with_answers"], found["without_answers"])
    )
    say(
        f"Held-out {found['measure']} on {counted(found['rows'], 'answered row')}: {now}; "
        f"before learning from answers, {before}."
    )


def _say_sources(sources: Sequence[Mapping[str, Any]]) -> None:
    if not sources:
        return
    columns = ("coverage", "overlap", "conflict", "accuracy")
    failed, on_gold = (any(s[key] for s in sources) for key in ("failed", "gold_votes"))
    rows = (
        (
            s["name"],
            s["votes"],
            *("n/a" if s[key] is None else f"{s[key]:.2f}" for key in columns),
            *[s["failed"]] * failed,
            *[f"{interval(s['gold_accuracy'])} of {s['gold_votes']:,}"] * on_gold,
        )
        for s in sorted(sources, key=lambda source: -source["votes"])[:_MOST_SOURCES]
    )
    more = [*["failed"] * failed, *["on gold"] * on_gold]
    table(("source", "votes", *columns[:-1], "est. accuracy", *more), rows)
    if len(sources) > _MOST_SOURCES:
        say(f"And {counted(len(sources) - _MOST_SOURCES, 'more source')}, which --json lists.")


def _say_bias(source: Mapping[str, Any]) -> None:
    name, bias = source["name"], source["bias"]
    if len({*bias["short_prompts"], *bias["long_prompts"]}) == 1:
        return  # A note says that it gave only one class.
    first, changed, longest = (
        interval(Estimate(**bias[key]))
        for key in ("first_option", "changed_with_order", "longest_option")
    )
    say(f"Checks for bias in {name}, as shares with 95% intervals:")
    say(f"  It chose the first option: {first}, against {bias['by_chance']:.2f} by chance.")
    say(f"  It chose the longest option ({bias['longest_class']}): {longest}.")
    say(f"  Its answer changed when the options were reordered: {changed}.")


def _say_states(states: Mapping[str, int], gold: int) -> None:
    aside = f"; {gold:,} gold, kept aside" if gold else ""
    say(f"Rows: {listed(f'{count:,} {state}' for state, count in states.items())}{aside}.")


def _say_classes(scores: RowScores) -> None:
    figures = {"F1": "f1"} | ({} if scores.confusion else {"AP": "average_precision"})
    rows = (
        (
            name,
            own["gold"],
            interval(own["precision"]),
            interval(own["recall"]),
            *map(own.get, figures.values()),
        )
        for name, own in scores.by_class.items()
    )
    table(("class", "gold rows", "precision", "recall", *figures), rows)


def _say_quality(scores: RowScores | None) -> None:
    if scores is None:
        say(f"Quality: {_NOT_MEASURED}")
        return
    say(
        f"On {counted(scores.gold, 'gold row')}: precision {interval(scores.precision)}, recall "
        f"{interval(scores.recall)}, precision of accepted {interval(scores.accepted_precision)}."
    )
    if scores.mean_average_precision is not None:
        say(f"Mean average precision: {scores.mean_average_precision:.3f}.")
