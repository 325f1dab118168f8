"""The pieces of `lindsey`, each against quadrature, finite differences or a library."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from simstudy.densities.methods.lindsey import clustering, grid, normal, priors
from simstudy.densities.methods.lindsey.averaging import DUE, PRIOR_COUNT, Judged, stack
from simstudy.densities.methods.lindsey.blobs import Blobs
from simstudy.densities.methods.lindsey.conditional import Conditional, Margin
from simstudy.densities.methods.lindsey.features import (
    RAW,
    SCORE,
    VALUE,
    Factor,
    Places,
    Points,
    Surface,
    legendre,
)
from simstudy.densities.methods.lindsey.frames import Frame
from simstudy.densities.methods.lindsey.location import regress
from simstudy.densities.methods.lindsey.location_scale import Effect, LocationScale, TermColumns
from simstudy.densities.methods.lindsey.regression import Curve, Regression, Rows
from simstudy.densities.methods.lindsey.selection import Selector
from simstudy.densities.methods.lindsey.sharpening import sharpen
from simstudy.densities.methods.lindsey.student import Noise, StudentFrame


def uniform_points(x):
    flat = Conditional(0, Frame.fixed(), ((),), np.zeros((1, 33), np.float32))
    places = Places(x.T.copy(), x.T.copy(), np.zeros(x.T.shape))
    return Points(places, [Margin(flat, 0.01, 0.5, 12**-0.5)] * x.shape[1])


def line(form, weights, limits=(-2.0, 2.0)):
    return Surface(((), (Factor(0, form),)), np.array(weights), np.array(limits))


def moving(kind, form, weights, scale):
    return Frame(kind, line(form, weights), scale)


FRAMES = {
    "plain": Frame.fixed(),
    "stretched": Frame.fixed("stretched", 0.2, 0.05),
    "probit": Frame.fixed("probit", -0.5, 0.6),
    "shifted past both ends": moving("linear", VALUE, [0.2, 0.25], 0.6),
    "normal": moving("normal", SCORE, [0.1, 0.9], 0.7),
    "student, cut to bounds": StudentFrame(
        line(RAW, [0.2, 0.7], (0.0, 1.0)), line(RAW, [-1.0, -0.8]), Noise(0.5, 0.8, 3.0)
    ),
}


@pytest.mark.parametrize("parent", [0.0, 0.4, 1.0])
@pytest.mark.parametrize("frame", FRAMES)
def test_any_conditional_has_mass_one_and_is_inverted_exactly(frame, parent):
    table = np.random.default_rng(0).normal(size=(2, 33)).astype(np.float32) / 2
    conditional = Conditional(1, FRAMES[frame], ((), (Factor(0, 2),)), table)
    y = (np.arange(200_000) + 0.5) / 200_000

    density = conditional.pdf(uniform_points(np.column_stack([np.full_like(y, parent), y])))

    # The midpoint rule errs by about one node's share at each jump.
    assert density.mean() == pytest.approx(1, abs=2e-4)
    ends = np.linspace(0, 1, len(y) + 1)
    ranks = np.array([1e-6, 0.01, 0.3, 0.8, 1 - 1e-6])
    points = uniform_points(np.full((5, 2), parent))
    quantiles = conditional.frame.invert(points, conditional.quantiles(points, ranks))
    assert_allclose(
        np.interp(quantiles, ends, np.append(0, density.cumsum()) / len(y)), ranks, atol=2e-4
    )


def test_flat_curve_in_the_normal_frame_is_the_gaussian_copula():
    x, rho = np.random.default_rng(0).uniform(0.001, 0.999, (50, 2)), 0.8
    frame = moving("normal", SCORE, [0, rho], np.sqrt(1 - rho**2))
    z = special.ndtri(x)
    expected = stats.multivariate_normal(cov=[[1, rho], [rho, 1]]).pdf(z) / stats.norm.pdf(z).prod(
        1
    )
    within = np.abs(rho * z[:, 0]) < 2

    actual = Conditional(1, frame, ((),), np.zeros((1, 33), np.float32)).pdf(uniform_points(x))

    assert_allclose(actual[within], expected[within], rtol=1e-8)


def test_cdf_is_the_integral_of_the_interpolated_heights():
    heights, v = np.random.default_rng(0).random(9), np.linspace(0, 1, 801)
    expected = np.interp(v, np.linspace(0, 1, 9), heights)

    density, cdf = grid.density_and_cdf(heights, v)

    assert_allclose(density, expected, atol=1e-14)
    assert_allclose(np.diff(cdf), (expected[1:] + expected[:-1]) / 1600, atol=1e-14)


def test_information_is_the_curvature_of_the_likelihood_and_the_fit_its_penalised_peak():
    rng = np.random.default_rng(0)
    n = 300
    features = np.column_stack([np.ones(n), rng.normal(size=n)])
    low, high = rng.uniform(0, 0.2, n), rng.uniform(0.8, 1, n)
    v, window = low + (high - low) * rng.beta(2, 3, n), np.array([low, high])
    rows = Rows(v, np.arange(n), np.ones(n), features.T.astype(np.float32, order="C"), window)
    curves = [Curve.flat(0, 0, 3), Curve.flat(1, 0, 2)]
    regression = Regression(rows, curves)
    regression.maximise()
    regression = Regression(rows, curves)  # which brings the information up to date
    knots, basis = np.linspace(0, 1, 33), grid.basis()[::8]

    def log_likelihood(c):
        logs = features @ np.array([basis[:, :3] @ c[:3], basis[:, :2] @ c[3:]])
        total = 0
        for v, a, b, row in zip(rows.v, low, high, logs, strict=True):
            nodes = np.concatenate([[a], knots[(a < knots) & (knots < b)], [b]])
            mass = np.trapezoid(np.interp(nodes, knots, np.exp(row)), nodes)
            total += np.interp(v, knots, row) - np.log(mass)
        return total

    c, direction, h = regression.coefficients, rng.normal(size=5), 1e-3
    before, at, after = (log_likelihood(c + t * h * direction) for t in (-1, 0, 1))
    assert regression.log_likelihood == pytest.approx(at, abs=1e-4)  # it sums float32
    assert regression.gradient @ direction == pytest.approx((after - before) / (2 * h), abs=0.01)
    curvature = (2 * at - before - after) / h**2
    assert direction @ regression.information @ direction == pytest.approx(curvature, rel=1e-4)
    slope = regression.gradient - c / regression.variances
    assert slope @ np.linalg.solve(regression.information, slope) < 0.3


def test_bayes_factor_is_a_ratio_of_normal_densities():
    rng = np.random.default_rng(0)
    root, estimate, variances = rng.normal(size=(9, 4)), rng.normal(size=4), rng.random(4)
    information = root.T @ root
    noise = np.linalg.inv(information)
    log_pdf = stats.multivariate_normal.logpdf
    expected = log_pdf(estimate, cov=noise + np.diag(variances)) - log_pdf(estimate, cov=noise)

    actual = priors.log_factors(information @ estimate, information, variances / 3, np.array([3.0]))
    assert actual[0] == pytest.approx(expected)


@pytest.mark.parametrize("power", [2, 6])
def test_tuned_prior_shrinks_nearly_as_well_as_the_true_one(power):
    rng, n, errors = np.random.default_rng(0), 5000, np.zeros(2)
    true = 0.1 * np.arange(1.0, 65) ** -power
    for _ in range(30):
        curve = rng.normal(size=64) * np.sqrt(true)
        seen = curve + rng.normal(size=64) / np.sqrt(n)
        tuned, _ = priors.tuned_variances(n * seen, n * np.eye(64), True, 0.0)
        errors += [((seen * v / (v + 1 / n) - curve) ** 2).sum() for v in (tuned, true)]

    assert errors[0] < 1.3 * errors[1]


def test_stacking_finds_the_weights_of_a_bounded_search():
    y = np.random.default_rng(0).beta(2, 2, 500)
    logs = [stats.beta.logpdf(y, 2, 4), stats.beta.logpdf(y, 3, 1.5)]

    def loss(w):
        mixed = w * np.exp(logs[0] - DUE * 20 / 500) + (1 - w) * np.exp(logs[1])
        return -np.log(mixed).sum() - PRIOR_COUNT * np.log(w * (1 - w))

    stacked = stack([Judged("a", logs[0], -20), Judged("b", logs[1], 0)])

    expected = optimize.minimize_scalar(loss, bounds=(0.01, 0.99)).x
    assert stacked.model[0] == (pytest.approx(expected, abs=1e-3), "a")


def test_regression_finds_a_curved_mean_and_ignores_the_rest():
    rng = np.random.default_rng(0)
    x = rng.random((2000, 5))
    y = x[:, 1] + 2 * (x[:, 3] - 0.5) ** 2 + rng.normal(0, 0.05, 2000)

    regressors, *_ = regress(Selector(uniform_points(x)), y, range(5), VALUE)

    assert set(regressors) == {(), (Factor(1, VALUE),), (Factor(3, 2),)}


def test_sharpening_beats_least_squares_when_the_noise_has_edges():
    rng, errors = np.random.default_rng(0), np.zeros(2)
    for _ in range(20):
        x = rng.normal(size=(1, 2000))
        y = 0.3 * x[0] + rng.uniform(-1, 1, 2000)
        plain = np.polyfit(x[0], y, 1)[:1]
        errors += (np.concatenate([plain + sharpen(y - plain @ x, x), plain]) - 0.3) ** 2

    assert errors[0] < errors[1] / 2


def test_tables_and_recurrences_give_scipys_values():
    ranks = np.concatenate([np.geomspace(1e-4, 0.5, 5000), 1 - np.geomspace(1e-4, 0.5, 5000)])
    z, degrees = np.linspace(-12, 12, 5000), np.arange(1, 9)[:, None]
    polynomials = np.sqrt(2 * degrees + 1) * special.eval_legendre(degrees, 2 * ranks - 1)

    assert_allclose(normal.scores(ranks), special.ndtri(ranks), rtol=0, atol=1e-10)
    assert_allclose(normal.cdf(z), special.ndtr(z), rtol=0, atol=1e-10)
    assert_allclose(legendre(ranks, 8), polynomials, atol=1e-12)


@pytest.mark.parametrize("df", [0.4, 3.0, 1000.0])
def test_plain_noise_is_students(df):
    noise, e = Noise(0.0, 1.0, df), np.sinh(np.linspace(-15, 15, 999))

    assert_allclose(noise.log_pdf(e, noise.angles(e)), stats.t.logpdf(e, df), rtol=1e-9)
    assert_allclose(noise.cdf(noise.angles(e)), stats.t.cdf(e, df), atol=1e-5)


def test_gradient_of_the_location_scale_likelihood_is_its_slope():
    rng = np.random.default_rng(0)
    columns = TermColumns(uniform_points(rng.random((200, 2))).places)
    terms = [*((part, (), 1) for part in range(5)), *((p, (Factor(0, RAW),), 3) for p in (0, 1))]

    def model(coefficients):
        effects = [Effect.new(part, feature, 0, np.ones(size)) for part, feature, size in terms]
        for effect, own in zip(effects, np.split(coefficients, [1, 2, 3, 4, 5, 8]), strict=True):
            effect.coefficients = own
        return LocationScale(columns, 1, effects)

    at = rng.normal(0, 0.3, 11)
    slopes = optimize.approx_fprime(at, lambda c: model(c).log_likelihood)

    assert_allclose(model(at).gradient, slopes, rtol=1e-4, atol=1e-3)


def test_blobs_are_a_mixture_of_scipys_student_densities():
    rng = np.random.default_rng(0)
    roots, means = np.tril(rng.normal(size=(2, 3, 3))) / 3 + np.eye(3), rng.normal(size=(2, 3))
    blobs = Blobs(np.array([0.3, 0.7]), means, np.linalg.inv(roots), np.array([1.5, 40]))
    x = rng.standard_cauchy((50, 3))
    parts = zip(blobs.weights, means, roots, blobs.dfs, strict=True)

    expected = sum(w * stats.multivariate_t(m, r @ r.T, df).pdf(x) for w, m, r, df in parts)

    assert_allclose(blobs.log_pdf(x.T.copy()), np.log(expected))


@pytest.mark.parametrize(("count", "df"), [(1, 2), (3, 5), (5, 1000)])
def test_clustering_finds_the_number_of_blobs_and_their_tails(count, df):
    rng = np.random.default_rng(0)
    centres = (
        8 * np.array([[0, 0], [1, 0], [0, 1], [1, 1], [2, 0.5]])[rng.integers(count, size=1500)]
    )
    x = centres + stats.multivariate_t([0, 0], [[1, 0.5], [0.5, 1]], df).rvs(1500, rng)

    fits = clustering.fit_blobs(x.T.copy() / 4, rng, -np.inf)[1]

    best = max(fits, key=lambda fit: fit.log_evidence).model
    assert len(best.weights) == count
    assert 1 / best.dfs.mean() == pytest.approx(1 / df, abs=0.06)
