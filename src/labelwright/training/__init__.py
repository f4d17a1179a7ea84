"""Datasets, losses and a small detector that never teach an unknown as background.

Names load on first use, so that importing `settings` does not import torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from labelwright.training.backbone import Backbone as Backbone
    from labelwright.training.base import load_student as load_student
    from labelwright.training.dataset import DetectionDataset as DetectionDataset
    from labelwright.training.dataset import collate as collate
    from labelwright.training.detr import partial_detr as partial_detr
    from labelwright.training.features import FeatureCache as FeatureCache
    from labelwright.training.losses import background_mask as background_mask
    from labelwright.training.losses import partial_loss as partial_loss
    from labelwright.training.losses import pseudo_label_loss as pseudo_label_loss
    from labelwright.training.pages.student import PageStudent as PageStudent
    from labelwright.training.pages.trainer import train_page_student as train_page_student
    from labelwright.training.queries import detr_labels as detr_labels
    from labelwright.training.retinanet import partial_retinanet as partial_retinanet
    from labelwright.training.settings import PageSettings as PageSettings
    from labelwright.training.settings import StudentSettings as StudentSettings
    from labelwright.training.student import Student as Student
    from labelwright.training.targets import Target as Target
    from labelwright.training.targets import on_device as on_device
    from labelwright.training.trainer import train_student as train_student

_MODULES = {
    "Backbone": "backbone",
    "DetectionDataset": "dataset",
    "FeatureCache": "features",
    "PageSettings": "settings",
    "PageStudent": "pages.student",
    "Student": "student",
    "StudentSettings": "settings",
    "Target": "targets",
    "background_mask": "losses",
    "collate": "dataset",
    "detr_labels": "queries",
    "load_student": "base",
    "on_device": "targets",
    "partial_detr": "detr",
    "partial_loss": "losses",
    "partial_retinanet": "retinanet",
    "pseudo_label_loss": "losses",
    "train_page_student": "pages.trainer",
    "train_student": "trainer",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
