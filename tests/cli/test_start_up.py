"""A command imports its own verb and no other, and passes on only what `Project` takes."""

import inspect
import json
import subprocess
import sys

import pytest

from labelwright import Project, formats, synth
from labelwright.cli import datasets, labelling, looping, reviewing, synthesis

_IMPORTED = """
import sys
from labelwright.cli import app
app(sys.argv[1:], standalone_mode=False)
print(*sys.modules, file=sys.stderr)
"""


def test_adding_labels_imports_no_other_verb(tmp_path):
    file = tmp_path / "cars.json"
    picture = {"id": 1, "file_name": "a.jpg", "width": 9, "height": 9}
    content = {"images": [picture], "annotations": [], "categories": [{"id": 1, "name": "car"}]}
    file.write_text(json.dumps(content))
    command = [sys.executable, "-c", _IMPORTED, "add", file, "--project", tmp_path / "project"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "Added cars" in done.stdout
    others = ("active", "pipeline", "detection.export", "detection.steps", "detection.training")
    unwanted = {"jinja2", "scipy", *(f"labelwright.{other}" for other in others)}
    assert not unwanted & set(done.stderr.split())


@pytest.mark.parametrize("package", [formats, synth])
def test_every_name_that_loads_on_first_use_exists(package):
    assert all(getattr(package, name) is not None for name in dir(package))


@pytest.mark.parametrize(
    "command",
    [
        datasets.add,
        datasets.export,
        labelling.label,
        labelling.eval,
        looping.loop,
        reviewing.pick,
        synthesis.synth,
    ],
)
def test_options_that_are_passed_on_are_the_method_s(command):
    options = set(inspect.signature(command).parameters) - {"project", "json", "no_pictures"}
    assert options <= set(inspect.signature(getattr(Project, command.__name__)).parameters)
