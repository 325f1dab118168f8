"""Performance measures and their Monte Carlo errors (Morris, White and Crowther 2019, table 6).

Each measure gives its value and each replicate's influence on it. The standard error of the mean
influence is the measure's, and that of the difference of two methods' influences is the paired one.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from simstudy.contracts import Answers, Array, Columns

COLUMNS = (
    *("measure", "value", "value_se", "nominal", "fits", "failed"),
    *("reference", "difference", "difference_se", "pairs"),
)


@dataclass(frozen=True)
class Fits:
    """Some of a method's fits. A column is copied only when it is asked for."""

    columns: Mapping[str, Array]
    level: float
    rows: Array | slice

    def __getitem__(self, column: str) -> Array:
        return self.columns[column][self.rows]

    @property
    def size(self) -> float:
        """The size of a test. Unrounded, 1 - 0.9 would be below a p-value of 0.1."""
        return round(1 - self.level, 12)


class Value(NamedTuple):
    value: float
    influence: Array


def _mean(terms: Array) -> Value:
    return Value(float(terms.mean()), terms)


def _root(square: Value) -> Value:
    root = math.sqrt(square.value)
    return Value(root, square.influence / (2 * root or 1))


def _variance(fits: Fits) -> Value:
    """The influence is the jackknife's, which unlike s / sqrt(2 (R - 1)) assumes no normality."""
    squares = fits["estimate"] - fits["estimate"].mean()
    squares *= squares
    n = np.float64(len(squares))
    variance = float(squares.sum() / (n - 1))
    squares *= n / (n - 2)
    return Value(variance, squares)


def _covers(fits: Fits, point: Array | float) -> Array:
    return (fits["lower"] <= point) & (point <= fits["upper"])


def _rejects(fits: Fits) -> Array:
    p = fits["p_value"]
    return np.where(np.isnan(p), ~_covers(fits, fits["null"]), p <= fits.size)


def _size_if_null(fits: Fits) -> float:
    """A truth that misses its null by rounding alone, as 0.1 + 0.2 does 0.3, is on it."""
    distance = abs(fits["truth"][0] - fits["null"][0])
    return fits.size if distance <= 1e-9 * fits["estimate"].std() else math.nan


@dataclass(frozen=True)
class Measure:
    needs: tuple[str, ...]
    """A fit counts if it has one of these columns."""
    of: Callable[[Fits], Value]
    nominal: Callable[[Fits], float] = lambda fits: math.nan


MEASURES = {
    "bias": Measure(("estimate",), lambda f: _mean(f["estimate"] - f["truth"]), lambda f: 0.0),
    "empirical_se": Measure(("estimate",), lambda f: _root(_variance(f))),
    "model_se": Measure(
        ("se",), lambda f: _root(_mean(f["se"] ** 2)), lambda f: math.sqrt(_variance(f).value)
    ),
    "mse": Measure(("estimate",), lambda f: _mean(f["test_error"])),
    "coverage": Measure(("lower",), lambda f: _mean(_covers(f, f["truth"])), lambda f: f.level),
    "bias_eliminated_coverage": Measure(
        ("lower",), lambda f: _mean(_covers(f, f["estimate"].mean())), lambda f: f.level
    ),
    "interval_length": Measure(("lower",), lambda f: _mean(f["upper"] - f["lower"])),
    "rejection": Measure(("p_value", "lower"), lambda f: _mean(_rejects(f)), _size_if_null),
}


@np.errstate(all="ignore")
def performance(answers: Answers) -> list[Columns]:
    """A row for each measure that the method's results allow."""
    level, rows = answers.settings["level"], []
    all_failed = 0 < answers.failed == answers.replicates
    for name, measure in MEASURES.items():
        usable = _usable(answers.columns, measure)
        row: Columns = {"measure": name, "fits": int(usable.sum())}
        if row["fits"]:
            fits = Fits(answers.columns, level, slice(None) if usable.all() else usable)
            row |= _estimate("value", *measure.of(fits)) | {"nominal": measure.nominal(fits)}
            if pairs := _pairs(answers, measure):
                row |= _difference(*map(measure.of, pairs))
        elif not (all_failed and "estimate" in measure.needs):
            continue
        rows.append(row)
    if pairs := _pairs(answers, MEASURES["empirical_se"]):
        rows.append({"measure": "relative_precision", **_precision(*map(_variance, pairs))})
    return [row | {"failed": answers.failed, "reference": answers.reference_label} for row in rows]


def _usable(columns: Mapping[str, Array], measure: Measure) -> Array:
    return ~np.logical_and.reduce([np.isnan(columns[name]) for name in measure.needs])


def _pairs(answers: Answers, measure: Measure) -> tuple[Fits, Fits] | None:
    """The method's fits and the reference's, on the replicates where both have the measure."""
    own, other, level = answers.columns, answers.reference, answers.settings["level"]
    if other is own or not other:
        return None
    mine, theirs = _usable(own, measure), _usable(other, measure)
    if np.array_equal(own["replicate"], other["replicate"]):
        first = second = np.flatnonzero(mine & theirs)
    else:
        _, first, second = np.intersect1d(
            own["replicate"], other["replicate"], assume_unique=True, return_indices=True
        )
        both = mine[first] & theirs[second]
        first, second = first[both], second[both]
    return (Fits(own, level, first), Fits(other, level, second)) if len(first) else None


def _estimate(column: str, value: float, influence: Array) -> Columns:
    n, se = len(influence), math.nan
    if n > 1:  # A share has the binomial's error, sqrt(p (1 - p) / R).
        se = float(influence.std(ddof=0 if influence.dtype == bool else 1)) / math.sqrt(n)
    return {column: value, f"{column}_se": se}


def _difference(own: Value, other: Value) -> Columns:
    influence = np.subtract(own.influence, other.influence, dtype=float)
    return _estimate("difference", own.value - other.value, influence) | {"pairs": len(influence)}


def _precision(own: Value, other: Value) -> Columns:
    """The gain in precision over the reference, in percent, from the two variances."""
    ratio = np.divide(other.value, own.value)
    influence = 100 * (other.influence - ratio * own.influence) / own.value
    gain = _estimate("value", float(100 * (ratio - 1)), influence)
    return gain | {"nominal": 0.0, "fits": len(influence)}
