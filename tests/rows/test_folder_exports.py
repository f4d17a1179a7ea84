"""Rows exported as class folders, and as a dataset for Hugging Face."""

import json

import polars as pl
import pyarrow.parquet as pq
import pytest
from PIL import Image

from labelwright import LabelwrightError


def files(folder):
    return {p.relative_to(folder).as_posix() for p in folder.glob("*/**/*") if p.is_file()}


@pytest.fixture
def images(tmp_path):
    """Four images with a secret in their metadata, two of which have one name."""
    names, exif = ["a/x.jpg", "b/X.jpg", "b/y.jpg", "b/z.jpg"], Image.Exif()
    exif[0x013B] = "a secret"
    for place, name in enumerate(names):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.effect_noise((32 + place, 32), 80).save(tmp_path / name, exif=exif)
    return names


def test_class_folders_have_safe_names_and_no_metadata(project, write, images, tmp_path):
    labels, splits = ["../up", "../up", "con", ""], ["train", "train", "valid", "train"]
    project.add(write("rows.csv", "image,label,split", zip(images, labels, splits, strict=True)))
    done = project.export(f"{tmp_path}/folders/")
    out = tmp_path / "folders"
    assert files(out) == {"train/_up/x.jpg", "train/_up/X-2.jpg", "val/_con/y.jpg"}
    assert (done.rows, done.splits) == (3, {"train": 2, "val": 1})
    written = b"".join(path.read_bytes() for path in out.rglob("*") if path.is_file())
    assert b"a secret" not in written
    assert bytes(tmp_path) not in written

    (out / "train" / "mine.txt").write_text("my own")
    with pytest.raises(LabelwrightError, match="--overwrite"):
        project.export(out)


def test_texts_go_to_folders_and_to_typed_tables(inbox, tmp_path):
    inbox.label()
    done = inbox.export(tmp_path / "texts", format="folders")
    assert len(files(tmp_path / "texts")) == done.rows == 128
    assert next((tmp_path / "texts").glob("*/spam/001.txt")).read_text().startswith("win money")

    inbox.export(tmp_path / "hub", format="huggingface", val=0.25, test=0.25)
    parts = [tmp_path / "hub" / split / "data.parquet" for split in ("train", "validation", "test")]
    rows = pl.read_parquet(parts).sort("id")
    assert (rows.columns, rows.height, rows["label"][:2].to_list()) == (
        ["id", "label", "text"],
        128,
        [0, 1],
    )
    features = json.loads(pq.read_schema(parts[0]).metadata[b"huggingface"])["info"]["features"]
    assert features["label"] == {"_type": "ClassLabel", "names": ["ham", "spam"]}


def test_no_folder_format_shows_an_unknown_class_as_absent(project, write, images, tmp_path):
    cells = zip(images, (1, 1, 0, ""), (1, "", 0, ""), strict=True)
    project.add(write("rows.csv", "image,cat,dog", cells), multi_label=True)
    project.export(tmp_path / "out", format="folders", val=0)
    assert files(tmp_path / "out") == {"train/cat/x.jpg", "train/dog/x.jpg"}

    project.export(tmp_path / "out", format="huggingface", val=0)
    rows = pl.read_parquet(tmp_path / "out" / "train" / "metadata.parquet")
    assert rows["file_name", "labels", "absent", "unknown"].rows() == [
        ("x.jpg", [0, 1], [], []),
        ("X-2.jpg", [0], [], [1]),
        ("y.jpg", [], [0, 1], []),
    ]


def test_class_folders_say_how_many_of_their_rows_are_guesses(project, write, tmp_path):
    sources = {"one": lambda row: row.text[0], "other": lambda row: row.text[1]}
    rows = write("rows.csv", "text", [["aa"], ["bb"], ["ab"]])
    project.label(rows, classes="a,b", sources=sources)
    assert "can't show: 1." in " ".join(project.export(tmp_path / "all", format="folders").notes)
    assert project.export(tmp_path / "sure", format="folders", unresolved="withhold").rows == 2
