"""What `labelwright.yaml` can say of reading pages, and of the rules that box fields on them."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from labelwright.core.sections import AnyCase, Listed, Section

Side = Annotated[Literal["right", "below", "left", "above"], AnyCase]
DateForm = Annotated[Literal["full", "likely", "partial", "possible"], AnyCase]
# How often each kind of rule is taken to be right, until its `score` or people say otherwise.
_USUAL_SCORES = {"known": 0.95, "pattern": 0.9, "dates": 0.9, "python": 0.9, "anchor": 0.6}
_ONLY_WITH = {"side": "anchor", "reach": "anchor", "column": "known", "key": "known"}


def _compiles(pattern: str) -> str:
    import regex

    if "\b" in pattern:
        raise ValueError("has \\b in double quotes, which YAML reads as a backspace. Use 'single'")
    try:
        compiled = regex.compile(pattern)
    except (regex.error, OverflowError) as error:
        raise ValueError(
            f"is not a regular expression: {error}, in '{pattern}'. Put \\ before a bracket or "
            "other sign that is meant as it stands"
        ) from error
    if compiled.fullmatch(""):
        raise ValueError(f"'{pattern}' matches empty text. Make some part of it required")
    return pattern


Pattern = Annotated[str, AfterValidator(_compiles)]


class OcrSettings(Section):
    """The `ocr` section of the settings: how pages are read."""

    text_layer: bool = True
    """Take a PDF's own text where it is usable, and OCR only the rest of the page."""
    detector: str | None = None
    recogniser: str | None = None
    """PaddleOCR models as ONNX files, in place of those that come with RapidOCR."""
    margin: float = Field(default=0.15, ge=0, le=1)
    """Added around the ink on each side, in text heights."""
    unclear: float = Field(default=0.8, ge=0, le=1)
    """A field with a character read less surely than this is left unresolved."""
    unreadable: float = Field(default=0.35, ge=0, le=1)
    """A page is unknown, and no background, when more than this share of its writing is unread."""


class RegionRule(Section):
    """One entry of `regions` in the settings: a rule that boxes a field on a page."""

    name: str | None = None
    label: str
    score: float | None = Field(default=None, gt=0, lt=1)
    family: str | None = None
    """By default the OCR pass, so that rules which read the same text count as one."""

    pattern: Pattern | None = None
    dates: Annotated[tuple[DateForm, ...], Listed] | None = Field(default=None, min_length=1)
    known: str | None = None
    """A table with a row for each file: `key` names the file, and `column` holds the value."""
    python: str | None = None
    anchor: Pattern | None = None
    """Alone, it takes the words beside its own. With one of the above, it limits that to them."""

    side: Annotated[tuple[Side, ...], Listed] = Field(default=("right", "below"), min_length=1)
    reach: float = Field(default=12, gt=0)
    """The widest gap beside the anchor, in text heights. Above and below, a quarter of it."""
    column: str | None = None
    key: str | None = None
    against: bool = False
    """What it finds is not of the class."""
    hint: bool = False
    """It boxes nothing: where it finds anything, the page has the field somewhere."""

    @property
    def kind(self) -> str:
        """How it finds a field: `known`, `pattern`, `dates`, `python`, `anchor` or `hint`."""
        return "hint" if self.hint else next(k for k in _USUAL_SCORES if getattr(self, k))

    @property
    def trust(self) -> float:
        """How often it is taken to be right: its `score`, or what is usual for its kind."""
        return self.score or _USUAL_SCORES.get(self.kind, 0.9)

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        finders = [kind for kind in _USUAL_SCORES if kind != "anchor" and getattr(self, kind)]
        if len(finders) > 1:
            raise ValueError(f"has both `{finders[0]}` and `{finders[1]}`. Make them two rules")
        if not (finders or self.anchor or self.hint):
            raise ValueError("needs one of: pattern, dates, anchor, known, python, hint")
        if not (self.name or self.python):
            raise ValueError("needs a `name`")
        if self.hint and self.against:
            raise ValueError("cannot be both `hint` and `against`")
        for setting, needed in _ONLY_WITH.items():
            if setting in self.model_fields_set and not getattr(self, needed):
                raise ValueError(f"has `{setting}`, which goes with `{needed}`")
        return self
