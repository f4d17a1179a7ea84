import pytest

from tests.guides import GUIDES, SCENES, commands, follow


def test_every_guide_with_commands_is_followed():
    assert {page.stem for page in GUIDES.glob("*.md") if commands(page.stem)} == set(SCENES)


# The cluster's own tests follow its guide.
@pytest.mark.parametrize("guide", [name for name in SCENES if name != "gpus-and-clusters"])
def test_a_guide_s_commands_succeed(guide, tmp_path, monkeypatch, segmenter):
    follow(guide, tmp_path, monkeypatch)
