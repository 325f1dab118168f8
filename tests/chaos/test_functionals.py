"""The built-in functionals, users' own, and the checks on them."""

from itertools import product

import numpy as np
import pytest
from numpy.polynomial.hermite_e import hermegauss
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from simstudy import chaos
from simstudy.chaos import (
    Asian,
    Energy,
    Exp,
    Functional,
    FunctionalTarget,
    GeometricBrownian,
    Sine,
    Square,
    Step,
)
from simstudy.chaos.grid import brownian_paths


def dense(functional, order):
    cells = functional.dimension
    weights, directions = functional.ridges(order) or (np.zeros(1), np.zeros((1, cells)))
    operands = [part for axis in range(order) for part in (directions, [0, axis + 1])]
    return np.einsum(weights, [0], *operands, list(range(1, order + 1)))


@pytest.mark.parametrize("covariate", ["brownian", "ou", "gbm"])
def test_every_functional_keeps_the_contract(functional_class, covariate, streams):
    target = FunctionalTarget(functional_class(dimension=8, covariate=covariate), 8)
    paths, y = target.draw(50, np.random.default_rng(1))
    again = target.draw(50, np.random.default_rng(1))
    facts = target.scorer(10, [], streams).facts()

    assert (paths.shape, y.shape) == ((50, 9), (50,))
    assert_array_equal(paths, again[0])
    assert_array_equal(y, again[1])
    assert facts.baselines["zero"] >= facts.baselines["constant"] > 0
    assert facts.curves


def test_every_functional_passes_the_checks(functional_class, rng):
    assert FunctionalTarget(functional_class(dimension=8), 8).problems(rng) == []


@pytest.mark.parametrize("covariate", ["ou", "gbm"])
def test_a_functional_passes_the_checks_under_any_covariate(covariate, rng):
    assert FunctionalTarget(Asian(dimension=8, covariate=covariate), 8).problems(rng) == []


def test_moments_and_kernels_by_gauss_hermite(functional_class, hermite_tensors):
    functional = functional_class(dimension=4)
    nodes, weights = hermegauss(12)
    z = np.array(list(product(nodes, repeat=4)))
    mass = np.prod(list(product(weights / weights.sum(), repeat=4)), axis=1)
    m = functional.value(brownian_paths(z))

    assert_allclose(mass @ m, functional.mean, atol=1e-13)
    assert_allclose(mass @ (m - functional.mean) ** 2, functional.variance, rtol=1e-9)
    for order in range(1, 5):
        moment = np.tensordot(mass * m, hermite_tensors(z, order), 1)
        assert_allclose(moment, dense(functional, order), atol=1e-13)


@pytest.mark.parametrize(
    ("cls", "variance"),
    [
        (Sine, 1),
        (Square, 2),
        (Energy, 1 / 3),
        (Step, 5 / 3),
        (Exp, np.e - 1),
        (Asian, 2 * np.e - 5),
    ],
)
def test_32_cells_lose_under_a_third_of_a_percent_of_the_variance(cls, variance):
    assert 0.9967 < cls().variance / variance <= 1


@pytest.mark.parametrize("order", range(1, 5))
def test_asian_kernels_are_cell_averages_of_one_minus_the_latest_time(order):
    indices = np.indices((5,) * order)
    latest = indices.max(axis=0)
    ties = (indices == latest).sum(axis=0)

    averages = dense(Asian(dimension=5), order) * 5 ** (order / 2)

    assert_allclose(averages, 1 - (latest + ties / (ties + 1)) / 5)


@pytest.mark.parametrize(
    ("options", "law"),
    [
        ({}, stats.norm()),
        ({"noise": "laplace", "noise_ratio": 2}, stats.laplace()),
        ({"noise": "student", "noise_df": 3}, stats.t(3)),
    ],
)
def test_noise_has_its_law_and_its_ratio(options, law, rng):
    paths, y = FunctionalTarget(Square(dimension=2, **options)).draw(50_000, rng)
    noise = (y - paths[:, -1] ** 2) / (options.get("noise_ratio", 0.5) * np.sqrt(2))

    assert stats.kstest(noise * law.std(), law.cdf).pvalue > 0.001


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dimension": 30}, "divisible by 4"),
        ({"dimension": 10**6}, "1024"),
        ({"noise_df": 3}, "is for student noise"),
        ({"covariate": "heston"}, "brownian, ou or gbm"),
        ({"covariate": {"name": "gbm", "theta": 1}}, "theta"),
        ({"covariate": {"name": "ou", "theta": 50}}, "too few"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        Step(**options)


@pytest.mark.parametrize("covariate", ["ou", "gbm", {"name": "OU", "theta": 2}])
def test_options_survive_a_dump_without_defaults(covariate):
    functional = Sine(covariate=covariate)
    assert Sine(**functional.model_dump(mode="json", exclude_defaults=True)) == functional


class Maximum:
    def __init__(self, dimension):
        pass

    def value(self, w):
        w[:] = np.maximum.accumulate(w, axis=1)
        return w[:, -1]


def test_a_plain_class_is_a_functional_even_if_it_works_in_place(rng, streams):
    target = FunctionalTarget(Maximum(16), 16)
    paths, y = target.draw(20_000, rng)
    m = paths.max(axis=1)

    assert paths.min() < -1
    assert_allclose((y - m).std() / m.std(), 0.5, rtol=0.03)
    assert_allclose(target.scorer(10, [], streams).facts().baselines["constant"], m.var(), 0.05)
    assert target.problems(rng) == []


def test_a_functional_may_read_the_observed_paths(rng):
    class Call(Functional):
        def value(self, w):
            return np.maximum(w[:, -1] - 100, 0)

        @property
        def of_covariate(self):
            return True

    call = Call(covariate=GeometricBrownian(start=100, sigma=0.2), noise_ratio=0)
    paths, y = FunctionalTarget(call).draw(50, rng)

    assert y.any()
    assert_array_equal(y, np.maximum(paths[:, -1] - 100, 0))


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"mean": 0.52}, "mean is 0.52"),
        ({"variance": 0.4}, "variance is 0.4"),
        ({"ridges": lambda order: None}, "ridges(2)"),
        ({"ridges": lambda order: Asian(dimension=8).ridges(order)}, "ridges(1)"),
        ({"ridges": lambda order: ([1.0], [1.0, 2.0])}, "must return weights"),
        ({"variance": None}, "without mean and variance"),
        ({"value": lambda w: w}, "value() returned shape"),
        ({"value": lambda w: np.where(w[:, 1] > 0, np.nan, 1)}, "NaN"),
        ({"value": lambda w: w[:, -1] - w[:, -1].mean()}, "depends on the other rows"),
        ({"value": lambda w: w[:, 0]}, "constant"),
        ({"value": lambda w: 1 / 0}, "ZeroDivisionError"),
    ],
)
def test_check_catches_a_planted_error(fault, message, rng):
    energy, planted = Energy(dimension=8), Maximum(8)
    vars(planted).update({k: getattr(energy, k) for k in ["value", "mean", "variance", "ridges"]})
    vars(planted).update(fault)

    assert any(message in problem for problem in FunctionalTarget(planted, 8).problems(rng))


SPITZER = np.sum(1 / np.sqrt(2 * np.pi * 32 * np.arange(1, 33)))  # the mean of a walk's maximum


@pytest.mark.parametrize(
    ("functional", "mean"),
    [
        (chaos.Maximum(), SPITZER),
        (chaos.Range(), 2 * SPITZER),
        (chaos.Call(), 2 * stats.norm.cdf(1 / 4) - 1),  # Black and Scholes
        (chaos.AsianCall(dimension=2), None),
        (chaos.Occupation(), 1 / 2 - 1 / 128),  # W(0) is not above 0
        (chaos.Wave(), (1 - np.exp(-2)) / 2),
    ],
)
def test_means_of_the_functionals_without_kernels(functional, mean, rng):
    if mean is None:
        # Given S(1/2), it is a call on S(1) / S(1/2), whose price is Black and Scholes's.
        half = np.exp(stats.norm.ppf((np.arange(4000) + 0.5) / 4000) / np.sqrt(8) - 1 / 16)
        strike = np.maximum(3 / half - 2, 1e-300)
        d = (1 / 16 - np.log(strike)) * np.sqrt(8)
        price = stats.norm.cdf(d) - (3 / half - 2) * stats.norm.cdf(d - 1 / np.sqrt(8))
        mean = np.mean(half * price / 4)
    values = functional.value(brownian_paths(rng.standard_normal((50_000, functional.dimension))))

    assert abs(values.mean() - mean) < 4 * stats.sem(values)


@pytest.mark.parametrize("smoothness", [0.3, 0.7])
def test_holders_kernel_has_its_exponent(smoothness):
    kernel = FunctionalTarget(chaos.Holder(dimension=1024, smoothness=smoothness)).kernel(1)
    short, long = (np.sqrt(np.mean((kernel[lag:] - kernel[:-lag]) ** 2)) for lag in (16, 64))

    assert_allclose(np.log(long / short) / np.log(4), smoothness, atol=0.07)
