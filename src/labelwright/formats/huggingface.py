"""Parquet files as Hugging Face's `datasets` reads them, in a folder for each split."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

SPLIT_FOLDERS = {"train": "train", "val": "validation", "test": "test"}
METADATA, FILE_NAME = "metadata.parquet", "file_name"
"""Beside images, `datasets` reads this file, and loads the image that this column names."""
_FEATURES_KEY = b"huggingface"

Feature = Any
"""A column's type in `datasets`, as JSON: a value, a list of one feature, or a dict of them."""


def class_label(names: Sequence[str]) -> Feature:
    """The feature of a class's number, which carries the classes' names."""
    return {"_type": "ClassLabel", "names": list(names)}


def value(dtype: str) -> Feature:
    """The feature of a plain value, such as `int64`."""
    return {"_type": "Value", "dtype": dtype}


def write_split(table: pl.DataFrame, file: Path, features: Mapping[str, Feature]) -> None:
    """Write a table, in which these columns have these features and the rest plain types."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    def arrow_type(feature: Feature) -> Any:
        if isinstance(feature, list):
            return pa.list_(arrow_type(feature[0]))
        if "_type" in feature:
            return pa.type_for_alias(feature.get("dtype", "int64"))
        return pa.struct({name: arrow_type(own) for name, own in feature.items()})

    # A feature counts only if its column has exactly the type that `datasets` stores it as.
    texts = {name: value("string") for name, kind in table.schema.items() if kind == pl.String}
    arrow, typed = table.to_arrow(compat_level=pl.CompatLevel.oldest()), texts | dict(features)
    schema = pa.schema(
        [(f.name, arrow_type(typed[f.name]) if f.name in typed else f.type) for f in arrow.schema],
        {_FEATURES_KEY: json.dumps({"info": {"features": typed}})},
    )
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("wb") as stream:
        pq.write_table(arrow.cast(schema), stream, row_group_size=50_000)


def stored_features(file: Path) -> dict[str, Feature]:
    """The features that a Parquet file declares, if any."""
    stored = pl.read_parquet_metadata(file).get(_FEATURES_KEY.decode(), "{}")
    return dict(json.loads(stored).get("info", {}).get("features", {}))
