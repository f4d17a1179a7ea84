import re

from tests.blobs import GREEN, RED, calls, draw
from tests.review.browsing import expect
from tests.review.reviewers import OTHER
from tests.web import visit


def click(page, name, role="button"):
    page.get_by_role(role, name=name, exact=isinstance(name, str)).click()


def go(page, name):
    page.get_by_role("navigation", name="Pages").get_by_role("link", name=name).click()


def shows(page, text):
    expect(page.get_by_text(text).first).to_be_visible()


def test_from_no_project_to_a_yolo_export(project, photos, detector, serve, page, tmp_path):
    for number in range(3):
        draw(photos / f"{number}.png", (RED, (10 + number, 20, 60, 70)), (GREEN, OTHER))
    visit(page, serve(folders=[tmp_path]).url, "/export")
    click(page, "Add data", "link")
    click(page, "photos")
    click(page, "Add “photos”")
    shows(page, "Added 3 images.")
    click(page, "Next: Name your classes", "link")
    page.get_by_label("New classes").fill("red, green")
    page.keyboard.press("Enter")
    click(page, "Next: Label 3 images", "link")
    click(page, re.compile("Fast"), "radio")
    click(page, "Your own detector")
    for name in ("models", "blobs", "Choose this folder"):
        click(page, name)

    (detector / "stall").touch()
    click(page, "Label 3 images")
    while not calls(detector):
        expect(page.get_by_role("alert")).to_have_count(0, timeout=1)
        page.wait_for_timeout(100)
    click(page, "Cancel")
    shows(page, "Labelling was cancelled")
    assert (project.status().pictures, project.status().runs) == (3, 0)

    (detector / "stall").unlink()
    click(page, "Label 3 images")
    shows(page, "Labelled 3 images")
    page.reload()
    shows(page, "Labelled 3 images")
    go(page, "Home")
    expect(page.get_by_role("link", name="Boxes")).to_contain_text("6")
    go(page, "Export")
    click(page, "Export")
    shows(page, "Wrote 3 images and 6 boxes")
    files = list((project.folder / "dataset-yolo" / "labels").glob("*/*.txt"))
    assert [sorted(line[0] for line in f.read_text().splitlines()) for f in files] == [
        ["0", "1"]
    ] * 3


def test_a_table_of_text_is_added_and_offered_for_classifying(project, serve, page):
    project.folder.mkdir()
    (project.folder / "mail.csv").write_text("id,body\n1,win a prize\n2,see you at lunch\n")
    visit(page, serve().url)
    click(page, "Add data", "link")
    click(page, "mail.csv")
    page.get_by_label("Column of texts").fill("body")
    click(page, "Add “mail.csv”")
    click(page, "Next: Name your classes", "link")
    page.get_by_label("New classes").fill("ham\n<b>spam</b>")
    click(page, "Add")
    expect(page.get_by_role("cell", name="<b>spam</b>", exact=True)).to_be_visible()
    click(page, "Next: Label 2 rows", "link")
    expect(page.get_by_label("Classify by the classes' names")).to_be_checked()
    go(page, "Review")
    click(page, re.compile("Queue"))
    shows(page, re.compile("win a prize|see you at lunch"))
    assert (project.status().rows, project.status().classes) == (2, ["ham", "<b>spam</b>"])


def test_classes_are_described_renamed_merged_and_restored(project, truth, serve, page):
    project.add(truth, images=truth.parent.parent / "photos", as_="human")
    visit(page, serve().url, "/classes")
    click(page, "Edit red")
    page.get_by_label("Name", exact=True).fill("brick")
    page.get_by_label("Description").fill("Whole bricks only.")
    page.get_by_label("Use as an example").first.click()
    click(page, "Save")
    expect(page.get_by_role("row", name="brick")).to_contain_text("Whole bricks only.")
    page.wait_for_function(
        "() => document.querySelector('[alt=\"Example of brick\"]')?.naturalWidth"
    )
    page.get_by_label("Choose green").check()
    page.get_by_label("Choose blue").check()
    click(page, "Merge")
    page.get_by_role("dialog").get_by_role("button", name="Merge").click()
    shows(page, "Merged blue into green.")
    assert [(one.name, one.human) for one in project.classes().classes] == [
        ("brick", 12),
        ("green", 12),
    ]
    click(page, "Undo")
    click(page, "Edit blue")
    click(page, "Remove class")
    shows(page, "Removed blue.")
    assert project.label().classes == ["brick", "green"]
    page.get_by_label("Choose all").check()
    click(page, "Set parent")
    page.get_by_role("dialog").get_by_label("Parent").fill("toy")
    page.keyboard.press("Enter")
    expect(page.get_by_role("cell", name="toy")).to_have_count(2)


def test_an_audit_is_drawn_and_its_error_rates_are_shown(project, truth, serve, page):
    visit(page, serve().url, "/audit")
    page.get_by_label("Number of images").fill("6")
    click(page, "Draw a sample")
    shows(page, "0 of 6 images labelled")
    project.review(answers=truth)
    rate = project.audit(suspects=0).precision
    expect(page.get_by_role("region", name="Precision", exact=True)).to_contain_text(
        f"{rate.estimate:.0%}95% interval: {rate.low:.0%} to {rate.high:.0%}"
    )


def test_home_shows_the_quality_that_the_last_run_measured(project, truth, serve, page):
    project.pick(10, strategy="random")
    project.review(answers=truth)
    visit(page, serve().url)
    shows(page, "Not measured")
    f1 = project.label(learn=True).quality["overall"]["f1"]
    expect(page.get_by_role("group", name="F1")).to_contain_text(
        f"{f1['estimate']:.0%}{f1['low']:.0%} to {f1['high']:.0%}"
    )
