"""A PyTorch dataset whose targets say what is unknown."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from torch import Tensor
from torch.utils.data import Dataset
from torchvision import tv_tensors
from torchvision.transforms.functional import to_tensor

from labelwright.core import pictures
from labelwright.core.dataset import SPLITS, BoxDataset
from labelwright.core.errors import ImageError, LabelwrightError, check_choice
from labelwright.core.files import as_path
from labelwright.training.targets import Target, Targets

Sample = tuple[Tensor, Target]


class DetectionDataset(Dataset[Sample]):
    """A PyTorch dataset of upright RGB images, (3, H, W) from 0 to 1, each with its `Target`.

    Boxes and ignore regions are `tv_tensors`, so a torchvision v2 `transform` moves both.
    """

    def __init__(
        self,
        source: BoxDataset | Path | str,
        *,
        split: str | None = None,
        transform: Callable[[Tensor, Target], Sample] | None = None,
    ) -> None:
        if not isinstance(source, BoxDataset):
            from labelwright import formats

            source = formats.read(Path(source)).dataset
        if split is not None:
            check_choice("split", split, SPLITS)
            source = source.take((source.images["split"] == split).arg_true().to_list())
        self.source = source
        self.classes = source.classes
        self._targets = Targets(source)
        self._transform = transform

    def __len__(self) -> int:
        return len(self.source.images)

    def __getitem__(self, row: int) -> Sample:
        row = range(len(self))[row]
        with image_path(self.source, row) as path:
            image = pictures.load(path)
        target = self._targets.get(row, image.size)
        for key in ("boxes", "ignore_boxes"):
            target[key] = tv_tensors.BoundingBoxes(
                target[key], format="XYXY", canvas_size=(image.height, image.width)
            )
        sample = to_tensor(image), target
        return self._transform(*sample) if self._transform else sample


def collate(samples: Sequence[Sample]) -> tuple[list[Tensor], list[Target]]:
    """A batch as two lists, since images differ in size. It is for `DataLoader(collate_fn=...)`."""
    return [image for image, _ in samples], [target for _, target in samples]


@contextmanager
def image_path(dataset: BoxDataset, row: int) -> Iterator[Path]:
    """Yield an image's file; a failure to read it within the block names the image."""
    name, path = dataset.images["name"][row], dataset.images["path"][row]
    if path is None:
        raise LabelwrightError(
            f"Image {name} has labels but no file, and a model needs its pixels. "
            "Give the folder that holds it."
        )
    try:
        yield as_path(path)
    except ImageError as error:
        raise ImageError(f"{path}: {error}. Restore the image, or leave it out.") from error
