import json
import subprocess
import sys

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from labelwright import Project
from labelwright.cli import app
from tests.blobs import RED, draw, write_coco

BOX = (10, 20, 60, 70)
VERBS = get_command(app).commands


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.parametrize("as_json", [False, True])
def test_the_verbs_print_text_or_one_json_object(project, photos, detector, tmp_path, as_json):
    draw(photos / "[bold]a\x1b.png", (RED, BOX), ((0, 100, 0), (100, 20, 150, 70)))
    draw(photos / "b.png", (RED, (90, 80, 160, 140)))
    gold = write_coco(photos / "gold.json", {"b.png": [("red", BOX)]}, ["red"])
    steps = [
        (["init", "--template", "street"], "classes", "person, car"),
        (["add", photos, "--as", "pictures"], "new_pictures", "2 images"),
        (["add", gold, "--as", "gold", "--name", "g"], "boxes", "gold labels in coco"),
        (
            ["label", "--classes", "red,green", "--preset", "fast", "--detector", detector],
            "computed",
            "2 computed",
        ),
        (["label", "--threshold", "red=0.2"], "cached", "0.200"),
        (["eval"], "ap50", "95% intervals"),
        (["explain", "[bold]a\x1b.png"], "labels", r"[bold]a\x1b.png"),
        (["explain", "b.png:0"], "datasets", "Checks: existence passed"),
        (
            ["labellers", "add", detector, "--classes", "red", "--name", "r"],
            "gold_ap50",
            "AP50 0.000",
        ),
        (["labellers", "set", "r", "--threshold", "0.3"], "overrides", "red=0.3"),
        (["labellers"], "tasks", "Task red"),
        (
            ["export", tmp_path / "out", "--format", "yolo"],
            "unresolved",
            "Of 1 unresolved box: 1 kept",
        ),
        (["export", tmp_path / "out", "--dry-run"], "jobs", "Would write 1 image"),
        (["status"], "next_step", "g (gold)"),
        (["remove", "g"], "name", "Removed g"),
        (["gc", "--max-gb", "0"], "freed_bytes", "0.0 MB remain"),
    ]
    for arguments, key, text in steps:
        output = run(*arguments, "-p", project.folder, *["--json"] * as_json)
        assert key in json.loads(output) if as_json else text in output
        assert as_json or output.splitlines()[-1].startswith("Next, to "), arguments


def test_the_next_steps_lead_from_photos_to_a_student(photos, detector, tmp_path, monkeypatch):
    def after(*arguments):
        return run(*arguments).splitlines()[-1].partition(": labelwright ")[2]

    monkeypatch.chdir(tmp_path)
    draw(photos / "a.png", (RED, BOX))
    answers = write_coco(tmp_path / "answers.json", {"a.png": [("red", BOX)]}, ["red"])
    assert after("add", photos) == "label --classes a,b"
    assert (
        after("label", "--classes", "red", "--preset", "fast", "--detector", detector) == "review"
    )
    assert after("pick", "--budget", "1") == "review"
    assert after("review", "--answers", answers) == "label"
    assert after("label") == "export OUT"
    assert after("export", "out") == "train --onnx student.onnx"
    draw(tmp_path / "gold/b.png", (RED, (90, 80, 160, 140)))
    gold = write_coco(tmp_path / "gold/labels.json", {"b.png": [("red", BOX)]}, ["red"])
    assert after("add", gold, "--as", "gold") == "label"
    monkeypatch.chdir(photos)
    assert after("label", "-p", "..") == "eval --project .."


@pytest.mark.parametrize("has_terminal", [False, True])
def test_the_demo_opens_the_app_only_in_a_terminal(project, monkeypatch, has_terminal):
    opened = []
    monkeypatch.setattr(Project, "demo", lambda self, preset: self.init(classes="cat"))
    monkeypatch.setattr("labelwright.cli.options.has_terminal", lambda: has_terminal)
    monkeypatch.setattr("labelwright.cli.labelling.review", lambda project: opened.append(project))
    printed = run("demo", "-p", project.folder)
    assert ("Next, to " in printed, "\n3. Export" in printed) == (not has_terminal, has_terminal)
    run("demo", "-p", project.folder, "--no-open")
    assert opened == [project.folder] * has_terminal


def test_a_failure_is_one_line_and_a_non_zero_exit(cli, photos):
    result = cli("label", photos, "--classes", "a")
    assert (result.returncode, result.stdout, len(result.stderr.splitlines())) == (1, "", 1)
    assert "no project" in json.loads(cli("status", "--json").stdout)["error"]


def test_a_model_that_cannot_be_fetched_stops_the_command_at_once(cli, photos, tmp_path):
    draw(photos / "a.png")
    result = cli("label", photos, "--classes", "a", HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(tmp_path))
    assert (result.returncode, len(result.stderr.splitlines())) == (1, 1)
    assert "owlvit" in result.stderr
    assert not (tmp_path / "labelwright.yaml").exists()


def test_help_imports_no_heavy_library():
    code = "import sys, labelwright.cli; print({'polars', 'numpy', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("verb", VERBS)
def test_every_verb_is_on_project_and_takes_the_common_options(verb):
    assert callable(getattr(Project, verb))
    for command in (VERBS[verb], *getattr(VERBS[verb], "commands", {}).values()):
        assert {"--project", "--json"} <= {parameter.opts[0] for parameter in command.params}
