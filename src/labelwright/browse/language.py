"""The filter language's grammar. A filter is parsed into a tree, and never run as code."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache
from typing import cast

from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedToken

from labelwright.browse.messages import FilterProblem
from labelwright.core.errors import LabelwrightError

MOST_CHARACTERS, MOST_DEPTH, MOST_CONDITIONS = 20_000, 20, 100
NONE = "none"
"""Without quotes, it stands for a missing value."""
_WORD = r"""[^\s()\[\],=<>!"'“”]+"""
_KEYWORDS = ("and", "or", "not", "in", "contains", "has", NONE)
_GRAMMAR = rf"""
    ?any: all (_OR all)*
    ?all: term (_AND term)*
    ?term: _NOT term -> negation
        | _HAS "(" any ")" -> has
        | "(" any ")"
        | _word OPERATOR _word -> comparison
        | _word [NEGATED] _IN _list -> among
        | _word [NEGATED] _CONTAINS _word -> contains
        | _word -> flag
    _list: "(" _word ("," _word)* ")" | "[" _word ("," _word)* "]"
    _word: WORD | QUOTED

    _OR: "or"i
    _AND: "and"i
    _NOT: "not"i
    NEGATED: "not"i
    _IN: "in"i
    _CONTAINS: "contains"i
    _HAS: "has"i
    OPERATOR: /<=|>=|!=|<>|==|=|<|>/
    WORD: /{_WORD}/i
    QUOTED: /"(?:[^"]|"")*"|'(?:[^']|'')*'|“[^”]*”/
    %ignore /\s+/
"""


@dataclass(frozen=True)
class Word:
    """A field's name or a value, and its place in the filter."""

    text: str
    quoted: bool = True
    start: int = 0
    end: int = 0

    @property
    def is_none(self) -> bool:
        """Whether it stands for a missing value."""
        return not self.quoted and self.text.lower() == NONE


@dataclass(frozen=True)
class Condition:
    """A test of one field."""

    field: Word
    operator: str
    """`in`, `contains`, `<`, `<=`, `>`, `>=`, or `is` for a field that stands alone."""
    values: tuple[Word, ...] = ()
    negated: bool = False


@dataclass(frozen=True)
class Group:
    """Conditions under one of the words `and`, `or`, `not` and `has`."""

    word: str
    parts: tuple["Node", ...]


Node = Condition | Group


class FilterError(LabelwrightError):
    """The error for a filter that cannot be read. `problem` says where."""

    def __init__(self, message: str, at: Word, suggestion: str | None = None) -> None:
        if suggestion is not None:
            suggestion = spelled(suggestion)
            message += f" Did you mean {suggestion}?"
        self.problem = FilterProblem(
            message=message, start=at.start, end=at.end, suggestion=suggestion
        )
        super().__init__(
            f"In the filter, at character {at.start + 1}: {message}" if at.end else message
        )


def parse(text: str) -> Node:
    """The tree of a filter. An empty one holds for everything."""
    if len(text) > MOST_CHARACTERS:
        rest = Word("", start=MOST_CHARACTERS, end=len(text))
        raise FilterError(f"A filter can have at most {MOST_CHARACTERS:,} characters.", rest)
    if not text.strip():
        return Group("and", ())
    try:
        tree = _parser().parse(text)
    except (UnexpectedToken, UnexpectedCharacters) as error:
        raise _explained(error, text) from None
    node = _node(tree, 0)
    if beyond := list(conditions(node))[MOST_CONDITIONS:]:
        advice = "List several values of one field with `in`."
        raise FilterError(
            f"A filter can have at most {MOST_CONDITIONS} conditions. {advice}", beyond[0].field
        )
    return node


def conditions(node: Node) -> Iterator[Condition]:
    """Each condition of a filter, in order."""
    if isinstance(node, Condition):
        yield node
    else:
        for part in node.parts:
            yield from conditions(part)


def spelled(name: str) -> str:
    """A name or value as a filter spells it: in quotes, unless it is a plain word."""
    if re.fullmatch(_WORD, name) and name.lower() not in _KEYWORDS:
        return name
    return quoted(name)


def quoted(name: str) -> str:
    """A name or value in quotes."""
    return '"{}"'.format(name.replace('"', '""'))


def nearest(word: str, choices: Iterable[str]) -> str | None:
    """The choice that a misspelled word most likely means, if any is close."""
    by_key, word = {choice.casefold(): choice for choice in choices}, word.casefold()[:100]
    close = get_close_matches(word, by_key, n=1) or [key for key in by_key if word in key]
    return by_key[close[0]] if close else None


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, start="any", parser="lalr", maybe_placeholders=True)


def _node(tree: Tree[Token], depth: int) -> Node:
    if tree.data in ("any", "all", "negation", "has"):
        if depth >= MOST_DEPTH:
            while isinstance(first := tree.children[0], Tree):
                tree = first
            raise FilterError(f"A filter can nest at most {MOST_DEPTH} deep.", _word(first))
        word = {"any": "or", "all": "and", "negation": "not", "has": "has"}[tree.data]
        parts = cast(list[Tree[Token]], tree.children)
        return Group(word, tuple(_node(part, depth + 1) for part in parts))
    field, *rest = cast(list[Token], tree.children)
    if tree.data == "flag":
        return Condition(_word(field), "is")
    sign, values = rest[0], tuple(map(_word, rest[1:]))
    if tree.data != "comparison":
        return Condition(
            _word(field), "in" if tree.data == "among" else "contains", values, bool(sign)
        )
    if sign in ("=", "==", "!=", "<>"):
        return Condition(_word(field), "in", values, negated=sign in ("!=", "<>"))
    return Condition(_word(field), str(sign), values)


def _word(token: Token) -> Word:
    text, is_quoted = str(token), token.type == "QUOTED"
    if is_quoted:
        text = text[1:-1].replace(text[0] * 2, text[0])
    return Word(text, is_quoted, token.start_pos or 0, token.end_pos or 0)


def _explained(error: UnexpectedToken | UnexpectedCharacters, text: str) -> FilterError:
    if isinstance(error, UnexpectedCharacters):
        start = error.pos_in_stream or 0
        if error.char in "\"'“":
            return FilterError("This quote is never closed.", Word("", False, start, len(text)))
        advice = "Use `not` or `!=`." if error.char == "!" else "Put names that have it in quotes."
        return FilterError(
            f"`{error.char}` has no meaning here. {advice}", Word("", False, start, start + 1)
        )
    accepts = error.accepts
    if "WORD" in accepts:
        wanted = "a condition, such as `class = car`" if "_NOT" in accepts else "a value"
    elif "OPERATOR" in accepts:
        wanted = "a comparison, such as `=`, `<`, `in` or `contains`"
    elif "LPAR" in accepts:
        wanted = "a list, such as `(car, bus)`" if "LSQB" in accepts else "`(`"
    elif "_IN" in accepts:
        wanted = "`in` or `contains`"
    elif "COMMA" in accepts:
        wanted = "a comma or a closing bracket"
    else:
        wanted = "`and`, `or` or `)`" if "RPAR" in accepts else "`and` or `or`"
    if error.token.type == "$END":
        end = len(text.rstrip())
        return FilterError(
            f"The filter ends too soon. Add {wanted}.", Word("", False, end - 1, end)
        )
    advice = " A name with spaces needs quotes." if error.token.type == "WORD" else ""
    return FilterError(f"Expected {wanted}, not `{error.token[:40]}`.{advice}", _word(error.token))
