import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from labelwright.core import pictures
from labelwright.core.batch import FULL, PARTIAL, UNKNOWN
from labelwright.core.items import Item, content_id
from labelwright.core.progress import silent
from labelwright.detection.steps.fine_tuning import FineTuning, fine_tune, self_train, stable_folds
from labelwright.detection.steps.supervision import LabelledImage
from labelwright.methods.human_boxes import OBJECT, HumanBoxes
from labelwright.sources.protocol import Runtime
from labelwright.store.workspace import open_workspace
from labelwright.training import trainer
from labelwright.training.settings import StudentSettings
from tests.blobs import RED, draw

CLASSES = ("green", "red")
BRIEF = FineTuning(steps=8, settings=StudentSettings(picture_size=64, channels=16, batch_size=4))


@pytest.fixture
def images(photos):
    found = []
    for number in range(5):
        box, path = (10 + 9 * number, 20, 80 + 9 * number, 90), photos / f"{number}.png"
        draw(path, (RED, box))
        item = Item(content_id(path), path.name, path, *pictures.load(path).size)
        marks = HumanBoxes(
            np.array([FULL, FULL]), np.array([box], float), np.array([1]), np.array([OBJECT])
        )
        found.append(LabelledImage(item, marks))
    return found


@pytest.fixture
def tune(project):
    project.init(",".join(CLASSES))

    def run(training, progress=silent):
        with open_workspace(project.folder, "write") as workspace:
            folds = stable_folds(workspace, training)
            return fine_tune(workspace, training, folds, CLASSES, BRIEF, Runtime(), progress)

    return run


@pytest.fixture
def fits(monkeypatch):
    """For each model that is trained: whether it starts afresh, and the left edges that it sees."""
    calls, fit = [], trainer.fit

    def watched(student, examples, *rest):
        lefts = {int(one.marks.boxes[0, 0]) for one in examples}
        calls.append((next(student.head.parameters()).is_meta, lefts))
        fit(student, examples, *rest)

    monkeypatch.setattr(trainer, "fit", watched)
    return calls


def changed(image, **marks):
    return replace(image, marks=replace(image.marks, **marks))


def test_added_answers_train_further_and_no_model_sees_its_own_fold(tune, images, fits):
    first = tune(images[:3])
    assert [afresh for afresh, _ in fits] == [True, True, True, False]
    later = tune(images)
    assert not any(afresh for afresh, _ in fits[4:])
    assert first.folds.items() < later.folds.items()
    assert later.fingerprint != first.fingerprint
    for image in images:
        left, fold = int(image.marks.boxes[0, 0]), later.folds[image.item.id]
        assert left not in fits[fold][1] | fits[4 + fold][1]
        assert left in fits[7][1]

    image = pictures.load(images[0].item.path)
    _, scores = later.predict(image)
    assert later.learned.tolist() == [False, True]
    assert not scores[:, 0].any()
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(later)).predict(image)[1], scores)


def test_self_training_changes_the_final_model_alone_and_runs_once(tune, images, project, fits):
    def taught(reviewed, others):
        model = tune(reviewed)
        with open_workspace(project.folder, "write") as workspace:
            return model, self_train(workspace, model, reviewed, lambda: others, BRIEF, silent)

    plain, same = taught(images[:2], [])
    assert same is plain
    before, after = taught(images[:2], images[3:])
    assert (before.fingerprint, fits[-1]) == (plain.fingerprint, (False, {10, 19, 37, 46}))
    changed = [n for n in before._weights if before._weights[n] != after._weights[n]]
    assert changed == [3]
    count, again = len(fits), taught(images[:2], images[4:])[1]
    assert (again.fingerprint, again.steps, len(fits)) == (after.fingerprint, 0, count)
    later, last = taught(images[:3], images[3:])
    assert 0 < last.steps - later.steps < after.steps


@pytest.mark.parametrize("how", ["withdrawn", "corrected"])
def test_an_answer_that_is_taken_back_leaves_no_trace(tune, images, how):
    right = images[:1]
    wrong = images[:2] if how == "withdrawn" else [changed(images[0], boxes=images[1].marks.boxes)]
    clean = tune(right).fingerprint
    assert tune(wrong).fingerprint != clean
    assert tune(right).fingerprint == clean


def test_a_killed_run_resumes_with_the_same_result(tune, images, project):
    def kill(_, done, total):
        if done == total:
            raise KeyboardInterrupt

    whole = tune(images[:2])
    next(project.folder.rglob("*-3.safetensors")).write_bytes(b"damaged")
    with pytest.raises(KeyboardInterrupt):
        tune(images[:2], kill)
    resumed = tune(images[:2])
    assert (resumed.fingerprint, 0 < resumed.steps < whole.steps) == (whole.fingerprint, True)


def test_the_same_answers_need_no_training_and_no_torch(tune, images, project, tmp_path):
    first = tune(images[:1])
    assert not first.is_held_out(images[0].item.id)
    assert not len(first.predict(pictures.load(images[0].item.path), images[0].item.id)[0])
    (tmp_path / "given").write_bytes(pickle.dumps((project.folder, images[:1], CLASSES, BRIEF)))
    script = """
import pickle, sys
from labelwright.detection.steps.fine_tuning import Runtime, fine_tune, stable_folds
from labelwright.store.workspace import open_workspace
folder, images, classes, options = pickle.load(open(sys.argv[1], "rb"))
with open_workspace(folder, "write") as own:
    again = fine_tune(own, images, stable_folds(own, images), classes, options, Runtime(), print)
print(again.fingerprint, "torch" in sys.modules)
"""
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path / "given"], text=True)
    assert printed.split() == [first.fingerprint, "False"]


def test_nothing_is_trained_without_a_readable_image_that_shows_background(tune, images):
    assert tune([]) is None
    assert tune([changed(images[0], coverage=np.array([UNKNOWN, PARTIAL]))]) is None
    images[0].item.path.write_bytes(b"damaged")
    assert tune(images[:1]) is None
