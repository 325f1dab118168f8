"""Checks what a method returned, and makes a row of it for each estimand.

This runs once for each of millions of fits, so it works on Python's floats.
"""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from simstudy.contracts import Columns, Facts
from simstudy.errors import suggest

FIELDS = ("estimate", "se", "df", "lower", "upper", "p_value")
_FIELDS = frozenset(FIELDS)


class Estimand(NamedTuple):
    name: str
    truth: float
    null: float


def as_dict(value: Any) -> dict[Any, Any] | None:
    """The entries of a mapping, named tuple, dataclass, Series or DataFrame; otherwise None."""
    if type(value) is dict:
        return value
    if isinstance(value, float):
        return None
    if hasattr(value, "_asdict"):
        return dict(value._asdict())
    if hasattr(value, "columns") and hasattr(value, "to_dict"):
        return dict(value.to_dict("index"))
    if hasattr(value, "items"):
        items = list(value.items())
        if len(entries := dict(items)) < len(items):
            raise ValueError(f"a name occurs twice among {[name for name, _ in items]}")
        return entries
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return None


def as_number(value: Any, what: str) -> float:
    """A real number, or an array of one, as a float that is not NaN."""
    if not isinstance(value, (float, int)):
        array = np.asanyarray(value)
        if array.size != 1 or array.dtype.kind not in "biuf":
            raise ValueError(f"{what} must be one real number, but is {_describe(value)}")
        value = math.nan if np.ma.is_masked(array) else array.item()
    if value != value:
        raise ValueError(f"{what} is NaN")
    return float(value)


def _describe(value: Any) -> str:
    """Its type and not its digits, so that fits which fail alike have one message."""
    if isinstance(value, np.ndarray):
        return f"an array of {value.dtype} with shape {value.shape}"
    return "None" if value is None else f"of type {type(value).__name__}"


@lru_cache(maxsize=4096)
def _t_quantile(df: float, probability: float) -> float:
    from scipy.special import stdtrit  # Only methods that give `df` pay for this import.

    return float(stdtrit(df, probability))


class ResultScorer:
    nbytes = 0

    def __init__(self, estimands: Mapping[Any, Estimand], level: float) -> None:
        self._estimands = estimands
        self._probability = (1 + level) / 2
        self._z = NormalDist().inv_cdf(self._probability)

    def facts(self) -> Facts:
        return Facts({})

    def prepare(self) -> None:
        """There are no test points to draw."""

    def score(self, estimates: Sequence[Any]) -> list[Columns | Exception]:
        scores: list[Columns | Exception] = []
        for result in estimates:
            try:
                scores.append(self._rows(result))
            except ValueError as error:
                scores.append(error)
        return scores

    def _rows(self, result: Any) -> Columns:
        estimands, entries = self._estimands, as_dict(result)
        if len(estimands) == 1:
            [(key, only)] = estimands.items()
            if entries is None or _holds_fields(entries, key):
                return {only.name: self._row(only, result)}
        if entries is None:
            raise ValueError(
                f"a result must map estimands ({', '.join(map(str, estimands))}) to their "
                f"results, but is {_describe(result)}"
            )
        if not entries:
            raise ValueError("the result is empty")
        rows = {}
        for key, part in entries.items():
            if (estimand := estimands.get(key)) is None:
                raise ValueError(f"unknown estimand {key!r}; {self._hint(key)}")
            try:
                rows[estimand.name] = self._row(estimand, part)
            except ValueError as error:
                raise ValueError(f"estimand '{estimand.name}': {error}") from None
        return rows

    def _hint(self, key: Any) -> str:
        if key in _FIELDS:
            first = next(iter(self._estimands))
            return f"put each field under its estimand, as in {{{first!r}: {{'estimate': ...}}}}"
        fields = FIELDS if len(self._estimands) == 1 else ()
        return suggest(key, [*map(str, self._estimands), *fields])

    def _row(self, estimand: Estimand, result: Any) -> Columns:
        fields = as_dict(result)
        row = {"truth": estimand.truth, "null": estimand.null}
        if fields is None:
            if isinstance(result, (tuple, list)):
                raise ValueError(
                    f"a result must be one number, or name its fields ({', '.join(FIELDS)}), but "
                    f"is {_describe(result)}"
                )
            fields = {"estimate": result}
        for field, value in fields.items():
            if field not in _FIELDS:
                raise ValueError(f"unknown field {field!r}; {suggest(field, FIELDS)}")
            if isinstance(value, float) and value == value:
                row[field] = float(value)
            elif value is not None:
                row[field] = as_number(value, field)

        estimate, se, df = row.get("estimate"), row.get("se"), row.get("df", math.inf)
        if estimate is None:
            raise ValueError("the result has no estimate")
        if math.isinf(estimate):
            raise ValueError("estimate is infinite")
        if se is not None and not 0 <= se < math.inf:
            raise ValueError("se is negative" if se < 0 else "se is infinite")
        if df <= 0:
            raise ValueError("df is not positive")
        if not 0 <= row.get("p_value", 0) <= 1:
            raise ValueError("p_value is outside [0, 1]")
        if "lower" in row or "upper" in row:
            if "lower" not in row or "upper" not in row:
                raise ValueError("give both lower and upper; a one-sided interval has -inf or inf")
            if row["lower"] > row["upper"]:
                raise ValueError("lower is above upper")
        elif se is not None:
            half = se * (self._z if df == math.inf else _t_quantile(df, self._probability))
            row["lower"], row["upper"] = estimate - half, estimate + half
        error = estimate - estimand.truth
        row["test_error"] = error * error
        return row


def _holds_fields(entries: Mapping[Any, Any], key: Any) -> bool:
    """Whether a result leaves out the name of the only estimand, which may be a field's too."""
    if key in entries:
        return key in _FIELDS and len(entries) > 1
    return not _FIELDS.isdisjoint(entries)
