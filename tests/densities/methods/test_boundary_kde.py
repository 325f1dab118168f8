import numpy as np
import pytest
from numpy.polynomial.legendre import leggauss
from numpy.testing import assert_allclose
from scipy.special import logsumexp
from scipy.stats import norm

from simstudy.densities.methods.boundary_estimate import leave_one_out_loss, likeliest_bandwidths
from simstudy.densities.methods.boundary_kde import BoundaryKDE

NODES, WEIGHTS = leggauss(120)
GRID = np.stack(np.meshgrid(NODES + 1, NODES + 1), axis=-1).reshape(-1, 2) / 2
AREAS = np.outer(WEIGHTS, WEIGHTS).ravel() / 4


def terms(x, data, h):
    inside = norm.cdf((1 - x) / h) - norm.cdf(-x / h)
    return norm.pdf(x[:, None], data, h).prod(axis=2) / inside.prod(axis=1)[:, None]


@pytest.mark.parametrize("h", [0.02, 0.3, 5.0])
def test_estimate_matches_its_definition(h):
    rng = np.random.default_rng(0)
    data = rng.beta(0.5, 2, (30, 2))
    unscaled = terms(GRID, data, h).mean(axis=1)

    actual = BoundaryKDE(bandwidth=h).fit(data, rng).pdf(GRID)

    assert_allclose(actual, unscaled / (unscaled @ AREAS), rtol=1e-6, atol=1e-250)


def test_no_sag_at_corners_and_nothing_outside():
    rng = np.random.default_rng(0)
    estimate = BoundaryKDE(bandwidth=0.2).fit(rng.random((20_000, 2)), rng)
    assert_allclose(estimate.pdf([[0, 0], [1, 0.5], [0.5, 0.5], [1.01, 0]]), [1, 1, 1, 0], 0.07)


def test_loss_and_gradient_match_the_leave_one_out_likelihood():
    x, rows = np.random.default_rng(0).beta(1, 3, (25, 2)), np.arange(25)

    def slow(log_h):
        others = (terms(x, x, np.exp(log_h)) * (1 - np.eye(25))).sum(axis=1)
        return np.log(terms(GRID, x, np.exp(log_h)).mean(axis=1) @ AREAS) - np.log(others).mean()

    log_h = np.log([0.1, 0.3])
    loss, gradient = leave_one_out_loss(log_h, x, rows, rows)

    assert loss == pytest.approx(slow(log_h), abs=1e-6)
    slopes = [(slow(log_h + step) - slow(log_h - step)) / 2e-4 for step in 1e-4 * np.eye(2)]
    assert_allclose(gradient, slopes, atol=1e-4)


@pytest.mark.parametrize("d", [1, 2])
def test_the_best_of_several_maxima_is_found(d):
    rows = np.arange(30)
    for seed in range(10):
        rng = np.random.default_rng(seed)
        x = np.repeat(rng.uniform(0.1, 0.9, (15, d)), 2, axis=0) + rng.normal(0, 0.003 * d, (30, d))
        found = likeliest_bandwidths(x, rng)
        least = np.median(np.diff(np.sort(x, axis=0), axis=0), axis=0) / 2
        tried = [found, *np.geomspace(least, 10, 25)]
        losses = [leave_one_out_loss(np.log(h), x, rows, rows, gradient=False)[0] for h in tried]
        assert losses[0] < min(losses) + 2e-3


def test_a_thousand_dimensions_match_the_definition_in_logarithms():
    data, x = np.random.default_rng(0).random((2, 12, 1000))
    estimate = BoundaryKDE(bandwidth=0.2).fit(data)
    inside = np.log(norm.cdf((1 - x) / 0.2) - norm.cdf(-x / 0.2)).sum(axis=1)
    sums = logsumexp(norm.logpdf(x[:, None], data, 0.2).sum(axis=2), axis=1, b=1 / 12)
    assert_allclose(estimate.log_pdf(x), sums - inside - np.log(estimate.mass))


def test_a_far_outlier_pulls_on_the_bandwidth_as_the_loss_says():
    x, rows = np.r_[np.linspace(0.1, 0.11, 20), 0.9][:, None], np.arange(21)
    below, at, above = (
        leave_one_out_loss(np.array([h]), x, rows, rows) for h in (-6.001, -6, -5.999)
    )
    assert at[1] == pytest.approx((above[0] - below[0]) / 0.002, rel=1e-4)
    assert at[1] < -1000


def test_each_coordinate_gets_its_own_bandwidth():
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.normal(0.5, 0.02, 1000), rng.random(1000)])
    sharp, flat = likeliest_bandwidths(x, rng)
    assert sharp == pytest.approx(1.06 * 0.02 * 1000**-0.2, rel=0.5)
    assert flat > 0.1


def test_ties_do_not_shrink_the_bandwidths():
    rng = np.random.default_rng(0)
    x = rng.beta(2, 2, (150, 2))
    assert_allclose(
        likeliest_bandwidths(np.repeat(x, 3, axis=0), rng), likeliest_bandwidths(x, rng), rtol=0.05
    )
    x[:, 0] = x[:, 0].round(1)
    assert likeliest_bandwidths(x, rng)[0] >= 0.05 - 1e-9
