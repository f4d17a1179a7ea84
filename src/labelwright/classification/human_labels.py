"""People's labels on rows, from added tables and from the review page."""

import numpy as np
import polars as pl

from labelwright.annotations import answers
from labelwright.classification.contents import keyed, row_state, tables
from labelwright.classification.former_classes import stored_numbers
from labelwright.classification.presence import (
    UNKNOWN,
    Whose,
    is_multi_label,
    joined,
    presence_columns,
    verdicts,
)
from labelwright.core.class_names import ClassNames, named
from labelwright.core.errors import listed
from labelwright.store.answers import Answer
from labelwright.store.workspace import Workspace

REVIEW = "review"
NO_CLASS_FITS = ""
"""The `truth` of a single-label gold row that is of none of the classes."""
_NO_LONGER_A_CLASS, _DISPUTED = "\0", -2
_IN_TABLE, _ANSWERED, _RULED = 0, 1, 2
"""How much an opinion counts against those on its row's copies. Of rulings, the last wins."""


def with_people(workspace: Workspace, rows: pl.DataFrame) -> pl.DataFrame:
    """People's labels for `rows`: each `id`, in order, with these columns:

    - `gold`, and `truth`: its gold class, null while reviewers dispute it;
    - `human`: a person's class for a row that is not gold, and `by`: their table, or `review`;
    - `none`: they say that it is of none of the classes, and `judged`: they have said all of it;
    - `disputed`: people disagree, on this row or on its copies;
    - `class_removed`: the class that they gave it is not one of the project's;
    - `excluded`: a person took the row out of the dataset.

    An answer on the page outranks a table, and a later table an earlier one. In a multi-label
    project that holds class by class, in the columns that `presence` describes; `truth` and
    `human` then only list the present classes for display.
    """
    gold, human = _opinions(workspace)
    rows = rows.select("id", excluded=pl.col("id").is_in(workspace.actions.excluded().implode()))
    if is_multi_label(workspace):
        return _class_by_class(rows, gold, human, workspace.ontology().names)
    truths, given = gold.select("id", truth="label", gold=True), pl.col("human")
    return (
        rows.join(truths, "id", "left", maintain_order="left")
        .join(human.drop("rank").rename({"label": "human"}), "id", "left", maintain_order="left")
        .with_columns(pl.col("gold", "class_removed").fill_null(False))
        .with_columns(
            disputed=pl.col("by").is_not_null() & given.is_null() & ~pl.col("class_removed"),
            none=given.eq_missing(NO_CLASS_FITS),
            judged=given.is_not_null(),
            human=pl.when(given != NO_CLASS_FITS).then(given),
        )
    )


def _class_by_class(
    rows: pl.DataFrame, gold: pl.DataFrame, human: pl.DataFrame, names: list[str]
) -> pl.DataFrame:
    places, columns = rows.select("id").with_row_index("row"), list[pl.Series]()
    sides: dict[Whose, pl.DataFrame] = {"truth": gold, "human": human}
    for whose, opinions in sides.items():
        given = opinions.filter(~pl.col("class_removed")).join(places, "id")
        cells = np.full((len(names), rows.height), UNKNOWN, np.int8)
        cells[given["class"], given["row"]] = given["label"].cast(pl.Int8).fill_null(_DISPUTED)
        for name, own in zip(presence_columns(names, whose), cells, strict=True):
            columns.append(pl.Series(name, own > 0).set(pl.Series(own < 0), None))
    disputes = zip(presence_columns(names, "disputed"), cells == _DISPUTED, strict=True)
    columns += [pl.Series(name, own) for name, own in disputes]
    said = verdicts(names, "human")
    by = given.sort("rank", maintain_order=True).unique("id", keep="last").select("id", "by")
    return (
        rows.hstack(columns)
        .join(by, "id", "left", maintain_order="left")
        .with_columns(
            truth=joined(verdicts(names, "truth")),
            gold=pl.col("id").is_in(gold["id"].implode()),
            human=joined(said),
            class_removed=False,
            disputed=pl.any_horizontal(False, *verdicts(names, "disputed").values()),
            none=False,
            judged=pl.all_horizontal(bool(names), *(has.is_not_null() for has in said.values())),
        )
    )


def open_disputes(workspace: Workspace) -> list[str]:
    """The rows that wait for a ruling. Reviewers may disagree on a row or on its copies."""
    known = row_state(workspace, check_images=False).scan("known")
    keys = pl.col("key").is_in(workspace.answers.items().implode())
    answered = known.filter(keys).select("key", "twin", "here").collect()
    if not answered["twin"].count():
        present = set(answered.filter("here")["key"])
        return [item for item in answers.disputed_items(workspace) if item in present]
    reviewed = pl.concat(_opinions(workspace)).filter(pl.col("rank") > _IN_TABLE)
    disputed = reviewed.filter(pl.col("label").is_null(), ~pl.col("class_removed"))
    rows = known.filter("here", pl.col("key").is_in(disputed["id"].implode()))
    return (
        rows.unique(pl.coalesce("twin", "key"), keep="first", maintain_order=True)
        .collect()["key"]
        .to_list()
    )


def disputed_copies_notes(workspace: Workspace) -> list[str]:
    """A note that names the copies which people have labelled differently, if there are any."""
    known = row_state(workspace, check_images=False).scan("known")
    copies = known.filter("here").drop_nulls("twin").select("key", "id").collect()
    if copies.is_empty():
        return []
    people = with_people(workspace, copies.select(id="key"))
    unsure = people["disputed"] | (people["gold"] & people["truth"].is_null())
    if not unsure.any():
        return []
    return [
        "Rows that people labelled differently, though their content is the same: "
        f"{listed(copies['id'].filter(unsure), 6)}. Correct the table, or review them."
    ]


def copies_of(workspace: Workspace, key: str) -> set[str]:
    """The keys of a row, and of the rows that have the same content."""
    known = row_state(workspace, check_images=False).scan("known")
    twins = known.filter(key=key).select("twin").drop_nulls().collect()["twin"]
    same = known.filter(pl.col("twin").is_in([key, *twins])).select("key").collect()["key"]
    return {key, *twins, *same}


def answers_on(workspace: Workspace, key: str) -> list[Answer]:
    """The standing answers on a row and on its copies."""
    copies = copies_of(workspace, key) & set(workspace.answers.items())
    return [answer for copy in sorted(copies) for answer in workspace.answers.standing(item=copy)]


def _opinions(workspace: Workspace) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Gold, and the rest: `id`, `label`, `by`, `rank` and `class_removed`.

    Multi-label opinions have a row for each `class`, whose `label` says if it is present.
    """
    state = row_state(workspace, check_images=False)
    twins = state.scan("known").select("twin", "here", id="key").drop_nulls("twin").collect()
    rulings = workspace.answers.standing(("ruling", "correction"))
    ranks = {one.item: _RULED + place for place, one in enumerate(rulings)}
    answered = _answered(workspace).with_columns(
        gold=pl.col("id").is_in(answers.gold_items(workspace).implode()),
        by=pl.lit(REVIEW),
        rank=pl.col("id").replace_strict(ranks, default=_ANSWERED, return_dtype=pl.Int32),
    )
    gold, human = (
        _among_copies(_latest(workspace, kind, answered.filter(gold=kind == "gold")), twins)
        for kind in ("gold", "human")
    )
    return gold, human.join(gold, on="id", how="anti")


def _answered(workspace: Workspace) -> pl.DataFrame:
    """The reviewers' consensus, in the columns of a table's labels. A dispute is null."""
    names, is_multi = workspace.ontology().names, is_multi_label(workspace)
    gold = set(workspace.answers.items(only_gold=True))
    rows: list[tuple[str, str | None, bool | None]] = []
    for item, agreed in answers.consensus_by_item(workspace).items():
        judged: dict[str, bool | None] = dict(agreed.opinion.row_classes)
        present = [name for name, has in judged.items() if has]
        if is_multi:
            judged |= dict.fromkeys(agreed.contested or names * agreed.in_dispute)
            rows += [(item, *verdict) for verdict in judged.items()] or [(item, None, None)]
        elif agreed.in_dispute or len(present) == 1:
            rows.append((item, None if agreed.in_dispute else present[0], True))
        elif not present and judged.keys() >= set(names):
            rows.append((item, NO_CLASS_FITS, True))
        elif item in gold:
            # "None of these" says nothing of a class that was added later.
            rows.append((item, _NO_LONGER_A_CLASS, True))
    schema = {"id": pl.String, "label": pl.String, "present": pl.Boolean}
    return pl.DataFrame(rows, schema, orient="row").drop([] if is_multi else ["present"])


def _latest(workspace: Workspace, kind: str, answered: pl.DataFrame) -> pl.DataFrame:
    classes, answered = ClassNames(workspace.ontology()), answered.drop("gold")
    parts = [
        keyed(workspace, table, "labels")
        .with_columns(by=pl.lit(table.record.name), rank=pl.lit(_IN_TABLE))
        .select(answered.columns)
        for table in tables(workspace).all(kind)
    ]
    given = pl.concat([*parts, answered])
    if "present" in given:
        numbers = pl.lit(pl.Series(stored_numbers(classes, given["label"])))
        return given.select(
            "id",
            numbers.alias("class"),
            "by",
            "rank",
            label="present",
            class_removed=~numbers.is_between(0, len(classes.names), "left"),
        ).unique(["id", "class"], keep="last", maintain_order=True)
    given = given.unique("id", keep="last", maintain_order=True)
    labels = named(stored_numbers(classes, given["label"]), classes.names)
    labels = given["label"].zip_with(given["label"].eq_missing(NO_CLASS_FITS), labels)
    return given.with_columns(
        label=labels, class_removed=given["label"].is_not_null() & labels.is_null()
    )


def _among_copies(given: pl.DataFrame, twins: pl.DataFrame) -> pl.DataFrame:
    """The weightiest opinions on a set of copies hold for each that has one, if they agree.

    An opinion on a copy that has gone passes to one that is left.
    """
    if twins.is_empty():
        return given
    given = given.join(twins, "id", "left", maintain_order="left").with_columns(
        twin=pl.coalesce("twin", "id"), here=pl.col("here").fill_null(True)
    )
    top = pl.col("rank") == pl.col("rank").max()
    labels = pl.col("label").filter(top)
    per_class = ["class"] if "class" in given else []
    agreed = given.group_by("twin", *per_class).agg(
        pl.col("by", "rank").filter(top).last(),
        label=pl.when(labels.n_unique() == 1).then(labels.first()),
        class_removed=pl.col("class_removed").filter(top).all(),
    )
    holders = given.select("twin", id=pl.when("here").then("id").otherwise("twin")).unique("id")
    return holders.join(agreed, "twin").select(given.drop("twin", "here").columns)
