"""Give each picture of a training set its split."""

from dataclasses import dataclass, replace

import polars as pl

from labelwright.core.errors import LabelwrightError
from labelwright.methods.splitting import split_groups
from labelwright.workflows.exporting.compiling import Compiled

USUAL_VAL = 0.2


@dataclass(frozen=True)
class Splitting:
    """Giving any of these draws new splits. Otherwise those of imported datasets stay."""

    val: float | None = None
    test: float | None = None
    seed: int | None = None

    def __post_init__(self) -> None:
        if not (min(self.shares.values()) >= 0 and sum(self.shares.values()) < 1):
            raise LabelwrightError(
                f"--val {self.shares['val']} and --test {self.shares['test']} must be shares "
                "from 0 that sum to less than 1, such as --val 0.2."
            )

    @property
    def shares(self) -> dict[str, float]:
        return {"val": USUAL_VAL if self.val is None else self.val, "test": self.test or 0.0}


def with_splits(compiled: Compiled, splitting: Splitting) -> Compiled:
    """A group is never cut: one that imported splits do cut goes where most of it was."""
    images = compiled.dataset.images.with_columns(unit=pl.coalesce("group", compiled.items))
    # Splits with no training pictures, such as a lone validation file's, are drawn afresh too.
    if splitting != Splitting() or images["split"].is_in(["val", "test"]).fill_null(False).all():
        images = images.with_columns(split=pl.lit(None, pl.String))
    declared = images["split"]
    votes = images.select("unit", "split").drop_nulls("split").group_by("unit", "split").len()
    commonest = votes.sort(-pl.col("len").cast(pl.Int64), "split").unique("unit", keep="first")
    units = images.select("unit").join(commonest, on="unit", how="left", maintain_order="left")
    images = images.with_columns(units["split"])
    notes = list(compiled.notes)
    if moved := (declared != images["split"]).sum():
        notes.append(f"Pictures moved to another split, to keep their group whole: {moved}.")
    if "val" not in images["split"]:
        # Trainers need a validation split, so one is drawn from the training pictures.
        images = images.with_columns(pl.col("split").replace("train", None))
    rows = images["split"].is_null().arg_true()
    drawn = split_groups(images["unit"][rows].to_list(), splitting.shares, splitting.seed or 0)
    splits = images["split"].clone().scatter(rows, pl.Series(drawn, dtype=pl.String))
    dataset = replace(compiled.dataset, images=images.drop("unit").with_columns(split=splits))
    return replace(compiled, dataset=dataset, notes=notes)
