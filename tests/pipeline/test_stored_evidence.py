"""A run's labels follow from its stored evidence alone, whichever steps made it."""

from dataclasses import fields

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from labelwright.classification.voting import Poll
from labelwright.core.dataset import BOXES
from labelwright.core.evidence import Evidence
from labelwright.core.policy import Policy
from labelwright.core.progress import silent
from labelwright.core.tables import conformed
from labelwright.detection.imports.plan import find_imports
from labelwright.detection.imports.step import ImportDetections
from labelwright.detection.steps.decide import (
    SetThresholds,
    add_sources,
    certified_scores,
    run_box_steps,
)
from labelwright.detection.video.plan import make_plan
from labelwright.detection.video.step import Track
from labelwright.methods.resolve import candidates, resolve
from labelwright.sources.rows.protocol import SourceCard
from labelwright.store.runs import ADDED
from labelwright.store.workspace import open_workspace
from tests.pinned import scenarios


def evidence_of(run, sources):
    own = pl.col("source").is_in([source.name for source in sources])
    return Evidence(*(run.scan(table).filter(own).collect() for table in ("looks", "claims")))


class StoredEvidence:
    """Takes the place of the models."""

    def __init__(self, run, sources):
        self.stored, self.sources = run, sources

    def run(self, draft):
        evidence = evidence_of(self.stored, self.sources)
        draft.tables.append_evidence(evidence)
        draft.candidates.append(candidates(evidence, draft.ontology, draft.policy, self.sources))
        add_sources(draft, *self.sources)
        looks = evidence.looks.filter(source="detector", status="answered")
        draft.manifest["coverage"]["classes"] = looks["classes"][0].to_list()
        draft.manifest["certificate"] = self.stored.manifest["certificate"]


def put_claims_in_place_of_the_files(workspace, run):
    for stored in workspace.datasets.all("machine"):
        images = workspace.datasets.members(stored).to_frame().with_row_index("image")
        claims = run.scan("claims").filter(source=ADDED + stored.record.name).collect()
        boxes = claims.join(images.cast({"image": pl.Int32}), on="item").sort("image", "claim")
        boxes = conformed(boxes.with_columns(ignore=False), BOXES)
        boxes.write_parquet(stored.folder / "boxes.parquet")


@pytest.mark.parametrize("scenario", scenarios.BOXES)
def test_deciding_a_runs_evidence_gives_its_labels(scenario, project, tmp_path, monkeypatch):
    scenario(project, tmp_path)
    monkeypatch.setattr("labelwright.pipeline.runner.RunDraft.repeat", lambda self, run: False)
    with open_workspace(project.folder, "write") as workspace:
        run = workspace.runs.latest()
        ontology, policy = run.ontology, Policy(**run.manifest["policy"])
        models = [source for source in run.sources if source.role not in ("dataset", "tracker")]
        put_claims_in_place_of_the_files(workspace, run)
        plan = make_plan(workspace, ontology, ontology.names)
        supplies = find_imports(workspace, ontology)
        steps = [StoredEvidence(run, models), SetThresholds()] if models else []
        steps += [Track(plan)] * bool(plan) + [ImportDetections(supplies)] * bool(supplies)
        again = run_box_steps(workspace, ontology, policy, steps, "score", silent, {})

        labels = run.scan("labels").collect()
        assert labels.height > 3
        assert_frame_equal(again.scan("labels").collect(), labels, check_row_order=False)
        if models == run.sources:
            certified = certified_scores(run.manifest["certificate"])
            resolved = resolve(evidence_of(run, models), ontology, policy, models, certified)
            assert_frame_equal(resolved, labels, check_row_order=False)


def test_deciding_a_runs_votes_gives_its_labels(project, tmp_path, monkeypatch):
    scenarios.rows(project, tmp_path)
    with open_workspace(project.folder, "read") as workspace:
        run = workspace.runs.latest()
        names = [field.name for field in fields(SourceCard)]
        cards = [SourceCard(**{n: one[n] for n in names}) for one in run.row_manifest["sources"]]
        votes = Poll(
            np.zeros(18, bool), cards, *(run.scan(t).collect() for t in ("claims", "looks"))
        )
    monkeypatch.setattr("labelwright.classification.steps.take_poll", lambda *_: votes)
    project.label()
    assert project.labels(1)["state"].n_unique() == 3
    assert_frame_equal(project.labels(2), project.labels(1))
