import pytest
import torch

from labelwright.training import background_mask, partial_loss, pseudo_label_loss
from labelwright.training.head import Predictions
from labelwright.training.objective import student_loss
from tests.training.scenes import target


def test_regions_hide_points_for_their_own_classes():
    hiding = target(
        known=[True, True, False], regions=[[0, 0, 20, 20]], hides=[[True, False, False]]
    )
    mask = background_mask(hiding, torch.tensor([[10.0, 10], [30, 10]]))
    assert mask.int().tolist() == [[0, 1, 0], [1, 1, 0]]


def test_regions_hide_the_boxes_within_them_and_the_box_that_fits_best():
    places = torch.tensor([[0.0, 0, 20, 20], [35, 0, 55, 20], [100, 0, 130, 30], [90, 0, 190, 90]])
    hiding = target(known=[True], regions=[[0, 0, 40, 40], [110, 10, 112, 12]])
    assert background_mask(hiding, places)[:, 0].tolist() == [False, True, False, True]


@pytest.mark.parametrize(
    ("equal", "shares"), [("pictures", [0.5, 0.5, 0]), ("objects", [0.125, 0.875, 0])]
)
def test_images_or_objects_weigh_the_same(equal, shares):
    losses = torch.ones(3, 10, 1, requires_grad=True)
    positive = torch.zeros(3, 10, 1, dtype=torch.bool)
    positive[0, :1] = positive[1, :7] = True
    partial_loss(losses, positive, torch.zeros_like(positive), equal=equal).backward()
    # Nothing is known of the third image, so it does not dilute the other two.
    assert losses.grad.sum((1, 2)).tolist() == pytest.approx(shares)


def test_weights_scale_objects_and_not_background():
    losses = torch.ones(1, 3, 1, requires_grad=True)
    positive, background = torch.eye(3, dtype=torch.bool)[:2].view(2, 1, 3, 1)
    partial_loss(losses, positive, background, torch.full((1, 3, 1), 0.25)).backward()
    assert losses.grad.flatten().tolist() == [0.25, 1, 0]


def test_pseudo_labels_have_no_background_term():
    losses = torch.ones(1, 2, 2, requires_grad=True)
    pseudo_label_loss(losses, torch.tensor([[[True, False], [False, False]]])).backward()
    assert losses.grad.flatten().tolist() == [1, 0, 0, 0]


POINTS = torch.cartesian_prod(torch.arange(4.0, 96, 8), torch.arange(4.0, 32, 8))
OBJECT = [2, 2, 30, 28]


def student_gradients(known, refused=()):
    """Of the logits of objectness and three classes, and of the boxes."""
    logits = torch.full((1, len(POINTS), 4), -1.0, requires_grad=True)
    boxes = torch.cat([POINTS - 10, POINTS + 10], 1)[None].requires_grad_()
    loss = student_loss(Predictions(logits, boxes, POINTS), [known], refused)
    found = torch.autograd.grad(loss, [logits, boxes], materialize_grads=True)
    return found[0][0], found[1][0]


def test_the_student_learns_nothing_of_an_unknown_class_or_region():
    logits, boxes = student_gradients(
        target([OBJECT], [0], known=[True, True, False], regions=[[64, 0, 96, 32]])
    )
    hidden = POINTS[:, 0] > 64
    assert not logits[POINTS[:, 0] > 30, 3].any()
    assert not logits[hidden].any()
    assert not boxes[hidden].any()
    assert logits[~hidden, :3].all()


def test_the_student_learns_only_the_boxes_of_a_partly_boxed_class():
    logits, boxes = student_gradients(target([OBJECT], [0], known=[False, True, True]))
    on_object = POINTS[:, 0] < 30
    assert logits[on_object, 1].any()
    assert boxes[on_object].any()
    assert not logits[~on_object, 1].any()


def test_a_rejected_box_teaches_only_the_cell_that_predicts_it():
    rejected = torch.cat([POINTS[-1:] - 10, POINTS[-1:] + 10], 1), torch.tensor([1])
    logits, _ = student_gradients(target(known=[False] * 3), [rejected])
    assert (logits[-1] > 0).tolist() == [True, False, True, False]
    assert not logits[:-1].any()


def test_the_student_learns_a_doubtful_box_less():
    _, sure = student_gradients(target([OBJECT], [0]))
    _, doubtful = student_gradients(target([OBJECT], [0], weights=[0.25]))
    assert doubtful.abs().sum() == pytest.approx(sure.abs().sum() / 4)
