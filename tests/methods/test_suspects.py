from dataclasses import replace

import numpy as np

from labelwright.core.batch import FULL, PARTIAL
from labelwright.methods.human_boxes import OBJECT, HumanBoxes
from labelwright.methods.suspects import CheckedImage, Habits, find_suspects

BOXES = np.array([[20 + 40 * n, 20, 40 + 40 * n, 40] for n in range(5)], float)


def image(given, named, found, classes, score=0.9):
    named, classes = np.array(named, int), np.array(classes, int)
    marks = HumanBoxes(np.full(2, FULL), given, named, np.full(len(named), OBJECT))
    return CheckedImage(marks, (300, 100), found, classes, score * np.eye(2)[classes])


def test_each_fault_is_blamed_once_and_a_sound_box_comes_last():
    given = BOXES[[0, 1, 2, 4]] + np.array([[0] * 4, [10, 0, 10, 0], [0] * 4, [0] * 4])
    found = find_suspects(image(given, [0, 0, 1, 0], BOXES[:4], [0] * 4), Habits.of([], 2))
    assert [s.kind for s in found[1:]] == ["misplaced", "misnamed", "spurious", "missed"]
    assert found[0].score < min(s.score for s in found[1:]) / 50
    assert found[2].suggested_column == 0


def test_an_unboxed_object_says_less_where_people_often_leave_its_class_unboxed():
    usual = image(BOXES[:2], [0, 1], BOXES[:4], [0, 1, 0, 0])
    found = find_suspects(image(BOXES[:0], [], BOXES[:2], [0, 1]), Habits.of([usual] * 30, 2))
    assert found[1].score > 10 * found[0].score


def test_an_unseen_box_says_less_where_the_machine_often_misses_its_class():
    usual = image(BOXES[:2], [0, 1], BOXES[1:2], [1])
    found = find_suspects(image(BOXES[:2], [0, 1], BOXES[:0], []), Habits.of([usual] * 30, 2))
    assert found[1].score > 10 * found[0].score


def test_a_prediction_does_not_vouch_for_a_partly_labelled_class():
    whole = image(BOXES[:1], [0], BOXES[:2], [0, 0])
    part = replace(whole, marks=replace(whole.marks, coverage=np.full(2, PARTIAL)))
    sound, missed = find_suspects(whole, Habits.of([], 2))
    (unvouched,) = find_suspects(part, Habits.of([], 2))
    assert (missed.kind, unvouched.kind) == ("missed", "misplaced")
    assert unvouched.score > 5 * sound.score
