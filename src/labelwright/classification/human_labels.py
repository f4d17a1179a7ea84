"""People's labels on rows, from added tables and from the review page."""

import polars as pl

from labelwright.annotations import answers
from labelwright.classification.contents import keyed, row_state, tables
from labelwright.classification.former_classes import stored_numbers
from labelwright.core.class_names import ClassNames, named
from labelwright.core.errors import listed
from labelwright.store.answers import Answer
from labelwright.store.workspace import Workspace

REVIEW = "review"
_IN_TABLE, _ANSWERED, _RULED = 0, 1, 2
"""How much an opinion counts against those on its row's copies. Of rulings, the last wins."""


def with_people(workspace: Workspace, rows: pl.DataFrame) -> pl.DataFrame:
    """People's labels for `rows`: each `id`, in order, with these columns:

    - `gold`, and `truth`: its gold class, null while reviewers dispute it;
    - `human`: a person's class for a row that is not gold, and `by`: their table, or `review`;
    - `disputed`: people disagree, on this row or on its copies;
    - `class_removed`: the class that they gave it is not one of the project's;
    - `excluded`: a person took the row out of the dataset.

    An answer on the page outranks a table, and a later table an earlier one.
    """
    gold, human = _opinions(workspace)
    truths = gold.select("id", truth="label", gold=True)
    return (
        rows.select("id")
        .join(truths, "id", "left", maintain_order="left")
        .join(human.drop("rank").rename({"label": "human"}), "id", "left", maintain_order="left")
        .with_columns(pl.col("gold", "class_removed").fill_null(False))
        .with_columns(
            disputed=pl.col("by").is_not_null()
            & pl.col("human").is_null()
            & ~pl.col("class_removed"),
            excluded=pl.col("id").is_in(workspace.actions.excluded().implode()),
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
    """Gold, and the rest: `id`, `label`, `by`, `rank` and `class_removed`."""
    state = row_state(workspace, check_images=False)
    twins = state.scan("known").select("twin", "here", id="key").drop_nulls("twin").collect()
    rulings = workspace.answers.standing(("ruling", "correction"))
    ranks = {one.item: _RULED + place for place, one in enumerate(rulings)}
    answered = answers.row_labels(workspace).rename({"item": "id"})
    answered = answered.with_columns(
        by=pl.lit(REVIEW),
        rank=pl.col("id").replace_strict(ranks, default=_ANSWERED, return_dtype=pl.Int32),
    )
    gold, human = (
        _among_copies(_latest(workspace, kind, answered.filter(gold=kind == "gold")), twins)
        for kind in ("gold", "human")
    )
    return gold, human.join(gold, on="id", how="anti")


def _latest(workspace: Workspace, kind: str, answered: pl.DataFrame) -> pl.DataFrame:
    classes = ClassNames(workspace.ontology())
    parts = [
        keyed(workspace, table, "labels").select(
            "id", "label", by=pl.lit(table.record.name), rank=pl.lit(_IN_TABLE)
        )
        for table in tables(workspace).all(kind)
    ]
    given = pl.concat([*parts, answered.drop("gold")]).unique(
        "id", keep="last", maintain_order=True
    )
    labels = named(stored_numbers(classes, given["label"]), classes.names)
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
    agreed = given.group_by("twin").agg(
        pl.col("by", "rank").filter(top).last(),
        label=pl.when(labels.n_unique() == 1).then(labels.first()),
        class_removed=pl.col("class_removed").filter(top).all(),
    )
    holders = given.select("twin", id=pl.when("here").then("id").otherwise("twin")).unique("id")
    return holders.join(agreed, "twin").select("id", "label", "by", "rank", "class_removed")
