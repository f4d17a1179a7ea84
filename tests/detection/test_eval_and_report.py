from itertools import combinations

import pytest

from labelwright import LabelwrightError
from tests.blobs import BLUE, GREEN, RED, draw, write_coco

BOX, OTHER, THIRD = (10, 20, 60, 70), (100, 40, 150, 120), (65, 100, 90, 140)


@pytest.fixture
def gold(photos, label, tmp_path):
    """Two right boxes, one wrong, one in a crowd, one missed, and one of a class gold lacks."""
    draw(photos / "a.png", (RED, BOX), ((200, 0, 0), OTHER), (BLUE, THIRD))
    draw(photos / "b.png", ((150, 0, 0), BOX), (RED, THIRD))
    label()
    truth = {
        "a.png": [("Rouge", BOX)],
        "b.png": [("Rouge", BOX), ("Rouge", OTHER), ("Rouge", (60, 90, 95, 145), {"iscrowd": 1})],
    }
    return write_coco(tmp_path / "labels" / "gold.json", truth, ["Rouge"])


def test_eval_scores_only_what_both_sides_examined(project, gold):
    with pytest.raises(LabelwrightError, match="Not measured"):
        project.eval()
    with pytest.raises(LabelwrightError, match="--map"):
        project.eval(gold=gold)
    result = project.eval(gold=gold, mapping="rouge=red")
    assert (list(result.by_class), result.pictures, result.objects) == (["red"], 2, 3)
    assert result.precision.estimate == result.recall.estimate == pytest.approx(2 / 3, abs=1e-3)
    assert (result.recall.low, result.recall.high) == (0, 1)
    assert result.ap50 == pytest.approx((34 + 33 * 2 / 3) / 101, abs=1e-3)
    project.add(gold, as_="gold", mapping="Rouge=red")
    assert project.eval().by_class == result.by_class


def test_containment_forgives_a_loose_box(project, photos, label):
    draw(photos / "a.png", (RED, BOX))
    label()
    gold = write_coco(photos / "gold.json", {"a.png": [("red", (20, 30, 40, 50))]}, ["red"])
    assert project.eval(gold=gold).recall.estimate == 0
    assert project.eval(gold=gold, match="containment").recall.estimate == 1


def test_explain_gives_the_claims_and_the_rule(project, photos, label):
    draw(photos / "a.png", ((128, 120, 0), BOX))
    label(threshold=0.3)
    (summary,) = project.explain(photos / "a.png").labels
    (one,) = project.explain(summary["id"]).labels
    assert [claim["class"] for claim in (*one["claims"], *one["alternatives"])] == ["red", "green"]
    assert one["rule"].startswith("Unresolved (existence, class, granularity), and exported")
    assert set(one["checks"]) == {"existence", "class", "boundary", "count", "granularity"}
    with pytest.raises(LabelwrightError, match="no label 5"):
        project.explain("a.png:5")


def test_the_report_works_offline_in_a_browser(project, photos, gold, page):
    draw(photos / "c.png", ((0, 25, 0), BOX))
    (photos / "broken.jpg").write_text("no")
    project.add(gold, as_="gold", mapping="Rouge=red")
    report = project.label().report
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(f"file://{report}")
    assert [url for url in requests if not url.startswith(("file:", "data:"))] == []
    assert page.locator("#gallery .box:visible").count() == 5
    assert page.locator("#gallery .box.accepted:visible").count() == 4
    page.get_by_label("not exported").check()
    assert page.locator("#gallery .box:visible").count() == 6
    page.get_by_label("Class", exact=True).select_option(label="green")
    page.locator("#gallery figure:visible").click()
    assert "), below the threshold of" in page.locator("dialog").inner_text()
    assert "broken.jpg" in page.locator("#failed").inner_text()
    assert page.locator("#histograms svg").count() == 3
    assert page.locator("#curves polyline").count() == 1
    assert "unconfirmed" in page.locator("#reasons").inner_text()


def test_the_report_puts_doubt_first_and_keeps_captions_apart(project, photos, label, page):
    draw(photos / "a.png", (RED, BOX))
    crowd = [((0, 110, 0), (x, y, x + 14, y + 14)) for x in range(4, 140, 20) for y in (8, 28, 48)]
    draw(photos / "z.png", *crowd, (RED, (10, 90, 60, 130)))
    page.goto(f"file://{label().report}")
    first = page.locator("#gallery figure").first
    assert "z.png" in first.inner_text() and "21 in doubt" in first.inner_text()
    assert page.locator("#legend button").all_inner_texts() == ["green 21", "red 2"]
    strokes = "boxes => boxes.map(box => getComputedStyle(box).stroke)"
    assert len(set(page.locator(".box rect").evaluate_all(strokes))) == 2
    captions = [one.bounding_box() for one in first.locator(".captions rect").all()]
    assert 1 < len(captions) < 22
    for one, other in combinations(captions, 2):
        left, right = sorted((one, other), key=lambda box: box["x"])
        apart = right["x"] - left["x"] - left["width"], abs(one["y"] - other["y"]) - one["height"]
        assert max(apart) > -0.01


def test_users_text_stays_text_in_the_report(project, photos, label, page, tmp_path):
    name = '"><img src=x onerror=document.title=1>{{7*7}}'
    (tmp_path / "classes.yaml").write_text(f"- {{name: '{name}', prompts: green}}\n")
    project.init(ontology=tmp_path / "classes.yaml")
    draw(photos / f"{name}.png", (GREEN, BOX))
    page.goto(f"file://{label(classes=None).report}")
    assert page.locator("img").count() == 0
    assert name in page.locator("figcaption").inner_text()
    assert name in page.locator("#classes").inner_text()
    assert "Not measured" in page.locator("main").inner_text()
