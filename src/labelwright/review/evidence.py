"""What `explain` says of an item, in the one shape that the app shows for images and rows."""

from typing import Any

from labelwright.classification.contents import row_id
from labelwright.classification.explain import explain_row
from labelwright.classification.presence import NOT
from labelwright.core.errors import listed
from labelwright.core.evidence import ANSWERED
from labelwright.detection.explain import explain_item
from labelwright.review.items import Evidence, Part, Reasoning
from labelwright.store.workspace import Workspace

_FAINTEST_SHOWN = 0.05


def image_evidence(workspace: Workspace, item: str) -> Evidence:
    """Each source's look at an image, each dataset that has it, and each label's claims."""
    told = explain_item(workspace, workspace.items.get(item))
    models = {source["name"]: source["model"] for source in told.sources}
    sources = [_look(look, models.get(look["source"])) for look in told.looks]
    sources += [
        Part(
            source=one["dataset"],
            said=f"Boxes: {len(one['boxes'])}. Covers {listed(one['covers'], 8) or 'no class'}.",
        )
        for one in told.datasets
    ]
    labels = [
        Reasoning(
            name=label["class"],
            box=label["box"],
            score=label["score"],
            state=label["review"] or label["state"],
            rule=label["rule"],
            reasons=list(label["reasons"].values()),
            parts=[
                *_telling(label["claims"], label["alternatives"]),
                *(
                    Part(source=f"{name} check", said=how)
                    for name, how in label["checks"].items()
                    if how
                ),
            ],
        )
        for label in told.labels
    ]
    return Evidence(run=told.run, paths=told.paths, sources=sources, labels=labels, text=told.text)


def row_evidence(workspace: Workspace, item: str) -> Evidence:
    """A row's label, with each vote on it and its source's estimated accuracy."""
    told = explain_row(workspace, row_id(workspace, item), None)
    votes = [
        Part(
            source=vote["source"],
            said=": ".join(filter(None, (vote["label"] or vote["status"], vote["detail"]))),
            score=vote["accuracy"],
        )
        for vote in told.votes
    ]
    paths = [told.picture] if told.picture else []
    if told.classes:
        labels = [_of_class(name, own, told.votes) for name, own in told.classes.items()]
        labels.sort(key=lambda label: -(label.score or 0))
        failed = [part for part, vote in zip(votes, told.votes, strict=True) if vote["detail"]]
        return Evidence(run=told.run, paths=paths, labels=labels, sources=failed)
    why = told.reason.replace("reaches `policy.accept`", "is likely enough to accept")
    label = Reasoning(
        name=told.label,
        score=told.probabilities.get(told.label or ""),
        state=told.state,
        rule=f"{why[0].upper()}{why[1:]}.",
        reasons=["The figure beside a vote is its source's estimated accuracy."] if votes else [],
        parts=votes,
    )
    return Evidence(run=told.run, paths=paths, labels=[label])


def _of_class(name: str, standing: dict[str, Any], votes: list[dict[str, Any]]) -> Reasoning:
    sides = {name: "present", NOT + name: "absent"}
    parts = [
        Part(source=vote["source"], said=sides[label], score=vote["accuracy"])
        for vote in votes
        for label in vote.get("labels", ())
        if label in sides
    ]
    rules = {
        "human": "A person said so.",
        "student": "No source voted, so this is the student's guess.",
        "votes": "The sources' votes give this probability.",
    }
    return Reasoning(
        name=name,
        score=standing["probability"],
        state=standing["state"],
        rule=rules.get(standing["origin"], "Nothing has examined the row for this class."),
        reasons=[],
        parts=parts,
    )


def _look(look: dict[str, Any], model: str | None) -> Part:
    said = f"Looked for {listed(look['classes'] or (), 8) or 'nothing'}."
    if look["status"] != ANSWERED:
        said = f"{look['status'].capitalize()}: {look['reason'] or 'no reason was given'}"
    return Part(source=f"{look['source']} ({model})" if model else look["source"], said=said)


def _telling(claims: list[dict[str, Any]], alternatives: list[dict[str, Any]]) -> list[Part]:
    """Each source's first claim, and those of its others that are not faint or repeated."""
    parts: dict[tuple[str, str], Part] = {}
    for part in [
        *(_claim(one, "") for one in claims),
        *(_claim(one, "or ") for one in alternatives),
    ]:
        is_first = all(source != part.source for source, _ in parts)
        if is_first or part.score is None or part.score >= _FAINTEST_SHOWN:
            parts.setdefault((part.source, part.said), part)
    return list(parts.values())


def _claim(claim: dict[str, Any], prefix: str) -> Part:
    said = " ".join(filter(None, (claim["class"], claim["text"] and f"“{claim['text']}”")))
    return Part(source=claim["source"], said=prefix + (said or "its outline"), score=claim["score"])
