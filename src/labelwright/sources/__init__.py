"""The models and rules that give evidence: detectors, segmenters, OCR rules and sources of votes."""
