import pytest
import timm
import torch
import transformers
from safetensors.torch import load_file

from labelwright.core.errors import LabelwrightError
from labelwright.training import Backbone, StudentSettings
from labelwright.training.backbone import input_size

PIXELS = torch.rand(1, 3, 56, 84, generator=torch.Generator().manual_seed(0))


@torch.no_grad()
def test_dinov2_equals_the_transformers_model(backbone_folders):
    theirs = transformers.Dinov2Model.from_pretrained(backbone_folders[0])
    states = theirs(PIXELS, output_hidden_states=True).hidden_states
    ours = Backbone.from_folders(*backbone_folders).semantic
    taps = [torch.layer_norm(states[tap][:, 1:], [384], eps=1e-6) for tap in ours.taps]
    expected = torch.cat(taps, 2).view(1, 4, 6, -1)
    torch.testing.assert_close(ours(PIXELS), expected, atol=1e-3, rtol=0)
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.cosine_similarity(ours(PIXELS), expected, dim=3).min() > 0.99


@torch.no_grad()
def test_the_resnet_equals_the_timm_model(backbone, backbone_folders):
    theirs = timm.create_model("resnet18").eval()
    theirs.load_state_dict(load_file(backbone_folders[1] / "model.safetensors"))
    (expected,) = theirs.forward_intermediates(PIXELS, indices=[3], intermediates_only=True)
    ours = torch.nn.Sequential(*backbone.detail.values())
    torch.testing.assert_close(ours(PIXELS), expected)


def test_a_backbone_without_a_resnet_is_refused_in_one_line(backbone_folders):
    with pytest.raises(LabelwrightError, match=r"^Cannot load .*It should hold a ResNet.*$"):
        Backbone.from_folders(backbone_folders[0])


@pytest.mark.parametrize(
    ("size", "seen"), [((640, 480), (480, 640)), ((1, 1), (560, 560)), ((9000, 1), (16, 2240))]
)
def test_any_image_becomes_a_bounded_number_of_whole_cells(size, seen):
    assert input_size(size, StudentSettings(picture_size=560))[::-1] == seen
