"""The densities on R^d and SciPy's, against published parameters and SciPy's own formulas."""

import pickle
from inspect import signature
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.integrate import quad
from scipy.special import logsumexp

from simstudy.densities.kind import DensityTarget

TABLE = np.loadtxt(Path(__file__).with_name("marron_wand.csv"), delimiter=",")
X = np.random.default_rng(0).normal(size=(50, 3))
MIXED = {
    "means": [[0, 1, 2], -1, 9],
    "sds": [[1, 2], 0.5],
    "correlations": [0.7, -0.4],
    "weights": [3, 1, 0],
}
SHAPE = [[2, 1], [1, 3]]


def scipy(family, dimension, **parameters):
    return DensityTarget.truth_class(family)(dimension=dimension, **parameters)


def equicorrelation(rho):
    return rho + (1 - rho) * np.eye(3)


@pytest.mark.parametrize("number", range(1, 16))
def test_marron_wand_matches_the_published_table(build, number):
    _, means, variances, weights = TABLE[TABLE[:, 0] == number].T
    law = stats.norm(means, np.sqrt(variances))
    density = build("marron-wand", 1, number=number)
    ((x, y),) = density.report_curves().values()
    draws = density.sample(20_000, number)

    assert_allclose(y, law.pdf(x[:, None]) @ weights, rtol=1e-4)  # the table has seven digits
    assert_allclose(density.pdf(x[:, None]), y)
    assert np.trapezoid(y, x) == pytest.approx(1, abs=0.005)
    assert stats.kstest(law.cdf(draws) @ weights, "uniform").pvalue > 1e-3


def test_normal_mixture_matches_scipy(build):
    first = stats.multivariate_normal([0, 1, 2], equicorrelation(0.7) * np.outer(*[[1, 2, 1]] * 2))
    second = stats.multivariate_normal([-1] * 3, equicorrelation(-0.4) / 4)

    assert_allclose(
        build("normal-mixture", 3, **MIXED).pdf(X), 0.75 * first.pdf(X) + 0.25 * second.pdf(X)
    )


@pytest.mark.parametrize(("df", "rho"), [(1, 0), (4.5, 0.6)])
def test_student_matches_scipy(build, df, rho):
    law = stats.multivariate_t(shape=equicorrelation(rho), df=df)

    assert_allclose(build("student", 3, df=df, correlation=rho).log_pdf(X), law.logpdf(X))


def test_banana_is_the_published_twist_of_a_normal_density(build):
    x = 10 * X
    untwisted = np.c_[x[:, 0], x[:, 1] + 0.03 * x[:, 0] ** 2 - 100 * 0.03, x[:, 2]]
    law = stats.multivariate_normal(cov=np.diag([100, 1, 1]))

    assert_allclose(build("banana", 3).log_pdf(x), law.logpdf(untwisted))


def test_funnel_is_neals(build):
    v = X[:, :1]
    logs = np.c_[stats.norm.logpdf(v, scale=3), stats.norm.logpdf(X[:, 1:], scale=np.exp(v / 2))]

    assert_allclose(build("funnel", 3).log_pdf(X), logs.sum(axis=1))


@pytest.mark.parametrize("name", ["banana", "funnel"])
def test_a_curve_is_the_margin(build, name):
    ((x, y),) = build(name, 3).report_curves().values()
    plane = build(name, 2)

    for k in (100, 380, 700):
        margin, _ = quad(
            lambda t, k=k: plane.pdf([[t, x[k]]])[0], -50, 50, points=range(-40, 41, 8)
        )
        assert y[k] == pytest.approx(margin, rel=1e-4)
    assert np.trapezoid(y, x) > 0.94


ENTRIES = [
    ("marron-wand", 2, {"number": 14}),
    ("normal-mixture", 3, MIXED),
    ("student", 3, {"df": 1, "correlation": 0.5}),
    ("banana", 3, {}),
    ("funnel", 3, {}),
    (stats.gamma, 2, {"a": [0.5, 3], "loc": -1}),
    (stats.vonmises, 1, {"kappa": 1, "loc": 2}),
    (stats.multivariate_t, 2, {"shape": SHAPE, "df": 4}),
    (stats.dirichlet, 2, {"alpha": [2, 3, 0.3]}),
]


@pytest.fixture(params=ENTRIES, ids=lambda entry: getattr(entry[0], "name", str(entry[0])[:40]))
def density(request, build):
    name, d, options = request.param
    return (build if isinstance(name, str) else scipy)(name, d, **options)


def test_mass_is_one_and_the_sampler_follows_the_pdf(density):
    assert DensityTarget(density, density.dimension).problems(np.random.default_rng(0)) == []


def test_a_density_is_defined_everywhere(density):
    x = density.sample(5, 0)
    x[:4, 0] = np.nan, np.inf, -np.inf, -1e100

    assert_array_equal(density.log_pdf(x)[:3], [np.nan, -np.inf, -np.inf])
    assert density.pdf(x)[3] < 1e-100 < density.pdf(x)[4] == density.pdf(x[4:])[0]
    assert density.pdf(x[:0]).shape == (0,)
    assert density.sample(1, 0).shape == (1, density.dimension)


def test_a_density_survives_the_trip_to_a_worker(density):
    assert_array_equal(pickle.loads(pickle.dumps(density)).sample(9, 0), density.sample(9, 0))


def test_log_pdf_does_not_underflow(build):
    x = np.full((1, 2), 50.0)

    assert_allclose(build("marron-wand", 2, number=1).log_pdf(x), 2 * stats.norm.logpdf(50))


def test_a_mixture_joins_unlike_supports_and_keeps_the_tails(build):
    parts = [scipy(stats.expon, 1), scipy(stats.norm, 1), "independent"]
    density = build("mixture", 1, components=parts, weights=[1, 2, 1])
    x = np.array([[-50], [0.5], [1000]])
    logs = np.c_[stats.expon.logpdf(x), stats.norm.logpdf(x), stats.uniform.logpdf(x)]

    assert_allclose(density.log_pdf(x), logsumexp(logs, axis=1, b=[0.25, 0.5, 0.25]))
    assert_array_equal(density.support, [[-np.inf], [np.inf]])


def test_a_univariate_distribution_gives_independent_coordinates():
    density = scipy(stats.gamma, 3, a=[2, 5], scale=3)
    x = np.abs(X)
    ((t, y),) = density.report_curves().values()

    assert_allclose(density.pdf(x), stats.gamma.pdf(x, [2, 5, 2], scale=3).prod(axis=1))
    assert_array_equal(density.support, [[0] * 3, [np.inf] * 3])
    assert_allclose(y, stats.gamma.pdf(t, 2, scale=3))
    assert list(signature(DensityTarget.truth_class(stats.gamma)).parameters) == [
        *("dimension", "a", "loc", "scale")
    ]


def test_no_draw_rounds_to_a_pole():
    density = scipy(stats.beta, 1, a=0.05, b=0.05)

    assert np.isfinite(density.pdf(density.sample(2000, 0))).all()


@pytest.mark.skipif(not hasattr(stats, "Binomial"), reason="needs SciPy 1.16")
def test_scipys_newer_classes():
    density = scipy(stats.Normal, 3, mu=[1, 2], sigma=2)
    law = stats.norm([1, 2, 1], 2)

    assert_allclose(density.pdf(X), law.pdf(X).prod(axis=1))
    assert stats.kstest(law.cdf(density.sample(2000, 0)).ravel(), "uniform").pvalue > 1e-3
    with pytest.raises(ValueError, match="discrete"):
        scipy(stats.Binomial, 1, n=3, p=0.5)


@pytest.mark.skipif(not hasattr(stats, "normal_inverse_gamma"), reason="needs SciPy 1.15")
def test_a_distribution_of_two_separate_arguments():
    density = scipy(stats.normal_inverse_gamma, 2, a=3)
    mean, variance = density.sample(100, 0).T

    assert_allclose(
        density.pdf(np.c_[mean, variance]),
        stats.norm.pdf(mean, scale=np.sqrt(variance)) * stats.invgamma.pdf(variance, 3),
    )


@pytest.mark.parametrize(
    ("name", "d", "options", "message"),
    [
        ("marron-wand", 1, {"number": 16}, "less than or equal to 15"),
        ("normal-mixture", 2, {"means": [[1, 2, 3]]}, "3 entries, but there are only 2"),
        ("normal-mixture", 2, {"sds": [1, 2, 3]}, "3 entries, but there are only 2 means"),
        ("normal-mixture", 2, {"weights": [1]}, "2 components, but 1 weights"),
        ("student", 5, {"correlation": -0.3}, "must be above -0.25"),
        ("banana", 1, {}, "greater than or equal to 2"),
        (stats.poisson, 1, {"mu": 2}, "discrete, so it has no density"),
        (stats.multinomial, 2, {}, "discrete, so it has no density"),
        (stats.wishart, 2, {}, "no density on R\\^d.*multivariate_normal"),
        (stats.beta, 1, {"scale": 2}, "needs a value for a and b"),
        (stats.gamma, 1, {"a": -1}, "does not define this distribution for a = -1"),
        (stats.norm, 1, {"scale": "wide"}, "scale must be a number"),
        (stats.norm, 1, {"loc": [1, 2]}, "2 entries, but there are only 1"),
        (stats.multivariate_normal, 3, {"cov": SHAPE}, "give 2 coordinates, but d is 3"),
        (stats.multivariate_normal, 2, {"cov": np.ones((2, 2))}, "positive definite"),
    ],
)
def test_bad_options_are_refused_with_the_cause(build, name, d, options, message):
    with pytest.raises(ValueError, match=message):
        (build if isinstance(name, str) else scipy)(name, d, **options)
