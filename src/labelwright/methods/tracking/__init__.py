"""Offline tracking: link a whole clip's detections, then refine each track as one object."""
