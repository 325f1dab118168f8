"""Fitting `Blobs` by EM, with the number of components chosen by the evidence.

The scale matrices share an inverse-Wishart prior, whose centre and strength are tuned. So they
range from free to all alike, and a small component borrows its shape from the others.
"""

import math
from collections.abc import Iterator

import numpy as np
from numpy.random import Generator
from scipy.special import digamma, gammaln, zeta

from simstudy.contracts import Array
from simstudy.densities.methods.lindsey.averaging import Judged
from simstudy.densities.methods.lindsey.blobs import Blobs, distances, moments, whiten
from simstudy.densities.methods.lindsey.location import LEAST_SCALE

SIZES = (2, 3, 4, 6, 9, 13, 19, 27, 38)
STRENGTHS = np.array([1.0, 3, 8, 20, 60, 300, 5000])
"""The prior's weight, in points beyond the d - 1 that make it proper."""
LEAST_COUNT = 2.0
MOST_DF = 300.0
SEARCH_ROWS = 4000
MEMBERS = 3
"""Fresh fits that join the best one. They err in different places, so their mean errs less."""


class Clustering:
    """EM for points r (d, n), from each component's shares (K, n) of them."""

    blobs: Blobs

    def __init__(self, r: Array, shares: Array, like: "Clustering | None", steps: int = 40) -> None:
        self.r, self.shares, self.squares = r, shares, np.zeros(shares.shape)
        self.df: float = like.df if like else 10.0
        self.strength: float = len(r) + 2.0
        self.tied = False
        """Whether the prior's centre has correlations."""
        self.prior = np.empty(0)
        self.log_likelihood = -math.inf
        if like:  # its outliers stay outliers
            self.squares += (like.shares * like.squares).sum(axis=0)
        self._iterate(min(steps, 8))
        self._tune()
        self._iterate(steps - 8)
        self.log_occam = self._log_occam()

    @property
    def log_evidence(self) -> float:
        return self.log_likelihood + self.log_occam

    def _iterate(self, steps: int) -> None:
        for step in range(max(steps, 2)):
            before = self.log_likelihood
            self._maximise()
            self._expect()
            if step and abs(self.log_likelihood - before) < 0.05 + 2e-5 * self.r.shape[1]:
                break

    def _maximise(self) -> None:
        d, counts = len(self.r), self.shares.sum(axis=1)
        if counts.min() < LEAST_COUNT:
            kept = counts >= min(LEAST_COUNT, counts.max())
            self.shares, self.squares, counts = self.shares[kept], self.squares[kept], counts[kept]
        means, self.scatters = moments(self.r, self.shares, self.squares, self.df)
        self.scatters += LEAST_SCALE**2 * counts[:, None, None] * np.eye(d)
        self.counts = counts
        if len(self.prior):
            precision = np.einsum("kab,kac->bc", self.blobs.whiteners, self.blobs.whiteners)
            self.prior = self.strength * _centre(precision / len(self.blobs.means), self.tied)
        else:
            self.prior = self.strength * np.diag(self.scatters.sum(0).diagonal() / counts.sum()) / 2
        whiteners = whiten(
            (self.prior + self.scatters) / (self.strength + counts - 1)[:, None, None]
        )
        self.blobs = Blobs(counts / counts.sum(), means, whiteners, np.full(len(counts), self.df))

    def _expect(self) -> None:
        """Share out the points, and take a step of Fisher scoring for the degrees of freedom."""
        (d, n), df = self.r.shape, self.df
        self.squares = distances(self.r, self.blobs.means, self.blobs.whiteners)
        shares = self.blobs.log_joint(self.squares)
        top = shares.max(axis=0)
        shares -= top
        totals = np.exp(np.maximum(shares, -200, out=shares), out=shares).sum(axis=0)
        shares /= totals
        self.shares, self.log_likelihood = shares, float(top.sum() + np.log(totals).sum())
        some = slice(None, None, 1 + n * len(shares) // 10_000)
        ratios, shares = self.squares[:, some] / df, shares[:, some]
        own = np.vdot(shares, (df + d) / df * ratios / (1 + ratios) - np.log1p(ratios))
        slope = (digamma((df + d) / 2) - digamma(df / 2) - d / df + own / shares.shape[1]) / 2
        information = (zeta(2, df / 2) - zeta(2, (df + d) / 2)) / 4
        information -= d * (df + d + 4) / (2 * df * (df + d) * (df + d + 2))
        step = n * df * slope / (n * df**2 * information + 0.5)
        self.df = min(max(df * math.exp(min(max(step, -0.5), 0.5)), 0.5), MOST_DF)

    def _log_marginals(self, priors: Array, strengths: Array, tied: bool) -> Array:
        """Give the log marginal likelihood of the scatter matrices under each of m priors."""
        d, counts = len(self.r), self.counts - 1
        posterior = strengths[:, None] + counts
        halves = np.arange(d) / 2
        gammas = gammaln(posterior[..., None] / 2 - halves).sum(axis=(1, 2))
        gammas -= len(counts) * gammaln(strengths[:, None] / 2 - halves).sum(axis=1)
        volumes = (posterior * np.linalg.slogdet(priors[:, None] + self.scatters)[1]).sum(axis=1)
        volumes -= len(counts) * strengths * np.linalg.slogdet(priors)[1]
        # The prior's centre is fitted, to as many points as the components pass on to it.
        seen = (strengths[:, None] * counts / posterior).sum(axis=1)
        return gammas - volumes / 2 - (d * (d + 1) / 2 if tied else d) * np.log1p(seen) / 2

    def _tune(self) -> None:
        """Choose the prior's strength and form."""
        d, best = len(self.r), -math.inf
        strengths = d - 1 + STRENGTHS
        posterior = (strengths[:, None] + self.counts - 1)[..., None, None]
        pooled = self.scatters.sum(axis=0) / self.counts.sum()
        for tied in (False, True)[: 1 + (d > 1 and len(self.counts) > 1)]:
            priors = strengths[:, None, None] * (pooled if tied else pooled * np.eye(d))
            for _ in range(4):
                precisions = posterior * np.linalg.inv(_raised(priors[:, None] + self.scatters))
                priors = strengths[:, None, None] * _centre(precisions.mean(axis=1), tied)
            logs = self._log_marginals(_raised(priors), strengths, tied)
            if logs.max() > best:
                best, i = logs.max(), logs.argmax()
                self.tied, self.strength, self.prior = tied, strengths[i], priors[i]

    def _log_occam(self) -> float:
        d, counts, whiteners = len(self.r), self.counts, self.blobs.whiteners
        volumes = np.log(whiteners.diagonal(0, 1, 2)).sum(axis=1)
        fitted = (counts - 1) @ (volumes - d * math.log(2) / 2)
        fitted -= np.vdot(whiteners @ self.scatters, whiteners) / 2
        prior = _raised(self.prior[None])
        shapes = self._log_marginals(prior, np.array([self.strength]), self.tied)[0] - fitted
        # A mean could lie anywhere among the others.
        offsets = self.blobs.means - self.blobs.weights @ self.blobs.means
        between = (offsets.T * self.blobs.weights) @ offsets
        room = np.eye(d) + whiteners @ between @ whiteners.transpose(0, 2, 1)
        means = (d * np.log(counts) + np.linalg.slogdet(room)[1]).sum() / 2
        weights = (np.log(counts).sum() - math.log(counts.sum())) / 2
        return float(shapes - means - weights + math.lgamma(len(counts) + 1) - 1)

    def predictive(self) -> Blobs:
        """Widen each component by the doubt about its mean and its shape."""
        posterior = self.strength + self.counts - 1
        dfs = posterior - len(self.r) + 1
        widths = np.sqrt(posterior / dfs * (1 + 1 / self.counts))
        whiteners = self.blobs.whiteners / widths[:, None, None]
        return Blobs(self.blobs.weights, self.blobs.means, whiteners, 1 / (1 / self.df + 1 / dfs))

    def fresh(self, size: int, rng: Generator) -> "Clustering":
        """Start anew from k-means, with seeds drawn as in k-means++ on a scale that tames tails."""
        r = np.arcsinh(self.r / 3)
        nearest, seeds = np.ones(r.shape[1]), np.empty((size, len(r)))
        for k in range(size):
            totals = np.cumsum(nearest)
            seeds[k] = r[:, np.searchsorted(totals, rng.random() * totals[-1])]
            squares = ((r - seeds[k, :, None]) ** 2).sum(axis=0)
            nearest = np.minimum(nearest, squares) if k else squares
        for _ in range(4):
            labels = (r.T @ seeds.T - (seeds**2).sum(axis=1) / 2).argmax(axis=1)
            shares = (labels == np.arange(size)[:, None]).astype(float)
            seeds = shares @ r.T / np.maximum(shares.sum(axis=1), 1)[:, None]
        return Clustering(self.r, shares, self)

    def split(self, size: int) -> "Clustering":
        """Go on with `size` components, by cutting in two those that look least like their model.

        A component is cut through its mean, across the direction in which its skewness and its
        lack of kurtosis are greatest.
        """
        cuts, misfits = [], []
        for share, mean, whitener in zip(
            self.shares, self.blobs.means, self.blobs.whiteners, strict=True
        ):
            root = np.linalg.inv(whitener)
            z = (np.linalg.eigh(root.T @ root)[1].T @ whitener @ (self.r - mean[:, None])).clip(
                -4, 4
            )
            squares, count = z * z, share.sum()
            skews = ((squares - 1) * share) @ z.T
            bends = (skews**2).sum(axis=1) / 2 + ((squares * (squares - 6) + 3) @ share) ** 2 / 24
            cuts.append(z[bends.argmax()] > 0)
            misfits.append(bends.sum() / count)
        shares, halves = self.shares.copy(), []
        for k in np.argsort(misfits)[::-1][: size - len(shares)]:
            halves.append(shares[k] * cuts[k])
            shares[k] -= halves[-1]
        return Clustering(self.r, np.vstack([shares, *halves]), self)

    def thinned(self) -> "Clustering":
        """Go on without the component whose points the others would explain best."""
        n = self.r.shape[1]
        losses = n * np.log1p(-self.blobs.weights) - np.log(1 + 1e-12 - self.shares).sum(axis=1)
        shares = np.delete(self.shares, losses.argmin(), axis=0)
        return Clustering(self.r, shares / shares.sum(axis=0), self)


def _raised(matrices: Array) -> Array:
    return matrices * (1 + 1e-10 * np.eye(matrices.shape[-1]))


def _centre(precisions: Array, tied: bool) -> Array:
    """Give the likeliest centres of priors, from the components' mean precisions (..., d, d)."""
    if tied:
        return np.linalg.inv(_raised(precisions))
    return np.eye(precisions.shape[-1]) / precisions.diagonal(0, -2, -1)[..., None]


def climb(r: Array, most: int, rng: Generator, patience: int) -> Iterator[Clustering]:
    """Yield fits of growing size, until `patience` of them in a row bring no gain."""
    best = latest = Clustering(r, np.ones((1, r.shape[1])), None)
    yield best
    waited = 0
    for size in (size for size in SIZES if size <= most):
        tried = latest.split(size), latest.fresh(size, rng)
        latest = max(tried, key=lambda fit: fit.log_evidence)
        yield latest
        best, waited = (
            (latest, 0) if latest.log_evidence > best.log_evidence else (best, waited + 1)
        )
        if waited == patience:
            return


def fit_blobs(
    r: Array, rng: Generator, least_evidence: float
) -> tuple[list[Clustering], list[Judged[Blobs]]]:
    """Return the fits of each size and, unless their evidence is too low, rivals of the best."""
    n = r.shape[1]
    some = np.ascontiguousarray(r[:, rng.permutation(n)[:SEARCH_ROWS]])
    scale, fits = n / some.shape[1], []
    for fit in climb(some, n // 8, rng, 3):
        fits.append(fit)
        if len(fits) > 4:
            hope = 4 * fit.log_likelihood - 3 * fits[-2].log_likelihood
            if scale * hope + fit.log_occam < least_evidence:
                break
    best = max(fits, key=lambda fit: fit.log_evidence)
    if scale * best.log_likelihood + best.log_occam < least_evidence - 0.05 * n:
        return fits, []
    latest = fits[min(fits.index(best) + 1, len(fits) - 1)]
    members = [best, latest]
    while len(latest.counts) > 1 and latest.log_evidence > best.log_evidence - 10 - 3 * len(
        latest.counts
    ):
        latest = latest.thinned()
        if latest.log_evidence > best.log_evidence:
            best = latest
        elif len(latest.counts) < len(best.counts):
            break
    members.append(best)
    if (size := len(best.counts)) > 1:
        members += [best.fresh(size + size * i // 6, rng) for i in range(MEMBERS)]
    rivals = []
    for member in dict.fromkeys(members):
        if n > SEARCH_ROWS:
            logs = member.blobs.log_joint(distances(r, member.blobs.means, member.blobs.whiteners))
            member = Clustering(r, np.exp(logs - np.logaddexp.reduce(logs)), None, 12)
        blobs = member.predictive()
        rivals.append(Judged(blobs, blobs.log_pdf(r), member.log_occam))
    return fits, rivals
