"""Multi-label rows, in which each class is present, absent or unknown.

A table holds that as one Boolean column a class, in which null is unknown: `is_cat` for the label
as it stands, `human_cat` for what a person said, and `truth_cat` for gold. `p_cat` is the class's
own probability, and null where nothing has examined the row for it. `guessed_cat` marks a
student's probability, and `disputed_cat` a class on which people disagree.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from labelwright.store.workspace import Workspace

PRESENT, ABSENT, UNKNOWN = 1, 0, -1
NOT = "not "
"""Before a class's name in a cell, a rule or a vote, it says that the class is absent."""
NO_CLASSES = "(none)"
"""Stands for the list of a row's classes where none is present."""
Whose = Literal["is", "human", "truth", "p", "guessed", "disputed"]
_FLAGS: tuple[Whose, ...] = ("guessed", "disputed")
_VERDICTS: tuple[Whose, ...] = ("is", "human", "truth")


def is_multi_label(workspace: Workspace) -> bool:
    """Whether the project's rows may have several classes."""
    return bool(workspace.file.settings.multi_label)


def presence_columns(names: Sequence[str], whose: Whose = "is") -> list[str]:
    """The name of each class's column of one sort."""
    return [f"{whose}_{name}" for name in names]


def classes_in(labels: pl.DataFrame) -> list[str]:
    """The classes of a table of multi-label labels. One of single labels has none."""
    return [column.removeprefix("is_") for column in labels.columns if column.startswith("is_")]


def presence(table: pl.DataFrame, names: Sequence[str], whose: Whose = "is") -> NDArray[np.int8]:
    """A table's classes as an array of `PRESENT`, `ABSENT` and `UNKNOWN`. -> (N, K)."""
    columns = table.select(presence_columns(names, whose)).cast(pl.Int8)
    return columns.fill_null(UNKNOWN).to_numpy()


def verdicts(names: Sequence[str], whose: Whose = "is") -> dict[str, pl.Expr]:
    """Whether each class is present. For `p`, that is the best guess."""
    columns = dict(zip(names, map(pl.col, presence_columns(names, whose)), strict=True))
    return {name: column > 0.5 if whose == "p" else column for name, column in columns.items()}


def listing(flags: Mapping[str, pl.Expr]) -> pl.Expr:
    """The list of the classes whose flag is true."""
    names = [pl.when(flag).then(pl.lit(name)) for name, flag in flags.items()]
    return pl.concat_list(names).list.drop_nulls()


def joined(flags: Mapping[str, pl.Expr], separator: str = ", ") -> pl.Expr:
    """The present classes as one text, which is null where every class is unknown."""
    if not flags:
        return pl.lit(None, pl.String)
    names = [pl.when(flag).then(pl.lit(name)) for name, flag in flags.items()]
    text = pl.concat_str(names, separator=separator, ignore_nulls=True).replace("", NO_CLASSES)
    return pl.when(pl.any_horizontal(flag.is_not_null() for flag in flags.values())).then(text)


def signed_labels(table: pl.DataFrame, names: Sequence[str], whose: Whose) -> pl.DataFrame:
    """The `id`, `label` and `present` of each class that is known on a row."""
    return pl.concat(
        table.select("id", label=pl.lit(name), present=flag).drop_nulls("present")
        for name, flag in verdicts(names, whose).items()
    )


def in_words(judged: Mapping[str, bool]) -> list[str]:
    """Each judged class as `cat` or `not cat`, the present ones first."""
    return [NOT * (not has) + name for name, has in sorted(judged.items(), key=lambda p: not p[1])]


def regrouped(
    labels: pl.DataFrame,
    old: Sequence[str],
    groups: Mapping[str, Sequence[str]],
    in_part: Collection[str] = (),
) -> pl.DataFrame:
    """The labels for new classes, each of which is present if one of its `old` group is.

    One is absent only if its whole group is, and never if that is only `in_part` of the class.
    """
    columns: list[pl.Expr] = []
    sorts = [sort for sort in (*_VERDICTS, *_FLAGS, "p") if f"{sort}_{old[0]}" in labels]
    for sort in sorts:
        for name, members in groups.items():
            parts = list(map(pl.col, presence_columns(members, sort)))
            if sort in _FLAGS:
                column = pl.any_horizontal(False, *parts)
            else:
                if name in in_part or not parts:
                    parts.append(pl.lit(None, pl.Float64 if sort == "p" else pl.Boolean))
                column = _likeliest(parts) if sort == "p" else pl.any_horizontal(parts)
            columns.append(column.alias(f"{sort}_{name}"))
    replaced = {column for sort in sorts for column in presence_columns(old, sort)}
    return labels.select(*(column for column in labels.columns if column not in replaced), *columns)


def _likeliest(shares: list[pl.Expr]) -> pl.Expr:
    top, all_known = pl.max_horizontal(shares), pl.all_horizontal(p.is_not_null() for p in shares)
    return pl.when(all_known | (top > 0.5)).then(top)
