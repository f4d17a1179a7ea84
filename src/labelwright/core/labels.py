"""Labels: what the evidence comes to under an ontology and a policy."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from labelwright.core import geometry
from labelwright.core.boxes import CORNER_SCHEMA

ACCEPTED, UNRESOLVED, REJECTED = "accepted", "unresolved", "rejected"
STATES = (ACCEPTED, UNRESOLVED, REJECTED)

CHECKS = ("existence", "class", "boundary", "count", "granularity")
PASSED, UNSURE, FAILED, UNCHECKED = "passed", "unsure", "failed", "unchecked"

# Each reason's stored code, with the check that gives it and the sentence that people are shown.
REASONS = {
    "unlikely": ("existence", "Very low confidence."),
    "unconfirmed": ("existence", "Low confidence."),
    "uncertified": ("existence", "Its score is not certified at the target precision."),
    "verifier_disagrees": ("existence", "The second detector found no such object here."),
    "verifier_failed": ("existence", "The second detector failed on this image."),
    "unclear_text": ("existence", "OCR is unsure of its text."),
    "student_disagrees": ("existence", "The rules found it, but the student did not."),
    "rules_silent": ("existence", "The student found it, but no rule did."),
    "rule_objects": ("existence", "A rule says that it is not of this class."),
    "unlocated": ("existence", "The page may have this field, but no source found where."),
    "unreadable": ("existence", "OCR could not read much of this page."),
    "flicker": ("existence", "It appears for too few frames."),
    "faint_track": ("existence", "Its track has low confidence, or many gaps."),
    "in_no_track": ("existence", "It belongs to no track."),
    "likely_alone": ("existence", "It scores well on this frame, but not on those around it."),
    "weak_alone": ("existence", "It scores low on this frame, but its track scores well."),
    "unobserved": ("existence", "It is hidden or was missed here, and its track fills it in."),
    "between_key_frames": ("existence", "No detector ran on this frame, so its track fills it in."),
    "not_understood": ("existence", "No model shows a sign of knowing this class."),
    "check_fails": ("existence", "It failed a plug-in's check."),
    "outvoted": ("class", "It was detected as another class than most of its track."),
    "classes_compete": ("class", "Another class scores nearly as high on this box."),
    "crop_disagrees": ("class", "The crop looks more like something else."),
    "verifier_other_class": ("class", "The second detector gives this box another class."),
    "mask_disagrees": ("boundary", "The segmenter's mask does not fit this box."),
    "refiner_failed": ("boundary", "The segmenter failed on this image."),
    "not_outlined": ("boundary", "It was not segmented, as the detector's score was too low."),
    "cut_by_tile": ("boundary", "A tile's edge cuts it, and no other tile shows it whole."),
    "part_of_one": ("count", "It may be only part of an object."),
    "several": ("count", "It may hold several objects of its class."),
    "parent_class": ("granularity", "Only its parent class is known."),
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
        # What else it may be: another class, or what the crop classifier takes it for.
        "runner_up": pl.String(),
        # Each source's part in the score's log-odds, in the order of the fusion's weights.
        "parts": pl.List(pl.Float32()),
        # The first source's best claim on it and its raw score, then the other claims.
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


def reasons_in_words(label: Mapping[str, Any]) -> dict[str, str]:
    """The sentence for each of a label's `reasons`, with its `score` and `runner_up` filled in."""
    said = {reason: REASONS[reason][1] for reason in label["reasons"] or ()}
    if "unconfirmed" in said:
        said["unconfirmed"] = f"Low confidence ({label['score']:.2f})."
    if other := label.get("runner_up"):
        if "crop_disagrees" in said:
            said["crop_disagrees"] = f'The crop looks more like "{other}".'
        elif "classes_compete" in said:
            said["classes_compete"] = f'"{other}" scores nearly as high on this box.'
        elif "unconfirmed" in said:
            said["unconfirmed"] += f' It may be "{other}".'
    return said
