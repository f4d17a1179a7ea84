"""Keep copies in one split, and name those that are in several."""

from typing import NamedTuple

import polars as pl

from labelwright.core.errors import listed
from labelwright.methods.splitting import Splitting, by_group, split_stratified, with_chosen

# Clips or folders that share an image are joined until they hold this share of the items.
_LARGEST_SHARE = 0.8
_GROUPS_TO_NAME = 5


def joined_groups(groups: pl.Series, copies: pl.Series, arrivals: pl.Series) -> pl.Series:
    """Each item's group, once the groups that hold copies of one thing are joined.

    Copies have the same value in `copies`, which is null for the rest. A joined group goes by the
    name of its earliest item's group, so that adding a copy does not move its original.
    """
    items = pl.DataFrame({"group": groups, "copy": copies, "arrival": arrivals})
    if not copies.count():
        return groups
    links = items.drop_nulls("copy").sort("arrival", "group")
    links = links.select(first=pl.col("group").first().over("copy"), other="group")
    links = links.filter(pl.col("first") != pl.col("other")).group_by(pl.all()).len()
    involved = items.filter(
        pl.col("group").is_in(pl.concat([links["first"], links["other"]]).implode())
    )
    facts = involved.group_by("group").agg(pl.col("arrival").min(), pl.len())
    arrival, own_size = dict(facts["group", "arrival"].rows()), dict(facts["group", "len"].rows())
    size, parent = own_size.copy(), {name: name for name in own_size}

    def root(name: str) -> str:
        while parent[name] != name:
            parent[name] = parent[parent[name]]
            name = parent[name]
        return name

    for first, other, _ in links.sort("len", "first", "other", descending=True).rows():
        kept, gone = sorted((root(first), root(other)), key=lambda name: (arrival[name], name))
        is_single = min(own_size[first], own_size[other]) == 1
        if kept != gone and (is_single or size[kept] + size[gone] <= _LARGEST_SHARE * len(groups)):
            parent[gone] = kept
            size[kept] += size[gone]
    return groups.replace({name: root(name) for name in parent}) if parent else groups


class Draw(NamedTuple):
    """The outcome of `draw_splits`."""

    splits: pl.Series
    drawn: pl.Series
    """The same, with null where the split was chosen or declared."""
    notes: list[str]


def draw_splits(
    groups: pl.Series,
    joined: pl.Series,
    labels: pl.DataFrame,
    splitting: Splitting,
    declared: pl.Series,
    chosen: pl.Series,
    earlier: pl.Series,
) -> Draw:
    """Each item's split: the one `chosen` by a person, else the `declared` one, else a drawn one.

    Those that are drawn stay with their `joined` group, and in the split of an `earlier` draw.
    `labels` is as for `split_stratified`.
    """
    declared = with_chosen(declared, chosen, groups).fill_null(by_group(chosen, joined))
    items = pl.DataFrame({"group": groups, "joined": joined, "declared": declared})
    # An imported split may cut a joined group, and then only its other part is drawn.
    is_drawn = pl.col("declared").is_null()
    units = items.select(pl.when(is_drawn).then("joined").otherwise("\0" + pl.col("group")))
    unit, seed = units.to_series(), splitting.seed or 0
    splits = split_stratified(unit, labels, splitting.shares, seed, declared)
    if earlier.count():
        splits = _as_earlier(splits, declared.fill_null(by_group(earlier, unit)))
    items = items.with_columns(split=splits)
    drawn = items.select(pl.when(is_drawn & chosen.is_null()).then("split")).to_series()
    notes = []
    if moved := (drawn != earlier).sum():
        notes.append(
            f"Moved from the split of an earlier export, to fill a split or to join their group or "
            f"copies: {moved:,}. Don't score a model of that export on this one."
        )
    return Draw(chosen.fill_null(splits), drawn, notes)


def _as_earlier(fresh: pl.Series, earlier: pl.Series) -> pl.Series:
    """The `earlier` splits where there are any, unless that would leave a split empty."""
    kept, names = earlier.fill_null(fresh), set(fresh.unique())
    kept = fresh.zip_with(fresh.is_in(list(names - set(kept.unique()))), kept)
    return kept if names <= set(kept.unique()) else fresh


def leak_notes(names: pl.Series, copies: pl.Series, splits: pl.Series) -> list[str]:
    """A note that names the copies which are in different splits, if there are any."""
    items = pl.DataFrame({"name": names, "copy": copies, "split": splits}).drop_nulls("copy")
    leaking = items.filter(pl.col("split").n_unique().over("copy") > 1)
    if leaking.is_empty():
        return []
    named = leaking.unique(["copy", "split"], keep="first", maintain_order=True)
    pairs = named.group_by("copy", maintain_order=True).agg(
        text=pl.format("{} ({})", "name", "split").str.join(" and ")
    )
    return [
        f"Near-duplicates in different splits: {listed(pairs['text'], _GROUPS_TO_NAME)}. "
        "`labelwright check` lists the leaks in imported splits, and --val 0.2 draws new splits."
    ]
