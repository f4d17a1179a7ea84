"""Join a label file's frames to their images, whichever of the two is added first."""

from dataclasses import replace
from pathlib import Path

import polars as pl

from labelwright.core import parts
from labelwright.core.dataset import BoxDataset
from labelwright.core.errors import LabelwrightError, listed
from labelwright.core.files import as_path, as_text
from labelwright.core.items import Item, fingerprint
from labelwright.ingest import clips, register
from labelwright.ingest.clips import layout_of
from labelwright.ingest.identity import Recogniser
from labelwright.store.items import NAMED
from labelwright.store.sequences import Clip
from labelwright.store.workspace import Workspace


def as_frames_of(workspace: Workspace, dataset: BoxDataset, video: Path) -> BoxDataset:
    """The dataset, with its one sequence put on the video that it was given with."""
    clip = workspace.sequences.at(as_text(video))
    if clip is None or dataset.images["sequence"].drop_nulls().n_unique() != 1:
        return dataset
    images = dataset.images.with_columns(
        sequence=pl.lit(clip.name), group=pl.lit(None, pl.String), path=pl.lit(None, pl.String)
    )
    return replace(dataset, images=images)


def counted_as_videos(workspace: Workspace, dataset: BoxDataset, notes: list[str]) -> BoxDataset:
    """The dataset, with its frames counted from 1 where it counts a video's from 0."""
    images, has_image = dataset.images, pl.col("path").is_not_null()

    def videos(among: pl.Expr) -> list[str]:
        names = images.filter(among)["sequence"].drop_nulls().unique().sort()
        return [name for name in names if clips.is_video(workspace.sequences.get(name))]

    if apart := videos(has_image & ~pl.col("path").str.contains("#frame=")):
        notes.append(
            f"Labels of {listed(apart)} have their own images, so they are not put on the video "
            "of that name. For that, add each file with --images VIDEO."
        )
    shifted = videos((pl.col("frame") == 0) & ~has_image)
    if not shifted:
        return dataset
    notes.append(f"Labels of {listed(shifted)} count from 0 and videos from 1, so 1 is added.")
    frame = pl.col("frame") + pl.col("sequence").is_in(shifted).fill_null(False)
    return replace(dataset, images=images.with_columns(frame))


def put_members(workspace: Workspace, images: pl.DataFrame, items: pl.DataFrame) -> list[str]:
    """Record `items`, one a row of `images`, and return the item that each row stands for.

    A frame is known by its sequence and number, which may give it another item than its name did.
    """
    members = items["item"].to_list()
    is_frame = images["sequence"].is_not_null() & images["frame"].is_not_null()
    workspace.items.put_table(items.filter(~is_frame))
    frames = images.select("sequence", "frame", "path").with_row_index("row").filter(is_frame)
    for (name,), rows in frames.group_by("sequence", maintain_order=True):
        known = items["item", "name", "width", "height", "group"][rows["row"]].iter_rows()
        own = [Item(item, its_name, None, *rest) for item, its_name, *rest in known]
        placed = _put_sequence(workspace, str(name), rows, own)
        for row, item in zip(rows["row"], placed, strict=True):
            members[row] = item
    return members


def _put_sequence(
    workspace: Workspace, name: str, rows: pl.DataFrame, items: list[Item]
) -> list[str]:
    clip = _clip(workspace, name, rows, items)
    _sample_also(workspace, clip, set(rows["frame"]))
    known, placed = workspace.sequences.items(clip), []
    for (number, path), item in zip(rows["frame", "path"].iter_rows(), items, strict=True):
        had = known.get(number)
        by_name = not item.id.startswith(NAMED)
        if path or (by_name and not had and clips.could_be_frame_of(workspace, item.id, clip.name)):
            if had and had.startswith(NAMED):
                workspace.items.merge(workspace.items.get(had), item.id)
            known[number] = item.id
        elif not had:
            known[number] = NAMED + fingerprint("frame", clip.name, number)[len(NAMED) :]
        placed.append(replace(item, id=known[number], group=None))
    workspace.items.put(placed)
    workspace.sequences.put_frames(clip, ((at, None, known[at]) for at in rows["frame"]))
    group = items[0].group
    workspace.sequences.regroup(clip, None if group == name else group)
    return [item.id for item in placed]


def _clip(workspace: Workspace, name: str, rows: pl.DataFrame, items: list[Item]) -> Clip:
    for (number, path), item in zip(rows["frame", "path"].iter_rows(), items, strict=True):
        if path:
            file, part = parts.split(as_path(path))
            source = (file if part else file.parent).absolute()
            layout, found = None if part else layout_of(source), workspace.items.get(item.id)
            fps, size = layout.fps if layout else None, (found.width, found.height)
            return clips.claim(workspace, name, as_text(source), fps, (number, item.id), size)
    clip = workspace.sequences.put(name)
    stated, size = items[0], workspace.sequences.size(clip) or (None, None)
    if stated.width and size[0] and (stated.width, stated.height) != size:
        raise LabelwrightError(
            f"These labels are for frames of {stated.width} x {stated.height}, and the project's "
            f"sequence {name!r} is {size[0]} x {size[1]}. If it is another clip, rename it."
        )
    return clip


def _sample_also(workspace: Workspace, clip: Clip, numbers: set[int]) -> None:
    """Labels may be for frames of a video that its sampling rate passed over."""
    video = clip.source and workspace.containers.get(clip.source)
    if video and video.fps and numbers - workspace.sequences.items(clip).keys():
        (contents,) = Recogniser(workspace).recognise([register.read_file(as_path(video.path))])
        if contents.times is not None:
            register.record_video(workspace, contents, video.name, None, video.fps, numbers)
