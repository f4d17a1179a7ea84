"""SAM 2 and 2.1: the refiner of a run's boxes, and the segmenter that makes a project's masks."""

from labelwright.sources.sam2.refiner import Sam2Refiner, SegmentMask

__all__ = ["Sam2Refiner", "SegmentMask"]
