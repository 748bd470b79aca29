"""What a job says about one party's data."""

import fractions
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from hansa_common import limits
from hansa_common.job.models import Model, Size
from hansa_common.job.schema import AnyCase, Names, Schema

COORDINATOR = "coordinator"
ColumnType = Literal["number", "category", "date"]


def valid_site_name(name: str) -> str:
    """A name becomes a folder and a certificate's common name, which holds 64 bytes."""
    plain = name[:1].isalnum() and name[-1].isalnum() and all(c.isalnum() or c in " ._-" for c in name)
    if not plain or len(name.encode()) > 64 or name.casefold() == COORDINATOR:
        raise ValueError(
            f'"{name[:80]}" cannot name a site. Use up to 64 letters and digits, with any of " ._-" '
            'between them, and not "coordinator".'
        )
    return name


SiteName = Annotated[str, AfterValidator(valid_site_name)]


class Declared(Schema):
    """What is known of a column without looking at its rows."""

    type: Annotated[ColumnType, AnyCase]
    range: tuple[str, str] | None = None
    levels: Annotated[list[str], Field(max_length=limits.CLASSES)] | None = None
    missing: Names = Field(default_factory=list)

    @classmethod
    def expand(cls, value: Any) -> Any:
        if isinstance(value, str):
            return {"type": value}
        if isinstance(value, dict) and "type" not in value:
            return {"type": "category" if "levels" in value else "number", **value}
        return value

    @model_validator(mode="after")
    def _fits_type(self) -> "Declared":
        if (self.range if self.type == "category" else self.levels) is not None:
            raise ValueError("a category has `levels`, and a number or a date has a `range`.")
        return self


def _factor(value: Any) -> Any:
    if isinstance(value, str) and "/" in value:
        try:
            return float(fractions.Fraction(value.replace(" ", "")))
        except ZeroDivisionError as error:
            raise ValueError("this divides by zero.") from error
    return value


class Transform(Schema):
    """One step that turns stored numbers into a network's input."""

    reshape: Annotated[list[Size], Field(min_length=1, max_length=3)] | None = None
    cast: Literal["uint8", "int32", "int64", "float16", "float32", "float64"] | None = None
    scale: Annotated[float, BeforeValidator(_factor)] | None = None
    shift: float | None = None
    normalise: bool | None = None

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {value.lower().replace("normalize", "normalise"): True} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _one_step(self) -> "Transform":
        if sum(value is not None for _, value in self) != 1:
            raise ValueError("each step is one of reshape, cast, scale, shift and normalise.")
        return self


def _normalises_once(steps: list[Transform]) -> list[Transform]:
    if sum(bool(step.normalise) for step in steps) > 1:
        raise ValueError("normalise appears twice. Keep one.")
    return steps


class Reading(Schema):
    """How to read a file. Each key may stand under a party or, for all of them, at the top of the job."""

    id: Annotated[Names, Field(min_length=1)] | None = None
    drop: Names | None = None
    columns: dict[str, Declared] | None = None
    header: list[str] | None = None
    sheet: str | None = None
    decimal: Literal[".", ","] | None = None
    date_order: Annotated[Literal["dmy", "mdy"], AnyCase] | None = None
    transforms: Annotated[list[Transform], Field(max_length=16), AfterValidator(_normalises_once)] | None = None


class Party(Reading):
    data: str | None = None
    model: Model | None = None

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"data": value} if isinstance(value, str) else value or {}

    @property
    def id_columns(self) -> list[str]:
        return self.id or ["id"]
