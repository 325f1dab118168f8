"""Tests of a density against itself: total mass, and the agreement of sampler and pdf.

Pool n points from the sampler with n from a known density q. If the sampler follows the pdf f, a
point x of the pool came from the sampler with probability p(x) = f(x) / (f(x) + q(x)). So the
residuals, 1 - p for the sampler's points and -p for the others, have mean 0 against any function of
x. They lie in [-1, 1] whatever f is, so the tests keep their level however badly q fits. A bad
fit costs power, so a density passes only if the pool also rules out a wrong mass.
"""

from collections.abc import Callable, Iterator
from itertools import combinations

import numpy as np
from numpy.random import Generator
from scipy.optimize import brentq
from scipy.special import expit

from simstudy.contracts import Array
from simstudy.densities.kind import DensityTarget
from simstudy.densities.proposal import Proposal
from simstudy.densities.support import Support
from simstudy.numerics.arrays import inside_cube

_POINTS = 2**17
_PILOT = 8000
_ALL_PAIRS = 12  # the greatest dimension in which every product of four coordinates is tested
_Z = 7.0  # a normal variable lies this far out with probability 3e-12
_TOLERANCE = 0.02  # a density passes when a mass that is this far from 1 is ruled out,
_Z_PASS = 5.0  # by this many standard deviations
_ROUNDS = 16  # pools that may be drawn to decide that

Discrepancy = tuple[float, str]
"""A statistic over its critical value, and what is wrong if that exceeds 1."""


def problems(truth: DensityTarget, rng: Generator) -> list[str]:
    """Say what is wrong with a density; nothing if it passes."""
    try:
        pilot = truth.sample(_PILOT, rng)
        if truth.bounds is not None:
            truth.require_inside(pilot)
        return list(_misbehaviour(truth, pilot, rng)) or list(_disagreement(truth, pilot, rng))
    except Exception as error:  # the density's own code, or a check of what it returned
        return [f"{type(error).__name__}: {error}"]


def _misbehaviour(truth: DensityTarget, pilot: Array, rng: Generator) -> Iterator[str]:
    seed = int(rng.integers(2**63))
    first, again, other = (truth.sample(64, np.random.default_rng([seed, k])) for k in (0, 0, 1))
    if not np.array_equal(first, again):
        yield "sample gave two samples for one seed: it must draw from its argument rng alone"
    elif np.array_equal(first, other):
        yield "sample gave the same sample for two seeds: it must draw from its argument rng"
    logs = truth.log_pdf(pilot)  # that of pdf, unless it underflows
    if zeros := np.mean(logs == -np.inf):
        yield f"sampler and pdf disagree: the pdf is 0 at {zeros:.2%} of the draws"
    if hasattr(truth.truth, "log_pdf"):
        own = truth.truth.log_pdf(pilot.copy())
        if np.shape(own) != logs.shape or not np.allclose(own, logs, atol=1e-4):
            yield "log_pdf is not the logarithm of pdf"
    if not np.allclose(truth.log_pdf(pilot[5:69]), logs[5:69], atol=1e-4):
        yield "the value of pdf at a point depends on the other points of the call"


def _disagreement(truth: DensityTarget, pilot: Array, rng: Generator) -> Iterator[str]:
    box = truth.box
    if truth.bounds is None and not inside_cube(pilot).all():  # trust the pdf only near the draws
        box = np.array([pilot.min(axis=0), pilot.max(axis=0)])
    proposal = Proposal(Support(box, pilot), pilot, rng)
    n = min(_POINTS, 2**23 // truth.dimension)
    ranks, log_f, log_odds = _pool(truth, proposal, n, rng)

    # With the mass divided out, these tests see the pdf's shape alone.
    p = expit(log_odds - _log_mass(log_odds)).ravel()
    residuals = (np.arange(2 * n) < n) - p
    excess, fault = max(
        *_bin_findings(residuals, ranks, log_f, p), _product_finding(residuals, 2 * ranks - 1)
    )
    if excess > 1:
        yield f"sampler and pdf disagree {fault}"
    else:
        yield from _wrong_mass(log_odds, lambda: _pool(truth, proposal, n, rng)[2])

    centred = ranks[:n] - ranks[:n].mean(axis=0)
    lagged = centred[1:] * centred[:-1]
    if _excess(lagged.sum(axis=0), np.square(lagged).sum(axis=0)).max() > 1:
        yield "successive points of a sample are correlated: shuffle them, or draw independently"


def _pool(
    truth: DensityTarget, proposal: Proposal, n: int, rng: Generator
) -> tuple[Array, Array, Array]:
    """The points' ranks, log f at them, and log(f/q) in a row for each half of the pool."""
    x = np.concatenate([truth.sample(n, rng), proposal.sample(n, rng)])
    log_q, ranks = proposal.evaluate(x)
    log_f = np.maximum(truth.log_pdf(x), -1e300)
    return ranks, log_f, np.clip(log_f - log_q, -700, 700).reshape(2, n)


def _log_mass(log_odds: Array) -> float:
    """The mass that balances the residuals (Bennett's acceptance ratio)."""
    n = log_odds.shape[1]
    return float(brentq(lambda c: n - expit(log_odds - c).sum(), -750, 750, xtol=1e-6))


def _wrong_mass(log_odds: Array, more: Callable[[], Array]) -> Iterator[str]:
    """Draw pools until the mass is known to differ from 1, or to be within the tolerance of it."""
    for rounds in range(1, _ROUNDS + 1):
        if abs(_surplus(log_odds, 1.0, _Z)) > 1:
            yield f"the pdf has a total mass of about {np.exp(_log_mass(log_odds)):.3g}, not 1"
            return
        low, high = (_surplus(log_odds, 1 + side * _TOLERANCE, _Z_PASS) for side in (-1, 1))
        if low > 1 and high < -1:
            return
        # The gap must pass 2, and grows about like the root of the number of points.
        if rounds == _ROUNDS or (low - high) * np.sqrt(_ROUNDS / rounds) < 1.5:
            break
        log_odds = np.hstack([log_odds, more()])
    yield (
        "could not be tested: the density is too concentrated to tell whether its mass is within "
        f"{_TOLERANCE:.0%} of 1, or whether the sampler follows it. Check it in fewer dimensions, "
        "or with milder parameters"
    )


def _surplus(log_odds: Array, mass: float, z: float) -> float:
    """The evidence for more than this mass, or if negative for less, over its critical value."""
    p = expit(log_odds - np.log(mass))
    n = p.shape[1]
    # The two halves have fixed sizes, so only the spread within each counts.
    return float((p.sum() - n) / _critical(n * p.var(axis=1).sum(), z))


def _critical(variance: Array, z: float = _Z) -> Array:
    """The critical value for a sum of terms in [-1, 1].

    The constant is Bernstein's allowance for sums of few terms, which are not yet normal.
    """
    return z * np.sqrt(variance) + z * z / 3


def _excess(total: Array, variance: Array) -> Array:
    return np.abs(total) / _critical(variance)


def _bin_findings(residuals: Array, ranks: Array, log_f: Array, p: Array) -> Iterator[Discrepancy]:
    """Test bins of each coordinate, and of f and p, which show detail of the pdf at any scale."""
    heights = np.searchsorted(np.quantile(log_f, np.arange(1, 256) / 256), log_f) / 256
    places = [(f"in the margin of coordinate {j}", u) for j, u in enumerate(ranks.T)]
    places += [("on the height of the density", u) for u in (heights, p)]
    for fault, u in places:
        bins = np.minimum(u * 256, 255).astype(np.intp)
        sums = np.array([np.bincount(bins, w, 256) for w in (residuals, residuals**2)])
        for width in (1, 4, 16, 64):
            yield _excess(*sums.reshape(2, -1, width).sum(axis=2)).max(), fault


def _product_finding(residuals: Array, v: Array) -> Discrepancy:
    """Test polynomials of degree up to 4 in the centred ranks v, as products of two features."""
    d = v.shape[1]
    pairs = list(combinations(range(d), 2)) if d <= _ALL_PAIRS else []
    left, right = np.array(pairs, np.intp).reshape(-1, 2).T
    labels = [(), *[(j,) for j in range(d)] * 2, *pairs]
    totals, variances = np.zeros((2, len(labels), len(labels)))
    for start in range(0, len(v), 2048):
        rows, r = v[start : start + 2048].T.astype(np.float32), residuals[start : start + 2048]
        features = np.vstack(
            [np.ones_like(rows[0]), rows, rows**2 - 1 / 3, rows[left] * rows[right]]
        )
        weighted = features * r.astype(np.float32)
        totals += weighted @ features.T
        variances += np.square(weighted) @ np.square(features).T
    excess = _excess(totals, variances)
    a, b = np.unravel_index(excess.argmax(), excess.shape)
    *others, last = sorted({*labels[a], *labels[b]}) or [0]
    if not others:
        return excess[a, b], f"in the margin of coordinate {last}"
    listed = ", ".join(map(str, others))
    return excess[a, b], f"in the dependence of coordinates {listed} and {last}"
