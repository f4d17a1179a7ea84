"""A stretch of a clip with its tracks, as the track editor receives it."""

from labelwright.detection.tracks.edits import Box, Clash
from labelwright.review.messages import Message


class StretchTrack(Message):
    """One track, with its boxes on the frames of a `Stretch`."""

    track: int
    name: str
    version: str
    """What an edit names, so that it can't overturn an answer that came later."""
    reviewers: list[str]
    right: bool | None
    keep: bool
    edited: bool
    score: float | None
    first: int
    last: int
    """The numbers of its first and last frames."""
    start: int
    end: int
    """The places of those frames."""
    boxes: int
    observed: int
    places: list[int]
    corners: list[Box]
    seen: list[bool]
    keys: list[bool]
    """For each of `places`: its box, whether the frame shows it, and whether a person set it."""


class Stretch(Message):
    """Some frames of a clip with their tracks. A place counts the clip's frames from 0."""

    start: int
    """The place of its first frame."""
    frame: list[int]
    item: list[str]
    blind: list[bool]
    tracks: list[StretchTrack]
    clashes: list[Clash]
    """The edits that are left out, since their tracks were answered meanwhile."""
