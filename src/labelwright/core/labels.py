"""Labels: what the evidence comes to under an ontology and a policy."""

import polars as pl

from labelwright.core import geometry
from labelwright.core.boxes import CORNER_SCHEMA

ACCEPTED, UNRESOLVED, REJECTED = "accepted", "unresolved", "rejected"
STATES = (ACCEPTED, UNRESOLVED, REJECTED)

CHECKS = ("existence", "class", "boundary", "count", "granularity")
PASSED, UNSURE, FAILED, UNCHECKED = "passed", "unsure", "failed", "unchecked"

# Each reason, with the check that gives it and what it tells a person.
REASONS = {
    "unlikely": ("existence", "too unlikely to be an object of this class"),
    "unconfirmed": ("existence", "its score and box features do not confirm it"),
    "uncertified": ("existence", "the target precision is not certified at its score"),
    "verifier_disagrees": ("existence", "the second detector found no such object here"),
    "verifier_failed": ("existence", "the second detector could not examine this image"),
    "unclear_text": ("existence", "OCR is unsure of its text"),
    "student_disagrees": ("existence", "the rules find it and the student does not"),
    "rules_silent": ("existence", "the student finds it and no rule does"),
    "rule_objects": ("existence", "a rule says that it is not of this class"),
    "unlocated": ("existence", "the page may hold one that no source could place"),
    "unreadable": ("existence", "OCR could not read a good part of the page's writing"),
    "flicker": ("existence", "it appears for a moment and is gone"),
    "faint_track": ("existence", "its track is weak or patchy as a whole"),
    "in_no_track": ("existence", "no track takes it in"),
    "likely_alone": ("existence", "its own frame makes it likely, and the frames around do not"),
    "weak_alone": ("existence", "its track makes it likely, and its own frame does not"),
    "unobserved": ("existence", "only other frames show it; here it is hidden or was missed"),
    "between_key_frames": ("existence", "no detector examined this frame; its track passes here"),
    "check_fails": ("existence", "a plug-in's check does not confirm it"),
    "outvoted": ("class", "its own frame gives another class than its track does"),
    "classes_compete": ("class", "another class scores nearly as high on this box"),
    "verifier_other_class": ("class", "the second detector gives this box another class"),
    "mask_disagrees": ("boundary", "the segmenter outlines something else, or nothing"),
    "refiner_failed": ("boundary", "the segmenter could not examine this image"),
    "not_outlined": ("boundary", "the prompt scored it too low to be worth outlining"),
    "cut_by_tile": ("boundary", "a tile's edge cuts the box, and no view saw it whole"),
    "part_of_one": ("count", "a likelier box of its class surrounds it, or a tile cuts it"),
    "several": ("count", "it surrounds several likely boxes of the same class"),
    "parent_class": ("granularity", "it is named only as a parent class"),
}

LABELS = pl.Schema(
    {
        "item": pl.String(),
        # Counts from 0 within one item, likeliest first.
        "label": pl.Int32(),
        **CORNER_SCHEMA,
        # The most specific name that the evidence supports: a class, or a shared parent.
        "name": pl.String(),
        # The best guess at the class. Always one of the classes that were looked for.
        "class": pl.String(),
        # How likely the box is an object of that class, from 0 to 1.
        "score": pl.Float32(),
        "state": pl.String(),
        # The best guess at whether it belongs in a training set.
        "keep": pl.Boolean(),
        **{f"{check}_check": pl.String() for check in CHECKS},
        "reasons": pl.List(pl.String()),
        # The classes claimed for the box, likeliest first, with shares that sum to 1.
        "classes": pl.List(pl.String()),
        "probabilities": pl.List(pl.Float32()),
        # The detector's winning claim and its raw score, then the claims that lost to it.
        "claim": pl.Int32(),
        "detector_score": pl.Float32(),
        "alternatives": pl.List(pl.Int32()),
        # The second detector's claim on the same object, if any.
        "verifier_claim": pl.Int32(),
        **geometry.schema(),
    }
)


def label_id(item: str, label: int) -> str:
    """What a person types to name one label of a run."""
    # The id of an image that was never found starts with twelve zeros.
    return f"{item[: 12 if item[:12].strip('0') else 24]}:{label}"
