import json

import numpy as np
import pytest
import torch
import transformers as hf
from PIL import Image
from skimage import data

from labelwright.core.errors import LabelwrightError
from labelwright.core.ontology import Ontology
from labelwright.sources.checkpoint import locate
from labelwright.sources.owl.converted import Converted
from labelwright.sources.owl.layout import Layout
from labelwright.sources.owl.towers import onnx_tower, torch_tower
from labelwright.sources.protocol import Runtime
from labelwright.sources.registry import open_detector
from tests.sources.tiny_detectors import picture

REAL = "google/owlvit-base-patch32"
CLASSES = ["cup", "spoon"]


@pytest.fixture(params=["OwlViT", "Owlv2"])
def tiny(request, tmp_path, monkeypatch):
    tokenizer = hf.AutoTokenizer.from_pretrained(locate(REAL).folder)
    monkeypatch.setattr("labelwright.sources.conversion.user_cache_path", lambda _: tmp_path)
    layer = {
        "hidden_size": 32,
        "intermediate_size": 48,
        "num_attention_heads": 2,
        "num_hidden_layers": 2,
    }
    kind = {
        part: getattr(hf, request.param + part)
        for part in ("Config", "ForObjectDetection", "Processor", "ImageProcessor")
    }
    config = kind["Config"](
        text_config=layer,
        vision_config={**layer, "image_size": 96, "patch_size": 16},
        projection_dim=32,
    )
    torch.manual_seed(0)
    model = kind["ForObjectDetection"](config)
    with torch.no_grad():
        for weights in model.parameters():
            if weights.ndim:
                weights.normal_(std=weights[0].numel() ** -0.5 if weights.ndim > 1 else 0.7)
        model.class_head.logit_scale.bias.fill_(4)  # Spreads the scores out.
    model.save_pretrained(tmp_path / "model")
    pixels = kind["ImageProcessor"](size={"height": 96, "width": 96})
    kind["Processor"](pixels, tokenizer).save_pretrained(tmp_path / "model")
    return locate(str(tmp_path / "model"))


def ours(checkpoint, view, *, int8):
    detector = open_detector(checkpoint, Ontology.from_names(CLASSES).classes, Runtime(int8=int8))
    boxes, scores = detector.read(detector.observe(view))
    return boxes * np.tile(view.size, 2), scores[:, : len(CLASSES)]


def theirs(checkpoint, view):
    processor = hf.AutoProcessor.from_pretrained(checkpoint.folder)
    model = hf.AutoModelForZeroShotObjectDetection.from_pretrained(checkpoint.folder)
    inputs = processor(
        text=[[f"a photo of a {name}" for name in CLASSES]], images=view, return_tensors="pt"
    )
    with torch.no_grad():
        outputs = model(**inputs)
    (found,) = processor.post_process_grounded_object_detection(
        outputs, threshold=-1, target_sizes=[view.size[::-1]]
    )
    return found["boxes"].numpy(), outputs.logits[0].sigmoid().numpy()


@pytest.mark.parametrize("size", [(96, 48), (64, 96)])
def test_tiny_models_match_transformers(tiny, size):
    boxes, scores = ours(tiny, picture(*size), int8=False)
    wanted_boxes, wanted_scores = theirs(tiny, picture(*size))
    assert wanted_scores.std() > 0.02
    assert boxes == pytest.approx(wanted_boxes, abs=0.3)
    assert scores == pytest.approx(wanted_scores, abs=0.01)


def test_the_gpu_path_gives_what_the_cpu_path_gives(tiny):
    layout, runtime = Layout.of(tiny), Runtime(int8=False)
    pixels, _ = layout.square(picture(90, 70))
    on_onnx = onnx_tower(Converted(tiny, layout), layout, runtime)(pixels)
    for got, wanted in zip(torch_tower(tiny, layout, runtime)(pixels), on_onnx, strict=True):
        assert got == pytest.approx(wanted, abs=1e-3)


def test_half_precision_stays_close(tiny):
    layout = Layout.of(tiny)
    pixels, _ = layout.square(picture(90, 70))
    half, full = (
        torch_tower(tiny, layout, Runtime("cpu:0", half=h))(pixels) for h in (True, False)
    )
    assert not np.array_equal(half[1], full[1])
    for got, wanted in zip(half, full, strict=True):
        assert got == pytest.approx(wanted, abs=0.02 * float(np.abs(wanted).max()))


def test_real_int8_stays_close_to_transformers():
    view, checkpoint = Image.fromarray(data.coffee()), locate(REAL)
    boxes, scores = ours(checkpoint, view, int8=True)
    wanted_boxes, wanted_scores = theirs(checkpoint, view)
    best = wanted_scores.argmax(axis=0)
    assert scores.argmax(axis=0).tolist() == best.tolist()
    assert scores.max(axis=0) == pytest.approx(wanted_scores.max(axis=0), abs=0.1)
    assert boxes[best] == pytest.approx(wanted_boxes[best], abs=8)


def test_a_prompt_that_is_too_long_is_refused(detector_for):
    with pytest.raises(LabelwrightError, match="reads at most 16. Shorten"):  # noqa: RUF043
        detector_for(locate(REAL), "very " * 15 + "long")


def test_weights_that_do_not_fit_their_config_are_an_error(tiny, detector_for):
    config = tiny.folder / "config.json"
    settings = json.loads(config.read_text())
    settings["text_config"]["num_hidden_layers"] = 3
    config.write_text(json.dumps(settings))
    with pytest.raises(LabelwrightError, match="Cannot load model"):
        detector_for(locate(str(tiny.folder)), "cup")


def test_owlv2_caches_only_the_boxes_most_like_an_object(tiny, monkeypatch):
    view = picture(96, 96)
    every_box, every_score = ours(tiny, view, int8=False)
    monkeypatch.setattr("labelwright.sources.owl.detector._MOST_BOXES", 10)
    boxes, scores = ours(tiny, view, int8=False)
    kept = np.arange(36)
    if tiny.model_type == "owlv2":
        inputs = hf.AutoProcessor.from_pretrained(tiny.folder)(
            text=[["cup"]], images=view, return_tensors="pt"
        )
        outputs = hf.AutoModelForZeroShotObjectDetection.from_pretrained(tiny.folder)(**inputs)
        kept = np.sort(outputs.objectness_logits[0].topk(10).indices.numpy())
    assert boxes == pytest.approx(every_box[kept])
    assert scores == pytest.approx(every_score[kept], abs=1e-5)
