"""Read Label Studio's JSON and JSON-MIN exports."""

import json
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

from labelwright.core.labels import ACCEPTED, UNRESOLVED
from labelwright.core.ontology import ClassDetails
from labelwright.formats.builtin.label_studio.regions import Record, labels_of, read_region
from labelwright.formats.common.objects import add_objects
from labelwright.formats.intake import Intake
from labelwright.formats.naming import marks_ignore, split_in, stem_and_suffix
from labelwright.formats.parsing import BadInput, is_set, number, read_json, read_xml
from labelwright.formats.survey import Survey

_START = (
    r'(?s)\A\s*[\[{](?:(?=.*"(?:rectangle|polygon|ellipse|brush|keypoint)labels"\s*:)'
    r'|(?=.*"original_width"\s*:)(?=.*"(?:rotation|points)"\s*:)(?=.*"(?:labels|annotator)"\s*:)'
    r'|(?=.*"(?:annotations|completions)"\s*:)(?=.*"data"\s*:\s*\{)'
    r'(?=.*"(?:result|predictions)"\s*:))'
)
_GEOMETRY = ("x", "y", "width", "height", "rotation", "radiusX", "radiusY", "points", "rle")


@dataclass(frozen=True)
class _Work:
    """One person's annotation of a task, or a model's prediction for it."""

    results: list[Record]
    annotator: str | None
    """None for a prediction."""
    where: str
    contested: frozenset[str] = frozenset()
    """The ids of the regions that another annotator of the task deleted or gave another class."""


def recognise(survey: Survey) -> list[Path]:
    """Some exports, in JSON or JSON-MIN."""
    return survey.sample(".json", _START)


def read(intake: Intake) -> None:
    """Read each export that the intake's path holds."""
    for file in intake.label_files(".json", _START):
        with intake.reading(file):
            tasks = read_json(file)
            read_tasks(intake, file, tasks if isinstance(tasks, list) else [tasks])


def read_tasks(intake: Intake, file: Path, records: list[Record]) -> None:
    """Read one export's tasks or JSON-MIN rows. An image gets an entry for each annotator."""
    first, used, controls = len(intake.entries), set[str](), dict[str, str]()
    tasks = _tasks(intake, file, records)
    predicted = any(_predictions(task) for task in tasks)
    by_model = predicted and (intake.detections or not any(task["annotations"] for task in tasks))
    for task in tasks:
        with intake.reading(file, task["where"]):
            works = _latest_prediction(intake, task) if by_model else _annotations(intake, task)
            intake.count("Tasks that nobody annotated, which are unlabelled", not works)
            for work in works:
                used |= _read_task(intake, file, task, work, controls)
            if not works:
                _read_task(intake, file, task, None, controls)
    classes = intake.given_classes or _classes(intake, file.parent, used, controls)
    intake.declare(classes)
    for entry in intake.entries[first:]:
        entry.examined = classes if entry.examined is None else ()


def _classes(intake: Intake, folder: Path, used: set[str], controls: dict[str, str]) -> list[str]:
    """The export lists no classes, but the project's labelling config may lie beside it.

    That also gives the order of each class's keypoints.
    """
    used = {name for name in used if not marks_ignore(name)}
    for file in sorted(folder.glob("*config*.xml")):
        config = read_xml(file)
        joints = {
            control.get("name"): [one for one in control.iter("Label") if one.get("value")]
            for control in config.iter("KeyPointLabels")
        }
        apart = {one for own in joints.values() for one in own if one.get("value") not in used}
        apart = apart if controls or config.find(".//RectangleLabels") is not None else set()
        names = [label.get("value", "") for label in config.iter("Label") if label not in apart]
        if names and used.issubset(names):
            for name, control in controls.items():
                points = dict.fromkeys(
                    one.attrib["value"].strip() for one in joints.get(control, ())
                )
                intake.describe(name, ClassDetails(keypoints=tuple(points)))
            return list(dict.fromkeys(names))
    return sorted(used)


def _image_name(data: Record) -> str:
    texts = [value for value in (data.get("image"), *data.values()) if isinstance(value, str)]
    names = []
    for text in texts:
        address = urlsplit(text)
        names.append(parse_qs(address.query).get("d", [unquote(address.path)])[0].lstrip("/"))
    if not names:
        raise BadInput("the task's `data` names no image. Export an image project.")
    return next((name for name in names if stem_and_suffix(name)[1]), names[0])


def _tasks(intake: Intake, file: Path, records: list[Record]) -> list[Record]:
    """Every record as a full task. JSON-MIN has a row for each annotation of one."""
    tasks: dict[object, Record] = {}
    for index, record in enumerate(records):
        with intake.reading(file, f"tasks[{index}]"):
            where = f"task id {record.get('id')} (tasks[{index}])"
            if "data" in record:
                done = record.get("annotations") or record.get("completions") or []
                tasks[index] = {**record, "annotations": done, "where": where}
                continue
            blank = {"data": record, "annotations": [], "where": where}
            task = tasks.setdefault((record.get("id", index), _image_name(record)), blank)
            results, person = _row_results(intake, record), record.get("annotator")
            if results or person or record.get("annotation_id"):
                own = {"result": results, "completed_by": person, "id": record.get("annotation_id")}
                task["annotations"].append({**record, **own, "where": where})
    return list(tasks.values())


def _row_results(intake: Intake, row: Record) -> list[Record]:
    """A JSON-MIN row has no region ids: each control repeats the geometry of its regions."""
    results, texts = [], []
    for control, values in row.items():
        if control == "transcription" and isinstance(values, str):
            values = [values]
        if not (isinstance(values, list) and values):
            continue
        if all(isinstance(value, str) for value in values):
            texts.append((control, values))
        seen: Counter[str] = Counter()
        for shape in (value for value in values if isinstance(value, dict)):
            geometry = json.dumps([shape.get(key) for key in _GEOMETRY])
            seen[geometry] += 1
            results.append(
                {**shape, "id": (geometry, seen[geometry]), "value": shape, "from_name": control}
            )
    numbers = {id: at for at, id in enumerate(dict.fromkeys(one["id"] for one in results), 1)}
    results = [{**one, "id": numbers[one["id"]]} for one in results]
    for control, values in texts if results else ():
        # Texts keep only their order, which places them if every region has one.
        if control == "transcription" and len(values) == len(numbers):
            results += [{"id": at, "value": {"text": [text]}} for at, text in enumerate(values, 1)]
        else:
            intake.count(f"Attributes left out ({control})", len(values))
    return results


def _predictions(task: Record) -> list[Record]:
    """Those that the file spells out; an export may list only their ids."""
    listed = task.get("predictions")
    return [one for one in listed if isinstance(one, dict)] if isinstance(listed, list) else []


def _latest_prediction(intake: Intake, task: Record) -> list[_Work]:
    predictions = sorted(_predictions(task), key=_age)
    intake.count("Annotations left out, as the predictions were read", len(task["annotations"]))
    intake.count("Predictions passed over for a task's latest", len(predictions[:-1]))
    return [_Work(one.get("result") or [], None, task["where"]) for one in predictions[-1:]]


def _annotations(intake: Intake, task: Record) -> list[_Work]:
    """The task's ground truth if it has one, or else each annotator's latest annotation."""
    intake.count("Predictions, left out", len(task.get("predictions") or ()))
    intake.count("Drafts that were never submitted, left out", len(task.get("drafts") or ()))
    every = sorted(task["annotations"], key=_age)
    done = [one for one in every if not is_set(one.get("was_cancelled") or one.get("skipped"))]
    intake.count("Skipped annotations, which say nothing of their image", len(every) - len(done))
    truth = [one for one in done if is_set(one.get("ground_truth"))]
    latest = {_annotator(one): one for one in truth[-1:] or done}
    intake.count(
        "Annotations passed over for a task's ground truth or their annotator's latest",
        len(done) - len(latest),
    )
    intake.count("Tasks with several annotators, whose labels are all kept", len(latest) > 1)
    kept = [set(map(_labelled_id, one["result"] or ())) for one in latest.values()]
    shared = set.intersection(*kept) if kept else set()
    contested = frozenset(id for own in kept for id, _ in own - shared)
    return [
        _Work(one["result"] or [], person, one.get("where", task["where"]), contested)
        for person, one in sorted(latest.items())
    ]


def _labelled_id(result: Record) -> tuple[str, str]:
    """A predicted region has the same id in each annotation that started from it."""
    labels = [own for key, own in (result.get("value") or {}).items() if key.endswith("labels")]
    return str(result.get("id")), str(labels)


def _age(annotation: Record) -> str:
    return str(annotation.get("updated_at") or annotation.get("created_at") or "")


def _annotator(annotation: Record) -> str:
    """A user's id, which an export gives alone or with the user's details."""
    person = annotation.get("completed_by")
    return str(
        (person.get("id") or person.get("email") if isinstance(person, dict) else person) or ""
    )


def _read_task(
    intake: Intake, file: Path, task: Record, work: _Work | None, controls: dict[str, str]
) -> set[str]:
    """Returns the classes that it uses. `controls` gains the control of each class's keypoints."""
    data, where = task["data"], work.where if work else task["where"]
    image = intake.picture(
        _image_name(data),
        file,
        where,
        fractions=True,
        split=split_in(str(data.get("split"))) or intake.split_of(file, named=True),
        group=str(data["group"]) if data.get("group") else None,
        examined=None if work else (),
        annotator=work.annotator if work else None,
    )
    if work is None:
        return set()
    # A shape, its label and its text may be separate results with one id.
    regions: dict[object, list[Record]] = {}
    for index, result in enumerate(work.results):
        regions.setdefault(result.get("id", index), []).append(result)
        intake.state_size(image, result.get("original_width"), result.get("original_height"))
    labels = {id: labels_of(results) for id, results in regions.items()}
    shapes, used = [], set[str]()
    for id, results in regions.items():
        place = f"{where}, region {id}"
        parent = next((one["parentID"] for one in results if one.get("parentID") in regions), id)
        for label in labels[id] or [""]:
            shape = None
            with intake.reading(file, place, image, label):
                if shape := read_region(intake, image, label, results, place):
                    shapes.append(shape)
                    shape.columns |= (author := _author(results, work))
                    is_part = "mask" in shape.columns and label in labels[parent]
                    shape.group = (parent if is_part else id), label
                    is_own = parent == id or not (is_part or shape.points)
                    intake.count(
                        "Boxes that a model predicted and nobody changed", is_own and bool(author)
                    )
            if shape and shape.points and parent != id and labels[parent]:
                shape.group = parent, labels[parent][0]
                controls[labels[parent][0]] = str(results[0].get("from_name"))
            elif label:
                used.add(label)
    add_objects(intake, image, shapes)
    return used


def _author(results: list[Record], work: _Work) -> Record:
    """The score and state of a region that a model made and nobody changed; else nothing."""
    origins = {result.get("origin") for result in results}
    scores = [number(one["score"]) for one in results if one.get("score") is not None]
    score = scores[0] if scores else None
    if work.annotator is None:
        return {"score": score, "state": None if scores else ACCEPTED}
    if origins & {"manual", "prediction-changed"} or not (scores or "prediction" in origins):
        return {}
    if str(results[0].get("id")) in work.contested:
        return {"score": score, "state": UNRESOLVED}
    # A person let it stand, so no threshold may take it away.
    let_stand = work.annotator or "prediction" in origins
    return {"score": score, "state": ACCEPTED if let_stand else None}
