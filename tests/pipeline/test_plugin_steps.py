"""A run step from a plug-in. The example package has an item step."""

import polars as pl
import pytest

from labelwright import LabelwrightError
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


@pytest.fixture(autouse=True)
def _installed(tmp_path, monkeypatch, photos):
    (package := tmp_path / "site/right-1.dist-info").mkdir(parents=True)
    (package / "METADATA").write_text("Metadata-Version: 2.1\nName: right\nVersion: 1\n")
    (package / "entry_points.txt").write_text(f"[labelwright.steps]\nright = {__name__}:KeepRight")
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
    with pytest.raises(LabelwrightError, match=r"has the step 'left'.*: right"):
        label(steps="left")
    assert label().cached == 1
    with (project.folder / "labelwright.yaml").open("a") as file:
        file.write("steps: [{name: right, options: {y: 1}}]\n")
    with pytest.raises(LabelwrightError, match="does not take its options"):
        label()
