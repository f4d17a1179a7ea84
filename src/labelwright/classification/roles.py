"""Which of people's labels a run may learn from, and which it keeps to certify itself."""

from dataclasses import dataclass

import polars as pl

from labelwright.annotations import answers
from labelwright.classification.human_labels import REVIEW
from labelwright.core.arrays import Bools
from labelwright.methods.splitting import is_held_out_row
from labelwright.sources.rows.protocol import GROUP, IMAGE_ID
from labelwright.store.workspace import Workspace


@dataclass(frozen=True)
class Roles:
    """Which rows' human labels train a run, and which are held out to certify it."""

    training: Bools
    """(N,) never gold."""
    held_out: Bools
    """(N,) a certificate needs labels that were picked at random, and that no model has seen."""


def assign_roles(workspace: Workspace, rows: pl.DataFrame, people: pl.DataFrame) -> Roles:
    """Divide people's labels between training and the held-out test."""
    settings, included = workspace.file.settings, ~people["excluded"].to_numpy()
    human = (people["human"].is_not_null() | people["none"]).to_numpy() & included
    held_out = _picked_at_random(workspace, people) & included
    held_out &= settings.policy.precision is not None
    learns = settings.has_zero_shot or any(source.propagate for source in settings.sources)
    if settings.policy.learn and learns:
        # These sources need labels to learn from, so they share them with the certificate.
        shared = held_out & human
        units = rows.filter(shared).select(pl.coalesce(f"^{GROUP}$", "id")).to_series()
        held_out[shared] = list(map(is_held_out_row, units))
    return Roles(human & ~held_out & settings.policy.learn, held_out)


def gold_or_copy(fields: pl.DataFrame, gold: pl.Series) -> pl.Series:
    """The gold rows, and those whose image is a gold row's."""
    if IMAGE_ID not in fields:
        return gold
    return gold | fields[IMAGE_ID].is_in(fields[IMAGE_ID].filter(gold).implode()).fill_null(False)


def _picked_at_random(workspace: Workspace, people: pl.DataFrame) -> Bools:
    """An added table is taken to be a random sample. A row picked for its doubt is not one.

    The audit sample serves too: a certificate is a test, and changes no row's label.
    """
    picks = answers.answered_picks(workspace)
    drawn, audited = (
        pl.col("id").is_in(picks.filter(strategy=name)["item"].implode())
        for name in ("random", "audit")
    )
    fair = (pl.col("human").is_not_null() | pl.col("none")) & ((pl.col("by") != REVIEW) | drawn)
    return people.select(fair | (pl.col("truth").is_not_null() & audited)).to_series().to_numpy()
