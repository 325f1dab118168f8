"""A mixture of multivariate Student densities, and the compiled sums that fit one."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from numpy.random import Generator
from scipy.special import gammaln

from simstudy.contracts import Array, State
from simstudy.numerics.compiled import kernel


@dataclass(frozen=True, eq=False)
class Blobs:
    """K components on R^d. Points are the columns of an array (d, n)."""

    weights: Array
    means: Array
    whiteners: Array
    """Shape (K, d, d): inverses of the lower Cholesky factors of the components' scale matrices."""
    dfs: Array

    def log_joint(self, squares: Array) -> Array:
        """Map squared distances (K, n) to the logs of weight times density."""
        d, dfs = self.means.shape[1], self.dfs
        peaks = gammaln((dfs + d) / 2) - gammaln(dfs / 2) - d / 2 * np.log(dfs * np.pi)
        peaks += np.log(self.weights) + np.log(self.whiteners.diagonal(0, 1, 2)).sum(axis=1)
        logs = np.log1p(squares / dfs[:, None])
        logs *= -(dfs[:, None] + d) / 2
        logs += peaks[:, None]
        return logs

    def log_pdf(self, r: Array) -> Array:
        logs = self.log_joint(distances(r, self.means, self.whiteners))
        top = logs.max(axis=0)
        logs -= top
        return top + np.log(sum(np.exp(logs, out=logs)))  # row by row, whatever the batch

    def sample(self, n: int, rng: Generator) -> Array:
        """Draw points, shape (n, d)."""
        labels = rng.choice(len(self.weights), n, p=self.weights)
        dfs, r = self.dfs[labels], rng.standard_normal((n, self.means.shape[1]))
        r /= np.sqrt(rng.chisquare(dfs) / dfs)[:, None]
        for label, root in enumerate(np.linalg.inv(self.whiteners)):
            r[labels == label] = self.means[label] + r[labels == label] @ root.T
        return r

    def dump(self) -> State:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def restore(cls, state: State) -> Self:
        return cls(**state)


@kernel
def distances(r: Array, means: Array, whiteners: Array) -> Array:
    """Give the squared Mahalanobis distances (K, n) of points (d, n) from each component."""
    d, n = r.shape
    squares, along = np.zeros((len(means), n)), np.empty(n)
    for k in range(len(means)):
        for a in range(d):
            along[:] = 0
            for b in range(a + 1):
                weight, mean = whiteners[k, a, b], means[k, b]
                for i in range(n):
                    along[i] += weight * (r[b, i] - mean)
            for i in range(n):
                squares[k, i] += along[i] * along[i]
    return squares


@kernel(fastmath={"reassoc", "contract"}, error_model="numpy")
def moments(r: Array, shares: Array, squares: Array, df: float) -> tuple[Array, Array]:
    """Give each component's mean and scatter matrix, with its far points weighted down (EM)."""
    (d, n), count = r.shape, len(shares)
    means, scatters = np.empty((count, d)), np.empty((count, d, d))
    weights, centred = np.empty(n), np.empty((d, n))
    for k in range(count):
        total = 1e-300
        for i in range(n):
            weights[i] = shares[k, i] * (df + d) / (df + squares[k, i])
            total += weights[i]
        for a in range(d):
            mean = 0.0
            for i in range(n):
                mean += weights[i] * r[a, i]
            means[k, a] = mean = mean / total
            for i in range(n):
                centred[a, i] = r[a, i] - mean
            for b in range(a + 1):
                scatter = 0.0
                for i in range(n):
                    scatter += weights[i] * centred[a, i] * centred[b, i]
                scatters[k, a, b] = scatters[k, b, a] = scatter
    return means, scatters


@kernel(error_model="numpy")
def whiten(matrices: Array) -> Array:
    """Invert the lower Cholesky factor of each matrix, whose diagonal is first raised a little."""
    d = matrices.shape[1]
    out, root = np.zeros(matrices.shape), np.empty((d, d))
    for k in range(len(matrices)):
        for a in range(d):
            for b in range(a + 1):
                rest = matrices[k, a, b]
                for c in range(b):
                    rest -= root[a, c] * root[b, c]
                least = 1e-10 * matrices[k, a, a] + 1e-20
                root[a, b] = rest / root[b, b] if b < a else np.sqrt(max(rest, 0.0) + least)
            out[k, a, a] = 1 / root[a, a]
            for c in range(a):
                for b in range(c + 1):
                    out[k, a, b] -= root[a, c] * out[k, c, b] * out[k, a, a]
    return out
