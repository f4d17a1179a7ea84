"""Steps from plug-ins."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
import pytest

from labelwright import LabelwrightError
from labelwright.core.evidence import SourceInfo
from labelwright.pipeline.item_steps import ItemStep, StepOutput
from tests import blobs


class KeepRight:
    """Turns down the boxes that start left of `x`."""

    def __init__(self, x=50):
        self.x = x

    def run(self, draft):
        left, count = pl.col("x1") < self.x, 0
        for number, shard in enumerate(draft.candidates):
            count += shard.filter(left).height
            marked = shard.with_columns(keep=pl.when(left).then(False), check_fails=left)
            draft.candidates.replace(number, marked)
        draft.manifest["steps"] = {"right": {"dropped": count}}


@dataclass(frozen=True, kw_only=True)
class Rate(ItemStep):
    """Gives every box one score, which its source does not mention."""

    score: float = 1
    needs: str = "detector"

    @property
    def info(self):
        return SourceInfo("rate", "check", "rate", "1", "1", "rate", "nothing", pivot=0.5)

    def run(self, work):
        seen = work.outcome.outputs["detector"]
        found = replace(seen.found, scores=np.full(len(seen.found), self.score, np.float32))
        return StepOutput(found, seen.views, about=np.arange(len(found)))


@pytest.fixture(autouse=True)
def _installed(tmp_path, monkeypatch, photos):
    (package := tmp_path / "site/right-1.dist-info").mkdir(parents=True)
    (package / "METADATA").write_text("Metadata-Version: 2.1\nName: right\nVersion: 1\n")
    steps = f"right = {__name__}:KeepRight\nrate = {__name__}:Rate\nvoid = builtins:dict"
    (package / "entry_points.txt").write_text(f"[labelwright.steps]\n{steps}")
    monkeypatch.syspath_prepend(package.parent)
    blobs.draw(photos / "a.png", (blobs.RED, (10, 10, 40, 40)), (blobs.RED, (90, 10, 120, 40)))


def kept(project):
    return project.labels().filter("keep")["x1"].round().sort().to_list()


def test_a_step_is_saved_with_its_options_until_it_is_turned_off(project, label):
    label(steps="right")
    assert kept(project) == [90]
    assert "check_fails" in project.labels().filter(~pl.col("keep"))["reasons"][0]
    settings = project.folder / "labelwright.yaml"
    options = "- {name: right, options: {x: 100}}"
    settings.write_text(settings.read_text().replace("- right", options))
    label(steps="right")
    assert kept(project) == []
    assert label(steps="none").computed == 0
    assert kept(project) == [10, 90]


def test_an_unknown_step_or_option_is_refused_and_not_saved(project, label):
    label()
    with pytest.raises(LabelwrightError, match=r"has the step 'left'.*right"):
        label(steps="left")
    assert label().cached == 1
    with (project.folder / "labelwright.yaml").open("a") as file:
        file.write("steps: [{name: right, options: {y: 1}}]\n")
    with pytest.raises(LabelwrightError, match="does not take its options"):
        label()


def test_new_options_of_an_item_step_reach_images_that_were_labelled(project, label):
    assert label(steps="rate").states["accepted"] == 2
    settings = project.folder / "labelwright.yaml"
    options = "- {name: rate, options: {score: 0.1}}"
    settings.write_text(settings.read_text().replace("- rate", options))
    assert label().states["accepted"] == 0


def test_a_plug_in_that_gives_no_step_is_named(label):
    with pytest.raises(LabelwrightError, match="void gave a dict, which is not a step"):
        label(steps="void")
