"""Work the review pages as a person does: look at an item, and only then press a key."""

from playwright.sync_api import expect

expect.set_options(timeout=20_000)


def ready(page):
    """The title of the item in hand, once it has been on screen long enough to be answered."""
    return page.locator("[data-item][data-ready]").get_attribute("data-item")


def press(page, *keys):
    for key in keys:
        ready(page)
        page.keyboard.press(key)


def saved(page):
    expect(page.get_by_test_id("save-state")).to_have_text("Saved")
