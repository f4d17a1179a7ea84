"""Backbone features on disk, so that label sets and seeds on the same images share the cost."""

from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file

from labelwright.core import pictures
from labelwright.core.errors import ImageError
from labelwright.core.files import replacing
from labelwright.core.items import content_id, fingerprint
from labelwright.training.backbone import Backbone, Features

_LAYOUT_VERSION = 1


class FeatureCache:
    """A folder of backbone features, with one file for each image.

    A file is keyed by the image's bytes, the backbone's weights and the image size. The folder is
    disposable. Students train on `device`, to which the backbone is moved.
    """

    def __init__(self, folder: Path, backbone: Backbone, device: str = "cpu") -> None:
        self.folder = folder
        self.backbone = backbone.to(torch.device(device))

    def ensure(self, image: Path, picture_size: int) -> Path:
        """The file of this image's features, computed now if it is missing or damaged."""
        try:
            content = content_id(image)
        except OSError as error:
            raise ImageError(error.strerror) from error
        key = fingerprint(_LAYOUT_VERSION, self.backbone.fingerprint, picture_size, content)
        entry = self.folder / f"{key}.safetensors"
        if not _is_whole(entry):
            features = self.backbone.describe(pictures.load(image), picture_size)
            with replacing(entry, durable=False) as draft:
                save_file(features._asdict(), draft)
        return entry

    def read(self, entry: Path) -> Features:
        """The features in a file that `ensure` gave."""
        return Features(**load_file(entry, device=str(self.backbone.device)))


def _is_whole(entry: Path) -> bool:
    try:
        with safe_open(entry, "pt") as file:
            return set(file.keys()) == set(Features._fields)
    except (OSError, SafetensorError):
        return False
