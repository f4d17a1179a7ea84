"""Write a student as one ONNX file that takes an ordinary image and gives its final boxes.

The student's own methods are traced, so the file does what they do. Only the resizing and the loop
over tiles, which tracing can't record, are written in ONNX's text form.
"""

import io
import json
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from string import Template
from typing import Any, Protocol

import onnx
import onnx.inliner
import onnx.parser
import torch
from torch import Tensor, nn

from labelwright.core.files import replacing
from labelwright.training.backbone import CELL
from labelwright.training.mask_head import GRID
from labelwright.training.settings import STUDENT_FAMILY, StudentConfig

_OPSET = 18
_GRAPH = Template("""
<ir_version: 8, opset_import: ["" : $opset, "traced" : 1], producer_name: "labelwright">
student (uint8[height, width, 3] image) => (
    float[objects, 4] boxes, float[objects] scores, int64[objects] labels,
    float[candidates, 4] all_boxes, float[candidates, $classes] all_scores $mask_outputs
) <
    int64[1] first = {0}, int64[2] across_down = {1, 0}, int64[2] image_axes = {3, 2},
    int64[2] one_rgb_image = {1, 3}, int64 zero = {0}, int64 one = {1},
    int64 tile = {$tile}, int64 margin = {$margin}, int64 largest_whole = {$largest_whole},
    float white = {255}, bool go_on = {1}, float[0, 4] no_boxes = {},
    float[0, $classes] no_scores = {}
> {
    shape = Shape (image)
    size = Gather (shape, across_down)
    scaled_size = traced.InputSize (size)
    rows_columns = Gather (scaled_size, across_down)
    scaled_shape = Concat <axis = 0> (one_rgb_image, rows_columns)
    planes = Transpose <perm = [2, 0, 1]> (image)
    batch = Unsqueeze (planes, first)
    scaled = Resize <mode = "cubic", cubic_coeff_a = -0.5, antialias = 1, exclude_outside = 1> (
        batch, , , scaled_shape
    )

    is_whole = LessOrEqual (scaled_size, largest_whole)
    step = Where (is_whole, scaled_size, tile)
    last_pixel = Sub (scaled_size, one)
    last_tile = Div (last_pixel, step)
    tiles = Add (last_tile, one)
    across = Gather (tiles, zero)
    down = Gather (tiles, one)
    count = Mul (across, down)
    found_boxes, found_scores = Loop (count, go_on, no_boxes, no_scores) <body = each_tile (
        int64 number, bool going, float[m, 4] earlier_boxes, float[m, $classes] earlier_scores
    ) => (bool still_going, float[n, 4] more_boxes, float[n, $classes] more_scores) {
        still_going = Identity (going)
        numbers = Unsqueeze (number, first)
        column = Div (numbers, down)
        row = Mod (numbers, down)
        place = Concat <axis = 0> (column, row)
        core_start = Mul (place, step)
        core_end = Add (core_start, step)
        before = Sub (core_start, margin)
        after = Add (core_end, margin)
        start = Max (before, zero)
        end = Min (after, scaled_size)
        cutting = Slice (scaled, start, end, image_axes)
        levels = Cast <to = 1> (cutting)
        pixels = Div (levels, white)
        fractions, tile_scores = traced.Objects (pixels)
        own_boxes, own_scores = traced.Own (
            fractions, tile_scores, start, end, core_start, core_end
        )
        more_boxes = Concat <axis = 0> (earlier_boxes, own_boxes)
        more_scores = Concat <axis = 0> (earlier_scores, own_scores)
    }>

    boxes, scores, labels, all_boxes, all_scores = traced.Final (
        found_boxes, found_scores, scaled_size, size
    )
    $mask_steps
}
""")
_MASK_OUTPUTS = (
    f", float[objects, {GRID}, {GRID}] masks, float[candidates, {GRID}, {GRID}] all_masks"
)
_MASK_STEPS = """
    all_levels = Cast <to = 1> (scaled)
    all_pixels = Div (all_levels, white)
    masks, all_masks = traced.Masks (all_pixels, all_boxes, all_scores, size)
"""


class Exportable(Protocol):
    """What the export needs of a student. `BaseStudent` describes each part."""

    threshold: float
    trained_ids: Sequence[str]
    tile: int
    margin: int
    has_masks: bool

    @property
    def config(self) -> StudentConfig:
        """Its classes, and what it was trained on."""

    def input_size(self, size: Tensor) -> Tensor:
        """The size at which it sees an image."""

    def objects(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """The objects in one tile."""

    def in_core(self, boxes: Tensor, start: Tensor, end: Tensor) -> Tensor:
        """Which of a tile's objects are its own."""

    def distinct(self, boxes: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
        """All tiles' objects, each of them once."""


def write_onnx(student: Exportable, path: Path) -> None:
    """Write a student that is on the CPU, with its classes and threshold in the metadata."""
    config = student.config
    size, boxes = torch.tensor([7 * CELL, 5 * CELL]), torch.tensor([[0.0, 0, 1, 1], [0, 0, 9, 9]])
    scores, pixels = torch.ones(2, len(config.classes)), torch.zeros(1, 3, 5 * CELL, 7 * CELL)
    model = onnx.parser.parse_model(
        _GRAPH.substitute(
            opset=_OPSET,
            classes=len(config.classes),
            mask_outputs=_MASK_OUTPUTS * student.has_masks,
            mask_steps=_MASK_STEPS * student.has_masks,
            tile=student.tile,
            margin=student.margin,
            largest_whole=student.tile + 2 * student.margin,
        )
    )
    trace = partial(_traced, student)
    model.functions.extend(
        [
            trace("InputSize", student.input_size, size),
            trace("Objects", student.objects, pixels),
            trace("Own", partial(_own, student), boxes, scores, 0 * size, size, 0 * size, size),
            trace("Final", partial(_final, student), boxes, scores, size, size),
        ]
    )
    if student.has_masks:
        model.functions.append(
            trace("Masks", partial(_masks, student), pixels, boxes, scores, size)
        )
    model = onnx.inliner.inline_local_functions(model)
    del model.opset_import[1:]
    about = {
        "model_type": STUDENT_FAMILY,
        "classes": json.dumps(config.classes),
        "threshold": json.dumps(student.threshold),
        "trained_on": config.trained_on,
        "trained_ids": " ".join(student.trained_ids),
    }
    onnx.helper.set_model_props(model, about)
    with replacing(path) as draft:
        onnx.save(model, draft)


def _own(
    student: Exportable,
    fractions: Tensor,
    scores: Tensor,
    start: Tensor,
    end: Tensor,
    *core: Tensor,
) -> tuple[Tensor, Tensor]:
    """A tile's own objects, in the scaled image's pixels."""
    boxes = fractions * (end - start).repeat(2).float() + start.repeat(2).float()
    own = student.in_core(boxes, *core).nonzero()[:, 0]
    return boxes[own], scores[own]


def _final(
    student: Exportable, boxes: Tensor, scores: Tensor, scaled_size: Tensor, size: Tensor
) -> tuple[Tensor, ...]:
    """The file's outputs, in the pixels of the image that it was given."""
    boxes, scores = student.distinct(boxes, scores)
    boxes = boxes * (size.float() / scaled_size.float()).repeat(2)
    rows = _final_rows(student, scores)
    return boxes[rows], scores.amax(1)[rows], scores.argmax(1)[rows], boxes, scores


def _masks(
    student: Any, pixels: Tensor, boxes: Tensor, scores: Tensor, size: Tensor
) -> tuple[Tensor, Tensor]:
    """The logits of the final boxes' masks, and of every candidate's."""
    logits = student.mask_logits(pixels, boxes / size.float().repeat(2), scores)
    return logits[_final_rows(student, scores)], logits


def _final_rows(student: Exportable, scores: Tensor) -> Tensor:
    best = scores.amax(1)
    rows = (best >= student.threshold).nonzero()[:, 0]
    return rows[best[rows].argsort(descending=True)]


class _Call(nn.Module):
    """A function as a module, which holds the student so that the exporter finds its weights."""

    def __init__(self, student: object, function: Callable[..., Any]) -> None:
        super().__init__()
        self.student, self.forward = student, function


def _traced(
    student: object, name: str, function: Callable[..., Any], *examples: Tensor
) -> onnx.FunctionProto:
    """A torch function as the ONNX function `traced.NAME`.

    The number of boxes and the size of images may differ from the examples'.
    """
    inputs, stream = [f"input{n}" for n in range(len(examples))], io.BytesIO()
    varying = {1: {}, 2: {0: "boxes"}, 4: {2: "height", 3: "width"}}
    with warnings.catch_warnings(), torch.no_grad():
        # The tracing exporter is deprecated, but it is far quicker and needs no further package.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            _Call(student, function).eval(),
            tuple(example.clone() for example in examples),
            stream,  # type: ignore[arg-type]
            input_names=inputs,
            dynamic_axes={n: varying[one.ndim] for n, one in zip(inputs, examples, strict=True)},
            opset_version=_OPSET,
            dynamo=False,
        )
    model = onnx.load_from_string(stream.getvalue())
    graph, make_node = model.graph, onnx.helper.make_node
    weights = [make_node("Constant", [], [one.name], value=one) for one in graph.initializer]
    outputs, nodes = [one.name for one in graph.output], [*weights, *graph.node]
    return onnx.helper.make_function("traced", name, inputs, outputs, nodes, model.opset_import)
