"""Narrow a label file to what the user says of it: its splits, classes and author."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import cast

import polars as pl

from labelwright.core import details
from labelwright.core.batch import BY_MACHINE, DISPUTED
from labelwright.core.columns import only
from labelwright.core.dataset import SPLITS, BoxDataset
from labelwright.core.errors import LabelwrightError, check_choice, listed
from labelwright.core.labels import ACCEPTED, REJECTED
from labelwright.core.ontology import Ontology, class_names, exact_key, name_key
from labelwright.core.requests import Names
from labelwright.detection.labels.raw_imports import is_raw
from labelwright.formats.builtin.mot.reader import ONLY_CLASS
from labelwright.store.datasets import Kind


def in_splits(dataset: BoxDataset, splits: Names | None) -> BoxDataset:
    """The dataset's images in these splits, or all of them."""
    if splits is None:
        return dataset
    wanted = [name.lower() for name in class_names(splits)]
    for name in wanted:
        check_choice("split", name, SPLITS)
    rows = dataset.images["split"].is_in(wanted).arg_true().to_list()
    if not rows:
        present = listed(dataset.images["split"].drop_nulls().unique().sort()) or "none"
        raise LabelwrightError(f"No image is in {listed(wanted)}. The file's splits: {present}.")
    return dataset.take(rows)


def renamed(dataset: BoxDataset, mapping: dict[str, str]) -> BoxDataset:
    """The dataset with classes renamed. Merged ones are boxed in full only where all were."""
    if not mapping:
        return dataset
    classes = tuple(dict.fromkeys(mapping.get(name, name) for name in dataset.classes))
    members = {new: {n for n in dataset.classes if mapping.get(n, n) == new} for new in classes}
    unknown, partial = [], []
    for unseen, in_part in dataset.images["unknown", "partial"].iter_rows():
        gaps = {mapping.get(name, name) for name in (*unseen, *in_part)}
        unknown.append([new for new in sorted(gaps) if members[new].issubset(unseen)])
        partial.append(sorted(gaps.difference(unknown[-1])))
    images = dataset.images.with_columns(
        unknown=pl.Series(unknown, dtype=pl.List(pl.String)),
        partial=pl.Series(partial, dtype=pl.List(pl.String)),
    )
    boxes = dataset.boxes.with_columns(pl.col("class").replace(mapping))
    declared = details.merged((mapping.get(n, n), own) for n, own in dataset.details.items())
    return BoxDataset(classes, images, boxes, details=declared)


def as_people(format: str, covers: Sequence[str], wanted: Sequence[str]) -> dict[str, str]:
    """A mapping from MOT's `pedestrian` to the project's `person`, as MOT seldom names a class."""
    spellings = {name_key(name): name for name in wanted}
    if format != "mot" or list(covers) != [ONLY_CLASS] or ONLY_CLASS in spellings:
        return {}
    return {ONLY_CLASS: spellings["person"]} if "person" in spellings else {}


def covering(
    dataset: BoxDataset,
    asked: list[str],
    ontology: Ontology,
    notes: list[str],
    assumed: Collection[str] = (),
) -> BoxDataset:
    """The dataset with just the `asked` classes. It has the `assumed` ones only from `asked`."""

    spellings = Counter(map(name_key, dataset.classes))

    def key(spelling: str) -> str:
        if spellings[name_key(spelling)] > 1:
            return exact_key(spelling)  # The file keeps `P` and `p` apart.
        entry = ontology.find(spelling)
        return entry.name if entry else name_key(spelling)

    wanted = set(map(key, asked))
    declared = [name for name in dataset.classes if key(name) in wanted]
    undeclared = [name for name in asked if key(name) not in set(map(key, declared))]
    _refuse_strangers(asked, [name for name in dataset.classes if name not in assumed], ontology)
    outside = dataset.boxes.filter(~pl.col("class").is_in(declared))["class"]
    if undeclared and len(outside):
        # It may be one of these under another name, and would then be recorded as absent.
        raise LabelwrightError(
            f"--covers names {listed(undeclared)}, which the file does not, while it has boxes of "
            f"{listed(outside.unique(maintain_order=True))}. Mend the name, or add --map old=new."
        )
    if undeclared:
        notes.append(f"The file has no {listed(undeclared)}: recorded as absent from its images.")
    if len(outside):
        names = listed(outside.unique(maintain_order=True), 5)
        notes.append(f"Boxes left out, as --covers does not name them ({names}): {len(outside)}.")
    classes = (*declared, *undeclared)
    never_labelled = pl.col("unknown").list.len() == len(dataset.classes)
    covered = pl.lit(list(classes))
    images = dataset.images.with_columns(
        unknown=pl.when(never_labelled & bool(dataset.classes))
        .then(covered)
        .otherwise(pl.col("unknown").list.set_intersection(covered)),
        partial=pl.col("partial").list.set_intersection(covered),
    )
    boxes = dataset.boxes.filter(pl.col("class").is_in(declared) | pl.col("class").is_null())
    ids = dict(zip(dataset.classes, dataset.class_ids or (), strict=False))
    return BoxDataset(
        classes, images, boxes, tuple(ids.get(name, 0) for name in classes), dataset.details
    )


def _refuse_strangers(asked: list[str], in_file: list[str], ontology: Ontology) -> None:
    """A mistyped name would make a new class, and record it as absent from every image."""
    known = {name_key(name): name for name in (*ontology.names, *in_file)}
    for name in asked if known else ():
        if name_key(name) not in known and not ontology.find(name):
            close = get_close_matches(name_key(name), known, n=1)
            hint = (
                f"Did you mean {known[close[0]]!r}?"
                if close
                else f"They have {listed(known.values())}."
            )
            raise LabelwrightError(
                f"--covers names {name!r}, which neither the file nor the project has. {hint} "
                "If the file calls it something else, add --map old=new. To record a new class "
                "as absent, first list it among the project's classes."
            )


def with_provenance(
    dataset: BoxDataset, kind: str | None, notes: list[str]
) -> tuple[Kind, BoxDataset]:
    """Who made a dataset, with its boxes marked to match. Scores suggest a machine."""
    boxes = dataset.boxes
    by_machine = boxes.select(BY_MACHINE.sum()).item()
    # Some annotation tools give every drawn box a score of 1.
    is_guess = (pl.col("state").is_not_null() & ~DISPUTED) | (pl.col("score") != 1)
    if kind is None and boxes.select(is_guess.any()).item():
        notes.append("Its boxes have scores, so they count as machine labels. --as changes that.")
        if by_machine < boxes.select((~pl.col("ignore") | BY_MACHINE).sum()).item():
            return "machine", dataset  # Its unscored boxes stay a person's in exports.
        kind = "machine"
    if (
        kind == "machine"
        and boxes.select(pl.col("score").ne(1).any()).item()
        and not is_raw(dataset)
    ):
        # A box with a score and no state is thresholded when it is exported.
        is_unscored = ~pl.col("ignore") & pl.col("score").is_null()
        boxes = boxes.with_columns(
            state=pl.col("state").fill_null(pl.when(is_unscored).then(pl.lit(ACCEPTED)))
        )
    elif kind == "machine":
        is_object = ~pl.col("ignore") | BY_MACHINE
        state = pl.when(is_object).then(pl.col("state").fill_null(ACCEPTED))
        # The usual state is one value, where a column of it would take 16 bytes a box.
        is_usual = boxes.select((is_object & pl.col("state").is_null()).all()).item()
        boxes = boxes.with_columns(state=pl.lit(ACCEPTED) if is_usual else state)
    elif by_machine:
        if rejected := boxes.filter(state=REJECTED).height:
            notes.append(f"Boxes left out, as the file marks them rejected: {rejected}.")
        boxes = only(boxes, pl.col("state").ne_missing(REJECTED)).with_columns(
            score=pl.lit(None, pl.Float32),
            state=pl.lit(None, pl.String),
            weight=pl.lit(1, pl.Float32),
        )
    return cast(Kind, kind or "human"), replace(dataset, boxes=boxes)
