"""How a run's candidate boxes become labels: thresholds, the certificate, states and counts."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from labelwright.core.batch import FULL, UNKNOWN
from labelwright.core.boxes import corners
from labelwright.core.evidence import ANSWERED, FAILED, SourceInfo
from labelwright.core.items import fingerprint
from labelwright.core.labels import ACCEPTED, STATES
from labelwright.core.manifest import Certificate, DetectionManifest
from labelwright.core.ontology import Ontology
from labelwright.core.policy import Policy
from labelwright.core.progress import Progress
from labelwright.detection.steps.supervision import LabelledImage, Supervision
from labelwright.methods import scoring
from labelwright.methods.certification import certify
from labelwright.methods.checks import decide, required_checks
from labelwright.methods.human_boxes import OBJECT
from labelwright.methods.intervals import ratio, unit_sums
from labelwright.methods.operating_point import ScoreLevels
from labelwright.methods.resolve import fusion_of, with_own_threshold
from labelwright.pipeline.runner import RunDraft, RunStep, run_steps
from labelwright.store.runs import ADDED, Purpose, Run
from labelwright.store.workspace import Workspace

BoxDraft = RunDraft[DetectionManifest]
BoxStep = RunStep[DetectionManifest]


def run_box_steps(
    workspace: Workspace,
    ontology: Ontology,
    policy: Policy,
    steps: Sequence[BoxStep],
    purpose: Purpose,
    progress: Progress,
    details: Mapping[str, Any],
    decider: "BoxDecider | None" = None,
) -> Run:
    """Make a run of boxes. `details` are its manifest's `preset` or `labeller`."""
    manifest: DetectionManifest = {
        "sources": [],
        "policy": {**policy.model_dump(), "require": required_checks(policy, ())},
        "thresholds": {},
        "learned": None,
        "sensitivity": None,
        "certificate": None,
        "coverage": {
            "asked": [],
            "classes": [],
            "items_digest": "",
            "answered": 0,
            "computed": 0,
            "cached": 0,
            "failed": 0,
        },
        "labels": {"by_class": {}, "pictures_with_objects": 0},
        "device": "cpu",
        "executor": "local",
    }
    manifest.update(details)  # type: ignore[typeddict-item]
    decider = decider or BoxDecider()
    return run_steps(workspace, ontology, policy, steps, decider, manifest, purpose, progress)


def add_sources(draft: BoxDraft, *sources: SourceInfo) -> None:
    """Record the sources under whose names a step stores evidence."""
    draft.manifest["sources"] += map(asdict, sources)


def add_classes(draft: BoxDraft, thresholds: Mapping[str, float], origin: object) -> None:
    """Record the classes that a step labels from `origin`. Earlier steps' thresholds stand."""
    manifest, coverage = draft.manifest, draft.manifest["coverage"]
    manifest["thresholds"] |= {
        c: t for c, t in thresholds.items() if c not in manifest["thresholds"]
    }
    coverage["classes"] = list(manifest["thresholds"])
    coverage["asked"] = list(dict.fromkeys([*coverage["asked"], *coverage["classes"]]))
    coverage["items_digest"] = fingerprint(coverage["items_digest"], origin)


class SetThresholds:
    """The run step that sets each class's threshold from all of the models' scores."""

    def run(self, draft: BoxDraft) -> None:
        """Record them in the manifest, with the classes that no source understands."""
        levels = ScoreLevels(classes := draft.manifest["coverage"]["classes"])
        for shard in draft.candidates.scans():
            levels.add(shard.select("item", "class", "unverified_score").collect())
        sources = [SourceInfo(**one) for one in draft.manifest["sources"]]
        fusion, policy = (
            fusion_of(sources, len(classes)),
            with_own_threshold(draft.policy, sources, classes),
        )
        draft.manifest["thresholds"] = levels.thresholds(policy, fusion)
        if unknown := levels.not_understood(draft.policy, fusion):
            draft.manifest["coverage"]["not_understood"] = unknown


@dataclass(frozen=True)
class BoxDecider:
    """The runner's rules for boxes. Only the models' `classes` can be certified."""

    classes: Sequence[str] = ()
    supervision: Supervision = field(default_factory=Supervision)

    def certify(self, draft: BoxDraft) -> None:
        """Test the candidates against the random images that nothing was fitted on."""
        if not self.classes or draft.policy.precision is None:
            return
        test = self._test_images(draft)
        is_tested = pl.col("item").is_in([one.item.id for one in test])
        any_score = dict.fromkeys(self.classes, 0.0)
        shards = (shard.filter(is_tested).collect() for shard in draft.candidates.scans())
        labels = pl.concat(_decided(draft, _of_models(shard), any_score) for shard in shards)
        gold = self.supervision.counts.get("gold", 0)
        found = _certificate(labels, test, gold, self.classes, draft.policy.precision)
        draft.manifest["certificate"] = found

    def rules(self, draft: BoxDraft) -> object:
        """The thresholds, the policy and the certified scores."""
        manifest, unknown = draft.manifest, draft.manifest["coverage"].get("not_understood")
        certified = certified_scores(manifest["certificate"])
        return manifest["thresholds"], manifest["policy"], certified, unknown

    def decide(self, draft: BoxDraft, candidates: pl.DataFrame) -> pl.DataFrame:
        """One shard's labels, as a LABELS table."""
        return _decided(draft, candidates, certified_scores(draft.manifest["certificate"]))

    def count(self, draft: BoxDraft) -> None:
        """Record how many images were answered, and the labels by class and state."""
        tables, coverage = draft.tables, draft.manifest["coverage"]
        answered = tables.answered()
        failed = tables.scan("looks").filter(status=FAILED).select("item").unique().collect()
        sound = answered.filter(~answered.is_in(failed["item"].implode()))
        coverage["answered"], coverage["failed"] = len(answered), failed.height
        coverage["computed"] = int(sound.is_in(list(draft.cache.computed)).sum())
        coverage["cached"] = len(sound) - coverage["computed"]

        # A page that may hold a field which nobody could place is not counted as empty.
        has_pages = any(source["role"] == "reader" for source in draft.manifest["sources"])
        unplaced = pl.col("reasons").list.contains("unlocated") if has_pages else pl.lit(False)
        shown = pl.col("keep") & pl.col("observed").ne_missing(False)
        columns = pl.col("item", "class", "state"), shown, (pl.col("keep") | unplaced).alias("held")
        by_class = {name: dict.fromkeys((*STATES, "kept"), 0) for name in coverage["classes"]}
        holding = [answered.clear()]
        for labels in tables.shards("labels", columns):
            holding.append(labels["item"].filter(labels["held"]).unique())
            groups = labels.group_by("class", "state").agg(pl.len(), pl.col("keep").sum())
            for name, state, count, kept in groups.rows():
                by_class[name][state] += count
                by_class[name]["kept"] += kept
        with_objects = int(answered.is_in(pl.concat(holding).implode()).sum())
        draft.manifest["labels"] = {"by_class": by_class, "pictures_with_objects": with_objects}

    def _test_images(self, draft: BoxDraft) -> list[LabelledImage]:
        """Those that the detector examined, less the classes that imports label there."""
        wanted = pl.col("item").is_in([one.item.id for one in self.supervision.test])
        looks = draft.tables.scan("looks").filter(wanted, status=ANSWERED).collect()
        examined = set(looks.filter(source="detector")["item"])
        imports = looks.filter(pl.col("source").str.starts_with(ADDED))
        supplied = {(item, c) for item, own in imports["item", "classes"].rows() for c in own}
        test = []
        for one in (one for one in self.supervision.test if one.item.id in examined):
            gone = np.array([(one.item.id, name) in supplied for name in self.classes])
            marks = one.marks
            stays = ~np.isin(marks.classes, np.flatnonzero(gone))
            marks = replace(
                marks,
                coverage=np.where(gone, UNKNOWN, marks.coverage),
                **{name: getattr(marks, name)[stays] for name in ("boxes", "classes", "kinds")},
            )
            test.append(LabelledImage(one.item, marks))
        return test


def certified_scores(record: Certificate | None) -> dict[str, float]:
    """The score from which each class is accepted, by a run's certificate."""
    if not record or record["threshold"] is None:
        return {}
    return dict.fromkeys(record["classes"], record["threshold"])


def judged(
    labels: pl.DataFrame, test: Sequence[LabelledImage], classes: Sequence[str]
) -> pl.DataFrame:
    """Item, unit, score and `right` of each label that `test` can judge. Give the best first."""
    by_item, rows = labels.partition_by("item", as_dict=True), []
    for one in test:
        if (own := by_item.get((one.item.id,))) is not None:
            columns = np.array([classes.index(name) for name in own["class"]])
            outcomes = one.marks.matches(corners(own), columns).tolist()
            rows += [
                (one.item.id, one.unit, score, outcome == scoring.RIGHT)
                for score, outcome in zip(own["score"], outcomes, strict=True)
                if outcome != scoring.IGNORED
            ]
    schema = {"item": pl.String, "unit": pl.String, "score": pl.Float32, "right": pl.Boolean}
    return pl.DataFrame(rows, schema, orient="row")


def _decided(
    draft: BoxDraft, candidates: pl.DataFrame, certified: Mapping[str, float]
) -> pl.DataFrame:
    thresholds, required = draft.manifest["thresholds"], draft.manifest["policy"]["require"]
    unknown = draft.manifest["coverage"].get("not_understood", ())
    return decide(candidates, thresholds, draft.policy, required, certified, unknown)


def _of_models(candidates: pl.DataFrame) -> pl.DataFrame:
    has_imports = "imported" in candidates.columns
    return candidates.filter(pl.col("imported").ne_missing(True)) if has_imports else candidates


def _certificate(
    labels: pl.DataFrame,
    test: Sequence[LabelledImage],
    gold: int,
    classes: Sequence[str],
    target: float,
) -> Certificate:
    """`labels` are those on `test`, decided as if every kept score were certified.

    A class that no test image has in full is not certified. Of the others, a box that matches
    nothing counts as wrong even where its class is in dispute, which can only certify less.
    """
    covered = np.any([np.zeros(len(classes)), *(m.marks.coverage == FULL for m in test)], axis=0)
    names = [name for name, known in zip(classes, covered, strict=True) if known]
    kept = labels.filter("keep", pl.col("class").is_in(names)).sort("score", descending=True)
    eligible = judged(kept.filter(state=ACCEPTED), test, classes)
    units = [one.unit for one in test]
    found = certify(eligible["score"], eligible["right"], eligible["unit"], target, len(set(units)))

    objects = [
        np.isin(m.marks.classes[m.marks.kinds == OBJECT], np.flatnonzero(covered)).sum()
        for m in test
    ]

    def recall(boxes: pl.DataFrame) -> dict[str, Any]:
        right = dict(boxes.group_by("item").agg(pl.col("right").sum()).rows())
        hits = [right.get(one.item.id, 0) for one in test]
        return asdict(ratio(unit_sums(hits, units), unit_sums(objects, units)))

    accepted = (
        eligible.clear()
        if found.threshold is None
        else eligible.filter(pl.col("score") >= found.threshold)
    )
    size = len(test) / max(found.units, 1) or 1
    return {
        "target": target,
        "threshold": found.threshold,
        "classes": names,
        "pictures": len(test),
        "groups": found.units,
        "gold_pictures": gold,
        "boxes": found.labels,
        "precision": found.precision,
        "recall": recall(accepted),
        "recall_of_export": recall(judged(kept, test, classes)),
        "more_pictures": found.more_units and round(found.more_units * size),
    }
