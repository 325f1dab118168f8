"""Prediction errors against a known functional: exact where possible, on test paths otherwise."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from simstudy.chaos.estimate import ChaosEstimate
from simstudy.chaos.grid import blocks, cosine_basis, midpoints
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


def weighted_increments(n: int, cells: int, rng: Generator) -> tuple[Array, Array]:
    """Draw Z (n, N) with importance weights (n,) that make means unbiased for standard normal Z.

    Squared errors are heavy-tailed: plain paths often miss the rare large ones that hold much of
    the risk, and then understate both it and its standard error. So half of the paths, at random,
    have their four slowest modes doubled. No weight exceeds 2.
    """
    basis = cosine_basis(cells, 4)
    z = rng.standard_normal((n, cells))
    z += (rng.random((n, 1)) < 0.5) * (z @ basis) @ basis.T
    density_ratio = np.exp(3 / 8 * np.sum((z @ basis) ** 2, axis=1)) / 2 ** basis.shape[1]
    return z, 2 / (1 + density_ratio)


class PathScorer:
    def __init__(
        self, truth: Truth, test_size: int, metrics: Sequence[str], streams: Streams
    ) -> None:
        self.truth, self.test_size, self.streams = truth, test_size, streams
        self.exponents = exponents(metrics)
        self._kept: dict[int, list[Array]] = {}

    def _test_blocks(self) -> Iterator[list[Array]]:
        """Yield test paths, values and weights. Blocks past the memory limit are drawn again."""
        size = self.truth.block_size
        for number, rows in enumerate(blocks(self.test_size, size)):
            block = self._kept.get(number)
            if block is None:
                # Whole blocks, so that a larger test_size only adds paths.
                rng = self.streams("test", number)
                z, weights = weighted_increments(size, self.truth.cells, rng)
                paths, values = self.truth.observe(z, rng)
                block = [part[: rows.stop - rows.start] for part in (paths, values, weights)]
                if (number + 1) * paths.nbytes <= _KEPT_BYTES:
                    self._kept[number] = block
            yield block

    def _deviations(self, estimate: Any) -> tuple[Array, Array]:
        """Give |estimate - m| on each test path, and the paths' weights."""
        if not hasattr(estimate, "predict"):
            raise TypeError(
                f"fit() returned {type(estimate).__name__}, which has no predict(paths)"
            )
        deviations, all_weights = [], []
        for paths, values, weights in self._test_blocks():
            # A copy, so that an estimate that works in place cannot change the test paths.
            predictions = estimate.predict(paths.copy())
            deviations.append(one_number_per_path(predictions, len(paths), "predict()") - values)
            all_weights.append(weights)
        return np.abs(np.concatenate(deviations)), np.concatenate(all_weights)

    def _columns(self, estimate: Any) -> dict[str, Scalar]:
        exact = exact_error(self.truth, estimate)
        columns: dict[str, Scalar] = {"exact_loss": exact is not None}
        measured: tuple[Array, Array] | None = None
        for name, p in self.exponents.items():
            if p == 2 and exact is not None:
                columns |= {name: exact, f"{name}_se": 0.0}
                continue
            deviations, weights = measured = measured or self._deviations(estimate)
            with np.errstate(over="ignore", invalid="ignore"):
                losses = weights * deviations**p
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
