"""Scores estimates against a known density, on test points that are drawn once."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from math import isfinite
from typing import Any

import numpy as np

from simstudy.contracts import Facts, Scalar, Streams
from simstudy.densities.metrics import Integrals, Points, integrals_among
from simstudy.densities.moments import Moments
from simstudy.densities.support import Support
from simstudy.densities.truth import Truth, checked

BLOCK = 2**16
"""Points to a block. Each block has its own random stream, so this number decides the points."""
KEPT_BYTES = 2**28
"""Blocks beyond this much memory are drawn again at each pass."""
COLLAPSED = 1e-4
"""An estimate whose values at the test points have a smaller standard deviation is a constant."""
PILOT = 1000
"""Points that show where a density lies."""


class _Tally:
    """The running score of one estimate, or the exception that ended it."""

    def __init__(self, estimate: Any, integrals: dict[str, str]) -> None:
        self._estimate = estimate
        self._errors, self._values, self._integrals = Moments(), Moments(), Integrals(integrals)
        self.failure: Exception | None = None

    def add(self, points: Points) -> None:
        try:
            g = checked(self._estimate.pdf(points.x), points.f.shape, "the estimate's pdf")
        except Exception as error:
            self.failure = error
            return
        with np.errstate(over="ignore", invalid="ignore"):
            if points.from_truth:
                self._errors.add(np.square(g - points.f))
                self._values.add(g)
            self._integrals.add(points, g)
        if not isfinite(self._errors.squares):
            self.failure = OverflowError("the estimate's errors are too large to be squared")

    def columns(self) -> dict[str, Scalar]:
        return {
            "test_error": self._errors.mean,
            "test_error_se": self._errors.standard_error,
            "collapsed": self._values.variance < COLLAPSED**2,
            **self._integrals.columns(),
        }


class DensityScorer:
    """A density with its test points, and with the reference points that integrals need."""

    def __init__(
        self, truth: Truth, test_size: int, metrics: Sequence[str], streams: Streams
    ) -> None:
        if test_size < 1:
            raise ValueError(f"test_size must be at least 1, not {test_size}")
        self._truth, self._test_size, self._streams = truth, test_size, streams
        self._integrals = integrals_among(metrics)
        self._kept: dict[tuple[bool, int], Points] = {}
        self._room = KEPT_BYTES

    def score(self, estimates: Sequence[Any]) -> list[dict[str, Scalar] | Exception]:
        """Give each estimate its columns, or its exception. A fault of the density is raised."""
        tallies = [_Tally(estimate, self._integrals) for estimate in estimates]
        # Blocks are the outer loop, so that one that is not kept is drawn once for all estimates.
        for from_truth in [True, False] if self._integrals else [True]:
            for points in self._blocks(from_truth):
                for tally in tallies:
                    if tally.failure is None:
                        tally.add(points)
        return [tally.columns() if tally.failure is None else tally.failure for tally in tallies]

    def facts(self) -> Facts:
        """E f(X)^2 is the test error of 0, and Var f(X) that of the best constant, E f(X)."""
        values, squares = Moments(), Moments()
        for points in self._blocks(from_truth=True):
            values.add(points.f)
            squares.add(np.square(points.f))
        return Facts(
            baselines={"zero": squares.mean, "constant": values.squares / values.count},
            rates=self._optional("theoretical_rates"),
            curves=self._optional("report_curves"),
        )

    def _optional(self, method: str) -> dict[str, Any]:
        return getattr(self._truth.density, method, dict)()

    def _blocks(self, from_truth: bool) -> Iterator[Points]:
        for number, start in enumerate(range(0, self._test_size, BLOCK)):
            points = self._kept.get((from_truth, number))
            if points is None:
                points = self._draw(from_truth, number, min(BLOCK, self._test_size - start))
                size = points.x.nbytes + 2 * points.f.nbytes
                if size <= self._room:
                    self._room -= size
                    self._kept[from_truth, number] = points
            yield points

    def _draw(self, from_truth: bool, number: int, n: int) -> Points:
        if from_truth:
            x = self._truth.sample(n, self._streams("test", number))
        else:
            x = self._support.sample(n, self._streams("metrics", number))
        x.flags.writeable = False  # every estimate gets this same array
        f = self._truth.pdf(x)
        if not self._integrals:
            return Points(x, f, from_truth)
        self._truth.require_inside(x)
        return Points(x, f, from_truth, 2 / (f + np.exp(self._support.log_pdf(x))))

    @cached_property
    def _support(self) -> Support:
        return Support(self._truth.box, self._truth.sample(PILOT, self._streams("support", 0)))
