"""The exports of rows that are folders: one for each class, or a dataset for Hugging Face."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from labelwright.classification.presence import classes_in, listing, verdicts
from labelwright.core.errors import ImageError, LabelwrightError, listed
from labelwright.core.files import as_path
from labelwright.core.labels import UNRESOLVED
from labelwright.core.pictures import read_header, write_portable
from labelwright.core.progress import Progress
from labelwright.formats import huggingface as hub
from labelwright.formats.naming import made_safe, relative_names, stems_and_suffixes
from labelwright.sources.rows.protocol import GROUP, IMAGE, IMAGE_ID, TEXT

FOLDERS, HUGGINGFACE = "folders", "huggingface"
FOLDER_FORMATS = (FOLDERS, HUGGINGFACE)
_SPLIT_WORD = re.compile(
    r"(?<![^-._ 0-9])(train|valid|val|dev|test|eval)(ing|u?ation)?(?![^-._ 0-9])"
)


@dataclass
class FolderExport:
    """Rows on their way into a folder. Those that a format can't hold are dropped, with a note."""

    labels: pl.DataFrame
    """As `export` writes them to a table, with each row's `split`."""
    fields: pl.DataFrame
    classes: list[str]
    out: Path
    with_images: bool
    notes: list[str]
    progress: Progress

    def leave_out(self, rows: pl.Series, why: str) -> None:
        """Drop these rows, and say why."""
        if count := rows.sum():
            self.notes.append(f"Rows left out: {count:,}, as {why}")
            self.labels, self.fields = self.labels.filter(~rows), self.fields.filter(~rows)
        if self.labels.is_empty():
            raise LabelwrightError(f"No row is left to export, as {why}")

    def file_names(self) -> pl.Series:
        """A safe and distinct name for each row's image, once unreadable ones are dropped."""
        suffixes = [_suffix(path, self.with_images) for path in self.fields[IMAGE]]
        found = pl.Series(suffixes, dtype=pl.String)
        lost = listed(self.labels["id"].filter(found.is_null()), 5)
        self.leave_out(found.is_null(), f"their image is missing or can't be read: {lost}.")
        return made_safe(stems_and_suffixes(self.fields[IMAGE])[0]) + found.drop_nulls()

    def copy_images(self, sources: pl.Series, places: pl.Series) -> None:
        """Copy images to these places in the folder, without their metadata."""
        for done, (source, place) in enumerate(zip(sources, places, strict=True), 1):
            (self.out / place).parent.mkdir(parents=True, exist_ok=True)
            try:
                write_portable(as_path(source), self.out / place)
            except ImageError as error:
                raise LabelwrightError(f"{source}: {error}. Restore it, or exclude it.") from error
            self.progress("Copying images", done, len(sources))


def _suffix(path: str | None, is_copied: bool) -> str | None:
    try:
        return path and (
            read_header(as_path(path)).portable_suffix if is_copied else Path(path).suffix
        )
    except (ImageError, OSError):
        return None


def write_class_folders(export: FolderExport) -> dict[str, str]:
    """Write SPLIT/CLASS/FILE, which is an image or a text. Gives the class of each folder.

    A multi-label row is in the folder of each of its classes, so all of them must be known.
    """
    has_images = IMAGE in export.fields
    if not (export.with_images if has_images else TEXT in export.fields):
        raise LabelwrightError(
            "Class folders hold images or texts, and this export would have neither. "
            "Add the table again with --text-column, or use --format huggingface."
        )
    if is_multi := bool(classes_in(export.labels)):
        other = "--format huggingface keeps them."
        unknown = export.labels["unknown"].list.len() > 0
        export.leave_out(
            unknown, f"a class is unknown, which folders would show as absent. {other}"
        )
        export.leave_out(export.labels["labels"].list.len() == 0, f"they have no class. {other}")
        export.notes.append("A row with several classes is in the folder of each.")
    else:
        export.leave_out(export.labels["label"].is_null(), "they have no class.")
    if has_images:
        files = export.file_names()
    else:
        export.leave_out(export.fields[TEXT].is_null(), "they have no text.")
        files = _one_part(relative_names(export.labels["id"])) + ".txt"
    if guesses := export.labels["state"].eq(UNRESOLVED).sum():
        export.notes.append(
            f"Rows that are only the machine's best guess, which a folder can't show: {guesses:,}. "
            "Review them, or leave them out with `--unresolved withhold`."
        )
    folders = dict(zip(export.classes, _one_part(pl.Series(export.classes)), strict=True))
    entries = export.labels.select(
        "split",
        label="labels" if is_multi else pl.concat_list("label"),
        file=files,
        content=export.fields[IMAGE if has_images else TEXT],
    ).explode("label")
    place = pl.concat_str("split", pl.col("label").replace_strict(folders), "file", separator="/")
    places = entries.select(place).to_series()
    if has_images:
        export.copy_images(entries["content"], places)
    else:
        for split, label in entries["split", "label"].unique().rows():
            (export.out / split / folders[label]).mkdir(parents=True)
        for done, (file, text) in enumerate(zip(places, entries["content"], strict=True), 1):
            (export.out / file).write_bytes(text.encode())
            export.progress("Writing texts", done, len(places))
    export.notes += _folder_notes(entries, folders)
    return {folder: name for name, folder in folders.items()}


def _one_part(names: pl.Series) -> pl.Series:
    """Names that are each one part of a path. Loaders pass over those that start with `__`."""
    return made_safe(names.str.replace_all(r"[/\\]", "_").str.replace(r"^[. ]*_+", "_"))


def _folder_notes(entries: pl.DataFrame, folders: dict[str, str]) -> list[str]:
    notes = []
    if changed := [f"{name} is {own}" for name, own in folders.items() if own != name]:
        notes.append(f"Classes whose folders needed another name: {listed(changed, 5)}.")
    written = set(entries["label"].unique())
    if empty := [name for name in folders if name not in written]:
        notes.append(f"No row is of {listed(empty, 5)}, which has no folder.")
    for (split,), own in sorted(entries.partition_by("split", as_dict=True).items()):
        if lacking := sorted(written - set(own["label"].unique())):
            notes.append(
                f"{split} has no folder for {listed(lacking, 5)}, so a loader that numbers each "
                "split's folders by itself numbers them differently there."
            )
    if confusing := [own for own in folders.values() if _SPLIT_WORD.search(own)]:
        notes.append(
            f"Hugging Face's loader takes the folder {confusing[0]!r} for a split. For that "
            "loader, use --format huggingface."
        )
    return notes


def write_huggingface(export: FolderExport, columns: Collection[str] | None) -> None:
    """Write a folder that `datasets.load_dataset` reads, with these of the rows' own columns.

    By default those are the text or, of rows without an image, every column.
    """
    names, fields = export.classes, export.fields.columns
    numbers = {name: place for place, name in enumerate(names)}
    if classes_in(export.labels):
        unknown = export.labels["unknown"].list.len() == len(names)
        export.leave_out(unknown, "nothing is known of their classes.")
        lacking = listing({name: has == 0 for name, has in verdicts(names).items()})
        number = pl.element().replace_strict(numbers, return_dtype=pl.Int64)
        lists = {"labels": pl.col("labels"), "absent": lacking, "unknown": pl.col("unknown")}
        own = {key: classes.list.eval(number) for key, classes in lists.items()}
        features = {key: [hub.class_label(names)] for key in own}
    else:
        export.leave_out(export.labels["label"].is_null(), "they have no class.")
        own = {"label": pl.col("label").replace_strict(numbers, return_dtype=pl.Int64)}
        features = {"label": hub.class_label(names)}
    if columns is None:
        columns = {TEXT} if {IMAGE, TEXT} & {*fields} else {*fields} - {GROUP}
    files = {hub.FILE_NAME: export.file_names()} if IMAGE in fields else {}
    table = export.labels.select(**files, id=relative_names(export.labels["id"]), **own)
    for name in (c for c in fields if c in columns and c not in ("id", IMAGE, IMAGE_ID)):
        # `datasets` would look for an image wherever a column's name ends so.
        is_taken = name in table or name.removesuffix("s").endswith(hub.FILE_NAME)
        table = table.with_columns(
            export.fields[name].alias(f"{name} column" if is_taken else name)
        )
    splits = export.labels["split"].replace(hub.SPLIT_FOLDERS)
    if files and export.with_images:
        export.copy_images(export.fields[IMAGE], splits + "/" + table[hub.FILE_NAME])
    for split in splits.unique():
        file = export.out / split / (hub.METADATA if files else "data.parquet")
        hub.write_split(table.filter(splits == split), file, features)
