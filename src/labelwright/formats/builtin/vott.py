"""Microsoft's VoTT: its JSON and CSV exports, a project's own files, and those of VoTT 1."""

from pathlib import Path
from typing import Any
from urllib.parse import unquote

from labelwright.formats import polygons
from labelwright.formats.builtin import box_csv
from labelwright.formats.intake import Intake
from labelwright.formats.parsing import BadInput, number, read_json
from labelwright.formats.registry import Format
from labelwright.formats.survey import Survey

_START = (
    r'(?s)\A\s*\{(?:(?=.*"asset"\s*:\s*\{)(?=.*"regions"\s*:\s*\[)'
    r'|(?=.*"frames"\s*:)(?=.*"(?:inputTags|visitedFrames)"\s*:))'
)
_NOT_VISITED, _VIDEO = (0, "0"), (2, "2")

Record = dict[str, Any]


def recognise(survey: Survey) -> list[Path]:
    """Some of VoTT's label files."""
    found = survey.sample(".json", _START) or survey.sample(".csv", box_csv.VOTT_HEADER)
    return found or ([] if survey.is_folder else survey.files(".vott"))


def read(intake: Intake) -> None:
    """Read the JSON where there is any: the CSV has neither polygons nor empty images."""
    survey = intake.survey
    if survey.files(".csv") and not survey.sample(".json", _START):
        box_csv.read(intake, box_csv.VOTT_HEADER)
        return
    intake.include_unlabelled()
    if survey.path.suffix == ".vott":
        files = sorted(survey.root.glob("*-asset.json"))
    else:
        files = intake.label_files(".json", _START)
    classes: dict[str, None] = {}
    seen: set[str] = set()
    # A project's own files are newer than an export of it.
    for file in (*survey.files(".vott"), *sorted(files, key=lambda f: "-asset" not in f.name)):
        with intake.reading(file):
            content = read_json(file)
            tags = [tag["name"] for tag in content.get("tags") or ()]
            tags += (content.get("inputTags") or "").split(",")
            for where, record in _assets(content):
                with intake.reading(file, where):
                    if (key := record["asset"].get("id") or record["asset"]["name"]) not in seen:
                        seen.add(key)
                        tags += _read_asset(intake, file, record, where)
            classes |= dict.fromkeys(filter(None, tags))
    intake.declare(classes)


def _assets(content: Record) -> list[tuple[str, Record]]:
    if "frames" in content:
        frames = content["frames"].items()
        return [(f"frames[{name!r}]", _from_version_1(name, regions)) for name, regions in frames]
    if "asset" in content:
        return [("asset", content)]
    # A .vott file lists its assets without their regions.
    return [(f"assets[{id!r}]", one) for id, one in content["assets"].items() if "asset" in one]


def _from_version_1(name: str, regions: list[Record]) -> Record:
    """Its coordinates are on the image as it was shown, at the size that each region gives."""
    if name.isdigit():
        raise BadInput(
            "gives its images by number, not by name. Open it in VoTT 2 and export it from there."
        )
    converted = []
    for region in regions:
        across, down = (1 / max(number(region[key]), 1) for key in ("width", "height"))
        x1, y1, x2, y2 = (number(region[key]) for key in ("x1", "y1", "x2", "y2"))
        kind = (region.get("type") or "rectangle").upper()
        points = region.get("points") if kind == "POLYGON" else None
        points = points or [{"x": x1, "y": y1}, {"x": x2, "y": y2}]
        scaled = [{"x": number(p["x"]) * across, "y": number(p["y"]) * down} for p in points]
        converted.append({"type": kind, "tags": region.get("tags"), "points": scaled})
    return {"asset": {"name": name}, "regions": converted, "fractions": True}


def _read_asset(intake: Intake, file: Path, record: Record, where: str) -> list[str]:
    """Returns the tags that it uses."""
    asset, regions = record["asset"], record["regions"]
    if asset.get("type") in _VIDEO and not regions:
        return []  # Each of its labelled frames is an asset too.
    is_unseen = not regions and asset.get("state") in _NOT_VISITED
    intake.count("Images that nobody opened in VoTT, which are unlabelled", is_unseen)
    intake.count("Images opened in VoTT and left empty, read as empty", not (regions or is_unseen))
    image = intake.picture(
        unquote(asset["name"]),
        file,
        where,
        other_name=asset["name"],
        split=intake.split_of(file),
        fractions=record.get("fractions", False),
        examined=() if is_unseen else None,
    )
    size = asset.get("size") or {}
    intake.state_size(image, size.get("width"), size.get("height"))
    for index, region in enumerate(regions):
        place = f"{where}.regions[{index}]"
        for name in region.get("tags") or [None]:
            with intake.reading(file, place, image, name):
                _read_region(intake, image, name, region, place)
    return [name for region in regions for name in region.get("tags") or ()]


def _read_region(intake: Intake, image: int, name: str | None, region: Record, where: str) -> None:
    kind = region.get("type", "RECTANGLE").strip().lower()
    ring = polygons.ring_of((point["x"], point["y"]) for point in region.get("points") or ())
    if (box := region.get("boundingBox")) and not (kind == "polygon" and ring):
        x, y, width, height = (number(box[key]) for key in ("left", "top", "width", "height"))
        ring = [(x, y), (x + width, y + height)]
    if kind in ("point", "polyline"):
        intake.boxless(image, name, kind)
    elif not name:
        intake.unnamed(image, polygons.enclosing(ring), where)
    elif kind == "polygon":
        intake.segment(image, name, [ring], where)
    else:
        intake.box(image, name, polygons.enclosing(ring), where)


VOTT = Format(recognise=recognise, read=read)
