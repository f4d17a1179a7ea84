"""Small ONNX files with the layouts of other exporters, and a function that finds red squares."""

import numpy as np
import onnx
from onnx import helper, numpy_helper
from scipy import ndimage

NAMES = {0: "cat", 1: "dog", 2: "tea cup"}


def write_onnx(path, outputs, metadata=(), inputs=None, dtype=np.float32, nodes=(), **saving):
    """A file that gives these arrays for every image, unless `nodes` compute one of them."""
    inputs = inputs or {"images": (1, 3, 64, 64)}
    outputs = {n: v.astype(dtype) if v.dtype.kind == "f" else v for n, v in outputs.items()}

    def port(name, kind, shape):
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(kind), shape)

    whole = ("pixel_mask", "orig_target_sizes")
    computed = {name for node in nodes for name in node.output}
    graph = helper.make_graph(
        [
            *nodes,
            *(helper.make_node("Identity", [f"_{n}"], [n]) for n in outputs.keys() - computed),
        ],
        "model",
        [port(n, np.dtype(np.int64 if n in whole else dtype), s) for n, s in inputs.items()],
        [port(name, value.dtype, value.shape) for name, value in outputs.items()],
        [numpy_helper.from_array(value, f"_{name}") for name, value in outputs.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(model, {key: str(value) for key, value in dict(metadata).items()})
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path, **saving)
    return path


def cells(*rows):
    """YOLO's raw output for rows of a centre, a size, a class, a score and any extra values."""
    table = np.zeros((20, 4 + len(NAMES) + len(rows[0]) - 6), np.float32)
    for line, (x, y, width, height, label, score, *extras) in zip(table, rows, strict=False):
        line[:4], line[4 + label], line[4 + len(NAMES) :] = (x, y, width, height), score, extras
    return table.T[None]


def write_yolo(path, table, *more, task="detect", shape=(1, 3, 64, 64), **metadata):
    outputs = {f"output{n}": np.asarray(one, np.float32) for n, one in enumerate((table, *more))}
    metadata = {"names": NAMES, "stride": 32, "imgsz": [64, 64], "task": task, **metadata}
    dtype = metadata.pop("dtype", np.float32)
    given = {key: value for key, value in metadata.items() if value is not None}
    return write_onnx(path, outputs, given, {"images": shape}, dtype)


def find_red(image):
    lit = np.asarray(image)[..., 0] > 128
    return [
        {"box": (x.start, y.start, x.stop, y.stop), "label": "red", "score": 0.9, "mask": own}
        for parts in [ndimage.label(lit)[0]]
        for number, (y, x) in enumerate(ndimage.find_objects(parts), start=1)
        for own in [parts == number]
    ]
