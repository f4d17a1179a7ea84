"""Work the review pages as a person does: look at an item, and only then press a key."""

import time

from playwright.sync_api import expect

expect.set_options(timeout=60_000)


def ready(page):
    """The title of the item in hand, once it has been on screen long enough to be answered."""
    return page.locator("[data-item][data-ready]").get_attribute("data-item")


def press(page, *keys):
    for key in keys:
        ready(page)
        page.keyboard.press(key)


def saved(page):
    expect(page.get_by_test_id("save-state")).to_have_text("Saved")


def verdicts(page):
    """The verdict on each box of the image in hand, by class."""
    ready(page)
    read = "rows => rows.map(row => [row.querySelector('[title]').title, row.dataset.verdict])"
    return dict(page.get_by_role("treeitem").evaluate_all(read))


def press_twice(page, key):
    """A double press, whose second half a slow page hears only once it shows something else."""
    ready(page)
    shown, session = (
        page.locator("[data-item]").element_handle(),
        page.context.new_cdp_session(page),
    )
    pressed = time.time()
    for delay in (0, 0.12):
        for type in ("keyDown", "keyUp"):
            event = {"type": type, "key": key, "timestamp": pressed + delay}
            session.send("Input.dispatchKeyEvent", event)
        page.wait_for_function("shown => !shown.isConnected", arg=shown)
        settled(page)
    session.detach()


def settled(page):
    """Wait for an item, or for the page that says why there is none."""
    nothing = page.locator("main").get_by_role("heading", level=2)
    expect(page.locator("[data-ready][data-item]").or_(nothing).first).to_be_visible()
