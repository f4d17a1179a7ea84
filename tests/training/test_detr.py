from copy import deepcopy

import pytest
import torch
import transformers

from labelwright.core.errors import LabelwrightError
from labelwright.training import detr_labels, partial_detr
from tests.training.scenes import target

BOXES, LABELS = [[4, 4, 20, 22], [8, 36, 26, 52]], [0, 1]
IMAGES = torch.rand(2, 3, 64, 96, generator=torch.Generator().manual_seed(0))
RESNET = {"model_type": "resnet", "embedding_size": 8, "hidden_sizes": [8, 8], "depths": [1, 1]}
SIZES = {"layers": 2, "ffn_dim": 32, "attention_heads": 2}
DETR = {
    "backbone_config": {**RESNET, "out_features": ["stage2"]},
    "d_model": 32,
    "num_queries": 6,
    "num_feature_levels": 1,
    **{f"{side}_{key}": SIZES[key] for side in ("encoder", "decoder") for key in SIZES},
}
RT_DETR = {
    **DETR,
    "encoder_hidden_dim": 32,
    "encoder_in_channels": [8],
    "decoder_in_channels": [32],
    "decoder_n_levels": 1,
    "feat_strides": [8],
    "encode_proj_layers": [0],
    "num_denoising": 4,
}
FAMILIES = {
    **dict.fromkeys(
        ["detr", "table-transformer", "conditional_detr", "deformable_detr", "dab-detr"], DETR
    ),
    **dict.fromkeys(["rt_detr", "rt_detr_v2"], RT_DETR),
    "yolos": {"hidden_size": 24, "num_hidden_layers": 2, "intermediate_size": 32},
}


def tiny_model(family: str):
    # The library's YOLOS fails on its own auxiliary loss.
    config = transformers.AutoConfig.for_model(
        family, num_labels=3, auxiliary_loss=family != "yolos", **deepcopy(FAMILIES[family])
    )
    return transformers.AutoModelForObjectDetection.from_config(config)


@pytest.fixture(scope="module", params=["detr", "deformable_detr", "rt_detr"])
def model(request):
    return partial_detr(tiny_model(request.param))


def gradients(model, known):
    """Of two layers' logits and boxes. Queries 0 to 2 are on the left and 3 to 5 on the right."""
    outputs = 4 if model.config.model_type == "detr" else 3
    logits = torch.linspace(-1, 1, 12 * outputs).view(2, 1, 6, outputs).requires_grad_()
    centres = torch.cartesian_prod(torch.tensor([0.15, 0.8]), torch.tensor([0.2, 0.45, 0.7]))
    boxes = torch.cat([centres, torch.full((6, 2), 0.2)], 1).repeat(2, 1, 1, 1).requires_grad_()
    labels = [detr_labels(IMAGES[0], known)]
    layers, extras = (logits, boxes), {}
    if model.config.model_type == "rt_detr":
        layers = logits.transpose(0, 1), boxes.transpose(0, 1)
        extras = {"enc_topk_logits": logits[0], "enc_topk_bboxes": boxes[0]}
    loss, *_ = model.loss_function(
        logits[1], labels, "cpu", boxes[1], model.config, *layers, **extras
    )
    return [gradient[:, 0] for gradient in torch.autograd.grad(loss, [logits, boxes])]


@pytest.mark.parametrize("family", FAMILIES)
def test_it_equals_transformers_when_everything_is_known(family):
    plain = tiny_model(family)
    ours = partial_detr(deepcopy(plain))
    labels = [detr_labels(IMAGES[0], known) for known in (target(BOXES, LABELS), target())]
    with torch.random.fork_rng():  # So that both draw the same dropout and denoising queries.
        expected = plain(IMAGES, labels=labels)
    actual = ours(IMAGES, labels=labels)
    torch.testing.assert_close(actual.loss_dict, expected.loss_dict)
    torch.testing.assert_close(actual.loss, expected.loss)


def test_labels_are_centres_and_sizes_in_fractions():
    labels = detr_labels(IMAGES[0], target([[0, 16, 48, 32]], [2]))
    assert labels["boxes"].tolist() == [[0.25, 0.375, 0.5, 0.25]]
    assert labels["class_labels"].tolist() == [2]


def test_an_unknown_class_gets_no_gradient_in_any_layer(model):
    logits, _ = gradients(model, target(BOXES, LABELS, known=[True, False, False]))
    assert logits[..., 0].all()
    # The second class is boxed in part, so only the query matched to its box learns it.
    assert (logits[..., 1] != 0).sum(1).tolist() == [1, 1]
    assert not logits[..., 2].any()


def test_a_region_gets_no_gradient_in_any_layer(model):
    logits, boxes = gradients(model, target(BOXES, LABELS, regions=[[56, 0, 96, 64]]))
    assert logits[:, :3].all()
    assert not logits[:, 3:].any()
    assert not boxes[:, 3:].any()


def test_weights_scale_what_a_box_teaches(model):
    sure = gradients(model, target(BOXES[:1], [0], known=[False] * 3))
    doubtful = gradients(model, target(BOXES[:1], [0], known=[False] * 3, weights=[0.5]))
    assert all(gradient.any() for gradient in sure)
    torch.testing.assert_close([2 * gradient for gradient in doubtful], sure)


def test_another_kind_of_model_is_refused():
    with pytest.raises(LabelwrightError, match="Linear has no partial loss"):
        partial_detr(torch.nn.Linear(1, 1))
