"""The view of tracks, in a browser and through its requests."""

import io

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.blobs import SIZE
from tests.clips import write_video
from tests.review.browsing import ready, saved
from tests.review.editing import drag, finish, on_screen, press, rows, selected
from tests.review.reviewers import Reviewer
from tests.tracking.scenes import read_tracks, walker, write_detections
from tests.web import visit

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
    expect(page.get_by_test_id("clock")).to_contain_text(f"Frame {number} ")
    expect(page.get_by_test_id("track-editor")).to_have_attribute("aria-busy", "false")


def stretch(reviewer, card, edits=()):
    reply = reviewer.post("tracks/preview", ticket=card["ticket"], edits=edits, place=0)
    return reply.raise_for_status().json()


def verdict(reviewer, card, name, right):
    """The edit that judges the track of this class, as the reviewer sees it now."""
    shown = stretch(reviewer, card)
    (track,) = (track for track in shown["tracks"] if track["name"] == name)
    spot = {"frame": shown["frame"][track["places"][0]], "box": track["corners"][0]}
    return {"do": "judge", "track": spot | {"version": track["version"]}, "right": right}


def judge(reviewer, card, name, right):
    return reviewer.send(
        {"ticket": card["ticket"], "edits": [verdict(reviewer, card, name, right)]}
    )


def test_a_clip_is_played_and_its_tracks_split_joined_and_corrected(
    project, clip, serve, page, mot
):
    project.pick(3, strategy="random")
    visit(page, serve().url, "/review")
    rows(page).filter(has_text="red").click()
    press(page, "Home")
    on_frame(page, 1)
    press(page, "Space")
    on_frame(page, LENGTH)
    x, y = on_screen(page, 95, 40)
    pixel = page.screenshot(clip={"x": x, "y": y, "width": 1, "height": 1})
    assert Image.open(io.BytesIO(pixel)).getpixel((0, 0))[0] > 200

    bar = page.get_by_role("slider", name="Frame", exact=True).bounding_box()
    page.mouse.click(bar["x"] + bar["width"] * 8.5 / LENGTH, bar["y"] + 9)
    press(page, "ArrowRight", "s")
    on_frame(page, 10)
    expect(selected(page)).to_contain_text("Frames 10 to 30")
    press(page, "j", "j")
    expect(selected(page)).to_contain_text("Frames 1 to 30")
    press(page, "u")
    expect(selected(page)).to_contain_text("Frames 10 to 30")
    press(page, "j", "j", "End")
    on_frame(page, LENGTH)

    # A track that was chosen in the list moves by its inside.
    press(page, "Escape")
    rows(page).filter(has_text="red").click()
    on_frame(page, LENGTH)
    drag(page, (70, 30, 70, 40))
    expect(page.get_by_test_id("key-frame")).to_have_count(2)
    saved(page)
    page.reload()
    expect(selected(page)).to_contain_text("green")
    press(page, "n")
    finish(page)
    boxes = mot()
    assert (boxes[:, 0].tolist(), len(set(boxes[:, 1]))) == (list(range(1, LENGTH + 1)), 1)
    np.testing.assert_allclose(boxes[[4, 19, 29], 3] - boxes[0, 3], [0, 6, 10], atol=1)

    saved(page)
    press(page, "u")
    expect(rows(page, "rejected")).to_contain_text("green")
    saved(page)
    assert (len(mot()), project.status().review.waiting) == (2 * LENGTH, 3)


def test_a_drawn_box_starts_a_track_unless_one_is_extended(project, clip, serve, page):
    ids = dict(project.tracks()["class", "track"].rows())
    project.review_track(ids["green"], right=False)
    project.review_track(ids["red"], split=20, right=True)
    project.review_track(max(project.tracks()["track"]), right=False)
    project.pick(1, strategy="random")
    url = serve().url
    frame = Reviewer(url, "second").next()["ticket"]["item"]
    visit(page, url, f"/item/{frame}?view=tracks&track={ids['red']}")
    expect(selected(page)).to_contain_text("Frames 1 to 19")
    press(page, "End", "ArrowRight", "ArrowRight")
    on_frame(page, 21)
    drag(page, (150, 10, 190, 60))
    expect(selected(page)).to_contain_text("Frames 21 to 21")
    press(page, "2", "ArrowDown", "End", "ArrowRight", "x")
    on_frame(page, 20)
    expect(selected(page)).to_contain_text(f"red {ids['red']}")
    drag(page, (40, 20, 80, 70))
    finish(page)
    confirmed = project.tracks().filter("right")["class", "first", "last"]
    assert confirmed.rows() == [("red", 1, 20), ("red", 21, 21)]


def test_a_clip_without_images_is_reviewed_on_a_blank_by_two_people(
    project, serve, page, tmp_path, mot
):
    boxes = walker(range(1, 21)) + walker(range(1, 21), y=200)
    project.add(write_detections(tmp_path / "walk", boxes), as_="machine")
    project.label()
    url = serve().url
    second = Reviewer(url, "second")
    visit(page, url, "/review")
    expect(page.get_by_text("no images of this clip")).to_be_visible()
    press(page, "y", "n")
    expect(page.get_by_test_id("left")).to_have_text("All 2 decided")

    # Someone else rejects the first track, and the page can't check for that before it saves.
    project.review_track(1, right=False, reviewer="Ann")
    assert [second.progress("clips")[key] for key in ("done", "total")] == [1, 2]
    page.route("**/tracks/preview", lambda route: route.abort(), times=1)
    ready(page)
    press(page, "Enter")
    clash = page.get_by_test_id("track-editor").get_by_role("alert")
    expect(clash).to_contain_text("Ann rejected track 1")
    page.get_by_role("button", name="Use mine").click()
    expect(rows(page, "confirmed")).to_have_count(1)

    project.review_track(2, right=True, reviewer="Ann")
    press(page, "Enter")
    expect(clash).to_contain_text("Ann confirmed track 2")
    page.get_by_role("button", name="Keep theirs").click()
    expect(clash).to_have_count(0)
    finish(page)
    assert sorted(mot("walk")[:, 3].round()) == [50] * 20 + [200] * 20
    assert second.progress("clips")["done"] == 2


def test_an_answer_on_a_track_overturns_none_that_it_has_not_seen(project, clip, team):
    project.pick(1, strategy="random")
    first, second = team()
    assert [first.progress("clips")[key] for key in ("done", "total")] == [0, 2]
    card = first.next("tracks")
    agreeing, differing = (verdict(second, card, name, False) for name in ("red", "green"))
    judge(first, card, "red", False)
    judge(first, card, "green", True)
    reply = {"ticket": card["ticket"], "edits": [agreeing, differing]}
    refused = second.post("review/answers", request="too late", seconds=1, replies=[reply])
    assert "first confirmed track" in refused.json()["error"]
    assert project.tracks().filter("right")["class"].to_list() == ["green"]
    (clash,) = stretch(second, card, reply["edits"])["clashes"]
    assert clash["edit"] == 1
    second.send(reply | {"edits": [agreeing, clash["redone"]]})
    assert project.tracks()["right"].to_list() == [False, False]


def test_queued_frames_near_a_blind_one_are_dealt_after_it(project, clip, team):
    project.pick(LENGTH - 1, strategy="random")
    project.pick(1, strategy="audit")
    reviewer, dealt = team()[0], []
    while card := reviewer.next("images"):
        dealt.append(card)
    hidden = project.find(where="status = blind").total
    assert ([card["blind"] for card in dealt].count(True), len(dealt)) == (1, LENGTH - hidden + 1)
    assert hidden > 1


def test_audit_frames_stay_blind_and_wait_for_their_own_answer(project, clip, team, monkeypatch):
    monkeypatch.setattr("labelwright.store.queues.NEAR_SECONDS", 0.2)
    (audited,) = project.pick(1, strategy="audit").items
    project.pick(2, strategy="random")
    first, _ = team()
    assert first.http.get("/api/review").json()["first"] == "images"
    card = first.next("tracks")
    shown = stretch(first, card)
    blind = [place for place, hidden in enumerate(shown["blind"]) if hidden]
    own = int(audited.rpartition("=")[2]) - 1
    assert blind == [
        place for place in range(LENGTH) if abs(place - own) <= round(card["pace"] / 5)
    ]
    near = shown["item"][own - 1 if own else 1]
    opened = first.get("item", id=near)
    assert (opened["item"]["boxes"], "blind audit" in opened["locked"]) == ([], True)
    assert project.find(where="status = blind").total == len(blind) < LENGTH
    assert not any(set(blind) & set(track["places"]) for track in shown["tracks"])
    judge(first, card, "red", True)
    judge(first, card, "green", True)
    assert first.next("tracks", fresh=True) is None
    assert project.status().review.waiting == 1
    assert first.next("images")["boxes"] == []
    assert "tracks" not in team(blind=True)[0].http.get("/api/review").json()["views"]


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
    second.post("review/undo", request="taken back", undoes=later).raise_for_status()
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
