import shutil
from pathlib import Path

import pytest
import timm
import torch
import transformers
from PIL import Image
from safetensors.torch import load_file

from labelwright.core.errors import LabelwrightError
from labelwright.training import Backbone, FeatureCache
from labelwright.training.backbone import as_pixels

PIXELS = torch.rand(1, 3, 56, 84, generator=torch.Generator().manual_seed(0))


@torch.no_grad()
def test_dinov2_equals_the_transformers_model(features, backbone_folders):
    theirs = transformers.Dinov2Model.from_pretrained(backbone_folders[0])
    states = theirs(PIXELS, output_hidden_states=True).hidden_states
    ours = features.backbone.semantic
    taps = [torch.layer_norm(states[tap][:, 1:], [384], eps=1e-6) for tap in ours.taps]
    expected = torch.cat(taps, 2).view(1, 4, 6, -1)
    torch.testing.assert_close(ours(PIXELS), expected, atol=1e-3, rtol=0)
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.cosine_similarity(ours(PIXELS), expected, dim=3).min() > 0.99


@torch.no_grad()
def test_the_resnet_equals_the_timm_model(features, backbone_folders):
    theirs = timm.create_model("resnet18").eval()
    theirs.load_state_dict(load_file(backbone_folders[1] / "model.safetensors"))
    (expected,) = theirs.forward_intermediates(PIXELS, indices=[3], intermediates_only=True)
    ours = torch.nn.Sequential(*features.backbone.detail.values())
    torch.testing.assert_close(ours(PIXELS), expected)


def test_swapped_folders_are_refused_in_one_line(backbone_folders):
    with pytest.raises(LabelwrightError, match=r"^Cannot load .*It should hold a DINOv2.*$"):
        Backbone.from_folders(*backbone_folders[::-1])


@pytest.mark.parametrize(
    ("size", "seen"), [((640, 480), (480, 640)), ((1, 1), (560, 560)), ((9000, 1), (16, 2240))]
)
def test_any_image_becomes_a_bounded_number_of_whole_cells(size, seen):
    assert as_pixels(Image.new("RGB", size), 560).shape[2:] == seen


def test_features_are_computed_once_for_each_content_and_size(features, scenes, tmp_path):
    cache, picture = FeatureCache(tmp_path, features.backbone), Path(scenes.images["path"][0])
    entry = cache.ensure(picture, 64)
    written = entry.stat().st_ino
    assert cache.ensure(shutil.copy(picture, tmp_path / "renamed.png"), 64) == entry
    assert entry.stat().st_ino == written
    assert cache.ensure(picture, 96) != entry


def test_a_damaged_entry_is_computed_again(features, scenes, tmp_path):
    cache, picture = FeatureCache(tmp_path, features.backbone), Path(scenes.images["path"][0])
    whole = cache.ensure(picture, 64).read_bytes()
    cache.ensure(picture, 64).write_bytes(whole[:-100])
    assert cache.ensure(picture, 64).read_bytes() == whole
