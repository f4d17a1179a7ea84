"""The places in `labelwright.yaml` that hold class names."""

from collections.abc import Callable, Mapping
from typing import Any

from ruamel.yaml.constructor import RoundTripConstructor
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from labelwright.core.ontology import name_key

Respell = Callable[[str], str | None]
"""Gives a class's new name, or None if it was removed."""
_TEXT, _NULL = "tag:yaml.org,2002:str", "tag:yaml.org,2002:null"
_RULE_TEXTS = ("name", "label", "map", "lookup", "keywords")


class NamesAsTyped(RoundTripConstructor):
    """A YAML constructor that keeps class names such as `1.10` and `true` as text."""

    def construct_document(self, node: Any) -> Any:
        """The document, after marking every class name in it as text."""
        if isinstance(node, SequenceNode):  # An ontology file may be a bare list of classes.
            _as_text(node)
        for names in _children(node, "classes", "find"):
            _as_text(names)
        for policy in _children(node, "policy"):
            for by_class in _children(policy, "threshold"):
                for name, _ in by_class.value if isinstance(by_class, MappingNode) else ():
                    _as_text(name, listed=True)
        for rules in _children(node, "sources", "regions"):
            for rule in rules.value if isinstance(rules, SequenceNode) else ():
                for texts in _children(rule, *_RULE_TEXTS):
                    _as_text(texts)
        return super().construct_document(node)


def _children(node: Node, *keys: str) -> list[Node]:
    pairs = node.value if isinstance(node, MappingNode) else ()
    return [v for k, v in pairs if isinstance(k, ScalarNode) and name_key(k.value) in keys]


def _as_text(node: Node, depth: int = 4, *, listed: bool = False) -> None:
    """A `null` is a name only in a list; as a setting's value it leaves the setting out."""
    if isinstance(node, ScalarNode):
        if node.tag != _NULL or (listed and node.value):
            node.tag = _TEXT
    elif isinstance(node, SequenceNode) and depth:
        for child in node.value:
            _as_text(child, depth - 1, listed=True)
    elif isinstance(node, MappingNode) and depth:
        for key, child in node.value:
            if key.value != "<<":
                _as_text(key, 0, listed=True)
                if name_key(str(key.value)) != "id":
                    _as_text(child, depth - 1)


def key_of(section: Any, name: str) -> Any:
    """The key of this setting as the user spelled it, or the name if it is not there."""
    keys = section if isinstance(section, Mapping) else ()
    return next((key for key in keys if name_key(str(key)) == name_key(name)), name)


def respell(document: Any, new_name: Respell) -> list[str]:
    """Rename classes wherever settings refer to them. Gives the rules that lost their class."""
    if find := document.get(key := key_of(document, "find")):
        old = [part.strip() for part in find.split(",")] if isinstance(find, str) else list(find)
        if (new := list(dict.fromkeys(filter(None, map(new_name, old))))) != old:
            _put(document, key, new)
    policy = document.get(key_of(document, "policy")) or {}
    if isinstance(by_class := policy.get(key := key_of(policy, "threshold")), Mapping):
        # A merged class keeps its own threshold, if it had one.
        own_first = sorted(by_class, key=lambda name: new_name(name) != name)
        renamed = {new_name(name): by_class[name] for name in own_first[::-1]}
        if renamed.keys() != by_class.keys() or renamed != by_class:
            _put(policy, key, {name: at for name, at in renamed.items() if name})
    dropped = []
    for section in ("sources", "regions"):
        rules = document.get(key := key_of(document, section)) or []
        for place in reversed(range(len(rules))):
            if not _respell_rule(rules[place], new_name):
                dropped.append(str(rules.pop(place).get("name", f"{section} {place + 1}")))
    return dropped[::-1]


def _respell_rule(rule: Any, new_name: Respell) -> bool:
    """Whether the rule still has a class to vote for."""
    if label := rule.get(key := key_of(rule, "label")):
        if not (name := new_name(label)):
            return False
        rule[key] = name
    for setting in ("map", "lookup"):
        if isinstance(table := rule.get(key_of(rule, setting)), dict) and table:
            for value, label in list(table.items()):
                _put(table, value, label and new_name(label))
            if setting == "lookup" and not table:
                return False
    return True


def _put(section: Any, key: Any, value: object) -> None:
    if value:
        section[key] = value
    else:
        del section[key]
