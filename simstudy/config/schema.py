"""The keys of a config and of its entries, with their types and limits."""

import math
import re
from collections.abc import Collection, Iterable
from typing import Annotated, Any, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from simstudy import kinds
from simstudy.columns import FORMULA
from simstudy.errors import ConfigError, suggest

MAX_FITS = 100_000_000
MAX_ENTRIES = 10_000
MAX_CELLS = 200_000
MAX_DIMENSION = 100_000
MAX_POINTS = 10**10

_Model = TypeVar("_Model", bound=BaseModel)


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number, not true or false")
    if isinstance(value, str) and "," in value:
        raise ValueError(
            f"'{value}' is no number; write a list as [200, 1000], and 25,000 as 25000"
        )
    return value


def _distinct(values: list[int]) -> list[int]:
    if 0 in values:
        raise ValueError("0 is too small")
    if len(set(values)) < len(values):
        raise ValueError("a value is listed twice; use `replicates` to repeat a setting")
    return values


def as_label(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise ValueError("should be text; put it in quotes")
    label = re.sub(r"[^\S\n]", " ", str(value).strip())  # a no-break space is a space
    if not 0 < len(label) <= 200 or not label.isprintable():
        raise ValueError("should be one line of 1 to 200 characters")
    if label.startswith(FORMULA):
        raise ValueError(f"'{label}' starts with {label[0]}, so a spreadsheet would run it")
    return label


def _mapping(value: Any) -> Any:
    return {} if value is None else value


_OneOrMany = BeforeValidator(_listed)
Whole = Annotated[int, BeforeValidator(_number), Field(ge=0)]
Seconds = Annotated[float, BeforeValidator(_number), Field(gt=0, le=10**8)]
Dimensions = Annotated[
    list[Annotated[Whole, Field(le=MAX_DIMENSION)]],
    Field(min_length=1),
    _OneOrMany,
    AfterValidator(_distinct),
]
Sizes = Annotated[
    list[Annotated[Whole, Field(le=MAX_POINTS)]],
    Field(min_length=1),
    _OneOrMany,
    AfterValidator(_distinct),
]
_Items = Annotated[list[Any], Field(min_length=1), _OneOrMany]
Keywords = Annotated[dict[str, Any], BeforeValidator(_mapping)]

Inputs = Annotated[list[Annotated[str, Field(min_length=1)]], _OneOrMany]
Count = Annotated[Whole, Field(ge=1)]


class _Keys(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True)


class Precision(_Keys):
    """Replicates until each risk's relative standard error is at most `precision`."""

    precision: Annotated[float, Field(gt=0, lt=1)]
    least: Annotated[Whole, Field(ge=2)] = 10
    most: Annotated[Whole, Field(ge=2)] = 5000

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.least > self.most:
            raise ValueError(f"`least` is above `most`, which is {self.most}")
        return self

    def rounds(self) -> list[int]:
        """The counts at which a setting may stop. They do not depend on the precision."""
        counts = [self.least]
        while counts[-1] < self.most:
            counts.append(min(self.most, math.ceil(1.25 * counts[-1])))
        return counts


class Counts(_Keys):
    """The value of `replicates`, as a count for each sample size."""

    replicates: dict[int, Count]


class ReportSettings(_Keys):
    """What the report leads with."""

    metric: str | None = None
    reference: Annotated[str, BeforeValidator(as_label)] | None = None


class Settings(_Keys):
    """The top level of a config, without the keys that the kind adds, and with its truths."""

    seed: Whole = 0
    kind: Any = None
    targets: _Items
    dimensions: Dimensions | None = None
    sample_sizes: Sizes
    methods: _Items
    replicates: Any = 1
    test_size: Annotated[Whole, Field(ge=2, le=MAX_POINTS)] = 0
    metrics: Annotated[list[Any], _OneOrMany] = []
    report: Keywords = {}
    inputs: Inputs = []
    timeout: Seconds | None = None
    output: Annotated[str, Field(min_length=1)] | None = None


class EntryKeys(BaseModel):
    """A truth or a method in its list. Any other key is one of its options."""

    model_config = ConfigDict(extra="allow", allow_inf_nan=False)

    name: Any
    label: Annotated[str, BeforeValidator(as_label)] | None = None
    dimensions: Dimensions | None = None
    sample_sizes: Sizes | None = None
    timeout: Seconds | None = None
    inputs: Inputs = []
    vary: dict[str, _Items] = {}
    options: Keywords = {}


def validate(model: type[_Model], data: Any) -> _Model:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise explain(error, model.model_fields) from None


def explain(error: ValidationError, keys: Collection[str]) -> ConfigError:
    """Word pydantic's first complaint. A misspelt key comes first, as it causes the missing one."""
    faults = sorted(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
    fault = faults[0]
    path = _keys(fault["loc"])
    if fault["type"] == "extra_forbidden":
        hint = f"; {remedy(fault['loc'][0], keys)}" if len(fault["loc"]) == 1 else ""
        return ConfigError(f"unknown key{hint}", *_keys(fault["loc"][:-1]), str(fault["loc"][-1]))
    if fault["type"] == "missing":
        return ConfigError("this key is required", *path)
    if fault["input"] is None:
        return ConfigError("has no value; give one, or remove the key", *path)
    if fault["type"] in ("value_error", "assertion_error"):
        return ConfigError(fault["msg"].partition(", ")[2], *path)
    branches = (f["msg"] for f in faults if _keys(f["loc"]) == path)
    wanted = " or ".join(list(dict.fromkeys(m.removeprefix("Input ") for m in branches))[:3])
    problem = f"{wanted}; got {fault['input']!r:.80}"
    if "vary" in keys and len(path) == 1 and fault["input"] and isinstance(fault["input"], list):
        problem += f" (a sweep is written vary: {{{path[0]}: [...]}})"
    return ConfigError(problem, *path)


def _keys(location: Iterable[int | str]) -> list[str]:
    """A fault's location without list positions, and without the types that a union has tried."""
    words = [part for part in location if isinstance(part, str) and part.isidentifier()]
    return [word for word in words if word not in ("int", "float", "str", "bool")]


def remedy(key: object, keys: Collection[str]) -> str:
    """What to do about an unknown key: it may be misspelt, or belong at another level."""
    is_in_entry = "vary" in keys
    if is_in_entry and any(key in kind.shared for kind in kinds.all_kinds()):
        return "in an entry, give such options directly, beside its name"
    if is_in_entry and key in Settings.model_fields:
        return "it belongs to the whole study, at the top level"
    return suggest(key, keys)
