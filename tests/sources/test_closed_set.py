import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from skimage import data
from transformers import AutoImageProcessor, AutoModelForObjectDetection

from labelwright.core.boxes import iou
from labelwright.core.errors import LabelwrightError
from labelwright.core.ontology import Ontology
from labelwright.sources.checkpoint import locate
from labelwright.sources.closed_set import ClosedSetDetector, known_classes
from labelwright.sources.protocol import Runtime
from tests.sources.tiny_detectors import CLOSED_SET, LABELS, picture

DETR = "facebook/detr-resnet-50"


@pytest.mark.parametrize("size", [(120, 60), (60, 90)], ids=["wide", "tall"])
@pytest.mark.parametrize("kind", CLOSED_SET)
def test_agrees_with_transformers(kind, size, tiny_checkpoint, detector_for):
    checkpoint, view = tiny_checkpoint(kind), picture(*size)
    processor = AutoImageProcessor.from_pretrained(checkpoint.folder)
    with torch.no_grad():
        output = AutoModelForObjectDetection.from_pretrained(checkpoint.folder)(
            **processor(view, return_tensors="pt")
        )
    # Padded to a square, both axes scale by the longer side.
    canvas = (max(size),) * 2 if kind.startswith("padded") else size[::-1]
    (expected,) = processor.post_process_object_detection(output, 0, [canvas])

    detector = detector_for(checkpoint, *LABELS[::-1])
    boxes, scores = detector.read(detector.observe(view))
    assert len(expected["boxes"]) >= len(boxes) == 8
    for box, label, score in zip(
        *(expected[key].numpy() for key in ("boxes", "labels", "scores")), strict=True
    ):
        if LABELS[label] == "N/A":  # A gap in the numbering, and no class.
            continue
        same_box = np.abs(boxes * (size * 2) - box).max(axis=1) < 0.01
        column = detector.card.classes.index(LABELS[label])
        assert np.isclose(scores[same_box, column], score, rtol=0.005).any()


def test_classes_match_by_name_alias_or_prompt(tiny_checkpoint, detector_for):
    checkpoint = tiny_checkpoint("rt-detr")
    plain = detector_for(checkpoint, "cat", "dog", "puppy")
    detector = detector_for(
        checkpoint,
        {"name": "hound", "aliases": "DOG", "prompts": ["puppy", "wolf"]},
        "forklift",
        "CAT",
    )
    assert detector.card.classes == ("hound", "CAT")
    assert detector.card.observation_key == plain.card.observation_key
    assert detector.card.settings != plain.card.settings
    observation = plain.observe(picture(80, 50))
    cat, dog, puppy = plain.read(observation)[1].T
    np.testing.assert_array_equal(detector.read(observation)[1].T, [np.maximum(dog, puppy), cat])


def test_knowing_no_class_is_an_error(tiny_checkpoint, detector_for):
    with pytest.raises(LabelwrightError, match=r"none of forklift\. Its classes are: Cat, dining"):
        detector_for(tiny_checkpoint("detr"), "forklift")


@pytest.mark.parametrize(
    "change",
    [
        {"model_type": "vit", "architectures": ["ViTForImageClassification"]},
        {"model_type": "omdet-turbo", "architectures": ["OmDetTurboForObjectDetection"]},
        {"architectures": None},
    ],
)
def test_other_models_are_refused(change, tiny_checkpoint, detector_for):
    checkpoint = tiny_checkpoint("detr")
    with pytest.raises(LabelwrightError, match="not a supported detector"):
        detector_for(replace(checkpoint, config=checkpoint.config | change), "cat")


def test_a_backbone_that_only_the_hub_describes(tiny_checkpoint, detector_for, no_network):
    checkpoint = tiny_checkpoint("detr")
    change = {"backbone": "owner/backbone", "use_timm_backbone": False, "backbone_config": None}
    detector = detector_for(replace(checkpoint, config=checkpoint.config | change), "cat")
    with pytest.raises(LabelwrightError, match="only names its backbone"):
        detector.observe(picture(80, 50))


@pytest.fixture(scope="module")
def real_detr():
    return locate(DETR)


@pytest.mark.parametrize(
    ("names", "known"),
    [
        ("Cars, buses, knives, ski, diningtable, TV_monitor, sofas, motorbike, people", 9),
        ("pedestrian, cell-phones, forklift", 2),
        ("person, pedestrian", 1),
        ("pedestrian, people", 0),
        ("hat, shoe, plate, door, window, N/A, cares, table", 0),
    ],
)
def test_the_config_says_which_classes_a_model_knows(names, known, real_detr):
    names = names.split(", ")
    classes = Ontology.from_names(names).classes
    assert known_classes(real_detr.config, classes) == tuple(names[:known])


def test_real_detr_finds_the_cup_on_every_runtime(real_detr, no_network, tmp_path):
    for name in ("config.json", "model.safetensors"):
        (tmp_path / name).symlink_to(real_detr.folder / name)
    processing = real_detr.image_settings()
    processing["size"]["shortest_edge"] = 300  # A seventh of the work.
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(processing))
    # As transformers 4 saves it, with backbone options that prompt a call to the hub.
    config = real_detr.config | {"backbone_kwargs": {"out_indices": [1, 2, 3, 4]}}
    checkpoint = replace(real_detr, folder=tmp_path, config=config)
    classes = Ontology.from_names(["person", "saucer", "cup", "spoon"]).classes
    cup_and_spoon = np.array([[170, 18, 410, 305], [325, 65, 425, 325]], np.float32)

    keys, results = set(), []
    for runtime in (Runtime(), Runtime(int8=False), Runtime("cpu:0")):
        detector = ClosedSetDetector(checkpoint, classes, runtime)
        assert detector.card.classes == ("person", "cup", "spoon")
        boxes, scores = detector.read(detector.observe(Image.fromarray(data.coffee())))
        assert (scores.max(axis=0) > detector.card.pivot).tolist() == [False, True, True]
        found = boxes[scores.argmax(axis=0)[1:]] * (600, 400, 600, 400)
        assert iou(found, cup_and_spoon).diagonal().min() > 0.7
        keys.add(detector.card.observation_key)
        results.append(np.hstack([boxes, scores]))
    assert len(keys) == 3
    np.testing.assert_allclose(results[1], results[2], atol=0.02)


def test_real_detr_needs_no_torch_on_a_cpu():
    program = f"""
import sys
from PIL import Image
from labelwright.core.ontology import ObjectClass
from labelwright.sources import checkpoint, protocol, registry
classes = [ObjectClass(name="cup")]
detector = registry.open_detector(checkpoint.locate({DETR!r}), classes, protocol.Runtime())
print(detector.observe(Image.new("RGB", (900, 1)))["logits"].shape)
print(*{{"torch", "transformers"}} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "(100, 92)\n\n"
