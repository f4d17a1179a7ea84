from copy import deepcopy

import pytest
import torch
from torchvision.models.detection import RetinaNet
from torchvision.models.detection.anchor_utils import AnchorGenerator

from labelwright.core.errors import LabelwrightError
from labelwright.training import partial_retinanet
from tests.training.scenes import target

BOXES, LABELS = [[4, 4, 20, 22], [8, 36, 26, 52]], [0, 1]
IMAGE = torch.rand(3, 64, 64, generator=torch.Generator().manual_seed(0))


@pytest.fixture
def plain() -> RetinaNet:
    """It doubles each image, and has one anchor in each of 16 x 16 cells."""
    backbone = torch.nn.Conv2d(3, 8, 8, stride=8)
    backbone.out_channels = 8
    anchors = AnchorGenerator(((32,),), ((1.0,),))
    return RetinaNet(backbone, 3, min_size=128, max_size=128, anchor_generator=anchors)


def logit_gradients(model, known):
    """-> (rows, columns, classes)"""
    seen = []
    model.head.classification_head.register_forward_hook(lambda _, __, out: seen.append(out))
    loss = sum(model([IMAGE], [known]).values())
    return torch.autograd.grad(loss, seen)[0].view(16, 16, 3)


@pytest.mark.parametrize("box_loss", ["l1", "giou"])
def test_it_equals_torchvision_when_everything_is_known(plain, box_loss):
    plain.head.regression_head._loss_type = box_loss
    ours = partial_retinanet(deepcopy(plain))
    batch = [IMAGE] * 3, [target(BOXES, LABELS), target(), target(BOXES[:1], [2])]
    expected, actual = plain(*batch), ours(*batch)
    torch.testing.assert_close(actual, expected)
    for losses in (expected, actual):
        sum(losses.values()).backward()
    torch.testing.assert_close(*([p.grad for p in model.parameters()] for model in (ours, plain)))


def test_an_unknown_class_gets_no_gradient(plain):
    known = target(BOXES, LABELS, known=[True, False, False])
    gradients = logit_gradients(partial_retinanet(plain), known)
    assert gradients[:, 8:, 0].all()
    # The second class is boxed in part: its box pulls scores up, and nothing pushes them down.
    assert gradients[..., 1].min() < 0 == gradients[..., 1].max()
    assert not gradients[..., 2].any()


def test_a_region_gets_no_gradient_after_the_model_resizes_it(plain):
    known = target(BOXES, LABELS, regions=[[40, 0, 64, 64]])
    gradients = logit_gradients(partial_retinanet(partial_retinanet(plain)), known)
    assert not gradients[2:-2, 10:].any()
    assert gradients[:, 8].all()
    assert known["ignore_boxes"].tolist() == [[40, 0, 64, 64]]


def test_weights_scale_the_box_loss(plain):
    model = partial_retinanet(plain)
    losses = [
        model([IMAGE], [target(BOXES, LABELS, weights=weights)])["bbox_regression"].item()
        for weights in ([1.0, 1.0], [1.0, 0.5], [0.5, 1.0])
    ]
    assert losses[1] + losses[2] == pytest.approx(1.5 * losses[0])


def test_inference_is_unchanged(plain):
    plain.eval().score_thresh = 0
    torch.testing.assert_close(partial_retinanet(deepcopy(plain))([IMAGE]), plain([IMAGE]))


def test_a_spare_background_class_is_refused(plain):
    with pytest.raises(LabelwrightError, match="scores 3 classes, but the target has 2"):
        partial_retinanet(plain)([IMAGE], [target(known=[True, True])])
