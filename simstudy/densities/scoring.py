"""Scores estimates against a known density, on test points that are drawn once."""

from collections.abc import Iterator, Sequence
from math import isfinite
from typing import Any

import numpy as np

from simstudy.contracts import Array, Facts, Scalar, Streams
from simstudy.densities.moments import Moments
from simstudy.densities.truth import Truth, checked

BLOCK = 2**16
"""Points to a block. Each block has its own random stream, so this number decides the points."""
KEPT_BYTES = 2**28
"""Blocks beyond this much memory are drawn again at each pass."""
COLLAPSED = 1e-4
"""An estimate whose values at the test points have a smaller standard deviation is a constant."""


class DensityScorer:
    def __init__(
        self, truth: Truth, test_size: int, metrics: Sequence[str], streams: Streams
    ) -> None:
        self._truth, self._test_size, self._streams = truth, test_size, streams
        self._kept: dict[int, tuple[Array, Array]] = {}
        self._room = KEPT_BYTES

    def _blocks(self) -> Iterator[tuple[Array, Array]]:
        for number, start in enumerate(range(0, self._test_size, BLOCK)):
            if number in self._kept:
                yield self._kept[number]
                continue
            n = min(BLOCK, self._test_size - start)
            x = self._truth.sample(n, self._streams("test", number))
            f = self._truth.pdf(x)
            x.flags.writeable = False
            if x.nbytes + f.nbytes <= self._room:
                self._room -= x.nbytes + f.nbytes
                self._kept[number] = x, f
            yield x, f

    def score(self, estimates: Sequence[Any]) -> list[dict[str, Scalar] | Exception]:
        tallies = [(Moments(), Moments()) for _ in estimates]
        failures: dict[int, Exception] = {}
        for x, f in self._blocks():
            for i, estimate in enumerate(estimates):
                if i in failures:
                    continue
                try:
                    g = checked(estimate.pdf(x), f.shape, "the estimate's pdf")
                    tallies[i][0].add(np.square(g - f))
                    tallies[i][1].add(g)
                    if not isfinite(tallies[i][0].squares):
                        raise OverflowError("the estimate's values are too large to score")
                except Exception as error:
                    failures[i] = error
        return [
            failures[i]
            if i in failures
            else {
                "test_error": errors.mean,
                "test_error_se": errors.standard_error,
                "collapsed": values.variance < COLLAPSED**2,
            }
            for i, (errors, values) in enumerate(tallies)
        ]

    def facts(self) -> Facts:
        values, squares = Moments(), Moments()
        for _, f in self._blocks():
            values.add(f)
            squares.add(np.square(f))
        density = self._truth.density
        return Facts(
            baselines={"zero": squares.mean, "constant": values.squares / values.count},
            rates=getattr(density, "rates", dict)(),
            curves=getattr(density, "curves", dict)(),
        )
