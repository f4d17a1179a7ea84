from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from labelwright.core.boxes import corner_columns, corners, inside, iou
from labelwright.core.detections import Detections
from labelwright.core.evidence import CLAIMS, LOOKS, Evidence, SourceInfo
from labelwright.core.ontology import ObjectClass, Ontology
from labelwright.core.policy import Policy
from labelwright.core.tables import table
from labelwright.methods.fusion import Fusion
from labelwright.methods.merging import merge_tiles
from labelwright.methods.operating_point import LOWEST_THRESHOLD, ScoreLevels
from labelwright.methods.overlaps import find_overlaps
from labelwright.methods.resolve import resolve
from labelwright.methods.tiling import plan_tiles, touches_inner_edge

BOX = [100, 100, 200, 200]
RAW = Policy(box_features=False, threshold=0.3)


def winners(*rows):
    """Rows of (box, score, view, cut), all of one class."""
    boxes, scores, views, cut = map(np.array, zip(*rows, strict=True))
    classes = np.zeros(len(rows), int)
    return merge_tiles(Detections(boxes.astype("f4"), classes, scores, views, cut, scores)).tolist()


def labels(detector, policy=RAW, ontology=None, **others):
    """Resolves one image. Each source gives rows of (class, score, box)."""
    ontology = ontology or Ontology.from_names(["car", "bus"])
    looks, claims, sources = [], [], []
    for role, rows in {"detector": detector, **others}.items():
        sources.append(SourceInfo(role, role, role, "", "", family=role, trained_on="", pivot=0.1))
        looks.append(("i", role, ontology.names, "answered", True, None, [0, 0, 640, 480]))
        columns = {
            "claim": range(len(rows)),
            "class": [row[0] for row in rows],
            "score": [row[1] for row in rows],
            **corner_columns(np.array([row[2] for row in rows]).reshape(-1, 4)),
        }
        if role == "refiner":
            columns |= {"about": range(len(rows)), "mask": ["mask"] * len(rows)}
        fixed = {"item": "i", "source": role, "view": 0, "cut": False, "baseline": np.nan}
        claims.append(table(CLAIMS, columns, fixed))
    evidence = Evidence(pl.DataFrame(looks, LOOKS, orient="row"), pl.concat(claims))
    return resolve(evidence, ontology, policy, sources)


@settings(max_examples=60)
@given(st.integers(1, 9000), st.integers(1, 9000))
def test_tiles_cover_the_image_with_overlap(width, height):
    whole, *tiles = plan_tiles(width, height, 640, 0.2, 48).tolist()
    assert whole == [0, 0, width, height]
    assert len(tiles) <= 48
    assert bool(tiles) == (max(width, height) > 896)
    for axis, length in enumerate((width, height) if tiles else ()):
        spans = sorted({(tile[axis], tile[axis + 2]) for tile in tiles})
        assert (spans[0][0], spans[-1][1]) == (0, length)
        assert all(a[1] - b[0] >= 127 for a, b in zip(spans, spans[1:], strict=False))  # noqa: RUF007


def test_the_grid_follows_the_aspect_ratio_at_source_resolution():
    tiles = plan_tiles(4000, 600, 640, 0.2, 48)[1:]
    assert (len(set(tiles[:, 0])), len(set(tiles[:, 1]))) == (8, 1)
    assert (tiles[:, 2:] - tiles[:, :2]).max() <= 640


def test_only_a_tiles_inner_edge_cuts():
    boxes = np.array([[0, 0, 50, 50], [450, 100, 499, 200], [100, 100, 200, 400]], "f4")
    assert touches_inner_edge(boxes, np.array([0, 0, 500, 400]), 900, 400).tolist() == [
        False,
        True,
        False,
    ]


@pytest.mark.parametrize("count", [0, 1, 200])
def test_the_sweep_finds_the_same_pairs_as_comparing_all(count, monkeypatch):
    monkeypatch.setattr("labelwright.methods.overlaps._PAIRS_AT_ONCE", 500)
    random = np.random.default_rng(0)
    starts = random.random((count, 2)) * 100
    boxes = np.hstack([starts, starts + 1 + random.random((count, 2)) * 40]).astype("f4")
    pairs = find_overlaps(boxes, 0.4)
    share = np.maximum(inside(boxes, boxes), inside(boxes, boxes).T) - np.eye(count)
    assert sorted(zip(pairs.box, pairs.other, strict=True)) == list(
        map(tuple, np.argwhere(share >= 0.4))
    )
    assert pairs.iou == pytest.approx(iou(boxes, boxes)[pairs.box, pairs.other], abs=1e-5)


def test_views_merge_by_iou():
    assert winners((BOX, 0.9, 0, False), ([105, 100, 205, 200], 0.5, 1, False)) == [0, 0]


def test_a_small_object_in_front_of_a_large_one_survives():
    assert winners((BOX, 0.9, 0, False), ([120, 120, 150, 150], 0.3, 1, False)) == [0, 1]
    assert winners((BOX, 0.9, 1, True), ([120, 120, 150, 150], 0.3, 2, False)) == [0, 1]


def test_a_cut_box_joins_the_whole_one_even_when_it_scores_higher():
    assert winners(([100, 100, 130, 200], 0.9, 1, True), (BOX, 0.5, 0, False)) == [1, 1]


def test_a_cut_box_is_not_lost_to_noise():
    assert winners(([100, 100, 130, 200], 0.9, 1, True), (BOX, 0.01, 0, False)) == [0, 1]


def test_losing_boxes_stay_attached():
    found = labels([("car", 0.9, BOX), ("car", 0.4, [104, 100, 204, 200]), ("bus", 0.3, BOX)])
    assert found["name", "claim", "state"].rows() == [("car", 0, "accepted")]
    assert sorted(found["alternatives"][0]) == [1, 2]


def test_the_count_check_tells_parts_and_groups():
    part = labels([("car", 0.9, BOX), ("car", 0.4, [110, 110, 140, 140])])
    assert part["count_check", "keep"].rows() == [("passed", True), ("unsure", True)]
    group = labels(
        [("car", 0.9, [100, 100, 140, 200]), ("car", 0.9, [160, 100, 200, 200]), ("car", 0.8, BOX)]
    )
    assert group["reasons"].to_list() == [[], [], ["several"]]


def test_a_class_does_not_compete_with_its_own_parent():
    tree = Ontology(
        [
            ObjectClass(name="vehicle", prompts=["vehicle"]),
            ObjectClass(name="car", parent="vehicle"),
        ]
    )
    exact = labels([("vehicle", 0.9, BOX), ("car", 0.8, BOX)], ontology=tree)
    assert exact["name", "class", "state"].rows() == [("car", "car", "accepted")]
    coarse = labels([("vehicle", 0.9, BOX), ("car", 0.2, BOX)], ontology=tree)
    assert coarse["name", "class_check", "granularity_check"].rows() == [
        ("vehicle", "passed", "unsure")
    ]


def test_a_mask_tightens_its_box_only_when_they_agree():
    tight = labels([("car", 0.9, BOX)], refiner=[("car", 0.9, [110, 100, 200, 200])])
    assert corners(tight)[0].tolist() == pytest.approx([106, 100, 200, 200])
    assert tight["state", "boundary_check", "mask"].row(0) == ("accepted", "passed", "mask")
    empty = labels([("car", 0.9, BOX)], refiner=[("car", 0.9, [100, 100, 100, 100])])
    assert corners(empty)[0].tolist() == BOX
    assert empty["state", "keep", "reasons", "mask"].row(0) == (
        "unresolved",
        True,
        ["mask_disagrees"],
        None,
    )


def test_a_check_that_is_not_required_is_reported_and_does_not_block():
    policy = RAW.model_copy(update={"require": ("existence",)})
    found = labels([("car", 0.9, BOX), ("bus", 0.85, BOX)], policy)
    assert found["state", "class_check"].row(0) == ("accepted", "unsure")


@pytest.mark.parametrize(
    ("seen", "reason"), [([], "verifier_disagrees"), ([("bus", 0.9, BOX)], "verifier_other_class")]
)
def test_an_unconfirmed_box_gets_a_reason_and_is_kept(seen, reason):
    found = labels([("car", 0.9, BOX)], verifier=seen)
    assert found["state", "keep", "reasons"].row(0) == ("unresolved", True, [reason])


def test_box_features_prefer_a_box_that_stands_alone():
    found = labels(
        [("car", 0.6, BOX), ("car", 0.2, [110, 110, 150, 150]), ("car", 0.2, [310, 110, 350, 150])],
        Policy(),
    )
    assert found["claim"].to_list() == [0, 2, 1]


def test_no_claims_give_no_labels():
    assert labels([]).is_empty()


def test_the_automatic_threshold_follows_the_scores_and_not_their_number():
    def threshold(scores):
        levels = ScoreLevels(["car"])
        levels.add(pl.DataFrame({"unverified_score": scores, "class": "car"}))
        return levels.thresholds(Policy())["car"]

    assert threshold([0.3] * 500) == pytest.approx(threshold([0.3] * 5000), abs=0.005)
    assert (
        threshold([0.01] * 5000)
        == LOWEST_THRESHOLD
        < threshold([0.3] * 500)
        < threshold([0.6] * 500)
    )


def test_where_names_fail_and_all_scores_are_faint_a_few_good_boxes_are_no_sign():
    def unknown(scores, **known):
        levels = ScoreLevels(["cube", "rod"])
        for name, own in scores.items():
            items = [str(n % 20) for n in range(len(own))]
            levels.add(pl.DataFrame({"item": items, "class": name, "unverified_score": own}))
        fusion = replace(Fusion.of_detector(2), is_open=True, **known)
        return levels.not_understood(Policy(), fusion)

    flukes = [0.9, 0.8] + [0.15] * 60
    assert unknown({"cube": flukes}) == ["cube", "rod"]
    assert unknown({"cube": flukes, "rod": flukes}) == []
    assert (
        unknown({"cube": flukes}, taught=[0]) == unknown({"cube": flukes}, vouched=[0]) == ["rod"]
    )
    assert unknown({"cube": [0.9, 0.8]}) == ["rod"]
    assert unknown({"cube": flukes * 20}) == ["rod"]


def test_a_zero_shot_threshold_falls_where_a_class_crowds_its_images():
    fusion, found = replace(Fusion.of_detector(1), is_open=True), {}
    for images in (2, 40):
        levels, items = ScoreLevels(["car"]), [str(n % images) for n in range(120)]
        levels.add(pl.DataFrame({"item": items, "class": "car", "unverified_score": 0.7}))
        found[images] = levels.thresholds(Policy(), fusion)["car"]
    assert found[40] == levels.thresholds(Policy())["car"]
    assert found[2] == pytest.approx(found[40] / 2, abs=0.005)
