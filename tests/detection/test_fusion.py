"""Several sources in one run: specialists, parents' names, the crop classifier and the learners."""

import json
from dataclasses import replace

import numpy as np
import pytest

from labelwright.detection.steps import name_crops
from labelwright.detection.steps.fine_tuning import FOLDS, FineTuned, FineTuning
from labelwright.detection.steps.presets import PRESETS
from labelwright.sources.siglip import Siglip
from labelwright.store.workspace import open_workspace
from labelwright.training.settings import StudentSettings
from tests import blobs, patch_scenes
from tests.blobs import BLUE, GREEN, RED
from tests.patch_scenes import kept, scenes, some

COLOURS = {"crimson": (255, 0, 0), "amber": (255, 120, 0), "pink": (255, 0, 120)}
COLOURS |= {"red": (255, 0, 0), "green": (0, 255, 0), "blue": (0, 0, 255)}


class Colours:
    """Stands in for SigLIP: a crop is its centre's hue, and a text the colour that it names."""

    family, trained_on, key, side, scale, dimensions = "colours", "nothing", "colours", 32, 60, 4

    def __init__(self, checkpoint, runtime):
        self.settings = {}

    def embed_images(self, images, side=None):
        centres = [image.getpixel((image.width // 2, image.height // 2)) for image in images]
        Colours.crops += len(images)
        return unit([(*centre, 1) for centre in centres])

    class_vectors = Siglip.class_vectors

    def embed_texts(self, texts):
        named = ([(*rgb, 0) for name, rgb in COLOURS.items() if name in text] for text in texts)
        return unit([(own or [(1, 1, 1, 0)])[0] for own in named])


def unit(rows):
    rows = np.array(rows, np.float32)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


class OpenBlobs(blobs.BlobDetector):
    """Takes any name, and understands only those of its channels."""

    embed = patch_scenes.embed

    def __init__(self, checkpoint, classes, runtime):
        super().__init__(checkpoint, [], runtime)
        self.names = [entry.name for entry in classes]
        self.card = replace(self.card, classes=tuple(self.names), is_open=True)

    def read(self, observation):
        scores = observation["scores"] * self.config.get("gain", 1)
        known = dict(zip(blobs.CHANNELS, scores.T, strict=True)) | {"object": scores.max(axis=1)}
        none = np.zeros(len(scores))
        return observation["boxes"], np.column_stack([known.get(n, none) for n in self.names])


@pytest.fixture
def standard(project, photos, tmp_path, monkeypatch):
    """Labels `photos` with the standard preset's steps, on stand-ins for its models."""
    from labelwright.detection.steps import detect

    opened = detect.open_detector

    def open_detector(checkpoint, *rest):
        return (OpenBlobs if checkpoint.config.get("open") else opened)(checkpoint, *rest)

    monkeypatch.setattr(detect, "open_detector", open_detector)
    monkeypatch.setattr(name_crops, "Siglip", Colours)
    monkeypatch.setattr(Colours, "crops", 0, raising=False)
    namer = blobs.save_detector(tmp_path / "namer", model_type="siglip")

    def run(classes=None, gain=1, specialist=None, **models):
        detector = tmp_path / f"open-{gain}"
        if not detector.exists():
            blobs.save_detector(detector, open=True, gain=gain)
        given = {"namer": str(namer), "fine_tuning": None, **models}
        preset = replace(PRESETS["standard"], detector=str(detector), **given)
        monkeypatch.setitem(PRESETS, "standard", replace(preset, specialist=specialist))
        if classes:
            project.folder.mkdir(exist_ok=True)
            (project.folder / "labelwright.yaml").write_text(json.dumps({"classes": classes}))
        return project.label(photos, preset="standard")

    return run


def fusion_of(project):
    with open_workspace(project.folder, "read") as workspace:
        return workspace.runs.latest().sources[-1].settings["fusion"]


def test_the_parent_finds_and_the_crop_names(project, photos, standard):
    scenes(photos, 6, [(COLOURS["crimson"], None), (COLOURS["amber"], None), (GREEN, None)])
    result = standard([{"name": name, "parent": "red"} for name in ("crimson", "amber", "pink")])
    assert kept(project, "005.png") == [("amber", 55), ("crimson", 10)]
    assert result.not_understood == ["pink"]
    label = project.explain("005.png").labels[0]
    assert label["parts"]["parents"] > 0 > label["parts"]["detector"]
    assert {"parents", "namer"} <= {claim["source"] for claim in label["claims"]}
    crops = Colours.crops
    assert (standard().computed, Colours.crops) == (0, crops)


def test_objectness_finds_what_no_name_does(project, photos, standard):
    scenes(photos, 6, [(COLOURS["pink"], None), (COLOURS["amber"], None), ((200, 200, 200), None)])
    standard(["amber", "pink"])
    assert kept(project, "005.png") == [("amber", 55), ("pink", 10)]


def test_a_description_stands_in_for_a_name_that_means_nothing(project, photos, standard):
    scenes(photos, 6, [(COLOURS["pink"], None), (COLOURS["amber"], None)])
    classes = [{"name": "A1", "parent": "red"}, {"name": "B2", "parent": "red"}]
    standard([classes[0] | {"description": "amber"}, classes[1] | {"description": "pink"}])
    assert kept(project, "005.png") == [("A1", 55), ("B2", 10)]


def test_sunken_scores_are_raised_only_where_the_crops_bear_them_out(project, photos, standard):
    scenes(photos, 8, [(RED, None), ((255, 255, 255), None)])
    result = standard(["red", "blue"], gain=0.06)
    assert ("red", 10) in kept(project, "005.png")
    assert result.not_understood == ["blue"]
    assert standard(gain=0.06, namer=None).not_understood == ["red", "blue"]


def test_a_doubtful_box_says_what_its_crop_looks_like(project, photos, standard):
    scenes(photos, 4, [(RED, None), ((150, 140, 140), None)])
    standard(["red"])
    grey = next(one for one in project.explain("003.png").labels if one["box"][0] > 50)
    assert grey["reasons"]["crop_disagrees"] == 'The crop looks more like "the background".'


def test_a_specialist_joins_for_its_classes_and_spares_the_crop_classifier(
    project, photos, standard, tmp_path
):
    specialist = str(blobs.save_detector(tmp_path / "specialist", classes=["red", "blue"]))
    scenes(photos, 6, [(RED, None), (GREEN, None)])
    result = standard(["red", "blue"], specialist=specialist, namer="not/needed")
    assert (result.not_understood, "namer" in result.models) == ([], False)
    assert project.explain("005.png").labels[0]["parts"]["specialist"] > 0
    assert "specialist" not in standard(["green"], specialist=specialist).models


def test_a_lost_specialist_is_left_out(project, photos, standard, tmp_path):
    lost = blobs.save_detector(tmp_path / "lost", channels=["blue", "green", "red"])
    scenes(photos, 30, [(RED, None)])
    assert "specialist" not in standard(["red"], specialist=str(lost)).models
    assert kept(project, "005.png") == [("red", 10)]


def test_a_registered_labeller_joins(project, photos, standard, tmp_path):
    scenes(photos, 4, [(BLUE, None)])
    standard(["blue"])
    project.add_labeller(blobs.save_detector(tmp_path / "own"), name="own", classes="blue")
    assert "labeller own" in standard().models


def test_answers_weigh_the_sources_and_measure_the_result(project, photos, standard, tmp_path):
    wrong = blobs.save_detector(tmp_path / "wrong", channels=["green", "red", "blue"])
    labels = scenes(photos, 40, [(RED, "red"), ((255, 255, 0), "red"), (GREEN, None)])
    standard(["red"], specialist=str(wrong))
    before = fusion_of(project)["weights"]
    for count in (3, 36):
        human = blobs.write_coco(tmp_path / "human.json", some(labels, 0, count), ["red"])
        project.add(human, replace=True)
        quality = standard(specialist=str(wrong)).quality
    after = fusion_of(project)["weights"]
    assert after["specialist"][0] < before["specialist"][0] / 2
    assert kept(project, "039.png") == [("red", 10), ("red", 55)]
    assert quality["by_class"]["red"]["recall"]["estimate"] == 1
    assert ([point["images"] for point in quality["history"]], quality["paying"]) == (
        [3, 36],
        False,
    )


def test_a_fine_tuned_detector_joins_and_trains_once(
    project, photos, standard, tmp_path, monkeypatch
):
    used, predict = [], FineTuned.predict

    def watched(model, image, item):
        used.append(model._weights[model.folds.get(item, FOLDS)])
        return predict(model, image, item)

    monkeypatch.setattr(FineTuned, "predict", watched)
    brief = FineTuning(
        steps=8, settings=StudentSettings(picture_size=64, channels=16, batch_size=4)
    )
    labels = scenes(photos, 5, [(RED, "red")])
    standard(["red", "green"], fine_tuning=brief)
    project.add(blobs.write_coco(tmp_path / "human.json", some(labels, 0, 3), ["red"]))
    assert standard(fine_tuning=brief).learned["steps"] > 0
    (models,) = project.folder.rglob("self-*.safetensors")
    assert models.read_bytes() in used
    looks = project.explain("004.png").looks
    own = {look["status"]: look["classes"] for look in looks if look["source"] == "finetuned"}
    assert own == {"answered": ["red"], "abstained": ["green"]}
    assert kept(project, "004.png") == [("red", 10)]
    again = standard(fine_tuning=brief)
    assert (again.learned["steps"], again.computed) == (0, 0)
