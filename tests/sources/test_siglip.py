import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image
from skimage import data

from labelwright.core.errors import LabelwrightError
from labelwright.sources.calibration import calibration_images
from labelwright.sources.checkpoint import Checkpoint, locate
from labelwright.sources.onnx_graph import quantised
from labelwright.sources.protocol import Runtime
from labelwright.sources.siglip import DEFAULT_SIGLIP, Siglip

WORDS = ["<pad>", "<eos>", "<unk>", "a", "cat", "dog"]
EXACT = Runtime(int8=False)


@pytest.fixture(scope="module", params=["Siglip", "Siglip2"])
def saved(request, tmp_path_factory):
    """A random model's checkpoint, and the same model in transformers."""
    import tokenizers
    import torch
    import transformers

    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("siglip")
    shape = {"hidden_size": 32, "intermediate_size": 80}
    shape |= {"num_hidden_layers": 2, "num_attention_heads": 2}
    size = {"image_size": 70} if request.param == "Siglip" else {"num_patches": 25}
    config = getattr(transformers, f"{request.param}Config")(
        text_config={**shape, "vocab_size": len(WORDS), "max_position_embeddings": 8},
        vision_config={**shape, **size, "patch_size": 14},
    )
    model = transformers.AutoModel.from_config(config).eval().requires_grad_(False)
    for parameter in model.parameters():
        parameter += 0.05 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    words = tokenizers.models.WordLevel({word: at for at, word in enumerate(WORDS)}, "<unk>")
    tokenizer = tokenizers.Tokenizer(words)
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    ending = tokenizers.processors.TemplateProcessing("$A <eos>", special_tokens=[("<eos>", 1)])
    tokenizer.post_processor = ending
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text('{"pad_token": "<pad>"}')
    (folder / "preprocessor_config.json").write_text('{"resample": 2}')
    return locate(str(folder)), model


@pytest.fixture
def tiny(saved, tmp_path, monkeypatch):
    """The same, with its conversions kept out of the user's cache."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return saved


def unit(output):
    vectors = output.pooler_output.numpy()
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


@pytest.mark.parametrize("side", [42, 70, 98])
def test_image_embeddings_are_those_of_transformers_at_any_side(tiny, side):
    import torch

    checkpoint, model = tiny
    images, grid = calibration_images(2, side), side // 14
    pixels = torch.from_numpy(images) / 127.5 - 1
    if checkpoint.model_type == "siglip":
        output = model.vision_model(pixels.permute(0, 3, 1, 2), interpolate_pos_encoding=True)
    else:
        patches = pixels.reshape(2, grid, 14, grid, 14, 3).transpose(2, 3).reshape(2, grid**2, -1)
        output = model.vision_model(patches, torch.ones(2, grid**2), torch.full((2, 2), grid))
    # PyTorch takes "cpu:0" for the CPU, and anything but "cpu" takes the path of a GPU.
    for runtime in (EXACT, Runtime("cpu:0", batch=2)):
        found = Siglip(checkpoint, runtime).embed_images(list(images), side)
        np.testing.assert_allclose(found, unit(output), atol=1e-4)
    half = Siglip(checkpoint, Runtime("cpu:0", half=True)).embed_images(list(images), side)
    np.testing.assert_allclose(half, unit(output), atol=0.01)


def test_int8_is_close_and_does_not_depend_on_the_other_images_or_threads(tiny):
    images = [Image.fromarray(one[:50]) for one in calibration_images(20, 90)]
    exact = Siglip(tiny[0], EXACT).embed_images(images)
    model = Siglip(tiny[0], Runtime(workers=2))
    with ThreadPoolExecutor(2) as pool:
        alone = np.vstack(list(pool.map(lambda one: model.embed_images([one]), images)))
    assert (alone * exact).sum(axis=1).min() > 0.999
    np.testing.assert_allclose(model.embed_images(images), alone, atol=2e-3)
    assert model.key != Siglip(tiny[0], EXACT).key
    assert model.embed_images([]).shape == model.embed_texts([]).shape == (0, 32)


def test_texts_are_lower_cased_padded_and_cut(tiny):
    import torch

    checkpoint, model = tiny
    tokens = torch.tensor([[3, 4, 1, 0, 0, 0, 0, 0], [5, 5, 5, 5, 5, 5, 5, 1]])
    siglip = Siglip(checkpoint, Runtime())
    found = siglip.embed_texts(["A  Cat", "dog " * 30])
    np.testing.assert_allclose(found, unit(model.text_model(tokens)), atol=1e-4)
    assert siglip.scale == pytest.approx(model.logit_scale.exp().item())
    assert siglip.bias == pytest.approx(model.logit_bias.item())


def test_a_second_run_loads_no_text_tower_and_no_torch(tiny):
    model = Siglip(tiny[0], Runtime())
    model.embed_texts(["a cat"])
    model.embed_images(list(calibration_images(1, 20)))
    program = f"""
import sys, numpy
from labelwright.sources.checkpoint import locate
from labelwright.sources.protocol import Runtime
from labelwright.sources.siglip import DEFAULT_SIGLIP, Siglip
model = Siglip(locate({str(tiny[0].folder)!r}), Runtime())
model.embed_texts(["a cat"]), model.embed_images([numpy.zeros((9, 9, 3), "u1")]), model.scale
print(*{{"torch", "transformers", "tokenizers", "onnx"}} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == ""


def test_another_kind_of_model_is_refused(tmp_path):
    with pytest.raises(LabelwrightError, match="clip is not a SigLIP model"):
        Siglip(Checkpoint("clip", tmp_path, "1", {"model_type": "clip"}), Runtime())


def test_neighbouring_int8_weights_cannot_overflow_16_bits():
    matrix = np.random.default_rng(0).standard_t(3, (64, 500)).astype(np.float32)
    whole, step = quantised(matrix)
    assert np.abs(whole[::2].astype(int) + whole[1::2]).max() * 255 < 2**15
    assert np.abs(whole * step - matrix).max(axis=0).max() <= step.max() / 2 + 1e-6


def test_the_real_model_names_photos_in_int8_also_at_a_small_side():
    model = Siglip(locate(DEFAULT_SIGLIP), Runtime())
    photos = [data.chelsea(), data.coffee()]
    texts = model.embed_texts(["A photo of a cat.", "A photo of a cup of coffee."])
    full, small = model.embed_images(photos), model.embed_images(photos, 128)
    for vectors in (full, small):
        logits = model.scale * vectors @ texts.T + model.bias
        assert (logits.diagonal() - np.fliplr(logits).diagonal()).min() > 4
    assert (full * small).sum(axis=1).min() > 0.85
