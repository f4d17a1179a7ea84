"""The step that makes a run of another program's scored boxes on still images."""
