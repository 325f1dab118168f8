"""Frank, Gaussian and Clayton pairs, alone and in vines, against their CDFs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pydantic import TypeAdapter
from scipy import stats

from simstudy.densities.kind import DensityTarget
from simstudy.densities.truths.pairs import Pair

U, V = np.random.default_rng(0).uniform(0.02, 0.98, (2, 200))
COPULAS = {
    "frank": lambda t, u, v: -np.log1p(np.expm1(-t * u) * np.expm1(-t * v) / np.expm1(-t)) / t,
    "clayton": lambda t, u, v: (u**-t + v**-t - 1) ** (-1 / t),
}


def given(name, theta, v):
    return TypeAdapter(Pair).validate_python({"name": name, "theta": theta}).given(v)


@pytest.mark.parametrize(
    ("name", "theta"), [("frank", 6), ("frank", -3), ("clayton", 0.2), ("clayton", 4)]
)
def test_a_pair_is_the_derivative_of_its_copula(name, theta):
    def along_v(u, step=1e-5):
        return (COPULAS[name](theta, u, V + step) - COPULAS[name](theta, u, V - step)) / (2 * step)

    law = given(name, theta, V)

    assert_allclose(law.cdf(U), along_v(U), atol=1e-6)
    assert_allclose(law.pdf(U), (along_v(U + 1e-4) - along_v(U - 1e-4)) / 2e-4, 1e-3, 1e-4)


@pytest.mark.parametrize(
    ("name", "theta"),
    [
        *(("frank", theta) for theta in (-100, 0, 1e-6, 100)),
        *(("gaussian", theta) for theta in (-0.99, 0, 0.7)),
        *(("clayton", theta) for theta in (0, 1e-6, 2, 20)),
    ],
)
def test_ppf_inverts_the_cdf_and_corners_are_finite(name, theta):
    law, corners = given(name, theta, V), given(name, theta, np.array([0.0, 0, 1, 1]))
    ends = np.array([0.0, 1, 0, 1])

    assert_allclose(law.cdf(law.ppf(U)), U, atol=1e-9)
    assert np.isfinite([corners.pdf(ends), corners.cdf(ends), corners.ppf(ends)]).all()


@pytest.mark.parametrize(
    ("name", "order"), [("d-vine", [0, 1, 2]), ("c-vine", [1, 0, 2])], ids=["d-vine", "c-vine"]
)
def test_a_gaussian_vine_is_a_gaussian_copula(build, name, order):
    a, b, partial = 0.6, -0.4, 0.3
    c = a * b + partial * np.sqrt((1 - a * a) * (1 - b * b))
    pairs = [{"name": "gaussian", "theta": theta} for theta in (a, b, partial)]
    u = np.random.default_rng(1).random((100, 3))
    z = stats.norm.ppf(u[:, order])
    joint = stats.multivariate_normal(cov=[[1, a, c], [a, 1, b], [c, b, 1]]).pdf(z)

    density = build(name, 3, trees=[pairs[:2], pairs[2]])

    assert_allclose(density.pdf(u), joint / stats.norm.pdf(z).prod(axis=1))


@pytest.mark.parametrize("name", ["c-vine", "d-vine"])
def test_the_sampler_of_a_mixed_vine_follows_its_pdf(build, name):
    trees = [
        [{"name": "clayton", "theta": 2}, {"name": "frank", "theta": -5}, 0.8],
        {"name": "gaussian", "theta": 0.5},
        {"name": "frank", "theta": 3},
    ]
    density = build(name, 4, margins="holder", trees=trees)

    assert DensityTarget(density, 4).problems(np.random.default_rng(0)) == []
    assert type(density)(**density.model_dump(mode="json")) == density


def test_an_fgm_pair_is_recorded_as_a_number(build):
    density = build("d-vine", 3, trees=[[{"name": "fgm", "theta": 0.3}, -1]])

    assert density.model_dump(mode="json")["trees"] == [[0.3, -1.0]]
