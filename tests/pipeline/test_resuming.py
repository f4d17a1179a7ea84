"""Jobs whose model outputs no longer fit in the cache."""

import pytest
from polars.testing import assert_frame_equal

from labelwright import Project
from tests import blobs
from tests.blobs import RED


@pytest.fixture(autouse=True)
def _small_parts(monkeypatch, photos):
    monkeypatch.setattr("labelwright.pipeline.shard_writer._IMAGES_A_SHARD", 3)
    for n in range(10):
        blobs.draw(photos / f"{n}.png", ((100 + 15 * n, 0, 0), (n, 10, n + 30, 50)))


def drop_model_outputs(project):
    for entry in project.folder.glob(".labelwright/cache/*/*/*.npz"):
        entry.unlink()


def assert_as_if_fresh(project, photos, detector, tmp_path):
    fresh = Project(tmp_path / "fresh")
    fresh.label(photos, classes="red,green,blue", preset="fast", detector=detector)
    assert_frame_equal(project.labels(), fresh.labels(), check_row_order=False)


def test_a_stopped_job_keeps_its_finished_parts(project, photos, detector, label, tmp_path):
    def stop(step, done, total):
        if step == "Labelling" and done == 8:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Project(project.folder, progress=stop).label(
            photos, classes="red,green,blue", preset="fast", detector=detector
        )
    drop_model_outputs(project)
    result = label()
    assert (result.cached, result.computed) == (6, 4)
    assert_as_if_fresh(project, photos, detector, tmp_path)


def test_only_new_and_failed_images_are_examined(project, photos, detector, label, tmp_path):
    (photos / "mended.png").write_bytes(b"not yet")
    assert label().failed == 1
    drop_model_outputs(project)
    (photos / "4.png").unlink()
    blobs.draw(photos / "mended.png", (RED, (50, 50, 90, 90)))
    result = label()
    assert (result.cached, result.computed, result.failed) == (9, 1, 0)
    assert_as_if_fresh(project, photos, detector, tmp_path)


def test_a_new_threshold_reuses_parts_and_new_classes_do_not(project, label):
    label()
    drop_model_outputs(project)
    assert label(threshold=0.8).cached == 10
    assert project.labels()["keep"].sum() == 3
    assert label(classes="red").computed == 10


def test_finished_parts_are_trimmed_last(project, label):
    label()
    parts = sum(f.stat().st_size for f in project.folder.glob(".labelwright/cache/finished/*/*"))
    assert project.gc(max_gb=(parts + 1) / 1e9).kept_bytes == parts
    assert label().cached == 10


def test_a_rerun_decides_nothing_again_and_never_shares_with_the_cache(project, label, monkeypatch):
    first = label()
    with monkeypatch.context() as patch:
        patch.setattr("labelwright.detection.steps.decide.decide", None)
        assert label().by_class == first.by_class
    for file in project.folder.glob(".labelwright/cache/*/*/*"):
        file.write_bytes(b"damaged")
    assert_frame_equal(project.labels(1), project.labels(2), check_row_order=False)
    assert label().by_class == first.by_class
