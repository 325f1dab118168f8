"""Prediction errors against a known functional: exact where possible, on test paths otherwise."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from simstudy.chaos.estimate import ChaosEstimate
from simstudy.chaos.grid import blocks, midpoints
from simstudy.chaos.truth import Truth, one_number_per_path
from simstudy.contracts import Array, Facts, Scalar, Streams

_KEPT_BYTES = 2**28


def _exponent(metric: str) -> float:
    """Give the p of a metric such as "l4", which stands for E |estimate - m|^p."""
    match = re.fullmatch(r"l(\d+(?:\.\d+)?)", metric, re.IGNORECASE)
    if not match or not 1 <= float(match[1]) <= 16:
        raise ValueError(
            f"{metric!r} is no metric for functionals; "
            "give l<p> with p from 1 to 16, such as l1, l2.5 or l4"
        )
    return float(match[1])


def exponents(metrics: Sequence[str]) -> dict[str, float]:
    """Map each column of errors to its p. "mse" is the test error, which is always there."""
    return {"test_error": 2.0} | {name: _exponent(name) for name in metrics if name != "mse"}


def exact_error(truth: Truth, estimate: Any) -> float | None:
    """Give E (estimate - m)^2 by the Ito isometry, or None where that does not apply.

    It applies to a chaos expansion in the very Brownian motion that drives a known expansion.
    """
    covariate = truth.design.covariate
    if not (
        type(estimate) is ChaosEstimate
        and truth.has_kernels
        and covariate.exact
        and (estimate.covariate, estimate.cells) == (covariate, truth.cells)
    ):
        return None
    mean, variance = truth.moments
    error = (estimate.mean - mean) ** 2 + variance
    for order in estimate.kernels:
        error += estimate.variance(order) - 2 * estimate.covariance(order, *truth.ridges(order))
    if not -1e-9 * variance <= error < np.inf:
        raise ValueError(f"the exact error is {error:g}: an overflow, or kernels that are not m's")
    return max(error, 0.0)


class PathScorer:
    def __init__(
        self, truth: Truth, test_size: int, metrics: Sequence[str], streams: Streams
    ) -> None:
        self.truth, self.test_size, self.streams = truth, test_size, streams
        self.exponents = exponents(metrics)
        self._kept: dict[int, tuple[Array, Array]] = {}

    def _test_blocks(self) -> Iterator[tuple[Array, Array]]:
        """Yield test paths with their values. Blocks past the memory limit are drawn again."""
        size = self.truth.block_size
        for number, rows in enumerate(blocks(self.test_size, size)):
            block = self._kept.get(number)
            if block is None:
                # Whole blocks, so that a larger test_size only adds paths.
                _, paths, values = self.truth.simulate(size, self.streams("test", number))
                block = paths[: rows.stop - rows.start], values[: rows.stop - rows.start]
                if (number + 1) * paths.nbytes <= _KEPT_BYTES:
                    self._kept[number] = block
            yield block

    def _deviations(self, estimate: Any) -> Array:
        if not hasattr(estimate, "predict"):
            raise TypeError(
                f"fit() returned {type(estimate).__name__}, which has no predict(paths)"
            )
        parts = [
            # A copy, so that an estimate that works in place cannot change the test paths.
            one_number_per_path(estimate.predict(paths.copy()), len(paths), "predict()") - values
            for paths, values in self._test_blocks()
        ]
        return np.abs(np.concatenate(parts))

    def _columns(self, estimate: Any) -> dict[str, Scalar]:
        exact = exact_error(self.truth, estimate)
        columns: dict[str, Scalar] = {"exact_loss": exact is not None}
        deviations = None
        for name, p in self.exponents.items():
            if p == 2 and exact is not None:
                columns |= {name: exact, f"{name}_se": 0.0}
                continue
            deviations = self._deviations(estimate) if deviations is None else deviations
            with np.errstate(over="ignore", invalid="ignore"):
                losses = deviations**p
                mean, error = losses.mean(), losses.std() / np.sqrt(max(len(losses) - 1, 1))
            if not np.isfinite(error):
                raise ValueError(f"predict() returned values so large that {name} overflows")
            columns |= {name: float(mean), f"{name}_se": float(error)}
        return columns

    def score(self, estimates: Sequence[Any]) -> list[dict[str, Scalar] | Exception]:
        results: list[dict[str, Scalar] | Exception] = []
        for estimate in estimates:
            try:
                results.append(self._columns(estimate))
            except Exception as error:
                results.append(error)
        return results

    def facts(self) -> Facts:
        mean, variance = self.truth.moments
        curves = {}
        if self.truth.has_kernels:
            t = midpoints(self.truth.cells)
            kernels = {
                "Kernel of order 1": self.truth.kernel(1),
                "Kernel of order 2, on the diagonal": self.truth.kernel(2).diagonal(),
            }
            curves = {title: (t, f) for title, f in kernels.items() if f.any()}
        rates = dict(getattr(self.truth.functional, "rates", {}))
        return Facts({"zero": mean**2 + variance, "constant": variance}, rates, curves)
