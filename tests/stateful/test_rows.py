"""A table project under random use, against a model that knows rows only by their text."""

import csv
import shutil
import tempfile
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from labelwright import Project
from labelwright.core.errors import LabelwrightError

RULE = "classes: [ham, spam]\nsources:\n  - {name: offers, label: spam, keywords: [offer]}\n"
PLACES = st.integers(0, 7)
CLASSES = st.integers(0, 1)


class TableProject(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.base = Path(tempfile.mkdtemp())
        self.folder, self.serial = self.base / "project", 0
        self.names = ["ham", "spam"]
        self.rows = {}  # The file's text, by id.
        self.extra_column = False
        self.gone, self.last_ids = [], {}
        # By text: the number of a class.
        self.answers, self.tables = {}, {}
        self.queued, self.seen = set(), set()

    @property
    def project(self):
        return Project(self.folder)

    def teardown(self):
        shutil.rmtree(self.base)

    def write(self, name, rows):
        with (self.folder / name).open("w", newline="") as file:
            csv.writer(file).writerows(rows)
        return self.folder / name

    def fresh(self, start):
        self.serial += 1
        return f"{start}{self.serial}"

    def new_text(self):
        return self.fresh("offer " if self.serial % 2 else "note ")

    def save(self, texts=None):
        """Add the file again; given texts, with its ids counted afresh."""
        if texts is not None:
            self.rows = {str(number): text for number, text in enumerate(texts, 1)}
        self.last_ids |= {text: id for id, text in self.rows.items()}
        lines = [["id", "text", "size"], *([id, t, len(t)] for id, t in self.rows.items())]
        file = self.write("rows.csv", [line[: 2 + self.extra_column] for line in lines])
        assert self.project.add(file).name == "rows"

    def people(self, kind):
        labels = {}
        for own_kind, own in self.tables.values():
            labels |= own if own_kind == kind else {}
        return labels | (self.answers if kind == "human" else {})

    def some_id(self, place):
        return list(self.rows)[place % len(self.rows)]

    @initialize()
    def start(self):
        self.folder.mkdir()
        (self.folder / "labelwright.yaml").write_text(RULE)
        self.save([self.new_text() for _ in range(5)])
        self.relabel()
        self.pick_and_review(2, 0)

    @rule(place=PLACES)
    def insert_a_row(self, place):
        texts = list(self.rows.values())
        texts.insert(place, self.gone.pop() if self.gone else self.new_text())
        self.save(texts)

    @precondition(lambda self: len(self.rows) > 2)
    @rule(place=PLACES, renumber=st.booleans())
    def delete_a_row(self, place, renumber):
        self.gone.append(self.rows.pop(self.some_id(place)))
        self.save(list(self.rows.values()) if renumber else None)

    @rule(place=PLACES, revert=st.booleans())
    def edit_a_row(self, place, revert):
        id = self.some_id(place)
        text = self.gone.pop() if revert and self.gone else self.new_text()
        self.gone.append(self.rows[id])
        self.rows[id] = text
        self.save()

    @rule(order=st.randoms(), extra_column=st.booleans())
    def renumber(self, order, extra_column):
        self.extra_column = extra_column
        self.save(order.sample(list(self.rows.values()), len(self.rows)))

    @rule()
    def remove_and_replace(self):
        self.project.remove("rows")
        self.save(list(self.rows.values())[::-1])

    @rule()
    def move_the_project(self):
        self.folder = self.folder.rename(self.base / self.fresh("moved"))

    @rule(number=CLASSES)
    def rename_a_class(self, number):
        new = self.fresh("class")
        self.project.rename_class(self.names[number], new)
        self.names[number] = new

    @rule(kind=st.sampled_from(["human", "gold"]), place=PLACES, number=CLASSES)
    def add_labels(self, kind, place, number):
        id, name = self.some_id(place), self.fresh(kind)
        file = self.write(f"{name}.csv", [["id", "label"], [id, self.names[number]]])
        self.project.add(file, as_=kind)
        self.tables[name] = kind, {self.rows[id]: number}

    @precondition(lambda self: self.tables)
    @rule()
    def remove_labels(self):
        self.project.remove(self.tables.popitem()[0])

    @rule(budget=st.integers(1, 2))
    def pick(self, budget):
        picked = {self.rows[id] for id in self.project.pick(budget, strategy="random").items}
        assert not picked & {*self.queued, *self.people("human"), *self.people("gold")}
        self.queued |= picked

    @rule(budget=st.integers(1, 2), number=CLASSES)
    def pick_and_review(self, budget, number):
        self.pick(budget)
        given = {text: (number + int(id)) % 2 for id, text in self.rows.items()}
        lines = ([id, self.names[given[text]]] for id, text in self.rows.items())
        result = self.project.review(answers=self.write("answers.csv", [["id", "label"], *lines]))
        answered = self.queued & set(given)
        assert result.answered == len(answered)
        self.answers |= {text: given[text] for text in answered}
        self.queued -= answered

    @rule()
    def relabel(self):
        self.project.label(learn=False)  # Or people could teach it to distrust the rule.
        self.seen = set(self.rows.values())

    @rule()
    def status_names_what_is_set_aside(self):
        status, present = self.project.status(), set(self.rows.values())
        assert status.rows == len(present)
        assert status.review.waiting == len(self.queued & present)
        labelled = {*self.people("human"), *self.people("gold")}
        last_ids = {self.last_ids[text] for text in labelled - present}
        # A row is not named once its id has gone to a new row that has a label of its own.
        relabelled = {id for id, text in self.rows.items() if text in labelled}
        assert last_ids - relabelled <= set(status.set_aside) <= last_ids

    @invariant()
    def the_export_is_the_truth(self):
        human, gold, expected = self.people("human"), self.people("gold"), {}
        for id, text in self.rows.items():
            by_rule = 1 if text in self.seen and text.startswith("offer") else None
            number = human.get(text, by_rule)
            if text not in gold:
                expected[id] = text, "" if number is None else self.names[number]
        try:
            self.project.export(self.base / "out.csv", columns="text")
        except LabelwrightError:
            assert not any(label for _, label in expected.values())
            return
        with (self.base / "out.csv").open(newline="") as file:
            rows = list(csv.DictReader(file))
        assert {row["id"]: (row["text"], row["label"]) for row in rows} == expected
        assert all(row["state"] == "accepted" for row in rows if row["text"] in human)


TestTableProject = TableProject.TestCase
TestTableProject.settings = settings(max_examples=7, stateful_step_count=18, phases=["generate"])
