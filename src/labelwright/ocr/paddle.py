"""OCR with the PaddleOCR models that come with RapidOCR. Nothing is downloaded.

RapidOCR finds the lines. They are read here, because its word boxes are even slices of a line's,
and a field needs each character's own ink and confidence.
"""

import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from labelwright.core.arrays import Floats
from labelwright.core.boxes import inside
from labelwright.core.errors import LabelwrightError, one_line
from labelwright.core.items import content_id, fingerprint
from labelwright.core.region_rules import OcrSettings
from labelwright.methods.pages.ink import character_boxes, ink_of
from labelwright.methods.pages.layout import Piece, assemble
from labelwright.methods.pages.legibility import darkened, unread_share
from labelwright.methods.pages.page import Page

_BUNDLED = ("PP-OCRv6_det_small.onnx", "PP-OCRv6_rec_small.onnx")
_STRIP_HEIGHT, _LONGEST_STRIP = 48, 4000
# Lines are found at a size within these bounds, and read from the page's own pixels.
_SHORTEST_SIDE, _MOST_PIXELS, _MOST_ENLARGED = 896, 2_500_000, 2.0
# A line read less surely than the first is tried upside down, and under the second is noise.
_SURELY_UPRIGHT, _NOISE = 0.85, 0.5
# A line's outline is much larger than its words, so this share of it is most of them.
_COVERED = 0.25


@dataclass(frozen=True)
class _Reading:
    text: str
    centres: Floats
    confidences: Floats
    strip: np.ndarray
    corners: Floats
    """On the page, clockwise from where the text starts."""

    @property
    def confidence(self) -> float:
        return float(self.confidences.mean()) if self.text.strip() else 0.0


class Ocr:
    """An OCR engine: a text detector and a recogniser.

    Making one only finds the models; they load on first use.
    """

    def __init__(self, settings: OcrSettings, root: Path, threads: int) -> None:
        package = find_spec("rapidocr")
        if package is None or package.origin is None:
            raise LabelwrightError(
                "Reading pages needs OCR, which is not installed. "
                "Run `pip install 'labelwright[ocr]'`; its models come with it."
            )
        folder = Path(package.origin).with_name("models")
        self._files = [
            root / own if own else folder / name
            for own, name in zip((settings.detector, settings.recogniser), _BUNDLED, strict=True)
        ]
        if missing := [file for file in self._files if not file.is_file()]:
            raise LabelwrightError(
                f"The OCR model {missing[0]} is not there. Correct its path under `ocr`, or run "
                "`pip install --upgrade 'labelwright[ocr]'`."
            )
        self.name = self._files[1].stem
        self.revision = fingerprint(*map(content_id, self._files))
        self._threads, self._lock = threads, threading.Lock()
        self._loaded: tuple[Any, Any, list[str]] | None = None

    def page(self, image: Image.Image, known: Sequence[Piece] = ()) -> Page:
        """An RGB image's text, with the `known` words in place of what they cover."""
        image = darkened(image)
        covered = np.array([[*p.boxes.min(0)[:2], *p.boxes.max(0)[2:]] for p in known])
        return as_page(image, [*known, *self.read(image, covered.reshape(-1, 4))])

    def read(self, image: Image.Image, known: Floats) -> list[Piece]:
        """The lines of text, except those that the boxes of `known` words (N, 4) already cover."""
        pixels = np.ascontiguousarray(np.asarray(image)[:, :, ::-1])
        pieces: list[Piece] = []
        turned = 0
        # The longest lines come first, and show which way up to try the rest.
        for corners in sorted(self._lines(pixels), key=lambda c: -np.ptp(c, axis=0).max()):
            around = np.hstack([corners.min(axis=0), corners.max(axis=0)])
            if inside(around[None], known).sum() >= _COVERED:
                continue
            wide, tall = _sides(corners)
            ways = [1, 3, 0] if tall >= 1.5 * wide else [0, 2]
            ways.sort(key=lambda way: way != turned)
            best = None
            for way in ways:
                reading = self._recognise(pixels, np.roll(corners, -way, axis=0))
                # A short text such as 6 or 1991 reads either way up.
                if best is None or reading.confidence > best.confidence + 0.1:
                    best, best_way = reading, way
                if best.confidence >= _SURELY_UPRIGHT:
                    break
            if best and best.confidence >= _NOISE:
                turned = turned if pieces else best_way
                pieces.append(_placed(best))
        return pieces

    def _lines(self, pixels: np.ndarray) -> list[Floats]:
        finder, _, _ = self._models()
        import cv2
        from rapidocr.ch_ppocr_det.utils import DBPostProcess

        height, width = pixels.shape[:2]
        scale = min(max(_SHORTEST_SIDE / min(height, width), 1), _MOST_ENLARGED)
        scale = min(scale, (_MOST_PIXELS / (height * width)) ** 0.5)
        size = [max(32, round(side * scale / 32) * 32) for side in (width, height)]
        way = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
        heat = _run(finder, cv2.resize(pixels, size, interpolation=way))
        outline = DBPostProcess(0.3, 0.5, 5000, unclip_ratio=1.6, use_dilation=True)
        return [np.asarray(quad, np.float32) for quad in outline(heat, (height, width))[0]]

    def _recognise(self, pixels: np.ndarray, corners: Floats) -> _Reading:
        _, recogniser, alphabet = self._models()
        import cv2

        wide, tall = map(round, _sides(corners))
        level = cv2.getPerspectiveTransform(corners, _rectangle(wide, tall))
        strip = cv2.warpPerspective(
            pixels, level, (wide, tall), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
        )
        width = min(max(round(wide * _STRIP_HEIGHT / tall), 8), _LONGEST_STRIP)
        way = cv2.INTER_AREA if tall > _STRIP_HEIGHT else cv2.INTER_LINEAR
        strip = cv2.resize(strip, (width, _STRIP_HEIGHT), interpolation=way)
        # Grey padding after the text is what the model was trained with.
        padded = np.pad(strip, ((0, 0), (0, 32 + -width % 8), (0, 0)), constant_values=127)
        chances = _run(recogniser, padded)[0]
        best = chances.argmax(axis=1)
        starts = np.flatnonzero(np.diff(best, prepend=-1))
        confidences = np.maximum.reduceat(chances[np.arange(len(best)), best], starts)
        centres = (starts + np.append(starts[1:], len(best))) / 2 * padded.shape[1] / len(best)
        spoken = best[starts] > 0
        text = "".join(alphabet[code][:1] or " " for code in best[starts[spoken]])
        return _Reading(text, centres[spoken], confidences[spoken], strip, corners)

    def _models(self) -> tuple[Any, Any, list[str]]:
        with self._lock:
            if self._loaded is None:
                finder, recogniser = (_session(file, self._threads) for file in self._files)
                alphabet = recogniser.get_modelmeta().custom_metadata_map.get("character")
                if not alphabet:
                    raise LabelwrightError(
                        f"{self._files[1]} does not list its characters. "
                        "Use a recogniser as RapidOCR publishes it."
                    )
                self._loaded = finder, recogniser, ["", *alphabet.splitlines(), " "]
            return self._loaded


def is_installed() -> bool:
    """Whether the `ocr` extra is installed."""
    return find_spec("rapidocr") is not None


def as_page(image: Image.Image, pieces: Sequence[Piece]) -> Page:
    """The page that these pieces of text make, with the share of its writing that went unread."""
    return replace(assemble(pieces), unread=unread_share(image, pieces))


def unreadable(page: Page, settings: OcrSettings) -> str | None:
    """Why the page counts as failed and not as empty, if too much of it went unread."""
    if page.unread <= settings.unreadable:
        return None
    return (
        f"OCR can read only {1 - page.unread:.0%} of its writing; review it, scan it more "
        "sharply, or name a model for its script as `ocr.recogniser`"
    )


def _placed(reading: _Reading) -> Piece:
    """Each character's ink, taken back from the strip to the page."""
    import cv2

    inked = np.flatnonzero([not character.isspace() for character in reading.text])
    ink = ink_of(cv2.cvtColor(reading.strip, cv2.COLOR_BGR2GRAY))
    own = character_boxes(ink, reading.centres[inked])
    back = cv2.getPerspectiveTransform(_rectangle(*ink.shape[::-1]), reading.corners)
    points = cv2.perspectiveTransform(own[:, [[0, 1], [2, 1], [2, 3], [0, 3]]], back)
    boxes = np.full((len(reading.text), 4), np.nan, np.float32)
    boxes[inked] = np.hstack([points.min(axis=1), points.max(axis=1)])
    kept = slice(inked[0], inked[-1] + 1)
    across, down = reading.corners[1] - reading.corners[0]
    angle = float(np.arctan2(down, across))
    return Piece(reading.text[kept], boxes[kept], reading.confidences[kept], angle, reading.corners)


def _sides(corners: Floats) -> tuple[float, float]:
    wide, tall = np.linalg.norm(corners[[1, 3]] - corners[0], axis=1).clip(1)
    return float(wide), float(tall)


def _rectangle(width: int, height: int) -> Floats:
    return np.array([[0, 0], [width, 0], [width, height], [0, height]], np.float32)


def _run(session: Any, pixels: np.ndarray) -> Floats:
    scaled = pixels.transpose(2, 0, 1)[None].astype(np.float32) / 127.5 - 1
    return session.run(None, {session.get_inputs()[0].name: scaled})[0]


def _session(file: Path, threads: int) -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    # Every strip has another width, so planned memory would only pile up.
    options.enable_mem_pattern = False
    try:
        return onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no base class.
        raise LabelwrightError(
            f"Cannot load the OCR model {file} ({one_line(error)}). Give a whole ONNX file."
        ) from error
