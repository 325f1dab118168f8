import numpy as np
import pytest
from numpy.testing import assert_allclose
from pydantic import TypeAdapter
from scipy import stats
from scipy.integrate import cumulative_trapezoid

from simstudy.densities.truths.margins import Margin

MARGINS = [
    "uniform",
    "ramp",
    {"name": "ramp", "slope": 1},
    {"name": "ramp", "slope": -1},
    "cusp",
    "rough",
    "bump",
    {"name": "holder", "smoothness": 0.3, "amplitude": 1},
    {"name": "holder", "smoothness": 2.5},
    {"name": "linear", "heights": [0, 0, 3, 0, 0, 1, 0]},
    {"name": "linear", "heights": [k % 5 // 2 for k in range(50)]},
    {"name": "normal", "mean": 0.1, "sd": 0.05},
    {"name": "beta", "a": 1, "b": 3.5},
    {"name": "beta", "a": 40, "b": 2},
]


def factor(margin, coordinate=0, dimension=1):
    return TypeAdapter(Margin).validate_python(margin).at(coordinate, dimension)


@pytest.mark.parametrize("margin", MARGINS, ids=str)
def test_cdf_is_the_integral_of_the_pdf(margin):
    h, x = factor(margin), np.linspace(0, 1, 2**21 + 1)
    integral = cumulative_trapezoid(h.pdf(x), x, initial=0)

    assert_allclose(h.cdf(x[::1021].copy()), integral[::1021], atol=1e-9)
    assert integral[-1] == pytest.approx(1, abs=1e-9)


@pytest.mark.parametrize("dimension", [1, 12])
@pytest.mark.parametrize("margin", MARGINS, ids=str)
def test_ppf_inverts_the_cdf(margin, dimension):
    h = factor(margin, dimension=dimension)
    u = np.r_[0, 1e-14, 1 - 1e-14, 1, np.random.default_rng(0).random(5000)]

    assert_allclose(h.cdf(h.ppf(u)), u, rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    ("margin", "expected"),
    [
        ({"name": "normal", "mean": 0.3, "sd": 0.2}, stats.truncnorm(-1.5, 3.5, 0.3, 0.2)),
        ({"name": "beta", "a": 2, "b": 5}, stats.beta(2, 5)),
        ({"name": "linear", "heights": [0, 7, 0]}, stats.triang(0.5)),
        ({"name": "ramp", "slope": 1}, stats.beta(2, 1)),
    ],
)
def test_pdf_matches_scipy(margin, expected):
    x = np.linspace(0, 1, 101)

    assert_allclose(factor(margin).pdf(x), expected.pdf(x), atol=1e-12)


@pytest.mark.parametrize("smoothness", [0.3, 1, 1.5, 2.5])
def test_holder_has_its_exponent_inside_and_at_both_ends(smoothness):
    h = factor({"name": "holder", "smoothness": smoothness})
    x, steps = np.random.default_rng(0).uniform(0.2, 0.7, 4000), 2.0 ** -np.arange(7, 12)

    def exponent(values):
        return np.polyfit(np.log(steps), np.log(values), 1)[0]

    # Differences of order 4 see any exponent below 4. The median shows it at a typical point.
    differences = np.diff([[h.pdf(x + k * step) for step in steps] for k in range(5)], 4, axis=0)
    assert exponent(np.median(np.abs(differences[0]), axis=1)) == pytest.approx(smoothness, abs=0.1)
    for near_an_end in (steps, 1 - steps):
        assert exponent(h.pdf(near_an_end)) == pytest.approx(smoothness, abs=0.1)
    assert h.pdf(np.array([0.0, 1.0])).tolist() == [0, 0]


def test_each_coordinate_has_its_own_brownian_path():
    steps = 2**21
    rng = np.random.default_rng(np.random.SeedSequence(15252).spawn(4)[3])
    path = np.cumsum(rng.standard_normal(steps)) / np.sqrt(steps)

    values = factor("rough", coordinate=3).pdf(np.array([0, 0.5, 1]))

    assert_allclose(np.log(values[1:] / values[0]), path[[steps // 2 - 1, -1]], atol=1e-12)
