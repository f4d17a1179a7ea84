"""Scored detections on still pictures that another program made, resolved into a run."""
