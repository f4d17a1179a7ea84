import json
import shutil

import pytest

from labelwright import Project
from labelwright.store.database import MIGRATIONS
from tests.stored_projects import ARCHIVES, contents


def test_the_current_format_has_a_stored_project():
    assert (ARCHIVES / f"format-{len(MIGRATIONS)}.zip").exists()


@pytest.mark.parametrize("archive", sorted(ARCHIVES.glob("*.zip")), ids=lambda path: path.stem)
def test_a_stored_project_opens_whole_in_another_place_and_goes_on(archive, tmp_path):
    folder = tmp_path / "moved"
    shutil.unpack_archive(archive, folder)
    stored = json.loads((folder / "contents.json").read_text())
    found = contents(folder, tmp_path / "out")
    for one in (stored, found):  # An explanation's words may change, and its verdict may not.
        one["explained"] = [rule.split()[0] for rule in one["explained"]]
    assert found == stored
    photos = Project(folder / "photos")
    assert photos.review(answers=folder / "photos/answers.json").answered == 1
    assert photos.label().failed == 0
    assert Project(folder / "rows").label().run == 2
