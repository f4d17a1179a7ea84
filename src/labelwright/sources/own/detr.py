"""DETR-style ONNX files, which give one box for each query and need no suppression.

| Exported by | Inputs | Outputs |
|---|---|---|
| transformers, Optimum | `pixel_values`, perhaps `pixel_mask` | `logits`, `pred_boxes` |
| RF-DETR | one image | `dets`, `labels` (logits), perhaps `masks` |
| RT-DETR, D-FINE, DEIM | `images`, `orig_target_sizes` | `labels`, `boxes`, `scores` |
"""

from typing import Any

import numpy as np
from PIL import Image

from labelwright.core.arrays import Arrays, Floats
from labelwright.core.boxes import clip, from_centres
from labelwright.core.errors import LabelwrightError
from labelwright.methods.probability import sigmoid, softmax
from labelwright.sources.checkpoint import Checkpoint
from labelwright.sources.label_names import trained_labels
from labelwright.sources.model_files import Signature
from labelwright.sources.own.found import Found, likeliest, mask_within
from labelwright.sources.own.onnx_file import OnnxFile
from labelwright.sources.protocol import Runtime

_MASK, _SIZES = "pixel_mask", "orig_target_sizes"
# The processors' defaults, for a file that comes without its preprocessor_config.json.
_NORMALISED = {
    "do_normalize": True,
    "image_mean": (0.485, 0.456, 0.406),
    "image_std": (0.229, 0.224, 0.225),
    "size": {"shortest_edge": 800, "longest_edge": 1333},
}
_PLAIN = {**_NORMALISED, "do_normalize": False, "size": {"height": 640, "width": 640}}
_PROCESSORS = {
    **dict.fromkeys(("detr", "conditional_detr", "deformable_detr", "yolos"), _NORMALISED),
    **dict.fromkeys(("rt_detr", "rt_detr_v2", "d_fine"), _PLAIN),
}
_NAME_THEM = 'Put a config.json beside it, such as {"id2label": {"0": "cat", "1": "dog"}}.'


class DetrFile(OnnxFile):
    """A DETR-style ONNX file. Its names are in its metadata, or in a config.json beside it."""

    family = "detr"

    @staticmethod
    def reads(signature: Signature) -> bool:
        """Whether a file has the inputs and outputs of one of the three exporters."""
        outputs = signature.outputs
        if _SIZES in signature.inputs:
            return outputs.keys() >= {"labels", "boxes", "scores"}
        if outputs.keys() >= {"dets", "labels"}:  # MMDetection's labels are numbers, not logits.
            return len(outputs["labels"].shape) == 3
        return outputs.keys() >= {"logits", "pred_boxes"}

    def __init__(self, checkpoint: Checkpoint, runtime: Runtime) -> None:
        super().__init__(checkpoint, runtime)
        signature, config = self.signature, checkpoint.config.get("config.json", {})
        images = signature.inputs.keys() - {_MASK, _SIZES}
        if len(images) != 1:
            raise self.refusal("it takes more than an image")
        (self._input,) = images
        channels, *self._fixed = self.image_input(self._input)
        if channels != 3:
            raise self.refusal("it takes no RGB image")
        own = (signature.value(key) for key in ("id2label", "names", "classes"))
        given = next(filter(None, own), config.get("id2label"))
        names = self.numbered(given, _NAME_THEM)
        trained = trained_labels({"id2label": {str(n): name for n, name in enumerate(names)}})
        self.names = [trained.get(number, "") for number in range(len(names))]
        self._is_numbered = isinstance(given, dict)
        self._logits = "logits" if "logits" in signature.outputs else "labels"

        # A softmax has one more column, for "no object". Its scores run far higher.
        columns = (None, *signature.outputs[self._logits].shape)[-1]
        if columns and _SIZES not in signature.inputs:
            self._check_columns(columns)
        kind = config.get("model_type")
        is_softmax = self._logits == "logits" and (
            columns > len(names) if columns else kind in ("detr", "yolos", "table-transformer")
        )
        self.threshold = 0.8 if is_softmax else 0.4
        usual = _NORMALISED if is_softmax or "dets" in signature.outputs else _PROCESSORS.get(kind)
        usual = _PLAIN if _SIZES in signature.inputs else usual
        stated = checkpoint.config.get("preprocessor_config.json")
        if not (usual or stated):
            raise LabelwrightError(
                f"Cannot tell how {checkpoint.name} takes an image, as only some DETRs normalise "
                "it. Put the model's preprocessor_config.json beside it."
            )
        self._processor: dict[str, Any] = {**(usual or _NORMALISED), **(stated or {})}
        self._size(1, 1)

    def find(self, image: Image.Image, least: float, most: int | None) -> Found:
        """The objects in an RGB image."""
        inputs, covers = self._prepared(image)
        outputs = self.run_one(inputs)
        if _SIZES in inputs:
            fractions, labels = outputs["boxes"], outputs["labels"].astype(np.intp)
            named = np.minimum(labels, len(self.names) - 1)
            if (outputs["scores"][labels != named] >= self.threshold).any():
                raise self.refusal(
                    f"it gave class {labels.max()}, and names only {len(self.names)}"
                )
            best = outputs["scores"] * (labels == named)
            scores = Found.labelled(fractions, best, named, self.names).scores
        else:
            fractions = from_centres(outputs["pred_boxes" if "logits" in outputs else "dets"])
            self._check_columns((logits := outputs[self._logits]).shape[1])
            is_softmax = self._logits == "logits" and logits.shape[1] > len(self.names)
            scores = (softmax(logits) if is_softmax else sigmoid(logits))[:, : len(self.names)]
        scores = np.nan_to_num(scores) * np.array(list(map(bool, self.names)))
        rows = likeliest(scores.max(axis=1), least, most)
        boxes = clip(fractions[rows] * np.tile(covers[2:], 2), *image.size).astype(np.float32)
        columns = {}
        if (grids := outputs.get("masks", outputs.get("pred_masks"))) is not None:
            pairs = zip(grids[rows], boxes, strict=True)
            columns["mask"] = [mask_within(grid, covers, box, image.size) for grid, box in pairs]
        return Found(boxes, scores[rows].astype(np.float32), self.names, columns)

    def _check_columns(self, columns: int) -> None:
        """RF-DETR's spare column is the first or the last, so only numbered names place its own."""
        spare = columns - len(self.names)
        if self._logits == "logits" and spare not in (0, 1):
            raise self.refusal(f"it scores {columns} classes, and names {len(self.names)}")
        if self._logits == "labels" and (spare < 0 or (spare and not self._is_numbered)):
            raise LabelwrightError(
                f"{self.checkpoint.name} scores {columns} classes, and {len(self.names)} are "
                f"named. Give each name its number. {_NAME_THEM}"
            )

    def _size(self, width: int, height: int) -> tuple[int, int]:
        """The width and height to which the processor resizes an image."""
        match self._processor["size"]:
            case {"max_height": int(high), "max_width": int(wide)}:
                scale = min(high / height, wide / width)
            case _ if self._fixed[0] and self._fixed[1]:
                return self._fixed[1], self._fixed[0]
            case {"height": int(high), "width": int(wide)}:
                return wide, high
            case {"shortest_edge": int(shortest)} | int(shortest) as size:
                longest = size.get("longest_edge") if isinstance(size, dict) else None
                longest = longest or self._processor.get("max_size") or 1333
                scale = min(shortest / min(width, height), longest / max(width, height))
            case _:
                raise self.refusal("its preprocessor_config.json gives no size that is known here")
        return max(1, int(width * scale + 1e-6)), max(1, int(height * scale + 1e-6))

    def _prepared(self, image: Image.Image) -> tuple[Arrays, Floats]:
        """The inputs, and the `xyxy` region of the image that they cover with any padding."""
        processor, (width, height) = self._processor, self._size(*image.size)
        resampling = Image.Resampling(processor.get("resample", Image.Resampling.BILINEAR))
        pixels = np.asarray(image.resize((width, height), resampling), np.float32)
        if processor.get("do_rescale", True):
            pixels = pixels * processor.get("rescale_factor", 1 / 255)
        if processor["do_normalize"]:
            pixels = (pixels - np.float32(processor["image_mean"])) / np.float32(
                processor["image_std"]
            )
        padded = (processor.get("do_pad", True) and processor.get("pad_size")) or {}
        high = self._fixed[0] or max(padded.get("height", 0), height)
        wide = self._fixed[1] or max(padded.get("width", 0), width)
        margins = (0, high - height), (0, wide - width)
        inputs = {self._input: np.pad(pixels.transpose(2, 0, 1), ((0, 0), *margins))}
        if port := self.signature.inputs.get(_MASK):
            # Some exports fix the mask at a size of its own, and scale it inside the graph.
            shown = Image.fromarray(np.pad(np.ones((height, width), np.uint8), margins))
            size = port.shape[-1] or wide, port.shape[-2] or high
            inputs[_MASK] = np.asarray(shown.resize(size, Image.Resampling.NEAREST))
        if _SIZES in self.signature.inputs:
            inputs[_SIZES] = np.ones(2, np.float32)  # So its boxes come in fractions.
        return inputs, np.array([0, 0, wide * image.width / width, high * image.height / height])
