"""From rows of data to a model, and to the likelihood of rows that it did not see."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from simstudy.contracts import Array
from simstudy.errors import InputError
from simstudy.owndata.methods import NamedMethod
from simstudy.owndata.model import Model
from simstudy.owndata.table import match_column
from simstudy.owndata.ties import Ties, is_atom, without_copies

LARGEST = 1e150
ENOUGH_ROWS = 20_000
"""Cross-validation ends with the fold that brings the held-out rows to this many."""


class FitError(RuntimeError):
    """The data were acceptable, but the method found no density."""


@dataclass(frozen=True)
class HeldOut:
    """Log densities at held-out rows, or differences of them, and how often each row counts."""

    logs: Array
    counts: Array

    @property
    def mean(self) -> float:
        return float(np.average(self.logs, weights=self.counts))

    @property
    def standard_error(self) -> float:
        if not math.isfinite(self.mean):
            return math.nan
        terms = (self.logs - self.mean) * self.counts / self.counts.mean()
        return float(terms.std(ddof=1) / math.sqrt(len(terms)))

    def __sub__(self, other: "HeldOut") -> "HeldOut":
        with np.errstate(invalid="ignore"):
            return HeldOut(self.logs - other.logs, self.counts)


class Observations:
    """Rows made fit for a density, in an order that depends only on the seed.

    Rounded values are spread over their intervals. The copies of a row stay equal and adjacent, so
    that they fall on one side of every split.
    """

    def __init__(
        self, x: Array, names: Sequence[str], bounds: Array, seed: int, lines: Array | None = None
    ) -> None:
        """`bounds` (2, d) is infinite where there is none. `lines` says where each row stood."""
        _check_spread(x, names)
        for row, j in np.argwhere((x < bounds[0]) | (x > bounds[1])):
            where = f"in row {row}" if lines is None else f"on line {lines[row]}"
            raise InputError(
                f"column '{names[j]}' has {x[row, j]} {where}, "
                f"outside its bounds {bounds[0, j]:g}:{bounds[1, j]:g}"
            )
        self.names, self.seed = list(names), seed
        rows, counts = without_copies(x)
        self.copies = len(x) - len(rows)
        self.ties = [Ties.of(column) for column in rows.T]
        counted = [
            [*map(ties.counts_from, ends)] for ties, ends in zip(self.ties, bounds.T, strict=True)
        ]
        # A count at a bound owns a whole step, as every other count does.
        self.overhang = np.transpose(counted) * [ties.step / 2 for ties in self.ties]
        self.box = bounds + [[-1], [1]] * self.overhang
        rng = np.random.default_rng([seed, 0])
        order = rng.permutation(len(rows))
        columns = zip(self.ties, rows.T, self.box.T, strict=True)
        self.rows = np.column_stack([ties.spread(y, ends, rng) for ties, y, ends in columns])[order]
        self.counts = counts[order]

    def notes(self) -> Iterator[str]:
        if self.copies:
            yield f"{self.copies} row(s) are copies of others; a row is held out with its copies"
        for name, ties, overhang in zip(self.names, self.ties, self.overhang.T, strict=True):
            step, span = max(ties.step, ties.heaps[1]), np.ptp(ties.values)
            if overhang.any():
                yield (
                    f"column '{name}' counts in steps of {ties.step:.4g} from a bound, so its "
                    "support reaches half a step beyond"
                )
            elif ties.heaps[1]:
                yield f"column '{name}' has heaps; taken as partly rounded to steps of {step:.4g}"
            elif step > 1e-4 * span and ties.counts.mean() > 1.1 and np.median(ties.counts) > 1:
                yield f"column '{name}' has ties; taken as rounded to steps of {step:.4g}"
            top = ties.counts.argmax()
            if is_atom(ties.counts)[top] and step < 2e-3 * span:
                yield (
                    f"{ties.counts[top]} rows of column '{name}' are exactly "
                    f"{ties.values[top]:g}; such an atom has no density, and inflates the score"
                )

    def fit(self, choice: NamedMethod) -> Model:
        estimate = self._estimate(choice, np.ones(len(self.rows), bool))
        return Model(self.names, choice, estimate, self.box, self.overhang)

    def held_out(self, choice: NamedMethod, share: float, every_fold: bool = False) -> HeldOut:
        """Score a share of the rows, or each such share in turn, by a fit to the others."""
        n = len(self.rows)
        folds = np.array_split(np.arange(n), min(round(1 / share), n))
        logs: list[Array] = []
        for fold in folds if every_fold else [np.arange(max(2, round(share * n)))]:
            kept = ~np.isin(np.arange(n), fold)
            logs.append(self._estimate(choice, kept).log_pdf(self.rows[fold]))
            if fold[-1] + 1 >= ENOUGH_ROWS:
                break
        scored = np.concatenate(logs)
        return HeldOut(scored, self.counts[: len(scored)])

    def _estimate(self, choice: NamedMethod, kept: Array) -> Any:
        x = np.repeat(self.rows[kept], self.counts[kept], axis=0)
        try:
            method = choice.method.with_support(self.box)
            return method.fit_density(x, np.random.default_rng([self.seed, 1]))
        except ValueError as error:
            raise InputError(f"{choice.name}: {error}") from error
        except (ArithmeticError, RuntimeError) as error:
            raise FitError(f"{choice.name}: {error}") from error


def bounds_box(given: Mapping[str | None, tuple[float, float]], names: Sequence[str]) -> Array:
    """Bounds (2, d) from pairs by column name, with None for all other columns."""
    box = np.tile(given.get(None, (-np.inf, np.inf)), (len(names), 1)).astype(float).T
    for name, pair in given.items():
        if name is not None:
            box[:, names.index(name) if name in names else match_column(name, names)] = pair
    for name in np.array(names)[~(box[0] < box[1])]:
        raise InputError(f"the lower bound of column '{name}' must be less than the upper")
    return box


def _check_spread(x: Array, names: Sequence[str]) -> None:
    size = abs(x).max(axis=0)
    for name in np.array(names)[(size > LARGEST) | ((size > 0) & (size < 1 / LARGEST))]:
        raise InputError(f"column '{name}' is of a size outside 1e-150 to 1e150; change its unit")
    constant = [f"'{name}'" for name in np.array(names)[np.ptp(x, axis=0) <= 1e-14 * size]]
    if constant:
        raise InputError(
            f"the column(s) {', '.join(constant)} are constant, and so have no density; "
            "fit the others alone"
        )
