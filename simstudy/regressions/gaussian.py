"""Gaussian process regression with the kernel exp(-|x - x'|^2 / 2) on rescaled coordinates."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import cho_factor, cho_solve, lapack, solve_triangular
from scipy.optimize import minimize

from simstudy.contracts import Array, Scalar
from simstudy.numerics.arrays import blocks
from simstudy.regressions.evidence import Posterior, Sums


def _kernel(x: Array, other: Array) -> Array:
    exponent = x @ other.T
    exponent -= np.sum(x**2, axis=1)[:, None] / 2
    exponent -= np.sum(other**2, axis=1) / 2
    # The floor keeps products of entries clear of denormal numbers, which are slow.
    return np.exp(np.clip(exponent, -60, 0, out=exponent), out=exponent)


def _deviance(logs: Array, x: Array, y: Array) -> tuple[float, Array]:
    """-2 / n times the log marginal likelihood, up to a constant, and its gradient.

    `logs` are those of one length scale or of one for each coordinate, then of the noise's
    variance over the signal's. The signal's variance is at its best value, y' C^-1 y / n.
    """
    n, x, noise = len(x), x * np.exp(-logs[:-1]), np.exp(logs[-1])
    kernel = _kernel(x, x)
    root = cho_factor(kernel + noise * np.eye(n), lower=True, check_finite=False)
    weights = cho_solve(root, y, check_finite=False)
    value = np.log(weights @ y) + 2 * np.log(root[0].diagonal()).mean()
    lower = np.tril(lapack.dpotri(root[0], lower=True)[0])
    # The gradient with respect to C, where C^-1 is lower + lower' less one diagonal.
    slope = (lower + lower.T - np.diag(lower.diagonal())) / n
    slope -= np.outer(weights, weights / (weights @ y))
    by_noise = noise * np.trace(slope)
    slope *= kernel
    by_length = 2 * (slope.sum(axis=1) @ x**2 - np.sum(x * (slope @ x), axis=0))
    return value, np.r_[by_length if len(logs) > 2 else by_length.sum(), by_noise]


def _tune(x: Array, y: Array, lengths: int) -> tuple[Array, float]:
    """Give the length scales and the signal's variance over the noise's, for x of mean square 1."""
    # A rough function looks like noise from a long scale, where the likelihood is then flat.
    starts = [np.r_[np.full(lengths, np.log(length)), -1.5] for length in (1, 0.25, 0.05)]
    start = min(starts, key=lambda logs: _deviance(logs, x, y)[0])
    bounds = [(-8, 6)] * lengths + [(-16, 8)]
    options = {"ftol": 0.01 / len(x), "maxfun": 100}
    logs = minimize(_deviance, start, (x, y), "L-BFGS-B", True, bounds=bounds, options=options).x
    return np.exp(logs[:-1]), np.exp(-logs[-1])


class _Projection:
    """The process given its values at some centres, as a linear model. It is exact on the centres.

    Pivoting takes next the point that the centres so far explain least, until all are explained.
    """

    def __init__(self, x: Array, y: Array, lengths: Array, signal: float, most: int) -> None:
        self.lengths, candidates = lengths, _spread(x, 2 * most) / lengths
        root, order, rank, _ = lapack.dpstrf(_kernel(candidates, candidates), tol=1e-11, lower=True)
        rank = min(rank, most)
        self.centres, root = candidates[order[:rank] - 1], root[:rank, :rank]
        features = (
            solve_triangular(root, self._covariances(x[rows]).T, lower=True, check_finite=False)
            for rows in blocks(len(x), 1024)
        )
        sums = Sums.of(features, y)
        self.posterior = Posterior(sums, np.ones((1, rank)), np.array([signal])).maximised()
        self.weights = solve_triangular(root, self.posterior.coefficients, "T", lower=True)
        self.intercept = sums.intercept(self.posterior.coefficients)

    def _covariances(self, x: Array) -> Array:
        return _kernel(x / self.lengths, self.centres)

    def __call__(self, x: Array) -> Array:
        parts = [self._covariances(x[rows]) @ self.weights for rows in blocks(len(x), 256)]
        return self.intercept + np.concatenate(parts)


def _spread(values: Array, count: int) -> Array:
    """At most `count` rows, evenly spaced."""
    return values[np.linspace(0, len(values) - 1, min(len(values), count)).round().astype(int)]


def gaussian_process(
    x: Array, y: Array, lengths: int, points: int
) -> tuple[Callable[[Array], Array], dict[str, Scalar]]:
    """Fit centred x with 1 or d length scales, tuned on so many points and with so many centres."""
    mean, unit = y.mean(), np.ptp(y)
    if not unit:
        return lambda new: np.full(len(new), y[0]), {}
    size = np.sqrt(np.vdot(x, x) / len(x))
    x, standard = x / size, (y - mean) / unit
    best = _Projection(
        x, standard, *_tune(_spread(x, points), _spread(standard, points), lengths), points
    )
    # More points than the tuning saw may bear shorter length scales.
    for _ in range(8 if len(x) > points else 0):
        signal = best.posterior.scales[0] / 2
        shorter = _Projection(x, standard, best.lengths / 1.5, signal, points)
        if shorter.posterior.log_evidence <= best.posterior.log_evidence:
            break
        best = shorter
    diagnostics: dict[str, Scalar] = {
        "length_scale": float(size * best.lengths.min()),
        "noise_sd": float(unit * np.sqrt(best.posterior.noise)),
        "centres": len(best.centres),
    }
    return lambda new: mean + unit * best(new / size), diagnostics
