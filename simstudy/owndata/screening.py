"""Finds columns of numbers that have no place in a joint density."""

import re
from collections.abc import Sequence

import numpy as np

from simstudy.contracts import Array

ROWS = 5000
"""As many rows as are searched for relations between columns."""
_LABEL = re.compile(r"(?i:(.*[\W_])?(id|idx)|row|unnamed: 0)|.*[a-z](ID|Id)")


def unfit_columns(x: Array, names: Sequence[str]) -> dict[int, str]:
    """The columns to leave out, each with the reason. At least one column stays."""
    reasons = {j: "labels the rows" for j, name in enumerate(names) if _labels(x[:, j], name)}
    if len(reasons) == len(names):
        return {}
    if len(x) > ROWS:  # by value, so that the order of the rows decides nothing
        x = x[np.argsort(x.sum(axis=1))[:: 1 + len(x) // ROWS]]
    kept: list[int] = []
    for j in range(len(names)):
        if j in reasons or not 0 < np.ptp(x[:, j]) < 1e150:
            continue
        if sources := _determined_by(x[:, kept], x[:, j]):
            reasons[j] = "follows from " + ", ".join(f"'{names[kept[k]]}'" for k in sources)
        else:
            kept.append(j)
    return reasons


def _labels(column: Array, name: str) -> bool:
    """Whole numbers that are called an ID, or too dense to be all distinct by chance."""
    n = len(column)
    if (column != column.round()).any():
        return False
    dense = np.ptp(column) < (2 * n if n >= 40 else n)
    return bool(_LABEL.fullmatch(name) or (dense and len(np.unique(column)) == n))


def _determined_by(x: Array, y: Array) -> list[int]:
    """The columns of x of which y is a linear function up to rounding, or a monotone one."""
    n, k = x.shape
    if not k or n < k + 9:
        return []
    both = np.column_stack([x, y])
    both = (both - both.mean(axis=0)) / both.std(axis=0)
    gaps = np.diff(np.sort(both, axis=0), axis=0)
    steps = np.where(gaps > 1e-9, gaps, np.inf).min(axis=0)
    slopes = np.linalg.lstsq(both[:, :-1], both[:, -1])[0]
    residuals = both[:, -1] - both[:, :-1] @ slopes
    # Rounding to a step has the variance step^2 / 12.
    rounding = np.square(np.r_[slopes, 1] * steps).sum() / 12
    if residuals @ residuals / (n - k - 1) < np.clip(1.5 * rounding, 1e-10, 0.01):
        return np.flatnonzero(abs(slopes) > 0.02 * abs(slopes).max()).tolist()
    if len(np.unique(y)) < 30:
        return []
    rises = np.diff(y[np.argsort(x, axis=0)], axis=0)
    return np.flatnonzero((rises >= 0).all(axis=0) | (rises <= 0).all(axis=0))[:1].tolist()
