import pytest
from pydantic import TypeAdapter, ValidationError

from labelwright.core.errors import LabelwrightError
from labelwright.core.ontology import ROOT, ObjectClass, Ontology, class_names, name_key


def ontology(*entries):
    return Ontology(TypeAdapter(list[ObjectClass]).validate_python(entries))


STREET = ontology(
    {"name": "van", "parent": "Motor_Vehicle"},
    {"name": "car", "parent": "motor vehicle", "aliases": "automobile"},
    {"name": "motor vehicle", "parent": "vehicle"},
    {"name": "bicycle", "parent": "Vehicle"},
    {"name": "person", "prompts": ["pedestrian"]},
    {"name": "child", "parent": "person"},
)


def test_spellings_share_a_key():
    spellings = ["Dining_Table", " dining  table", "DINING-TABLE", "\uff44ining table"]
    assert set(map(name_key, spellings)) == {"dining table"}
    assert name_key("-") != name_key("_")


def test_class_names_as_typed():
    assert class_names(" person, Car,,car ,猫") == ["person", "Car", "猫"]
    assert class_names(["nut, hex"]) == ["nut, hex"]
    with pytest.raises(LabelwrightError, match="No class names"):
        class_names(" , ")


@pytest.mark.parametrize(
    ("entry", "phrases"),
    [
        ("traffic_light", ("traffic light",)),
        (7, ("7",)),
        ("_", ("_",)),
        (ObjectClass(name="car"), ("car",)),
        ({"name": "car", "prompts": "a sedan"}, ("a sedan",)),
        ({"name": "car", "prompts": None}, ("car",)),
        ({"name": "car", "prompts": [" ", " sedan "]}, ("sedan",)),
        ({"name": "jet", "prompts": 747}, ("747",)),
    ],
)
def test_shorthands(entry, phrases):
    assert ontology(entry).classes[0].phrases == phrases


@pytest.mark.parametrize("entry", [" ", {"name": "a", "promts": "b"}, {"name": "a", "id": 0}])
def test_malformed_classes(entry):
    with pytest.raises(ValidationError):
        ontology(entry)


def test_targets_are_leaves_and_parents_with_prompts_in_order():
    assert STREET.names == ["van", "car", "bicycle", "person", "child"]


def test_lookup():
    assert STREET.get("AUTOMOBILE").name == "car"
    assert STREET.find("tram") is None
    with pytest.raises(LabelwrightError, match=r"'tram'\. The classes are: van, car"):
        STREET.get("tram")


@pytest.mark.parametrize(
    ("names", "parent"),
    [
        (["van", "car"], "motor vehicle"),
        (["van", "car", "bicycle"], "vehicle"),
        (["vehicle", "car"], "vehicle"),
        (["child", "person"], "person"),
        (["car", "child"], ROOT),
        (["car"], "car"),
    ],
)
def test_shared_parent(names, parent):
    assert STREET.shared_parent(names) == parent


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        (["car", {"name": "van", "aliases": "car"}], "names two classes"),
        ([{"name": "a", "parent": "b"}, {"name": "b", "parent": "A"}], "a > b > a"),
        ([{"name": "a", "id": 3}, {"name": "b", "id": 3}], "both have id 3"),
    ],
)
def test_contradictions(entries, message):
    with pytest.raises(LabelwrightError, match=message):
        ontology(*entries)


def test_a_minus_sign_is_not_a_hyphen():
    assert class_names("-1, 1, B-, B, hot-dog, Hot Dog") == ["-1", "1", "B-", "B", "hot-dog"]
