"""What `labelwright.yaml` can say of a source that classifies rows, and the `rule` decorator."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Self, overload

from pydantic import BeforeValidator, Field, JsonValue, model_validator

from labelwright.core.errors import listed
from labelwright.core.sections import Listed, Section, Share

_ENDPOINT_ONLY = (
    *("key_env", "timeout", "retries", "concurrency", "requests_per_minute", "request", "crop"),
    *("max_requests", "max_spend", "input_price", "output_price"),
)
# Each kind of source is named by one setting, and takes these others.
_KINDS = {
    "keywords": ("label", "column", "exhaustive"),
    "regex": ("label", "column", "exhaustive"),
    "lookup": ("label", "column", "exhaustive"),
    "python": ("exhaustive",),
    "classifier": ("column", "map", "min_score"),
    "language_model": ("prompt", "endpoint", "orders", "max_tokens", *_ENDPOINT_ONLY),
    "zero_shot": ("column", "sample"),
    "features": ("column",),
    "propagate": ("column", "backbone", "adapt", "neighbours", "temperature", "min_score"),
}
Names = Annotated[tuple[str, ...], Listed]
PROPAGATION, ZERO_SHOT = "propagation", "zero_shot"


def _yes_is_auto(value: object) -> object:
    return "auto" if str(value).lower() in ("true", "yes", "on") else value


class SourceSettings(Section):
    """One entry of `sources` in the settings: a rule or model that classifies rows."""

    name: str | None = None
    family: str | None = None
    """Sources of one family are counted as one."""

    keywords: Names | None = Field(default=None, min_length=1)
    regex: str | None = Field(default=None, min_length=1)
    lookup: dict[str, str] | tuple[str, ...] | str | None = None
    """Values with their classes, values that all get `label`, or a table of either."""
    python: str | None = None
    classifier: str | None = None
    language_model: str | None = None
    zero_shot: str | None = None
    """A SigLIP, entailment or sentence-embedding model, which reads the classes' names."""
    features: Names | None = Field(default=None, min_length=1)
    """Casts no vote: it lets the label model weigh what the votes say of similar rows."""
    propagate: Annotated[Names | None, BeforeValidator(_yes_is_auto)] = Field(
        default=None, min_length=1
    )
    """The kinds of features by which people's labels spread to similar rows, or `auto`."""

    label: str | None = None
    exhaustive: bool = False
    """For multi-label rows: its class is absent where it doesn't fire, and no source votes."""
    column: Names | None = None
    map: dict[str, str] = Field(default_factory=dict)
    min_score: Share = 0
    sample: int | None = Field(default=None, ge=20)
    """How many rows an entailment model is asked about. A student does the rest."""

    backbone: str | None = None
    adapt: bool = False
    neighbours: int | None = Field(default=None, ge=1, le=200)
    temperature: float | None = Field(default=None, gt=0)

    prompt: str | None = None
    orders: int = Field(default=2, ge=1)
    max_tokens: int | None = Field(default=None, ge=1)
    endpoint: str | None = None
    key_env: str | None = None
    crop: Names | None = Field(default=None, min_length=4, max_length=4)
    request: dict[str, JsonValue] = Field(default_factory=dict)
    timeout: float = Field(default=60, gt=0)
    retries: int = Field(default=4, ge=0)
    concurrency: int = Field(default=4, ge=1, le=256)
    requests_per_minute: float | None = Field(default=None, gt=0)
    max_requests: int | None = Field(default=None, ge=0)
    max_spend: float | None = Field(default=None, ge=0)
    input_price: float | None = Field(default=None, ge=0)
    output_price: float | None = Field(default=None, ge=0)

    @property
    def kind(self) -> str:
        """The setting that makes it what it is, such as `keywords` or `classifier`."""
        return next(kind for kind in _KINDS if kind in self.model_fields_set)

    @property
    def title(self) -> str:
        """The name that its votes are stored and shown under."""
        return self.name or (PROPAGATION if self.propagate else str(getattr(self, self.kind)))

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        given = self.model_fields_set
        if len(given & set(_KINDS)) != 1:
            raise ValueError(f"needs exactly one of: {listed(_KINDS)}")
        if stray := given - {"name", "family", self.kind, *_KINDS[self.kind]}:
            raise ValueError(f"is a `{self.kind}` source, which takes no `{min(stray)}`")
        if self.kind in ("keywords", "regex", "lookup") and not self.name:
            raise ValueError("needs a `name`")
        is_one_class = isinstance(self.lookup, tuple) or (self.lookup and self.exhaustive)
        if not self.label and (self.keywords or self.regex or is_one_class):
            raise ValueError("needs a `label`: the class that it votes for")
        if not self.endpoint and (remote := given & set(_ENDPOINT_ONLY)):
            raise ValueError(f"has `{min(remote)}`, which needs an `endpoint`")
        if self.key_env and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", self.key_env):
            raise ValueError("has a `key_env` that is not a variable's name, such as MY_API_KEY")
        if fixed := {"messages", "stream", "n", "max_tokens", "max_completion_tokens"} & {
            *self.request
        }:
            raise ValueError(f"may not set `{min(fixed)}` under `request`")
        if self.max_spend is not None and None in (self.input_price, self.output_price):
            raise ValueError("has `max_spend`, which needs `input_price` and `output_price`")
        return self


@dataclass(frozen=True)
class Rule:
    """A function from a row to a class name, or to None where it has no opinion.

    For multi-label rows it may give `"not cat"`, a list, or a dict of classes to True or False.
    """

    function: Callable[[Any], object]
    name: str
    family: str | None = None
    version: str | None = None

    def __call__(self, row: Any) -> object:
        """The rule's vote on a row."""
        return self.function(row)


@overload
def rule(function: Callable[[Any], object], /) -> Rule: ...
@overload
def rule(
    *, name: str | None = None, family: str | None = None, version: str | None = None
) -> Callable[[Callable[[Any], object]], Rule]: ...
def rule(
    function: Callable[[Any], object] | None = None,
    /,
    *,
    name: str | None = None,
    family: str | None = None,
    version: str | None = None,
) -> Rule | Callable[[Callable[[Any], object]], Rule]:
    """Mark a function as a rule. It reads a row's columns as `row.text` or `row["unit price"]`.

    Its votes are cached until its code, or a value or file that it names, changes. Change
    `version` when something else that it relies on does, such as a database.
    """

    def mark(function: Callable[[Any], object]) -> Rule:
        own_name = getattr(function, "__name__", type(function).__name__)
        return Rule(function, name or own_name, family, version)

    return mark if function is None else mark(function)
