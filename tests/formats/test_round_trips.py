"""The built-in formats keep the contract that plug-ins are held to."""

import pytest

from labelwright import formats
from labelwright.testing import check_format

WHOLE_PIXELS = ("voc", "roboflow-voc", "visdrone")
OF_IMAGES = [name for name in formats.names(writable=True) if not formats.get(name).keeps_tracks]


@pytest.mark.parametrize("name", OF_IMAGES)
def test_a_moved_export_reads_back_the_same(name):
    check_format(name, tolerance=0.51 if name in WHOLE_PIXELS else 0.01)
