"""A few of the kills and full disks that benchmarks/mishaps.py goes through by the dozen."""

import random

import pytest

from labelwright import LabelwrightError
from labelwright.core.files import EXPORT_MANIFEST
from labelwright.store.export_folder import replacing_folder
from tests.mishaps import Scene, small_disk


@pytest.fixture(scope="module")
def scene(tmp_path_factory, command):
    folder = tmp_path_factory.mktemp("mishaps")
    with small_disk(folder / "work", 32) as mounted:
        made = Scene(folder, folder / "work", command, pictures=80)
        made.can_fill = mounted
        yield made


@pytest.mark.parametrize("step", ["add labels", "label", "review", "export again"])
def test_a_killed_command_resumes_to_the_uninterrupted_result(scene, step):
    scene.kill(step, random.Random(step).uniform(0.3, 0.9))


def test_a_killed_server_keeps_what_it_acknowledged(scene):
    scene.kill_the_server(0.3)


@pytest.mark.parametrize("step", ["add", "label", "export again"])
def test_a_full_disk_is_named_and_loses_nothing(scene, step):
    if not scene.can_fill:
        pytest.skip("needs the right to mount a small file system")
    assert scene.starve(step, 40_000)


def test_two_commands_at_once_finish_or_one_is_told_to_wait(scene):
    scene.rewind("label")
    with scene.start("label") as first, scene.start("label") as second:
        ends = sorted((p.communicate()[1], p.returncode) for p in (first, second))
    assert any(code == 0 for _, code in ends)
    assert all(code == 0 or "Wait for it to finish" in said for said, code in ends)
    assert scene.state() == scene.after["label"]


def test_an_export_killed_between_its_renames_comes_back(tmp_path):
    old = tmp_path / ".out.labelwright-draft" / "old"
    old.mkdir(parents=True)
    (old / EXPORT_MANIFEST).write_text("earlier")
    with pytest.raises(KeyboardInterrupt), replacing_folder(tmp_path / "out"):
        raise KeyboardInterrupt
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    assert (tmp_path / "out" / EXPORT_MANIFEST).read_text() == "earlier"


def test_two_projects_cannot_write_one_export(tmp_path):
    with replacing_folder(tmp_path / "out") as draft:
        (draft / "first").touch()
        with pytest.raises(LabelwrightError, match="Wait"), replacing_folder(tmp_path / "out"):
            pass
    assert (tmp_path / "out" / "first").exists()
