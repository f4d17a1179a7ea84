"""DETR on ONNX Runtime, which `closed_set` uses on a CPU."""
