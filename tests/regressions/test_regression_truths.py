from pkgutil import resolve_name
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn import datasets

import simstudy
from simstudy.regressions import TRUTHS
from simstudy.regressions.kind import RegressionTarget


def target(name, dimension, **options):
    return RegressionTarget(resolve_name(TRUTHS[name])(dimension=dimension, **options), dimension)


def rng():
    return np.random.default_rng(0)


def facts(target):
    return target.scorer(10, [], lambda *_: rng()).facts()


@pytest.mark.parametrize("number", [1, 2, 3])
def test_friedmans_functions_are_scikit_learns(number):
    x, y = getattr(datasets, f"make_friedman{number}")(200, noise=0, random_state=0)
    if number > 1:
        x = (x - [0, 40 * np.pi, 0, 1]) / [100, 520 * np.pi, 1, 10]

    assert_allclose(target(f"friedman{number}", x.shape[1]).value(x), y, rtol=1e-10)


def cin(z):
    return np.euler_gamma + np.log(z) - special.sici(z)[1]


SINE = cin(np.pi) / np.pi, (1 - special.sici(2 * np.pi)[0] / (2 * np.pi)) / 2
"""The first two moments of sin(pi U V)."""


@pytest.mark.parametrize(
    ("name", "dimension", "mean", "variance"),
    [
        ("linear", 3, 1.5, 0.25),
        ("additive", 3, 0, 3 / 2 * 16 / 15),
        ("single-index", 1, 0, 16 / 15 / 2),
        ("friedman1", 6, 10 * SINE[0] + 55 / 6, 100 * (SINE[1] - SINE[0] ** 2) + 20 / 9 + 125 / 12),
        # Donoho and Johnstone scale their signals to a standard deviation of 7 by these factors.
        ("blocks", 1, 1.551, (7 / 3.66) ** 2),
        ("bumps", 1, 0.28, (7 / 10.52) ** 2),
        ("heavisine", 2, -0.84, (7 / 2.357) ** 2),
        ("doppler", 1, 0.048, (7 / 24.22) ** 2),
    ],
)
def test_truths_have_their_known_moments(name, dimension, mean, variance):
    truth = target(name, dimension)
    values = truth.value(stats.qmc.Sobol(dimension, rng=0).random(2**15))

    assert_allclose([values.mean(), values.var()], [mean, variance], rtol=5e-3, atol=1e-3)
    assert facts(truth).baselines == pytest.approx(
        {"zero": mean**2 + variance, "constant": variance}, rel=0.03
    )


def wave(t, s):
    return sum(2 ** (-k * s) * np.sin(2 * np.pi * 2**k * t) for k in range(17))


def test_compositional_truths_match_their_definitions():
    x = rng().random((50, 3))
    a, b, c = x.T

    def node(u, v):
        return wave((u + v) / 4, 1)

    for name, expected in {
        "additive": wave(a + 1 / 3, 1) + wave(b + 2 / 3, 1) + wave(c, 1),
        "single-index": wave((a + b + c - 1.5) / np.sqrt(3), 1),
        "composition": node(node(a, b), c),
    }.items():
        assert_allclose(target(name, 3, smoothness=1).value(x), expected, atol=1e-9)


@pytest.mark.parametrize("smoothness", [0.5, 1.5])
def test_the_stated_exponent_is_that_of_the_best_projection_estimate(smoothness):
    truth = target("additive", 1, smoothness=smoothness)
    power = np.abs(np.fft.rfft(truth.value(np.arange(2**16)[:, None] / 2**16 + 1e-6))) ** 2 / 2**31
    bias, sizes = power.sum() - power.cumsum(), np.logspace(2, 6, 41)

    risks = [(bias + 2 * np.arange(len(bias)) / n).min() for n in sizes]

    slope = np.polyfit(np.log(sizes), np.log(risks), 1)[0]
    assert slope == pytest.approx(facts(truth).rates["minimax rate with the structure"], abs=0.03)


def test_roughness_compounds_through_the_levels_of_a_composition():
    rates = facts(target("composition", 4, smoothness=0.5)).rates

    assert list(rates.values()) == pytest.approx([-0.5 / 1.5, -0.5 / 4.5])


@pytest.mark.parametrize("name", TRUTHS)
def test_every_truth_passes_its_check_and_takes_a_design_off_the_cube(name):
    assert list(target(name, 5).find_problems(20_000, rng())) == []
    assert np.isfinite(target(name, 5).value(rng().normal(0, 10, (1000, 5)))).all()


@pytest.mark.parametrize(
    ("name", "least"), [("friedman1", 5), ("friedman3", 4), ("composition", 3)]
)
def test_a_truth_in_too_few_dimensions_is_refused(name, least):
    with pytest.raises(ValueError, match=f"at least {least} dimensions, not {least - 1}"):
        target(name, least - 1)


def test_x_follows_the_design_and_the_noise_is_relative_to_f_under_it():
    design = simstudy.density("independent", 2, margins={"name": "beta", "a": 2, "b": 5})
    law = stats.beta(2, 5)

    x, y = target("linear", 2, design=design, noise="laplace", noise_ratio=2).draw(5000, rng())

    noise = stats.laplace(scale=2 * np.sqrt(2 * law.var() / 2))
    assert stats.kstest(x[:, 1], law.cdf).pvalue > 0.01
    assert stats.kstest(y - x.sum(axis=1), noise.cdf).pvalue > 0.01


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({}, None),
        ({"mean": 0.51}, "mean is 0.51"),
        ({"variance": 0.09}, "variance is 0.09"),
        ({"value": lambda x: x[:, 0] - x[:, 0].mean()}, "depends on the other rows"),
        ({"value": lambda x: 0 * x[:, 0]}, "constant"),
        ({"value": lambda x: x}, "returned shape"),
        (
            {"design": SimpleNamespace(pdf=lambda x: x[:, 0], sample=lambda n, _: np.ones((n, 2)))},
            "design: sample gave the same sample",
        ),
    ],
)
def test_check_finds_what_is_wrong_with_a_plain_class(fault, message):
    truth = SimpleNamespace(**{"value": lambda x: x[:, 0], "variance": 1 / 12} | fault)

    problems = RegressionTarget(truth, 2).problems(rng())

    assert message in problems[0] if message else problems == []


def test_curves_follow_the_truth_along_two_coordinates():
    (t, first), (_, second) = facts(target("doppler", 3)).curves.values()

    assert_allclose(first, np.sqrt(t * (1 - t)) * np.sin(2 * np.pi * 1.05 / (t + 0.05)))
    assert np.ptp(second) == 0
