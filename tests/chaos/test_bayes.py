"""The default rule: its features' chaos expansions, and what it finds."""

from itertools import product
from math import factorial

import numpy as np
import pytest
from numpy.polynomial.hermite_e import hermegauss, hermeval
from numpy.testing import assert_allclose

from simstudy.chaos import (
    Asian,
    Chaos,
    Energy,
    Exp,
    FunctionalTarget,
    Signature,
    Sine,
    Square,
    Step,
    Wave,
)
from simstudy.chaos.features import Combination, Profiles
from simstudy.chaos.grid import brownian_paths, increments
from simstudy.chaos.priors import fixed_parts, index_parts, legendre_basis

PARTS = fixed_parts(3, 50, None) + index_parts(np.array([2, -1, 2]) / 3, Profiles(8, 7))


@pytest.fixture(params=PARTS, ids=lambda part: part.name)
def combination(request, rng):
    """A part's features, random coefficients, and their chaoses."""
    family, coefficients = request.param.family, rng.normal(size=request.param.patterns.shape[1])
    return lambda z: coefficients @ family(z), Combination([(family, coefficients)])


def test_mean_variance_and_kernels_by_gauss_hermite(combination, hermite_tensors):
    function, chaoses = combination
    nodes, weights = hermegauss(36)
    z = np.array(list(product(nodes, repeat=3)))
    mass = np.prod(list(product(weights / weights.sum(), repeat=3)), axis=1)
    z, mass = z[mass > 1e-19], mass[mass > 1e-19]
    m = function(z) - chaoses.mean

    assert_allclose(mass @ m, 0, atol=1e-7)
    # A square has twice the frequencies, which these nodes resolve less well.
    assert_allclose(sum(map(chaoses.variance, chaoses.orders)), mass @ m**2, rtol=2e-3)
    for order in chaoses.orders[:4]:
        moment = np.tensordot(mass * m, hermite_tensors(z, order), 1)
        assert_allclose(chaoses.tensor(order), moment, atol=1e-6)


def test_the_chaoses_of_all_orders_add_up_to_the_function(combination, rng):
    function, chaoses = combination
    z, total = rng.standard_normal((5, 3)), chaoses.mean
    for order in chaoses.orders:
        weights, directions = chaoses.ridges(order)
        unit = np.eye(order + 1)[order] / np.sqrt(float(factorial(order)))
        total += hermeval(z @ directions.T, unit) @ weights

    assert_allclose(total, function(z), atol=1e-5)


def test_slopes_of_profiles_are_derivatives(rng):
    profiles, x = Profiles(5, 4), rng.normal(size=9)
    g = rng.normal(size=13)

    expected = g @ (profiles(x + 1e-6) - profiles(x - 1e-6)) / 2e-6
    assert_allclose(profiles.slope(g, profiles(x)), expected, atol=1e-7)


def test_the_basis_is_gram_schmidt_on_the_powers_of_time():
    expected = np.linalg.qr(np.vander(np.linspace(-1, 1, 40), 6, increasing=True))[0]
    assert_allclose(np.abs(legendre_basis(40)[:, :6].T @ expected), np.eye(6), atol=1e-10)


def test_an_infinite_expansion_has_an_exact_error(rng):
    paths, y = FunctionalTarget(Wave(dimension=2)).draw(300, rng)
    estimate, functional = Chaos().fit(paths, y), Exp(dimension=2)
    axis = np.linspace(-9, 9, 121)
    z = np.array(list(product(axis, repeat=2)))
    w, mass = brownian_paths(z), np.exp(-np.sum(z**2, axis=1) / 2)

    expected = np.average((estimate.predict(w) - functional.value(w)) ** 2, weights=mass)

    assert estimate.diagnostics["orders"] == "all"
    assert_allclose(FunctionalTarget(functional).exact_error(estimate), expected, rtol=1e-8)


def test_kernels_that_overflow_at_high_orders_leave_the_error_to_test_paths(rng):
    class Factorial(Exp):
        def ridges(self, order):
            float(factorial(100 * order))
            return super().ridges(order)

    target = FunctionalTarget(Factorial(dimension=4))
    assert target.exact_error(Chaos().fit(*target.draw(100, rng))) is None


@pytest.mark.parametrize("orders", [1, 2, 3])
def test_orders_ends_the_expansion(orders, rng, hermite_tensors):
    paths, y = FunctionalTarget(Asian(dimension=4)).draw(500, rng)
    estimate, z = Chaos(orders=orders).fit(paths, y), increments(np.asarray(paths))

    expected = estimate.mean + sum(
        np.tensordot(hermite_tensors(z, k), estimate.kernel(k), k) / 2**k / factorial(k)
        for k in range(1, orders + 1)
    )

    assert_allclose(estimate.predict(paths), expected, atol=1e-10)
    assert estimate.variance(orders) > 0 == estimate.variance(orders + 1)


def test_a_direction_with_jumps_is_found(rng):
    target = FunctionalTarget(Step(dimension=16))
    estimate = Chaos().fit(*target.draw(1000, rng))

    assert "index" in estimate.diagnostics["parts"]
    assert_allclose(estimate.kernel(1), target.kernel(1), atol=0.2)


def test_noise_that_grows_with_the_path_is_not_taken_for_high_orders(rng):
    target, errors = FunctionalTarget(Square(dimension=16, noise_ratio=0)), []
    for _ in range(5):
        paths, m = target.draw(400, rng)
        estimate = Chaos().fit(paths, m + 0.7 * paths[:, -1] * rng.standard_normal(400))
        errors.append(target.exact_error(estimate))
        assert estimate.diagnostics["weighted"]

    assert np.median(errors) < 0.04  # about 0.17 without weights
    assert not Chaos().fit(paths, m + rng.standard_normal(400)).diagnostics["weighted"]


def test_pure_noise_is_not_fitted(rng):
    paths = brownian_paths(rng.standard_normal((300, 16)))
    fits = [Chaos().fit(paths, rng.standard_normal(300)) for _ in range(6)]

    # Each coefficient that is fitted to noise adds a variance of 1 / n.
    assert np.mean([fit.predict(paths).var() for fit in fits]) < 3 / 300


@pytest.mark.parametrize("n", [400, 1500])
@pytest.mark.parametrize("functional", [Sine, Energy, Square])
def test_without_noise_next_to_no_error_is_left(functional, n, rng):
    target = FunctionalTarget(functional(noise_ratio=0))
    assert target.exact_error(Chaos().fit(*target.draw(n, rng))) < 1e-5


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_the_estimate_follows_the_units_of_the_responses(unit, rng):
    paths, y = FunctionalTarget(Asian(dimension=8)).draw(100, rng)
    expected = Chaos().fit(paths, y).predict(paths)

    assert_allclose(Chaos().fit(paths, unit * (y + 5)).predict(paths) / unit, expected + 5)


def test_the_risk_is_under_half_the_signatures(rng, streams):
    logs = []
    for functional in [Sine, Energy, Step, Asian, Wave] * 2:
        target = FunctionalTarget(functional(dimension=16))
        sample = target.draw(400, rng)
        fits = [method.fit(*sample) for method in (Chaos(), Signature(depth=5))]
        ours, theirs = target.scorer(500, [], streams).score(fits)
        logs.append(np.log(ours["test_error"] / theirs["test_error"]))

    assert np.exp(np.mean(logs)) < 0.5
