"""The models and rules that give evidence: detectors, segmenters and sources of votes."""
