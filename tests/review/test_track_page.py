"""The view of tracks, in a browser and through its requests."""

import numpy as np
import pytest
from playwright.sync_api import expect
from tests.review.test_page import press, saved, sit_down

from tests.blobs import SIZE
from tests.clips import write_video
from tests.tracking.scenes import read_tracks, walker, write_detections

LENGTH, HIDDEN = 30, (14, 15)
RED = [(f, 2 * f, 20, 2 * f + 40, 70, 0.95, 0) for f in range(1, LENGTH + 1)]
GREEN = [(f, 150 - f, 90, 180 - f, 140, 0.95, 1) for f in range(1, LENGTH + 1)]


@pytest.fixture
def clip(photos, label):
    """Two boxes cross the image, and the red one is hidden for a moment."""
    frames = np.zeros((LENGTH, SIZE[1], SIZE[0], 3), np.uint8)
    for number, x1, y1, x2, y2, _, colour in RED + GREEN:
        frames[number - 1, y1:y2, x1:x2, colour] = 255 * (colour == 1 or number not in HIDDEN)
    write_video(photos / "clip.mp4", list(frames), crf="0")
    label(learn=False)


@pytest.fixture
def mot(project, tmp_path):
    def export(sequence="clip", **options):
        project.export(tmp_path / "mot", format="mot", pictures=False, overwrite=True, **options)
        return read_tracks(tmp_path / "mot", sequence)

    return export


def on_frame(page, number):
    expect(page.locator(".timeline > span")).to_contain_text(f"Frame {number} ")


def stretch(reviewer, card):
    return reviewer.post("tracks/preview", ticket=card["ticket"], place=0).raise_for_status().json()


def judge(reviewer, card, name, right):
    shown = stretch(reviewer, card)
    (track,) = (track for track in shown["tracks"] if track["name"] == name)
    spot = {"frame": shown["frame"][track["places"][0]], "box": track["corners"][0]}
    edit = {"do": "judge", "track": spot, "right": right}
    return reviewer.send({"ticket": card["ticket"], "edits": [edit]})


def test_a_clip_is_played_and_its_tracks_split_joined_and_corrected(
    project, clip, serve, page, mot
):
    project.pick(3, strategy="random")
    sit_down(page, serve().url)
    expect(page.locator('#tabs [aria-current="true"]')).to_have_text("Tracks")
    page.locator(".boxes li", has_text="red").locator("span").click()
    press(page, "Home")
    on_frame(page, 1)
    press(page, " ")
    on_frame(page, LENGTH)
    shown = "c => [...c.getContext('2d').getImageData(95, 40, 1, 1).data]"
    assert page.locator(".stage canvas").evaluate(shown)[0] > 200

    bar = page.locator(".scrub").bounding_box()
    page.mouse.click(bar["x"] + bar["width"] * 8.5 / LENGTH, bar["y"] + 9)
    press(page, "ArrowRight", "s")
    on_frame(page, 10)
    expect(page.locator(".boxes .selected")).to_contain_text("Frames 10 to 30")
    press(page, "j", "j")
    expect(page.locator(".boxes .selected")).to_contain_text("Frames 1 to 30")
    press(page, "u")
    expect(page.locator(".boxes .selected")).to_contain_text("Frames 10 to 30")
    press(page, "j", "j", "End")
    on_frame(page, LENGTH)

    canvas, grip = (page.locator(s).bounding_box() for s in (".stage canvas", '[data-grip="move"]'))
    page.mouse.move(grip["x"] + 4, grip["y"] + 4)
    page.mouse.down()
    page.mouse.move(grip["x"] + 4, grip["y"] + 4 + 10 * canvas["height"] / SIZE[1], steps=2)
    page.mouse.up()
    expect(page.locator(".box.selected")).to_contain_text("◆")
    page.reload()
    expect(page.locator(".boxes .selected")).to_contain_text("green")
    press(page, "n", "Enter")
    expect(page.locator(".notice")).to_contain_text("Your queue is done")
    saved(page)
    rows = mot()
    assert (rows[:, 0].tolist(), len(set(rows[:, 1]))) == (list(range(1, LENGTH + 1)), 1)
    np.testing.assert_allclose(rows[[4, 19, 29], 3] - rows[0, 3], [0, 6, 10], atol=1)

    press(page, "u")
    expect(page.locator(".boxes .no")).to_contain_text("green")
    saved(page)
    assert (len(mot()), project.status().review.waiting) == (2 * LENGTH, 3)


def test_a_clip_without_images_is_reviewed_on_a_blank(project, serve, page, tmp_path, mot):
    rows = walker(range(1, 21)) + walker(range(1, 21), y=200)
    project.add(write_detections(tmp_path / "walk", rows), as_="machine")
    project.label()
    sit_down(page, serve().url)
    expect(page.locator(".banner")).to_contain_text("no images of this clip")
    expect(page.locator(".stage .box")).to_have_count(2)
    press(page, "y", "n", "Enter")
    expect(page.locator(".notice")).to_contain_text("No tracks are left")
    saved(page)
    assert mot("walk")[:, 3].round().tolist() == [50] * 20


def test_audit_frames_stay_blind_and_wait_for_their_own_answer(project, clip, team):
    audited = project.pick(2, strategy="audit").items
    project.pick(2, strategy="random")
    first, _ = team()
    assert first.http.get("/api/project").json()["first"] == "pictures"
    card = first.next("tracks")
    shown = stretch(first, card)
    blind = [place for place, hidden in enumerate(shown["blind"]) if hidden]
    assert {f"frame={place + 1}" for place in blind} == {path.split("#")[1] for path in audited}
    assert not any(set(blind) & set(track["places"]) for track in shown["tracks"])
    judge(first, card, "red", True)
    judge(first, card, "green", True)
    assert first.next("tracks", fresh=True) is None
    assert project.status().review.waiting == 2
    assert first.next("pictures")["boxes"] == []
    assert "tracks" not in team(blind=True)[0].http.get("/api/project").json()["views"]


def test_other_views_and_picks_follow_the_answers_on_tracks(project, clip, team, mot, tmp_path):
    assert project.pick(1).items[0].endswith(tuple(f"={frame}" for frame in HIDDEN))
    first, second = team()
    card = first.next("tracks")
    assert second.next("tracks") is None
    judge(first, card, "red", True)
    judge(first, card, "green", True)
    later = judge(second, card, "green", False)
    assert len(mot()) == LENGTH
    assert "hindsight" not in project.pick(1).how
    assert [(box["name"], box["verdict"]) for box in first.next()["boxes"]] == [("red", True)]
    assert project.send_queue(tmp_path / "batch", format="cvat").boxes == 1
    second.post("undo", request="taken back", undoes=later).raise_for_status()
    assert project.tracks()["right"].to_list() == [True, True]


def test_a_mot_file_answers_frames_and_leaves_their_tracks_whole(project, tmp_path, photos, mot):
    frames = [np.full((SIZE[1], SIZE[0], 3), 8 * number, np.uint8) for number in range(LENGTH)]
    project.init("person")
    project.add(write_video(photos / "walk.mp4", frames, crf="0"))
    seen = [row for row in RED if row[0] not in HIDDEN]
    project.add(write_detections(tmp_path / "walk", seen), as_="machine", covers="person")
    project.label()
    (tmp_path / "walk/gt").mkdir()
    truth = (f"{f},7,{x},23,40,50,1,1,{int(f not in HIDDEN)}\n" for f, x, *_ in RED)
    (tmp_path / "walk/gt/gt.txt").write_text("".join(truth))
    project.pick(LENGTH, strategy="random")
    assert project.review(answers=tmp_path / "walk/gt/gt.txt").answered == LENGTH
    rows = mot("walk")
    assert rows[:, [1, 3, 6]].tolist() == [[1, 23, 1]] * LENGTH
    assert tuple(rows[rows[:, 8] == 0, 0]) == HIDDEN
    assert project.export(tmp_path / "set", pictures=False).boxes == len(seen)
