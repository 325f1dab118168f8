"""Data as they really come: with heavy tails, rounded, counted, copied, or in large units."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from simstudy import DensityEstimator
from simstudy.owndata.fitting import Observations
from simstudy.owndata.methods import NamedMethod

RNG = np.random.default_rng


def fit(x, method="boundary-kde", bounds=None):
    return DensityEstimator(method, bounds, random_state=0).fit(np.reshape(x, (len(x), -1)))


def density(fitted, x):
    return np.exp(fitted.score_samples(np.reshape(x, (-1, 1))))


def observed(x):
    box = np.repeat([[-np.inf], [np.inf]], x.shape[1], axis=1)
    return Observations(x, list("abcd")[: x.shape[1]], box, 0)


@pytest.mark.parametrize("method", ["lindsey", "boundary-kde", "gaussian-mixture"])
@pytest.mark.parametrize(("law", "d"), [(stats.cauchy(), 1), (stats.lognorm(1), 4)])
def test_heavy_tails_and_skew_cost_little_and_leave_no_zeros(method, law, d):
    x, new = law.rvs((500, d), random_state=0), law.rvs((20_000, d), random_state=1)
    logs = fit(x, method).score_samples(new)
    assert np.exp(logs).min() > 0
    assert (law.logpdf(new).sum(axis=1) - logs).mean() < 0.06 * d


def partly(x, share, fine, coarse):
    steps = np.where(RNG(1).random(len(x)) < share, fine, coarse)
    return (x / steps).round() * steps


ROUNDED = {
    "one stray value": lambda x: np.r_[x.round(), 71.1],
    "two equal strays": lambda x: np.r_[x.round(), 71.1, 71.1],
    "a tenth in tenths": lambda x: partly(x, 0.1, 0.1, 1),
    "half in tenths": lambda x: partly(x, 0.5, 0.1, 1),
    "half not rounded": lambda x: partly(x, 0.5, 1e-9, 1),
    "a third in halves": lambda x: partly(x, 0.3, 0.5, 1),
    "inches in centimetres": lambda x: ((x / 2.54).round() * 2.54).round(1),
}


@pytest.mark.parametrize("method", ["lindsey", "boundary-kde"])
@pytest.mark.parametrize("kind", ROUNDED)
def test_rounding_leaves_no_spikes(kind, method):
    fitted = fit(ROUNDED[kind](RNG(0).normal(70, 5, 600)), method)
    at = np.arange(66, 74, 0.25)
    assert_allclose(density(fitted, at), stats.norm.pdf(at, 70, 5), rtol=0.25)


def test_steps_that_grow_with_the_value_leave_no_spikes():
    x = np.array([float(f"{value:.2g}") for value in RNG(0).lognormal(0, 0.5, 3000)])
    at = np.arange(0.6, 1.6, 0.025)
    assert_allclose(density(fit(x), at), stats.lognorm.pdf(at, 0.5), rtol=0.2)


@pytest.mark.parametrize("method", ["lindsey", "boundary-kde"])
@pytest.mark.parametrize(
    ("law", "unit", "high"),
    [(stats.poisson(1), 1, None), (stats.geom(0.3, -1), 1, None), (stats.binom(5, 0.7), 0.2, 1)],
)
def test_a_count_at_a_bound_gets_its_probability(method, law, unit, high):
    x, counts = law.rvs(2000, random_state=0), np.arange(6)
    shares = np.bincount(x)[counts] / len(x)
    fitted = fit(x * unit, method, (0, high))
    assert_allclose(density(fitted, counts * unit) * unit, shares, atol=0.05)
    draws = fitted.sample(4000, 0)[:, 0] / unit
    assert draws.min() == 0
    assert_allclose([np.isclose(draws, k).mean() for k in counts], shares, atol=0.06)


def test_a_finely_rounded_measurement_keeps_its_bound():
    fitted = fit(RNG(0).exponential(2, 800).round(2), bounds=(0, None))
    assert density(fitted, [-0.001, 0]) == pytest.approx([0, 0.5], abs=0.12)


@pytest.mark.parametrize("d", [1, 4])
@pytest.mark.parametrize("method", ["boundary-kde", "KDE"])
def test_rows_that_all_come_twice_give_the_model_of_the_rows(method, d):
    x, new = RNG(0).normal(size=(2, 300, d))
    twice = fit(np.vstack([x, x]), method)
    assert_allclose(twice.score_samples(new), fit(x, method).score_samples(new))


@pytest.mark.parametrize("method", ["boundary-kde", "KDE"])
@pytest.mark.parametrize("digits", [1, 9])
def test_copies_do_not_flatter_the_held_out_likelihood(method, digits):
    x, new = RNG(0).normal(size=(2, 300, 4))
    observations = observed(np.repeat(x.round(digits), RNG(1).integers(1, 6, 300), axis=0))
    choice = NamedMethod.build(method)
    held_out = observations.held_out(choice, 0.2, every_fold=True)
    fresh = observations.fit(choice).log_pdf(new).mean()
    assert held_out.mean == pytest.approx(fresh, abs=0.4)
    assert fresh > -4 * stats.norm.entropy() - 0.6
    assert held_out.standard_error > 0.08  # that of 300 rows, and not of 900


@pytest.mark.parametrize("d", [1, 2, 3])
def test_rows_that_rounding_made_equal_are_no_copies(d):
    assert observed(RNG(0).normal(0, 10 / d**2, (3000, d)).round()).copies == 0


@pytest.mark.parametrize("method", ["KDE", "boundary-kde", "gaussian-mixture"])
def test_many_columns_in_large_units_have_finite_log_densities(method):
    x, new = RNG(0).normal(0, 1e6, (2, 100, 50))
    truth = stats.norm.logpdf(new, 0, 1e6).sum(axis=1).mean()
    logs = fit(x, method).score_samples(new)
    assert np.isfinite(logs).all()
    assert logs.mean() == pytest.approx(truth, abs=20)
