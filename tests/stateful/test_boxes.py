"""Random work on a project of images, checked against a small model of what people said.

A scene is one set of pixels, whatever file holds it. Every box that a person gives has a place of
its own, so a box on the wrong image cannot pass for the right one.
"""

import itertools
import shutil
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule
from PIL import Image, PngImagePlugin

from labelwright import Project
from labelwright.detection.labels.selection import NothingToSelect
from tests import blobs
from tests.blobs import BLUE, GREEN, RED

COLOURS = {"red": RED, "green": GREEN, "blue": BLUE}
choices = st.integers(0, 59)
some_classes = st.sets(st.sampled_from(sorted(COLOURS)), min_size=1)


def colours_in(scene):
    return [colour for bit, colour in enumerate(COLOURS) if (scene % 7 + 1) >> bit & 1]


def pixels_of(scene):
    """Its patches, and its number in a corner too dark for the detector."""
    image, random = Image.new("RGB", blobs.SIZE), np.random.default_rng(scene)
    for colour, slot in zip(colours_in(scene), random.permutation(4), strict=False):
        x, y = 5 + 48 * int(slot), int(random.integers(5, 40))
        image.paste(COLOURS[colour], (x, y, x + 40, y + 40))
    image.putpixel((0, 0), (scene % 4, scene // 4 % 4, scene // 16))
    return image


def scene_in(path):
    with Image.open(path) as image:
        return int(np.dot(image.getpixel((0, 0)), (1, 4, 16)))


@dataclass
class Entry:
    """What one dataset says of one scene: its files' names, and the boxes of each class."""

    stems: set = field(default_factory=set)
    boxes: dict = field(default_factory=dict)


class Images(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.top = Path(tempfile.mkdtemp()).resolve()
        self.home, self.detector = self.top / "home", blobs.save_detector(self.top / "blobs")
        self.serial, self.scenes = itertools.count(1), itertools.count()
        self.places = ((x, y, x + 5, y + 5) for y in range(90, 144, 6) for x in range(0, 194, 6))
        self.names = {colour: colour for colour in COLOURS}
        self.files, self.scanned, self.replaced, self.earlier = {}, {}, {}, []
        self.answers, self.datasets, self.queue = {}, {}, {}
        self.gold, self.examined = set(), set()

    @property
    def project(self):
        return Project(self.home / "project")

    @property
    def photos(self):
        return self.home / "photos"

    def one_file(self, choice):
        """Those that people have worked on are twice as likely."""
        worked_on = self.labelled() | set(self.queue)
        names = [*self.files, *(name for name, scene in self.files.items() if scene in worked_on)]
        return names[choice % len(names)]

    def new_name(self):
        number = next(self.serial)
        return f"{'sub/' * (number % 2)}f{number}.png"

    def write(self, name, scene, compression=6, tag=None):
        info = PngImagePlugin.PngInfo()
        if tag:
            info.add_text("Comment", tag)
        (self.photos / name).parent.mkdir(parents=True, exist_ok=True)
        pixels_of(scene).save(self.photos / name, compress_level=compression, pnginfo=info)
        self.files[name] = scene

    def delete(self, name):
        (self.photos / name).unlink()
        return self.files.pop(name)

    def note_scan(self):
        for name, scene in self.files.items():
            if self.scanned.setdefault(name, scene) != scene:
                self.replaced[self.scanned[name]] = name
        self.scanned |= self.files
        self.replaced = {s: n for s, n in self.replaced.items() if s not in self.files.values()}

    def scan(self):
        result = self.project.add(self.photos)
        self.note_scan()
        return result

    def label_file(self, names, colours):
        """A COCO file with a new box, or none, for each file and class."""
        boxes = {
            name: {c: {next(self.places)} if next(self.serial) % 3 else set() for c in colours}
            for name in names
        }
        entries = {
            name: [(self.names[colour], box) for colour, own in said.items() for box in own]
            for name, said in boxes.items()
        }
        path = self.home / f"labels{next(self.serial)}.json"
        return blobs.write_coco(path, entries, [self.names[c] for c in colours]), boxes

    def labelled(self):
        return set(self.answers).union(*self.datasets.values())

    def said(self, scene, colour):
        """People's boxes of a class, or None where nobody looked for it."""
        if colour in self.answers.get(scene, {}):
            return self.answers[scene][colour]
        entries = [one[scene] for one in reversed(self.datasets.values()) if scene in one]
        stems, copies = set(), []
        for entry in entries:
            copies += [entry] if entry.stems - stems else []
            stems |= entry.stems
        if pooled := [entry.boxes[colour] for entry in copies if colour in entry.boxes]:
            return set().union(*pooled)
        return next((entry.boxes[colour] for entry in entries if colour in entry.boxes), None)

    @initialize(colours=some_classes)
    def start(self, colours):
        for _ in range(6):
            self.add_image()
        self.project.label(
            self.photos, classes=list(COLOURS), preset="fast", detector=self.detector, learn=False
        )
        self.examined = set(self.files.values())
        self.pick(gold=False)
        self.review(colours)
        self.add_labels("first", [0, 1], colours)

    @rule()
    def add_image(self):
        self.write(self.new_name(), next(self.scenes))

    @rule(choice=choices, rename=st.booleans(), resave=st.booleans(), tag=st.booleans())
    def edit_without_changing_pixels(self, choice, rename, resave, tag):
        name, number = self.one_file(choice), next(self.serial)
        scene = self.delete(name)
        compression = number % 5 if resave else 6
        self.write(self.new_name() if rename else name, scene, compression, f"n{number}" * tag)

    @rule(choice=choices)
    def copy_with_a_tag(self, choice):
        self.write(self.new_name(), self.files[self.one_file(choice)], tag="copy")

    @rule(choice=choices)
    def change_pixels(self, choice):
        name = self.one_file(choice)
        self.earlier.append((name, self.files[name]))
        self.write(name, next(self.scenes))

    @precondition(lambda self: self.earlier)
    @rule(resave=st.booleans())
    def restore(self, resave):
        self.write(*self.earlier.pop(), compression=1 if resave else 6)

    @rule(first=choices, second=choices)
    def swap_names(self, first, second):
        one, other = self.one_file(first), self.one_file(second)
        scenes = self.files[one], self.files[other]
        self.write(one, scenes[1], tag=f"n{next(self.serial)}")
        self.write(other, scenes[0])

    @precondition(lambda self: len(self.files) > 3)
    @rule(choice=choices)
    def delete_file(self, choice):
        name = self.one_file(choice)
        self.earlier.append((name, self.delete(name)))

    @rule()
    def move_project(self):
        self.home = self.home.rename(self.top / f"home{next(self.serial)}")

    @rule(colour=st.sampled_from(sorted(COLOURS)))
    def rename_class(self, colour):
        old, self.names[colour] = self.names[colour], f"class{next(self.serial)}"
        self.project.rename_class(old, self.names[colour])

    @rule(merge=st.booleans())
    def change_classes_and_undo(self, merge):
        if merge:
            self.project.merge_classes([self.names["red"]], self.names["blue"])
        else:
            self.project.remove_class(self.names["green"])
        self.project.undo_classes()

    @rule(
        name=st.sampled_from(["first", "second"]),
        chosen=st.lists(choices, min_size=1, max_size=3),
        colours=some_classes,
    )
    def add_labels(self, name, chosen, colours):
        self.scan()
        path, boxes = self.label_file(sorted(set(map(self.one_file, chosen))), sorted(colours))
        self.project.add(path, images=self.photos, name=name, as_="human", replace=True)
        self.datasets.pop(name, None)
        self.datasets[name] = dataset = {}
        for file, said in boxes.items():
            entry = dataset.setdefault(self.files[file], Entry())
            entry.stems.add(Path(file).stem)
            entry.boxes = {c: own | entry.boxes.get(c, set()) for c, own in said.items()}

    @precondition(lambda self: self.datasets)
    @rule()
    def remove_labels(self):
        self.project.remove(name := next(iter(self.datasets)))
        del self.datasets[name]

    @rule(gold=st.sampled_from([False, False, True]))
    def pick(self, gold):
        self.scan()
        picked = self.project.pick(2, strategy="audit" if gold else "random", replace=True)
        if picked.items:
            self.queue = {scene_in(path): gold for path in picked.items}

    @precondition(lambda self: set(self.queue) & set(self.files.values()))
    @rule(colours=some_classes)
    def review(self, colours):
        self.scan()
        names = {scene: name for name, scene in self.files.items() if scene in self.queue}
        path, boxes = self.label_file(names.values(), sorted(colours))
        assert self.project.review(answers=path).answered == len(names)
        for scene, name in names.items():
            self.answers[scene] = self.answers.get(scene, {}) | boxes[name]
            self.gold |= {scene} if self.queue.pop(scene) else set()

    @rule()
    def relabel(self):
        result = self.project.label()
        self.note_scan()
        assert result.failed == 0
        self.examined = set(self.files.values())

    @rule()
    def export(self):
        out = self.top / f"out{next(self.serial)}"
        try:
            result = self.project.export(out, gaps="partial")
        except NothingToSelect:
            self.note_scan()
            return
        self.note_scan()
        exported = set()
        for image in blobs.read_coco(out).values():
            if (copy := out / "images" / image["file_name"]).is_file():
                exported.add(scene := scene_in(copy))
                self.check_image(scene, image)
            else:
                self.check_image_of_a_deleted_file(image)
        present = set(self.files.values())
        assert exported <= present - self.gold
        like_gold = sum(result.left_out.get(why, 0) for why in ("copy_of_gold", "named_like_gold"))
        assert len((self.labelled() & present) - self.gold - exported) <= like_gold
        self.check_set_aside(result.set_aside)
        assert self.project.status().set_aside == result.set_aside

    def check_image(self, scene, image):
        for colour, name in self.names.items():
            boxes = {box for own, box in image["boxes"] if own == name}
            said = self.said(scene, colour)
            if said is not None:
                assert (boxes, name in image["absent"]) == (said, not said)
            else:
                assert all(box[1] < 90 for box in boxes), "a person's box is on another image"
                if name in image["absent"]:
                    assert scene in self.examined and colour not in colours_in(scene)

    def check_image_of_a_deleted_file(self, image):
        """A dataset's labels are exported without a file that was deleted, and not changed."""
        deleted = set().union(*self.datasets.values()) - {*self.files.values(), *self.replaced}
        given = {box for _, box in image["boxes"] if box[1] >= 90}
        assert any(given == set().union(*(self.said(s, c) or () for c in COLOURS)) for s in deleted)

    def check_set_aside(self, named):
        changed = {name for scene, name in self.replaced.items() if scene in self.labelled()}
        assert {name for name in changed if self.scanned[name] not in self.answers} <= set(named)
        assert not named or self.labelled() - set(self.files.values())

    def teardown(self):
        """With every file back, every answer is in use again."""
        try:
            if self.files:
                self.export()
                for scene in sorted(self.labelled() - set(self.files.values())):
                    self.write(self.new_name(), scene, compression=2)
                self.export()
        finally:
            shutil.rmtree(self.top)


TestImages = Images.TestCase
TestImages.settings = settings(max_examples=10, stateful_step_count=20, phases=[Phase.generate])
