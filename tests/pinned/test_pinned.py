"""What programs rely on stays as it is: each path's outputs, and the documented imports."""

import json
from importlib import import_module

import pytest

from tests.pinned import scenarios
from tests.pinned.snapshots import PINNED, outputs_of

DOCUMENTED = {
    "": "Project LabelwrightError rule formats training synth",
    "core.arrays": "Arrays Floats",
    "core.errors": "LabelwrightError listed",
    "core.items": "fingerprint",
    "core.ontology": "ObjectClass name_key",
    "core.pictures": "load",
    "formats": "read write Format",
    "formats.export": "Export",
    "formats.intake": "Intake",
    "formats.parsing": "read_lines",
    "methods.graphs": "neighbour_graph",
    "methods.label_errors": "find_label_errors transition_matrix",
    "methods.label_models": "LabelModel has_vote",
    "methods.lidar.hindsight": "track",
    "methods.propagation": "label_errors propagate",
    "methods.resolve": "resolve",
    "methods.selection": "doubtful_coverage highest k_center margin",
    "methods.tracking.hindsight": "track",
    "methods.vote_diagnostics": "agreement gold_accuracy summarise",
    "sources.batching": "Batcher",
    "sources.checkpoint": "Checkpoint locate",
    "sources.loading": "Lazy",
    "sources.protocol": "Detector DetectorCard Runtime",
    "synth.printing": "print_pages",
    "testing": "check_cached_run check_detector check_format",
    "training.end_model": "Classifier fit_classifier out_of_fold",
    "training.noisy_losses": "generalised_cross_entropy",
    "training.settings": "DETAIL_BACKBONE SEMANTIC_BACKBONE",
}


def differences(pinned, found, where=""):
    """A key may be added. None may go, and no value may change."""
    if isinstance(pinned, dict) and isinstance(found, dict):
        for key, value in pinned.items():
            yield from differences(value, found.get(key, "(missing)"), f"{where}.{key}")
    elif isinstance(pinned, list) and isinstance(found, list) and len(pinned) == len(found):
        for number, pair in enumerate(zip(pinned, found, strict=True)):
            yield from differences(*pair, f"{where}[{number}]")
    elif found != (pytest.approx(pinned, abs=0.011) if isinstance(pinned, float) else pinned):
        yield f"{where}: {pinned!r} became {found!r}"[:300]


@pytest.mark.parametrize("scenario", scenarios.ALL)
def test_outputs_are_as_pinned(scenario, tmp_path):
    pinned = json.loads((PINNED / f"{scenario.__name__}.json").read_bytes())
    changed = list(differences(pinned, outputs_of(scenario, tmp_path.resolve())))
    assert not changed, "\n".join(changed[:20])


@pytest.mark.parametrize("module", DOCUMENTED)
def test_documented_names_can_be_imported(module):
    name = f"labelwright.{module}".rstrip(".")
    wanted = DOCUMENTED[module].split()
    import_module(name)
    found = __import__(name, fromlist=wanted)
    assert [one for one in wanted if not hasattr(found, one)] == []


def test_cache_keys_are_as_released(project, tmp_path):
    """Under any other key, the model outputs that users have stored would be computed again."""
    scenarios.imported_beside_a_detector(project, tmp_path)
    entries = (project.folder / ".labelwright/cache/9fd72e779d505e384358fcfc7b9dd60f").glob("*/*")
    assert len(list(entries)) == 4
