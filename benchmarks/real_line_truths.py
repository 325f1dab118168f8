"""Two lists of densities on R^d: those that `lindsey` was designed on, and those that judge it.

Try changes on `DESIGN` only. Whoever tunes on `HELD_OUT` has to hold out a new list.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.random import Generator, default_rng
from scipy import stats
from scipy.special import logsumexp

from simstudy.contracts import Array


class Sequential:
    """Each step maps the earlier coordinates to the SciPy distribution of the next.

    The columns are then reordered and, if there is a matrix, mixed: no method is shown the order.
    """

    def __init__(self, *steps: Callable[..., Any], mixing: Any = None) -> None:
        self.steps, self.dimension = steps, len(steps)
        shuffle = np.roll(np.eye(len(steps))[::-1], len(steps) // 3, axis=0)
        self.mixing = shuffle if mixing is None else np.array(mixing)

    def sample(self, n: int, rng: Generator) -> Array:
        columns: list[Array] = []
        for step in self.steps:
            columns.append(step(*columns).rvs(n, random_state=rng))
        return np.column_stack(columns) @ self.mixing

    def log_pdf(self, x: Array) -> Array:
        columns = (x @ np.linalg.inv(self.mixing)).T
        logs = [step(*columns[:j]).logpdf(columns[j]) for j, step in enumerate(self.steps)]
        return np.sum(logs, axis=0) - np.linalg.slogdet(self.mixing)[1]


class Blobs:
    """A mixture of normal densities, or of Student's if `df` is given."""

    def __init__(
        self, means: Any, shapes: Sequence[Any], weights: Any = 1.0, df: float = np.inf
    ) -> None:
        self.parts = [stats.multivariate_t(m, s, df) for m, s in zip(means, shapes, strict=True)]
        self.weights = np.ones(len(means)) * weights
        self.weights /= self.weights.sum()
        self.dimension = self.parts[0].dim

    def sample(self, n: int, rng: Generator) -> Array:
        counts = rng.multinomial(n, self.weights)
        draws = [part.rvs(k, rng) for part, k in zip(self.parts, counts, strict=True) if k]
        return rng.permutation(np.vstack([np.reshape(x, (-1, self.dimension)) for x in draws]))

    def log_pdf(self, x: Array) -> Array:
        logs = np.array([part.logpdf(x) for part in self.parts])
        return logsumexp(logs, axis=0, b=self.weights[:, None])


def markov(first: Any, step: Callable[[Array], Any], dimension: int) -> Sequential:
    return Sequential(lambda: first, *[lambda *x: step(x[-1])] * (dimension - 1))


def tube(curve: Sequence[Array], sd: Any) -> Blobs:
    """Points along a curve, blurred by normal noise."""
    return Blobs(np.transpose(curve), np.ones(len(curve[0])) * np.square(sd))


def scattered(count: int, dimension: int, spread: float, df: float = np.inf) -> Blobs:
    rng = default_rng([count, dimension])
    roots = rng.normal(size=(count, dimension, dimension + 2)) / np.sqrt(dimension + 2)
    means = rng.normal(0, spread, (count, dimension))
    return Blobs(means, list(roots @ roots.transpose(0, 2, 1)), rng.uniform(1, 3, count), df)


def normals(weights: Any, means: Any, sds: Any) -> Blobs:
    return Blobs(means, list(np.square(sds)), weights)


T = (np.arange(150) + 0.5) / 150
LAGS = np.abs(np.subtract.outer(range(4), range(4)))
TURNS = 3 * np.pi * np.sqrt(T)
ARMS = 2 * np.pi * (np.arange(150) % 5) / 5 + 1.2 * T
COMB = np.arange(6.0)
MIXERS = stats.gamma.ppf((np.arange(40) + 0.5) / 40, 2) / 2

DESIGN: dict[str, Any] = {
    "Cauchy": Sequential(lambda: stats.cauchy(3, 2)),
    "claw": normals([5, 1, 1, 1, 1, 1], [0, -1, -0.5, 0, 0.5, 1], [1, *[0.1] * 5]),
    "kurtotic": normals([2, 1], [0, 0], [1, 0.1]),
    "strongly skewed": normals(1, 3 * ((2 / 3) ** np.arange(8) - 1), (2 / 3) ** np.arange(8)),
    "Student t3": Blobs([np.zeros(4)], [0.6**LAGS], df=3),
    "lognormal chain": markov(stats.lognorm(1), lambda x: stats.lognorm(0.8, scale=x**0.6), 4),
    "banana": Sequential(lambda: stats.norm(0, 10), lambda x: stats.norm(0.03 * x**2 - 3)),
    "funnel": Sequential(
        lambda: stats.norm(0, 3), *[lambda v, *_: stats.norm(0, np.exp(v / 2))] * 4
    ),
    "spiral": tube([TURNS * np.cos(TURNS), TURNS * np.sin(TURNS)], 0.6),
    "ring": tube([np.cos(2 * np.pi * T), np.sin(2 * np.pi * T)], 0.15),
    "sine chain": markov(stats.norm(), lambda x: stats.norm(1.5 * np.sin(2 * x), 0.4), 6),
    "four normals": scattered(4, 3, 2),
    "three Students": scattered(3, 2, 3, df=4),
    "mixed skew sources": Sequential(
        lambda: stats.gamma(3),
        lambda *_: stats.skewnorm(5),
        lambda *_: stats.t(5),
        mixing=[[1, 0.5, -0.3], [-1, 2, 1], [0.4, -0.5, 1]],
    ),
}

HELD_OUT: dict[str, Any] = {
    "asymmetric bimodal": normals([3, 1], [0, 1.5], [1, 1 / 3]),
    "smooth comb": normals(2 ** (5 - COMB), (65 - 96 / 2**COMB) / 21, 32 / 63 / 2**COMB),
    "noncentral t": Sequential(lambda: stats.nct(2.5, 2)),
    "pinwheel": tube([(0.5 + 2 * T) * np.cos(ARMS), (0.5 + 2 * T) * np.sin(ARMS)], 0.08 + T / 8),
    "crossing lines": Blobs([[0, 0], [0, 0]], [[[1, r], [r, 1]] for r in (0.95, -0.9)], df=8),
    "helix": tube([np.cos(4 * np.pi * T), np.sin(4 * np.pi * T), 4 * T], 0.2),
    "variance gamma": Blobs(
        np.outer(MIXERS, [1, -0.5, 0]), [w * 0.5 ** LAGS[:3, :3] for w in MIXERS]
    ),
    "Rosenbrock": Sequential(
        lambda: stats.norm(1, 0.5),
        lambda a: stats.norm(a**2, 0.3),
        lambda _, b: stats.norm(b**2, 0.5),
    ),
    "four margins": Sequential(
        lambda: stats.gumbel_r(),
        lambda *_: stats.laplace(5, 3),
        lambda *_: stats.weibull_min(2.5),
        lambda *_: stats.fisk(3),
    ),
    "gamma hierarchy": Sequential(
        lambda: stats.gamma(4), *[lambda rate, *_: stats.gamma(3, scale=1 / rate)] * 3
    ),
    "ARCH chain": markov(stats.norm(), lambda x: stats.norm(0.3 * x, np.sqrt(0.3 + 0.7 * x**2)), 5),
    "six normals": scattered(6, 5, 1.5),
    "nonlinear network": Sequential(
        lambda: stats.logistic(),
        lambda _: stats.norm(),
        lambda a, b: stats.laplace(2 * np.tanh(a) + b, 0.4),
        lambda a, b, c: stats.norm(a * b / 2, 0.5),
        lambda a, b, c, d: stats.gumbel_r(np.abs(c), 0.5),
        lambda a, b, c, d, e: stats.t(4, np.cos(d) + e / 2, 0.3 + 0.3 / (1 + np.exp(-a))),
    ),
}
