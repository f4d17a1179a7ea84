"""A user's own model as a detector: an ONNX file, or a Python function."""
