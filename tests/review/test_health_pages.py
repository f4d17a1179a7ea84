import pytest

from labelwright.store.workspace import open_workspace
from tests import blobs
from tests.health.scenes import ALTERATIONS, BOX, answer, item_of, save, scene, scenes
from tests.review.browsing import expect
from tests.review.reviewers import Reviewer
from tests.web import visit


@pytest.fixture
def flawed(project, photos, tmp_path):
    """Two splits, with a copy across them, a copy within one, and a box that is there twice."""
    names = [f"train/{name}" for name in scenes(photos / "train", 4)]
    names += [f"val/{name}" for name in scenes(photos / "val", 2, 10)]
    for number, name in ((0, "val/leak.jpg"), (1, "train/copy.jpg")):
        save(ALTERATIONS["mirrored"](scene(number)), photos / name)
        names.append(name)
    labels = {name: [("red", BOX)] for name in names}
    labels["train/02.png"] += [("red", (21, 20, 80, 70)), ("red", (150, 5, 153, 9))]
    for split in ("train", "val"):
        own = {name: boxes for name, boxes in labels.items() if name.startswith(split)}
        blobs.write_coco(tmp_path / "set" / f"{split}.json", own, ["red", "green"])
    project.add(tmp_path / "set", images=photos)
    return project


def test_findings_are_mended_from_the_health_page(flawed, page, serve):
    visit(page, serve().url, "/health")
    findings = page.get_by_role("navigation", name="Findings")
    expect(findings.get_by_role("link", name="Near-duplicates 2")).to_be_visible()
    expect(page.get_by_role("region", name="Class balance")).to_contain_text("red10")

    findings.get_by_role("link", name="Tiny boxes").click()
    page.get_by_role("link", name="Open in gallery").click()
    expect(page.get_by_text("02.png")).to_be_visible()
    expect(page.get_by_text("03.png")).to_have_count(0)
    page.go_back()

    findings.get_by_role("link", name="Repeated boxes").click()
    page.get_by_role("button", name="Remove the repeats").click()
    page.get_by_role("dialog").get_by_role("button", name="Reject").click()
    expect(findings.get_by_role("link", name="Repeated boxes none")).to_be_visible()
    expect(page.get_by_text("8 images and 9 boxes")).to_be_visible()

    findings.get_by_role("link", name="Near-duplicates").click()
    page.get_by_role("button", name="Keep only copy.jpg").click()
    expect(page.get_by_role("group", name="Copies of")).to_have_count(1)
    with open_workspace(flawed.folder, "read") as workspace:
        assert workspace.actions.excluded().to_list() == [item_of(flawed, "01.png")]
    expect(page.get_by_role("button", name="Keep the best of each")).to_be_enabled()
    page.keyboard.press("Control+z")
    expect(page.get_by_role("group", name="Copies of")).to_have_count(2)

    findings.get_by_role("link", name="Leaks").click()
    page.get_by_role("button", name="Move to", exact=True).click()
    page.get_by_role("menuitem", name="train").click()
    expect(page.get_by_text("None found")).to_be_visible()
    with open_workspace(flawed.folder, "read") as workspace:
        assert workspace.actions.splits()["split"].to_list() == ["train", "train"]


def test_a_snapshot_is_taken_and_compared_in_the_app(flawed, page, serve):
    visit(page, serve().url, "/snapshots")
    page.get_by_label("Name", exact=True).fill("<i>v1</i>")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Nothing changed")).to_be_visible()
    page.get_by_label("Name", exact=True).fill("<I>V1</I>")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("already a snapshot '<i>v1</i>'")

    answer(flawed, "one", "second", item_of(flawed, "03.png"), ("green", BOX))
    page.reload()
    changed = page.get_by_role("group", name="03.png")
    expect(changed).to_contain_text("by second")
    expect(changed).to_contain_text("1 renamed")
    expect(changed.locator("rect")).to_have_count(2)
    page.get_by_role("region", name="Saved").get_by_role("link", name="Export").click()
    assert "snapshot=%3Ci%3Ev1" in page.url


def test_an_audit_hides_the_labels_that_were_found_and_compared_before_it(
    project, photos, label, serve
):
    for n in range(3):
        blobs.draw(photos / f"{n}.png", (blobs.RED, (10 + 30 * n, 10, 16 + 30 * n, 16)))
    project.add(photos)
    project.snapshot("empty")
    label()
    checked = project.check().checked
    client = Reviewer(serve().url, "first")

    def get(path, **query):
        return client.http.get(f"/api/{path}", params=query).raise_for_status().json()

    assert get("health/findings", finding="tiny_box")["total"] == 3
    key = get("snapshots/comparison", before="empty")["key"]
    project.pick(3, strategy="audit")
    assert get("health/findings", finding="tiny_box") == {"total": 0, "groups": []}
    assert get("health/targets", finding="tiny_box", checked=checked) == []
    assert get("snapshots/comparison", before="empty")["key"] != key
    assert project.check().labels == project.diff("empty").labels.added == 0
