"""A seeded random walk of two reviewers in a browser, against a model of what they did.

LABELWRIGHT_WALK_STEPS makes it longer, and LABELWRIGHT_WALK_SEED takes another way.
"""

import json
import os
import random
import subprocess
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit

from playwright.sync_api import expect

from labelwright.annotations.consensus import consensus
from labelwright.store.moments import as_of, now
from labelwright.store.workspace import open_workspace
from tests.blobs import GREEN, RED, draw
from tests.review.browsing import press_twice, ready, saved, settled, verdicts
from tests.review.reviewers import BOX, OTHER
from tests.web import visit

STEPS = int(os.environ.get("LABELWRIGHT_WALK_STEPS", "12"))
SEED = int(os.environ.get("LABELWRIGHT_WALK_SEED", "0"))
MOVES = {"edit": 4, "answer": 5, "skip": 1, "undo": 2, "reload": 2, "meddle": 3, "queue": 2}


@dataclass(frozen=True)
class Hand:
    """An image as a reviewer was first shown it, and with their edits: a verdict by class."""

    title: str
    shown: dict
    edited: dict


@dataclass
class Given:
    """An answer that a reviewer meant to give. A skip has no classes."""

    hand: Hand
    classes: set | None
    stands: bool = True


@dataclass
class Person:
    name: str
    page: object
    hand: Hand | None = None
    drafts: dict = field(default_factory=dict)
    given: list = field(default_factory=list)
    recent: list = field(default_factory=list)

    @property
    def is_in_queue(self):
        return "/review" in self.page.url


def confirmed(boxes):
    return {name for name, verdict in boxes.items() if verdict == "confirmed"}


class Walk:
    def __init__(self, project, command, items):
        self.project, self.command, self.items = project, command, items
        self.chance, self.people, self.url = random.Random(SEED), [], None

    def start_server(self):
        port = urlsplit(self.url).port if self.url else 0
        options = ["--port", str(port), "--no-learn", "--json", "-p", self.project.folder]
        self.server = subprocess.Popen([self.command, "review", *options], stdout=subprocess.PIPE)
        self.url = json.loads(self.server.stdout.readline())["url"]

    def kill_server(self):
        self.server.kill()
        self.server.communicate()

    def go(self, person, address):
        visit(person.page, self.url, address, reviewer=person.name)
        person.recent = []
        self.settle(person)

    def settle(self, person):
        """Wait until all is saved, end any conflicts, and look at what is in hand."""
        saved(person.page)
        with open_workspace(self.project.folder, "read") as workspace:
            for _ in workspace.answers.held(person.name):
                choice = self.chance.choice(["Leave it as it is", "Use my answer"])
                with person.page.expect_response("**/api/review/conflicts*"):
                    person.page.get_by_role("button", name=choice).click()
            assert not workspace.answers.held(person.name)
        expect(person.page.get_by_role("dialog")).to_be_hidden()
        settled(person.page)
        person.hand = None
        if person.page.locator("[data-item]").count():
            title, boxes = ready(person.page), verdicts(person.page)
            person.hand = person.drafts.get(title, Hand(title, boxes, boxes))
            assert boxes == person.hand.edited, f"{person.name} lost a draft of {title}"

    def keep(self, person, hand):
        person.hand = person.drafts[hand.title] = hand
        if hand.edited == hand.shown:
            del person.drafts[hand.title]

    def edit(self, person):
        if person.hand and person.hand.edited:
            name = self.chance.choice(sorted(person.hand.edited))
            key, verdict = self.chance.choice([("y", "confirmed"), ("n", "rejected")])
            person.page.get_by_role("treeitem").filter(has_text=name).click()
            person.page.keyboard.press(key)
            self.keep(person, replace(person.hand, edited=person.hand.edited | {name: verdict}))

    def give(self, person, classes):
        person.given.append(Given(person.hand, classes))
        person.recent.append(person.given[-1])

    def finish(self, person):
        """Confirm the rest, and note the answer that Enter is about to give."""
        person.page.keyboard.press("a")
        edited = {n: "confirmed" if v == "open" else v for n, v in person.hand.edited.items()}
        person.hand = replace(person.hand, edited=edited)
        person.drafts.pop(person.hand.title, None)
        self.give(person, confirmed(edited))

    def answer(self, person):
        if not person.hand:
            return self.meddle(person)
        self.finish(person)
        if self.chance.random() < 0.3:
            person.page.keyboard.press("Enter")
            return self.reload(person)
        press_twice(person.page, "Enter")
        return self.settle(person)

    def skip(self, person):
        if person.hand and person.is_in_queue:
            self.give(person, None)
            press_twice(person.page, "k")
            self.settle(person)

    def undo(self, person):
        if person.recent and person.is_in_queue:
            place = self.chance.randrange(len(person.recent))
            person.page.get_by_role("button", name="Recent").click()
            person.page.get_by_role("menuitem", name="Take back").nth(-1 - place).click()
            expect(person.page.get_by_role("menu")).to_be_hidden()
            given = person.recent.pop(place)
            given.stands = False
            self.keep(person, given.hand)
            self.settle(person)

    def reload(self, person):
        self.go(person, urlsplit(person.page.url).path)

    def meddle(self, person):
        """Open the image that the other reviewer has in hand, and answer it."""
        (other,) = (one for one in self.people if one is not person)
        title = other.hand.title if other.hand else self.chance.choice(sorted(self.items))
        self.go(person, f"/item/{self.items[title]}")
        self.edit(person)
        self.answer(person)

    def queue(self, person):
        self.go(person, "/review")

    def crash(self):
        """Kill the server, go on working without it, and open the address of the next."""
        self.kill_server()
        for person in self.people:
            self.edit(person)
            if person.hand and self.chance.random() < 0.7:
                self.finish(person)
                person.page.keyboard.press("Enter")
                expect(person.page.get_by_test_id("save-state")).to_have_text("Not saved")
        self.start_server()
        for person in self.people:
            self.reload(person)

    def check(self):
        """The log holds each answer that was meant, once and in order, and nothing else."""
        with open_workspace(self.project.folder, "read") as workspace:
            log = [
                (answer, stands, title)
                for title, item in self.items.items()
                for answer, stands in workspace.answers.history(item)
                if answer.opinion.resolves is None
            ]
            log.sort(key=lambda entry: entry[0].id)
            for person in self.people:
                own = [entry for entry in log if entry[0].reviewer == person.name]
                assert [
                    (title, None if one.kind == "skip" else names(one.opinion), stands)
                    for one, stands, title in own
                ] == [(one.hand.title, one.classes, one.stands) for one in person.given]
                for (answer, *_), given in zip(own, person.given, strict=True):
                    if answer.kind not in ("skip", "held"):
                        check_overturned_nothing_unseen(workspace, answer, given.hand.shown)
        return log


def names(opinion):
    return {mark.name for mark in opinion.boxes}


def check_overturned_nothing_unseen(workspace, answer, shown):
    with as_of(workspace, replace(now(workspace), answer=answer.id - 1)) as earlier:
        before = consensus(earlier.answers.standing(item=answer.item))
    seen = None if "open" in shown.values() else confirmed(shown)
    if before.opinion.complete and not before.in_dispute:
        assert names(before.opinion) in (seen, names(answer.opinion))


def test_a_random_walk_loses_and_invents_no_answer(project, photos, label, command, browser):
    titles = [f"{number}.png" for number in range(4 + STEPS // 4)]
    for number, title in enumerate(titles):
        draw(photos / title, (RED, (*BOX[:2], 40 + number % 50, 60 + number // 50)), (GREEN, OTHER))
    label(learn=False)
    project.pick(len(titles), strategy="random")
    with open_workspace(project.folder, "read") as workspace:
        walk = Walk(project, command, {item.name: item.id for item in workspace.items.images()})
    errors = []
    with ExitStack() as stack:
        walk.start_server()
        stack.callback(walk.kill_server)
        for name in ("first", "second"):
            page = stack.enter_context(browser.new_context()).new_page()
            page.on("pageerror", errors.append)
            page.set_default_timeout(60_000)
            walk.people.append(Person(name, page))
            walk.queue(walk.people[-1])
        for step in range(STEPS):
            (move,) = walk.chance.choices(list(MOVES), MOVES.values())
            getattr(walk, move)(walk.chance.choice(walk.people))
            if step % 25 == 10:
                walk.crash()
        for person in walk.people:
            saved(person.page)
    kinds = [answer.kind for answer, *_ in walk.check()]
    print({kind: kinds.count(kind) for kind in sorted(set(kinds))})
    assert len(kinds) >= STEPS // 4
    assert not errors
