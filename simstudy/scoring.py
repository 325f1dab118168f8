"""Scores estimates on test points, block by block, for every kind of study that has them."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import isfinite, isnan, nan, sqrt
from time import process_time
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from simstudy.contracts import Array, Columns, Facts, Kind, Method, Panel, Streams
from simstudy.scikit import ScikitLearnMethod

KEPT_BYTES = 2**28
"""A scorer's blocks beyond this much memory are drawn again at each pass."""
HEAVY = ((0.7, 0.03), (0.5, 0.2))
"""Tail indices, each with the share of a risk that must hang on one replicate's worst points.

Past 0.7 a mean converges too slowly for its standard error to mean much. A lone outlier among
bounded losses gives an index just over 0.5.
"""
TAIL_POINTS = 50
"""The most points that a tail index is estimated from."""

Loss = Callable[[Array, Array], ArrayLike]
"""Maps an estimate's values at n points, and the truth's, to n losses."""


def checked(result: Any, shape: tuple[int, ...], source: str) -> Array:
    """A user's result as finite float64 numbers, or an error that names the fault."""
    values = np.asarray(result)
    if values.dtype.kind not in "fiub":
        found = f"an array of {values.dtype}" if values.ndim else type(result).__name__
        raise TypeError(f"{source} returned {found}, not real numbers of shape {shape}")
    if values.shape != shape:
        raise ValueError(f"{source} returned shape {values.shape}, not {shape}")
    if not np.isfinite(values).all():
        raise ValueError(f"{source} returned {'NaN' if np.isnan(values).any() else 'infinity'}")
    return values.astype(np.float64, copy=False)


def dot(a: Array, b: Array) -> float:
    """The inner product without BLAS, whose sums depend on its number of threads."""
    return float(np.einsum("i,i", a, b))


def off_zero(terms: Array, scale: float) -> bool:
    """Whether the mean lies over 6 standard errors from 0, and beyond rounding at this scale."""
    return bool(abs(terms.mean()) > 6 * terms.std() / np.sqrt(len(terms)) + 1e-9 * scale)


def is_heavy(losses: Array, errors: Array, tails: Array) -> bool:
    """Whether a few test points rule a risk, given a column, its `_se` and `_tail` by replicate.

    The index alone would not do: among a few hundred points, many a tail looks heavy that ends just
    beyond them. If it does end, each replicate's standard error is a vanishing share of the sum of
    the losses; with an infinite risk, the largest never is. An infinite index says that a
    replicate's points missed much of its loss altogether, and so did its standard error.
    """
    if np.count_nonzero(tails == np.inf) > len(tails) / 2:
        return True
    known = np.isfinite(losses) & np.isfinite(errors) & ~np.isnan(tails) & (losses > 0)
    if not known.any():
        return False
    total = losses[np.isfinite(losses)].sum()
    tail = np.average(tails[known], weights=losses[known])
    return any(tail > k and errors[known].max() > share * total for k, share in HEAVY)


@dataclass
class Moments:
    """The mean and spread of numbers that arrive block by block.

    Blocks are centred, then pooled (Chan, Golub and LeVeque), so no digits cancel.
    """

    count: int = 0
    mean: float = 0.0
    squares: float = 0.0
    """The sum of squared deviations from the mean."""

    def add(self, values: Array) -> None:
        n, mean = len(values), float(values.mean())
        centred = values - mean
        squares = dot(centred, centred)
        gap, share = mean - self.mean, n / (self.count + n)
        self.squares += squares + gap * (gap * self.count * share)
        self.mean += gap * share
        self.count += n

    @property
    def variance(self) -> float:
        return self.squares / (self.count - 1) if self.count > 1 else nan

    @property
    def standard_error(self) -> float:
        return sqrt(self.variance / self.count)


class Tail:
    """The largest of the losses that arrive block by block, and the index of their tail."""

    def __init__(self) -> None:
        self._count, self._largest = 0, np.empty(0)

    def add(self, losses: Array) -> None:
        self._count += len(losses)
        kept = TAIL_POINTS + 1
        floor = self._largest[0] if len(self._largest) == kept else 0.0
        pool = np.concatenate([self._largest, losses[losses > floor]])
        self._largest = np.sort(np.partition(pool, -kept)[-kept:] if len(pool) > kept else pool)

    @property
    def index(self) -> float:
        """k in P(loss > t) ~ t^(-1/k), by the moment estimator of Dekkers, Einmahl and de Haan.

        The mean is infinite from k = 1. A bounded loss has k <= 0, where the estimate is wild, so
        it stops at -1. NaN if few losses exceed 0.
        """
        count = min(self._count // 8, len(self._largest) - 1)
        if count < 3:
            return nan
        logs = np.log(self._largest[-count - 1 :])
        excess = logs[1:] - logs[0]
        mean = float(excess.mean())
        spread = float(excess.var())
        return max(mean + 0.5 - mean**2 / (2 * spread), -1.0) if spread > 0 else nan


@dataclass(frozen=True)
class Points:
    """A block of test points, one to a row of `x`, with the truth at each."""

    x: Array
    truth: Array
    weights: Array | None = None
    """Importance weights, by which the losses are multiplied."""

    @property
    def arrays(self) -> list[Array]:
        return [part for part in vars(self).values() if isinstance(part, np.ndarray)]


@dataclass(frozen=True)
class View:
    """The points of one `Panel` of the evaluation grid, and where each is drawn."""

    name: str
    x: Array
    y: Array | None
    points: Points


Source = Callable[[int, Generator], Points]


def loss_columns(column: str, value: float, error: float, tail: Tail) -> Columns:
    index = {} if isnan(k := tail.index) else {f"{column}_tail": round(k, 2)}
    return {column: value, f"{column}_se": error} | index


class Tally:
    """The running mean losses of one estimate. A kind extends it for columns of other sorts."""

    def __init__(self, target: "PointKind", estimate: Any, losses: Mapping[str, Loss]) -> None:
        self.target, self.estimate, self.losses = target, estimate, losses
        self._means = {column: Moments() for column in losses}
        self._tails = {column: Tail() for column in losses}

    def add(self, points: Points) -> None:
        self.record(points, self.target.evaluate(self.estimate, points.x))

    def record(self, points: Points, values: Array) -> None:
        for column, loss in self.losses.items():
            with np.errstate(over="ignore", invalid="ignore"):
                losses = np.asarray(loss(values, points.truth), dtype=np.float64)
                if losses.shape != (len(points.x),):
                    raise ValueError(
                        f"the loss of {len(points.x)} points has shape {losses.shape}; "
                        "it must be one number for each"
                    )
                if points.weights is not None:
                    losses = points.weights * losses
                self._means[column].add(losses)
            self._tails[column].add(losses)
            if not isfinite(self._means[column].squares):
                if np.isnan(losses).any():
                    raise ValueError(f"the loss of {column} is NaN at some test points")
                raise OverflowError(f"the estimate's errors are too large: {column} overflows")

    def columns(self) -> Columns:
        columns: Columns = {}
        for column, losses in self._means.items():
            columns |= loss_columns(column, losses.mean, losses.standard_error, self._tails[column])
        return columns


class PointKind(Kind):
    """A kind whose `test_error` is the mean loss of an estimate's values at random test points.

    A subclass needs `draw` and `test_points`, and `point_loss` unless that is the squared error.
    """

    block: int = 2**16
    """Points to a block. Each block has its own random stream, so this decides the points."""
    evaluates: ClassVar[str] = "predict"
    """The method of an estimate that maps test points to its values."""

    @abstractmethod
    def test_points(self, n: int, rng: Generator) -> Points:
        """Draw n test points, and give the truth at each."""

    def point_loss(self, values: Array, truth: Array) -> ArrayLike:
        """The loss at each point."""
        return np.square(values - truth)

    def metric_loss(self, name: str) -> Loss:
        """The loss at each point for a further metric, one that `metric` accepts."""
        raise NotImplementedError(f"{type(self).__name__} has no metric_loss for '{name}'")

    def evaluate(self, estimate: Any, x: Array) -> Array:
        """An estimate's values at the points: one real number for each, unless overridden."""
        name = self.evaluates
        if not hasattr(estimate, name):
            raise TypeError(f"fit returned {type(estimate).__name__}, which has no {name}(x)")
        return checked(getattr(estimate, name)(x), (len(x),), f"the estimate's {name}")

    def baselines(self, blocks: Iterable[Points]) -> dict[str, float]:
        """The test errors of trivial estimates, as in `Facts`. The blocks are drawn if read."""
        return {}

    def rates(self) -> dict[str, float]:
        """As in `Facts`: the truth's `rates` or `theoretical_rates`, a mapping or a method."""
        rates = getattr(self.truth, "theoretical_rates", getattr(self.truth, "rates", {}))
        return dict(rates() if callable(rates) else rates)

    def curves(self) -> dict[str, tuple[Array, Array]]:
        """As in `Facts`."""
        return {}

    def views(self) -> list[View]:
        """The points of `evaluate_on_grid`. `simstudy.grids` has views of R^d."""
        return []

    @cached_property
    def _views(self) -> list[View]:
        return self.views()

    def evaluate_on_grid(self, estimate: Any = None) -> list[Panel]:
        def values(points: Points) -> Array:
            return points.truth if estimate is None else self.evaluate(estimate, points.x.copy())

        return [Panel(view.name, view.x, view.y, values(view.points)) for view in self._views]

    def prepare(self) -> None:
        """Compute now whatever of the truth all scores need, apart from the test points."""

    def sources(self, metrics: Sequence[str], streams: Streams) -> Mapping[str, Source]:
        """What draws each set of points that the metrics need, by the purpose of its streams."""
        return {"test": self.test_points}

    def losses(self, metrics: Sequence[str]) -> dict[str, Loss]:
        """The loss at each point, by column."""
        further = {name: self.metric_loss(name.lower()) for name in metrics}
        return {"test_error": self.point_loss} | further

    def tally(self, estimate: Any, metrics: Sequence[str]) -> Tally:
        return Tally(self, estimate, self.losses(metrics))

    @classmethod
    def adapt(cls, estimator: Any) -> Method:
        if not hasattr(estimator, cls.evaluates):
            raise ValueError(f"{type(estimator).__name__} has no {cls.evaluates} method")
        return ScikitLearnMethod(estimator, cls.name)

    def scorer(self, test_size: int, metrics: Sequence[str], streams: Streams) -> "PointScorer":
        return PointScorer(self, test_size, metrics, streams)


class PointScorer:
    """One replicate's test points. They are drawn when first needed, and kept if there is room."""

    def __init__(
        self, target: PointKind, test_size: int, metrics: Sequence[str], streams: Streams
    ) -> None:
        if test_size < 1:
            raise ValueError(f"test_size must be at least 1, not {test_size}")
        self._target, self._test_size, self._streams = target, test_size, streams
        self._metrics = [name for name in metrics if name.lower() != target.loss.name]
        self._sources = target.sources(self._metrics, streams)
        self._kept: dict[tuple[str, int], Points] = {}
        self.nbytes = 0
        self.drawing_seconds = 0.0
        """CPU time spent on test points, which all estimates share, and so is no part of theirs."""

    def score(self, estimates: Sequence[Any]) -> list[Columns | Exception]:
        """Give each estimate its columns, or its exception. A fault of the truth is raised."""
        tallies: list[Tally | Exception] = []
        for estimate in estimates:
            try:
                tallies.append(self._target.tally(estimate, self._metrics))
            except Exception as error:
                tallies.append(error)
        # Blocks are the outer loop, so that one that is not kept is drawn once for all estimates.
        blocks = self._blocks(*self._sources)
        while any(isinstance(t, Tally) and t.losses for t in tallies) and (
            points := next(blocks, None)
        ):
            for index, tally in enumerate(tallies):
                try:
                    if isinstance(tally, Tally) and tally.losses:
                        tally.add(points)
                except Exception as error:
                    tallies[index] = error
        zero = {"zero_error": self._baselines["zero"]} if "zero" in self._baselines else {}
        return [t.columns() | zero if isinstance(t, Tally) else t for t in tallies]

    def facts(self) -> Facts:
        return Facts(self._baselines, self._target.rates(), self._target.curves())

    def prepare(self) -> None:
        """Do the truth's share of the work now, so that it counts towards no fit's time."""
        self._target.prepare()
        for _block in self._blocks(*self._sources):
            pass
        _ = self._baselines

    @cached_property
    def _baselines(self) -> dict[str, float]:
        return self._target.baselines(self._blocks("test"))

    def _blocks(self, *purposes: str) -> Iterator[Points]:
        size = self._target.block
        for purpose in purposes:
            for number, start in enumerate(range(0, self._test_size, size)):
                n = min(size, self._test_size - start)
                yield self._kept.get((purpose, number)) or self._draw(purpose, number, n)

    def _draw(self, purpose: str, number: int, n: int) -> Points:
        started = process_time()
        points = self._sources[purpose](n, self._streams(purpose, number))
        self.drawing_seconds += process_time() - started
        if not isinstance(points, Points) or not len(points.x) == len(points.truth) == n:
            raise TypeError(f"test_points must return Points(x, truth), both with n = {n} rows")
        for array in points.arrays:
            array.flags.writeable = False  # every estimate gets these same arrays
        size = sum(array.nbytes for array in points.arrays)
        if self.nbytes + size <= KEPT_BYTES:
            self.nbytes += size
            self._kept[purpose, number] = points
        return points
