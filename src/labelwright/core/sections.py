"""What every part of `labelwright.yaml` is built from."""

from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field


def _lower_case(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _comma_separated(value: object) -> object:
    if not isinstance(value, str):
        return value
    return [part.strip() for part in value.split(",") if part.strip()]


AnyCase = BeforeValidator(_lower_case)
Listed = BeforeValidator(_comma_separated)
Share = Annotated[float, Field(ge=0, le=1)]


class Section(BaseModel):
    """The base class of the settings' sections: frozen, and refusing unknown keys."""

    # Validators are built on first use, since most commands need few of them.
    model_config = ConfigDict(
        frozen=True, extra="forbid", coerce_numbers_to_str=True, defer_build=True
    )
