"""What a dataset's other drives show of its detector's scores."""

from collections.abc import Sequence

from labelwright.detection.video.detections import supplied
from labelwright.detection.video.plan import ClipImport
from labelwright.methods.lidar import hindsight
from labelwright.methods.lidar.trust import Experience
from labelwright.store.workspace import Workspace

_MOST_DRIVES = 8


class OtherDrives:
    def __init__(self, workspace: Workspace, supplies: Sequence[ClipImport]) -> None:
        self._workspace, self._supplies = workspace, supplies
        self._known: dict[tuple[int, str], Experience | None] = {}

    def beside(self, supply: ClipImport) -> list[Experience]:
        """From an even sample of the drives for which the dataset gives the same classes."""
        alike = [
            one
            for one in self._supplies
            if one.stored == supply.stored and one.classes == supply.classes
        ]
        sample = alike[:: -(-len(alike) // _MOST_DRIVES)]
        found = (self._of(one) for one in sample if one.sequence != supply.sequence)
        return [one for one in found if one is not None]

    def _of(self, supply: ClipImport) -> Experience | None:
        key = supply.stored.id, supply.sequence
        if key not in self._known:
            clip = supplied(self._workspace, supply).by_kind()[0].clip()
            usable = clip.box3d is not None and hindsight.can_link(clip, with_poses=False)
            self._known[key] = hindsight.experience(clip) if usable else None
        return self._known[key]
