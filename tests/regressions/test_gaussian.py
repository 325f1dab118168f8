"""Gaussian priors chosen by the marginal likelihood, against SciPy and scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, optimize, stats
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

from simstudy.regressions.evidence import Posterior, Sums
from simstudy.regressions.methods import GaussianProcess


def test_the_posterior_is_at_the_maximum_of_the_restricted_likelihood():
    rng = np.random.default_rng(0)
    x = rng.normal(1, size=(9, 40))
    y = 3 + np.r_[2 * rng.normal(size=3), rng.normal(size=3) / 2, 0, 0, 0] @ x + rng.normal(size=40)
    patterns = np.kron(np.eye(3), [1, 0.5, 0.25])
    contrasts = linalg.null_space(np.ones((1, 40)))
    u, v = x @ contrasts, y @ contrasts

    def covariance(scales):
        return np.eye(39) + u.T * (scales @ patterns) @ u

    def log_likelihood(scales):
        noise = v @ np.linalg.solve(covariance(scales), v) / 39
        return stats.multivariate_normal(cov=noise * covariance(scales)).logpdf(v)

    empty = Posterior(Sums.of([x[:, :25], x[:, 25:]], y), patterns)
    best = empty.maximised()

    most = -optimize.minimize(lambda s: -log_likelihood(s), np.ones(3), bounds=[(0, None)] * 3).fun
    gain = log_likelihood(best.scales) - log_likelihood(empty.scales)
    assert log_likelihood(best.scales) > most - 0.05
    assert_allclose(best.log_evidence - empty.log_evidence, gain, atol=1e-3)
    expected = best.scales @ patterns * (u @ np.linalg.solve(covariance(best.scales), v))
    assert_allclose(best.coefficients, expected, atol=1e-6)
    assert list(best.eliminations(3))[-1].scales.nonzero()[0].tolist() in ([0], [0, 1])


@pytest.mark.parametrize(("length_scales", "start"), [("one", 1.0), ("each", [1.0, 1.0])])
def test_a_small_sample_gets_scikit_learns_process(length_scales, start):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(150, 2))
    x = (x - x[:120].mean(axis=0)) / x[:120].std(axis=0)
    y = np.sin(3 * x[:, 0]) * np.cos(x[:, 1]) + rng.normal(0, 0.2, 150)
    kernel = (
        1.0 * kernels.RBF(start) + kernels.WhiteKernel(0.1) + kernels.ConstantKernel(100, "fixed")
    )
    peer = GaussianProcessRegressor(kernel, normalize_y=True).fit(x[:120], y[:120])

    estimate = GaussianProcess(length_scales=length_scales).fit(x[:120], y[:120])

    shortest = np.min(peer.kernel_.k1.k1.k2.length_scale)
    assert_allclose(estimate.diagnostics["length_scale"], shortest, rtol=0.03)
    # Only our length scales take the sample's mean for that of the process.
    assert np.mean((estimate.predict(x[120:]) - peer.predict(x[120:])) ** 2) < 1e-3 * y.var()


def test_a_large_sample_shows_detail_that_the_tuning_points_cannot():
    rng = np.random.default_rng(0)
    x = rng.random((4000, 1))
    truth = np.sin(4 * x[:, 0]) + 0.15 * np.sin(25 * x[:, 0])

    estimate = GaussianProcess(points=40).fit(x, truth + rng.normal(0, 0.5, 4000))

    # A fit that misses the fast wave has the error 0.011.
    assert np.mean((estimate.predict(x) - truth) ** 2) < 0.003
    assert_allclose(estimate.diagnostics["noise_sd"], 0.5, rtol=0.05)
