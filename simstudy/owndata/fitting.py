"""From a table of data to a model, and to its held-out likelihood."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from simstudy.contracts import Array
from simstudy.densities.methods.kernel_estimate import KernelEstimate
from simstudy.errors import InputError
from simstudy.networks.ensemble import Average, Member
from simstudy.owndata.methods import Choice
from simstudy.owndata.model import Model
from simstudy.owndata.support import Support
from simstudy.owndata.table import Table, match_column

FEWEST_ROWS = 10
MAX_COLUMNS = 100
LARGEST = 1e150


class FitError(RuntimeError):
    """The data were acceptable, but the method found no density."""


@dataclass(frozen=True)
class HeldOut:
    """Log densities at rows that the model did not see."""

    logs: Array

    def __str__(self) -> str:
        finite = self.logs[np.isfinite(self.logs)]
        rows, zeros = len(self.logs), len(self.logs) - len(finite)
        mean = f"{finite.mean():.4f}" if len(finite) else ""
        if not zeros:
            error = finite.std(ddof=1) / math.sqrt(rows)
            return f"{mean} per row (standard error {error:.4f}, {rows} rows)"
        others = f"; the others average {mean}" if mean else ""
        return f"-inf, as {zeros} of {rows} rows have density 0{others}"


class Problem:
    """Data that a density can be fitted to, in an order that depends only on the seed."""

    def __init__(
        self, table: Table, bounds: Mapping[str | None, tuple[float, float]], seed: int = 0
    ) -> None:
        """`bounds` maps a column's name, or None for all others, to its least and largest value."""
        _check_shape(table)
        _check_spread(table.values, table.names)
        self.names, self.seed = table.names, seed
        self.bounds = _checked_bounds(table, bounds)
        # Sorted data would mislead SD's split and the held-out rows.
        ordered = table.values[np.lexsort(table.values.T)]
        self.x = np.random.default_rng([seed, 0]).permutation(ordered)
        self.steps = np.array([_rounding_step(column) for column in self.x.T])

    def notes(self) -> list[str]:
        notes = []
        for name, column, step in zip(self.names, self.x.T, self.steps, strict=True):
            low, high = np.quantile(column, [0.05, 0.95])
            if step > 1e-4 * np.ptp(column):
                notes.append(f"column '{name}' has ties; taken as rounded to steps of {step:.4g}")
            values, counts = np.unique(column, return_counts=True)
            if counts.max() > max(5, 0.05 * len(column)) and step < 1e-3 * np.ptp(column):
                notes.append(
                    f"{counts.max()} rows of column '{name}' are exactly "
                    f"{values[counts.argmax()]:g}; such an atom has no density, and inflates the "
                    "likelihood"
                )
            if high - low < 0.05 * np.ptp(column):
                notes.append(
                    f"90% of column '{name}' lies in under 5% of its range, which blurs the "
                    "estimate; look for outliers, or fit its logarithm"
                )
        return notes

    def fit(self, choice: Choice) -> Model:
        return self._fit(choice, self.x)

    def held_out(self, choice: Choice, share: float) -> HeldOut:
        """Fit without a share of the rows, which play no part in the support either."""
        held = max(2, round(share * len(self.x)))
        try:
            _check_spread(self.x[held:], self.names)
        except InputError as error:
            raise InputError(f"without the held-out rows, {error}, or give --holdout 0") from None
        return HeldOut(self._fit(choice, self.x[held:]).log_pdf(self.x[:held]))

    def _fit(self, choice: Choice, x: Array) -> Model:
        rng = np.random.default_rng([self.seed, 1])
        x = self._unround(x, rng)
        support = Support.around(x, self.bounds)
        # Rounded, so that a change of units gives the estimator the very same numbers.
        u = np.round(support.to_cube(x)[0] * 2**30) / 2**30
        try:
            estimate = choice.method.fit(u, rng)
        except ValueError as error:
            raise InputError(f"{choice.name}: {error}") from error
        except (ArithmeticError, RuntimeError) as error:
            raise FitError(f"{choice.name}: {error}") from error
        mass = _mass_in_cube(estimate, x.shape[1])
        if not 0 < mass < math.inf:
            raise FitError(
                f"{choice.name} gave an estimate that is nowhere positive; try another --method"
            )
        return Model(self.names, support, choice, estimate, mass)

    def _unround(self, x: Array, rng: Generator) -> Array:
        """Spread tied values over their rounding interval; spikes on them would win otherwise."""
        low = np.maximum(x - self.steps / 2, self.bounds[0])
        high = np.minimum(x + self.steps / 2, self.bounds[1])
        return low + (high - low) * rng.random(x.shape)


def _rounding_step(column: Array) -> float:
    """The least gap between a column's values if some of them are tied, and otherwise 0."""
    gaps = np.diff(np.sort(column))
    distinct = gaps > 1e-12 * np.ptp(column)
    return 0.0 if distinct.all() else float(gaps[distinct].min())


def _mass_in_cube(estimate: object, dimension: int) -> float:
    """The integral of an estimate's positive part, which is 1 for all but the paper's methods."""
    if isinstance(estimate, KernelEstimate) and estimate.kernel.order < 2:
        centres = estimate.data[:20_000]  # in random order, and enough for 0.5%
        return float(
            estimate.kernel.mass_in_box(centres, np.array([0, 1]), estimate.bandwidth).mean()
        )
    if isinstance(estimate, KernelEstimate | Member | Average):
        from scipy.stats import qmc

        points = qmc.Sobol(dimension, seed=0).random_base2(17)
        return float(np.maximum(estimate.pdf(points), 0).mean(dtype=np.float64))
    return 1.0


def _check_shape(table: Table) -> None:
    rows, columns = table.values.shape
    if columns > MAX_COLUMNS:
        raise InputError(
            f"{columns} columns are more than the limit of {MAX_COLUMNS}; choose with --columns"
        )
    if rows < FEWEST_ROWS:
        raise InputError(f"too few rows: there are {rows}, and a fit needs at least {FEWEST_ROWS}")


def _check_spread(x: Array, names: list[str]) -> None:
    size = abs(x).max(axis=0)
    for name in np.array(names)[(size > LARGEST) | ((size > 0) & (size < 1 / LARGEST))]:
        raise InputError(f"column '{name}' is of a size outside 1e-150 to 1e150; change its unit")
    constant = [f"'{name}'" for name in np.array(names)[np.ptp(x, axis=0) <= 1e-14 * size]]
    if constant:
        raise InputError(
            f"the column(s) {', '.join(constant)} are constant, and so have no density; "
            "choose the others with --columns"
        )


def _checked_bounds(table: Table, given: Mapping[str | None, tuple[float, float]]) -> Array:
    bounds = np.tile(given.get(None, (-np.inf, np.inf)), (len(table.names), 1)).astype(float).T
    for name, pair in given.items():
        if name is not None:
            bounds[:, match_column(name, table.names)] = pair
    for row, j in np.argwhere((table.values < bounds[0]) | (table.values > bounds[1])):
        raise InputError(
            f"column '{table.names[j]}' has {table.values[row, j]} on line {table.lines[row]}, "
            f"outside its bounds {bounds[0, j]:g}:{bounds[1, j]:g}"
        )
    return bounds
