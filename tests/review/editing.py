"""Work the canvas editors as a person does, with the mouse in an image's own pixels."""

from contextlib import contextmanager

from playwright.sync_api import expect

from tests.blobs import SIZE
from tests.review.browsing import ready


def shown(page):
    expect(page.get_by_test_id("sheet")).to_have_attribute("data-loaded", "true")


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def sheet(page):
    """Where the image is on the page."""
    return page.get_by_test_id("sheet").bounding_box()


def on_screen(page, x, y, size=SIZE):
    at = sheet(page)
    return at["x"] + x * at["width"] / size[0], at["y"] + y * at["height"] / size[1]


def click(page, x, y, **options):
    page.mouse.click(*on_screen(page, x, y), **options)


@contextmanager
def holding(page, key):
    page.keyboard.down(key)
    yield
    page.keyboard.up(key)


def drag(page, line, size=SIZE, **options):
    start, end = on_screen(page, *line[:2], size), on_screen(page, *line[2:], size)
    page.mouse.move(*start)
    page.mouse.down(**options)
    page.mouse.move(*end, steps=2)
    page.mouse.up(**options)


def rows(page, verdict=None):
    """The listed boxes or tracks."""
    return page.locator(f"[role=treeitem][data-verdict{f'={verdict}' if verdict else ''}]")


def selected(page):
    """The details of the selected box or track."""
    return page.get_by_label("Objects").locator("section:has(button)")


def finish(page, key="Enter"):
    """Save, and wait until the server has the answer."""
    ready(page)
    with page.expect_response("**/api/review/answers") as reply:
        press(page, key)
    assert reply.value.ok
