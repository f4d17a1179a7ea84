"""Segment with SAM 2: every reading of a box or of clicks, as logits."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from labelwright.core.arrays import Arrays, Bools, Floats
from labelwright.methods.masks.fields import Readings
from labelwright.sources.batching import Batcher
from labelwright.sources.calibration import calibration_images
from labelwright.sources.checkpoint import Checkpoint
from labelwright.sources.conversion import Conversion
from labelwright.sources.loading import Lazy, infer, library_versions, precision_of
from labelwright.sources.protocol import Runtime
from labelwright.sources.sam2 import graph
from labelwright.sources.sam2.refiner import Sam2Refiner, load_sam2, require_sam2

_VERSION = 1
"""Raise it when a change to `graph` or to this module changes any output."""
_OUTSIDE, _INSIDE, _TOP_LEFT, _BOTTOM_RIGHT = range(4)
_FULL_SIDE = 1024
_CELL = 16
# Around a box, the decoder draws this share of it, and attends to a few cells more.
_DRAWN, _CONTEXT_CELLS = 0.1, 6

_Encoder = Callable[[NDArray[np.uint8]], Sequence[Floats]]
"""Pixels (H, W, 3) -> the fine, middle and coarse features, each (height, width, channels)."""


@dataclass(frozen=True)
class Encoded:
    """The features of a window of an image, by cell. Every prompt in the window reuses them."""

    window: Floats
    """In the image's pixels, as `xyxy`."""
    coarse: Floats
    """(rows, columns, D)"""
    middle: Floats
    """(rows, columns, 4, D / 4)"""
    fine: Floats
    """(rows, columns, 16, D / 8)"""

    @property
    def grid(self) -> tuple[int, int]:
        """The number of cells across and down."""
        return self.coarse.shape[1], self.coarse.shape[0]

    def shares(self, points: Floats) -> Floats:
        """Points of the image as fractions of the window. (N, 2)."""
        return (points - self.window[:2]) / (self.window[2:] - self.window[:2])


class Sam2Segmenter:
    """A SAM 2 model that gives every reading of a prompt. Threads can share one.

    The encoder runs on ONNX Runtime for a CPU and on torch for a GPU. The decoder is light, and
    always runs on the CPU.
    """

    family, trained_on = Sam2Refiner.family, Sam2Refiner.trained_on

    def __init__(self, checkpoint: Checkpoint, side: int, runtime: Runtime) -> None:
        require_sam2(checkpoint)
        self._checkpoint, self._side, self._runtime = checkpoint, side, runtime
        self._files = files = Conversion(checkpoint, _VERSION)
        self.settings: dict[str, Any] = {"side": side, "graph": _VERSION}
        """What changes its readings, besides the checkpoint."""
        if runtime.device == "cpu":
            self._encoder = Lazy(checkpoint, self._onnx_encoder)
            self.settings["precision"] = "int8" if runtime.int8 else "float32"
        else:
            self._encoder = Lazy(checkpoint, self._torch_encoder)
            self.settings |= {
                "precision": precision_of(runtime),
                **library_versions("transformers"),
            }
        self.settings |= library_versions("onnxruntime")

        def session(name: str, build: Callable[[Any], Any]) -> Lazy[Any]:
            return Lazy(checkpoint, lambda: files.session(name, build, Runtime()))

        self._decoder = session("decoder.onnx", lambda new: graph.decoder(new, checkpoint.config))
        self._mask_prompt = session("mask-prompt.onnx", graph.mask_prompt)
        self._tables = Lazy(checkpoint, self._read_tables)
        self._positions = lru_cache(maxsize=8)(self._cell_positions)

    def encode(self, image: Image.Image, window: Sequence[int]) -> Encoded:
        """The features of an `xyxy` window of an RGB image. This is the slow part."""
        left, top, right, bottom = window
        size = input_size(right - left, bottom - top, self._side)
        box = left, top, right, bottom
        pixels = np.asarray(image.resize(size, Image.Resampling.BICUBIC, box, reducing_gap=3))
        fine, middle, coarse = self._encoder()(pixels)
        return Encoded(np.array(window, float), coarse, _by_cell(middle, 1), _by_cell(fine, 2))

    def load_decoder(self) -> None:
        """Load all that a prompt needs, so that the first one is as quick as the rest."""
        for part in (self._decoder, self._mask_prompt, self._tables):
            part()

    def read_boxes(
        self, image: Image.Image, window: Sequence[int], boxes: Floats
    ) -> list[Readings]:
        """The readings of each of the (N, 4) boxes in one window of an image."""
        encoded = self.encode(image, window)
        return [self.read_box(encoded, box) for box in boxes]

    def read_box(self, encoded: Encoded, box: Floats) -> Readings:
        """The readings of an `xyxy` box. They cost the size of the box, not of the window."""
        corners = encoded.shares(box.reshape(2, 2))
        reach = _DRAWN * (corners[1] - corners[0])
        low = np.floor((corners[0] - reach) * encoded.grid - 0.25).astype(int)
        high = np.ceil((corners[1] + reach) * encoded.grid + 0.25).astype(int)
        drawn = _cells(encoded, low, high)
        seen = _cells(encoded, low - _CONTEXT_CELLS, high + _CONTEXT_CELLS)
        return self._decode(encoded, corners, [_TOP_LEFT, _BOTTOM_RIGHT], drawn, seen, None)

    def read_clicks(
        self,
        encoded: Encoded,
        points: Floats,
        positive: Sequence[bool],
        box: Floats | None = None,
        earlier: Floats | None = None,
    ) -> Readings:
        """The readings of clicks (N, 2) and perhaps a box, over the whole window.

        `earlier` is the logits of a mask to refine, of the same shape as one reading's.
        """
        kinds = [_INSIDE if inside else _OUTSIDE for inside in positive]
        if box is not None:
            points, kinds = (
                np.vstack([points, box.reshape(2, 2)]),
                [*kinds, _TOP_LEFT, _BOTTOM_RIGHT],
            )
        every = np.ones(encoded.coarse.shape[:2], bool)
        return self._decode(encoded, encoded.shares(points), kinds, every, every, earlier)

    def _decode(
        self,
        encoded: Encoded,
        shares: Floats,
        kinds: Sequence[int],
        drawn: Bools,
        seen: Bools,
        earlier: Floats | None,
    ) -> Readings:
        tables = self._tables()
        # SAM's prompts name pixels, and it moves each to its pixel's centre.
        points = self._position(shares + 0.5 / _FULL_SIDE) + tables["kinds"][list(kinds)]
        order = np.append(np.flatnonzero(drawn), np.flatnonzero(seen & ~drawn))
        cells, dense = encoded.coarse.reshape(drawn.size, -1)[order], tables["no_mask"]
        if earlier is not None:
            logits = _by_cell(earlier[..., None], 2).reshape(-1, 4, 4)[order]
            (dense,) = self._mask_prompt().run(None, {"logits": logits.astype(np.float32)})
        inputs = {
            "prompt": np.vstack([points, tables["padding"]])[None],
            "cells": (cells + dense)[None],
            "positions": self._positions(encoded.grid)[order][None],
            "middle": encoded.middle[drawn],
            "fine": encoded.fine[drawn],
        }
        logits, qualities = self._decoder().run(None, inputs)
        rows, columns = np.flatnonzero(drawn.any(axis=1)), np.flatnonzero(drawn.any(axis=0))
        logits = logits.reshape(len(rows), len(columns), 2, 2, 2, 2, -1)
        logits = logits.transpose(6, 0, 2, 4, 1, 3, 5).reshape(-1, 4 * len(rows), 4 * len(columns))
        corners = np.array([[columns[0], rows[0]], [columns[-1] + 1, rows[-1] + 1]])
        origin, extent = encoded.window[:2], encoded.window[2:] - encoded.window[:2]
        return Readings(logits, (origin + corners / encoded.grid * extent).ravel(), qualities[0])

    def _position(self, shares: Floats) -> Floats:
        angles = (2 * np.pi * (2 * shares - 1) @ self._tables()["frequencies"]).astype(np.float32)
        return np.hstack([np.sin(angles), np.cos(angles)])

    def _cell_positions(self, grid: tuple[int, int]) -> Floats:
        centres = np.stack(np.meshgrid(*map(np.arange, grid)), axis=-1) + 0.5
        return self._position(centres.reshape(-1, 2) / grid)

    def _read_tables(self) -> Arrays:
        names = {
            "frequencies": "shared_image_embedding.positional_embedding",
            "kinds": "prompt_encoder.point_embed.weight",
            "padding": "prompt_encoder.not_a_point_embed.weight",
            "no_mask": "prompt_encoder.no_mask_embed.weight",
        }
        return {key: self._files.weights(name) for key, name in names.items()}

    def _onnx_encoder(self) -> _Encoder:
        int8 = self._runtime.int8

        def samples() -> Iterator[Arrays]:
            return ({"pixels": square[None]} for square in calibration_images(4, 28 * _CELL))

        session = self._files.session(
            "encoder-int8.onnx" if int8 else "encoder.onnx",
            lambda new: graph.encoder(new, self._checkpoint.config, int8=int8),
            self._runtime,
            samples if int8 else None,
        )
        return lambda pixels: [level[0] for level in session.run(None, {"pixels": pixels[None]})]

    def _torch_encoder(self) -> _Encoder:
        import torch

        runtime = self._runtime
        model = load_sam2(self._checkpoint, _FULL_SIDE, runtime)
        mean, std = (torch.tensor(v, device=runtime.device) for v in (graph.MEAN, graph.STD))

        def run(images: Sequence[NDArray[np.uint8]]) -> list[list[Floats]]:
            pixels = torch.from_numpy(np.stack(images)).to(runtime.device)
            pixels = ((pixels / 255 - mean) / std).permute(0, 3, 1, 2)

            def compute() -> list[Any]:
                fine, middle, coarse = model.vision_encoder(pixels).fpn_hidden_states
                coarse = coarse + model.no_memory_embedding.view(-1, 1, 1)
                return [
                    model.mask_decoder.conv_s0(fine),
                    model.mask_decoder.conv_s1(middle),
                    coarse,
                ]

            levels = [one.permute(0, 2, 3, 1).contiguous().cpu() for one in infer(runtime, compute)]
            return [[level[at].numpy() for level in levels] for at in range(len(images))]

        return Batcher(run, runtime, lambda pixels: pixels.shape)


def input_size(width: int, height: int, side: int) -> tuple[int, int]:
    """The size at which the encoder sees a window: its own shape, with the area of `side`'s square.

    A strip is stretched to at most twice as long as wide.
    """
    stretch = np.clip(width / height, 1 / 2, 2) ** 0.5
    steps = np.rint(np.array([stretch, 1 / stretch]) * side / graph.SIDE_STEP)
    return int(steps[0]) * graph.SIDE_STEP, int(steps[1]) * graph.SIDE_STEP


def _cells(encoded: Encoded, low: NDArray[np.intp], high: NDArray[np.intp]) -> Bools:
    """Which cells lie in a range of columns and rows. At least one does."""
    chosen = np.zeros(encoded.coarse.shape[:2], bool)
    low = np.clip(low, 0, np.subtract(encoded.grid, 1))
    high = np.maximum(high, low + 1)
    chosen[low[1] : high[1], low[0] : high[0]] = True
    return chosen


def _by_cell(level: Floats, halvings: int) -> Floats:
    """A finer level's features by cell, each quarter's together. (H, W, C) -> (h, w, parts, C)."""
    channels = level.shape[2]
    for _ in range(halvings):
        height, width = level.shape[0] // 2, level.shape[1] // 2
        level = level.reshape(height, 2, width, 2, -1).swapaxes(1, 2).reshape(height, width, -1)
    return level.reshape(*level.shape[:2], -1, channels)
