"""Name sequences, and give their frames' images to the labels that came before them."""

from collections.abc import Sequence
from itertools import chain, count

from labelwright.core import parts
from labelwright.core.files import as_path, as_text
from labelwright.store.items import NAMED
from labelwright.store.sequences import Clip
from labelwright.store.workspace import Workspace

Frame = tuple[int, float | None, str]
"""Its number, its own time in seconds if it has one, and its item."""


def claim(
    workspace: Workspace,
    name: str,
    source: str,
    fps: float | None,
    first: tuple[int, str],
    size: tuple[int | None, int | None],
) -> Clip:
    """The sequence of the video or folder `source`, whose `first` frame has that number and item.

    It takes over a sequence of its name that has that frame, or that waits for images of its
    size. Where the name is another's, the folder around it tells the two apart. A video and a
    folder of one name and size are most likely the same footage, so they share a group.
    """
    sequences = workspace.sequences
    if known := sequences.at(source):
        return sequences.put(known.name, fps)
    place = as_path(source)
    around = [as_text(part) for part in place.parts[1:-1] if as_text(part) != name][-1:]
    others = chain((f"{folder}-{name}" for folder in around), (f"{name}-{n}" for n in count(2)))

    def is_free(candidate: str) -> bool:
        clip = sequences.get(candidate)
        if clip is None or (candidate, first[0]) in sequences.of_item(first[1]):
            return True
        return clip.source is None and sequences.size(clip) in (None, size)

    namesake = sequences.get(name)
    clip = sequences.put(next(filter(is_free, chain([name], others))), fps, source)
    is_apart = namesake and namesake.id != clip.id and is_video(namesake) != is_video(clip)
    if namesake and is_apart and sequences.size(namesake) == size:
        shown = next(iter(sequences.items(namesake).values()))
        sequences.regroup(clip, workspace.items.get(shown).group)
    return clip


def is_video(clip: Clip | None) -> bool:
    return bool(clip and clip.source and parts.suffix_of(clip.source) in parts.VIDEO_SUFFIXES)


def show(workspace: Workspace, clip: Clip, frames: Sequence[Frame], group: str | None) -> None:
    """These are now the clip's images, in place of any that it had."""
    before = workspace.sequences.items(clip)
    for number, _, item in frames:
        if before.get(number, "").startswith(NAMED):
            workspace.items.merge(workspace.items.get(before[number]), item)
    workspace.sequences.drop_images(clip)
    workspace.sequences.put_frames(clip, frames)
    workspace.sequences.regroup(clip, group)


def could_be_frame_of(workspace: Workspace, image: str, sequence: str) -> bool:
    """Frames are called `000001.jpg` everywhere, so a name is no match across sequences."""
    own = {name for name, _ in workspace.sequences.of_item(image)}
    return not own or sequence in own
