"""Sequences: which item is which frame of which clip, and when it is shown."""

import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import polars as pl

from labelwright.store.items import NAMED
from labelwright.store.places import Places

FRAMES = pl.Schema(
    {"sequence": pl.String(), "frame": pl.Int32(), "time": pl.Float64(), "item": pl.String()}
)
_CLIPS = "SELECT id, name, fps, source FROM sequences"


@dataclass(frozen=True, slots=True)
class Clip:
    """A sequence of frames: a video, a folder of frames, or one that a label file names."""

    id: int
    name: str
    fps: float | None
    """Its own average rate, whatever it is sampled at."""
    source: str | None
    """Its video or folder of frames; None while only a label file has named it."""


class Sequences:
    """The project's clips and their frames.

    An item may be several frames, as identical files are one item.
    """

    def __init__(self, connection: sqlite3.Connection, places: Places) -> None:
        self._db, self._places = connection, places

    def all(self) -> list[Clip]:
        """Every clip, in order of name."""
        return [self._clip(row) for row in self._db.execute(f"{_CLIPS} ORDER BY name")]

    def get(self, name: str) -> Clip | None:
        """The clip of this name, if there is one."""
        return self._one("name", name)

    def at(self, source: str) -> Clip | None:
        """The clip of this video or folder, if there is one."""
        return self._one("source", self._places.stored(source))

    def put(self, name: str, fps: float | None = None, source: str | None = None) -> Clip:
        """Add a sequence, or update what is given of it."""
        self._db.execute(
            """INSERT INTO sequences (name, fps, source) VALUES (?, ?, ?) ON CONFLICT DO UPDATE
            SET fps = coalesce(excluded.fps, fps), source = coalesce(excluded.source, source)""",
            (name, fps, source and self._places.stored(source)),
        )
        return self._clip(self._db.execute(f"{_CLIPS} WHERE name = ?", (name,)).fetchone())

    def set_fps(self, name: str, fps: float) -> None:
        """Give a clip its frame rate, unless it has one."""
        self._db.execute("UPDATE sequences SET fps = coalesce(fps, ?) WHERE name = ?", (fps, name))

    def put_frames(self, clip: Clip, frames: Iterable[tuple[int, float | None, str]]) -> None:
        """Record frames, each as its number, its time in seconds or None, and its item."""
        self._db.executemany(
            """INSERT INTO frames VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE
            SET time = coalesce(excluded.time, time), item = excluded.item""",
            ((clip.id, *frame) for frame in frames),
        )

    def drop_images(self, clip: Clip) -> None:
        """Forget a clip's frames before they are listed again. Those with no image yet stay."""
        self._db.execute(
            f"DELETE FROM frames WHERE sequence = ? AND item NOT GLOB '{NAMED}*'", (clip.id,)
        )

    def regroup(self, clip: Clip, group: str | None) -> None:
        """Put all its frames in one group: `group`, else the one it had, else its name."""
        self._db.execute(
            "UPDATE sequences SET group_name = coalesce(?, group_name, name) WHERE id = ?",
            (group, clip.id),
        )
        self._db.execute(
            """UPDATE items SET group_name = (SELECT group_name FROM sequences WHERE id = :clip)
            WHERE id IN (SELECT item FROM frames WHERE sequence = :clip)""",
            {"clip": clip.id},
        )

    def items(self, clip: Clip) -> dict[int, str]:
        """The item of each of a clip's frames, by frame number."""
        query = "SELECT frame, item FROM frames WHERE sequence = ?"
        return dict(self._db.execute(query, (clip.id,)))

    def worked_on(self, clip: Clip) -> list[int]:
        """The numbers of the frames that are in a dataset, queued for people or answered."""
        tables = ("members", "picks", "answers")
        uses = " OR ".join(f"EXISTS (SELECT 1 FROM {t} WHERE item = frames.item)" for t in tables)
        query = f"SELECT frame FROM frames WHERE sequence = ? AND ({uses})"
        return [number for (number,) in self._db.execute(query, (clip.id,))]

    def size(self, clip: Clip) -> tuple[int, int] | None:
        """The width and height of its first frame that has them."""
        query = """SELECT width, height FROM frames JOIN items ON items.id = item
            WHERE sequence = ? AND width IS NOT NULL ORDER BY frame LIMIT 1"""
        return self._db.execute(query, (clip.id,)).fetchone()

    def of_item(self, item: str) -> list[tuple[str, int]]:
        """The sequence and number of each frame that the item is."""
        query = """SELECT name, frame FROM frames JOIN sequences ON id = sequence
            WHERE item = ? ORDER BY name, frame"""
        return self._db.execute(query, (item,)).fetchall()

    def of_dataset(self, dataset: int) -> list[str]:
        """The names of the sequences that a dataset has frames of."""
        query = """SELECT DISTINCT name FROM members JOIN frames USING (item)
            JOIN sequences ON id = sequence WHERE dataset = ? ORDER BY name"""
        return [name for (name,) in self._db.execute(query, (dataset,))]

    def table(self, name: str | None = None) -> pl.DataFrame:
        """The frames of one clip or of all, as FRAMES in order.

        A frame with no time of its own gets one from the clip's rate.
        """
        tables = [FRAMES.to_frame()]
        for clip in self.all() if name is None else filter(None, [self.get(name)]):
            cursor = self._db.execute(
                """SELECT :name, frame, coalesce(time, (frame - first) / :fps), item FROM frames,
                (SELECT min(min(frame), 1) AS first FROM frames WHERE sequence = :clip)
                WHERE sequence = :clip ORDER BY frame""",
                {"name": clip.name, "fps": clip.fps, "clip": clip.id},
            )
            while rows := cursor.fetchmany(2**16):
                tables.append(pl.DataFrame(rows, FRAMES, orient="row"))
        return pl.concat(tables)

    def _one(self, column: str, value: str) -> Clip | None:
        row = self._db.execute(f"{_CLIPS} WHERE {column} = ?", (value,)).fetchone()
        return self._clip(row) if row else None

    def _clip(self, row: Any) -> Clip:
        return Clip(row[0], row[1], row[2], row[3] and self._places.text(row[3]))
