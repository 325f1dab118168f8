"""Diffusions as covariates, and the guards against taking one for another."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

from simstudy.chaos import (
    Brownian,
    Chaos,
    Diffusion,
    Energy,
    FunctionalTarget,
    GeometricBrownian,
    OrnsteinUhlenbeck,
)
from simstudy.chaos.grid import brownian_paths

OU = OrnsteinUhlenbeck(theta=2, mu=1, sigma=0.5, start=-1)
GBM = GeometricBrownian(mu=0.3, sigma=0.4, start=50)
AS_DIFFUSION = {
    OU: Diffusion(drift=lambda t, x: -2 * (x - 1), volatility=lambda t, x: 0.5, start=-1),
    GBM: Diffusion(drift=lambda t, x: 0.3 * x, volatility=lambda t, x: 0.4 * x, start=50),
}


def recovery_error(simulated, assumed, rng):
    z = rng.standard_normal((2000, 32))
    return np.sqrt(np.mean((assumed.recover(simulated.observe(brownian_paths(z), rng)) - z) ** 2))


def test_ou_has_its_exact_law_even_on_a_coarse_grid(rng):
    end = OU.observe(brownian_paths(rng.standard_normal((200_000, 4))), rng)[:, -1]

    assert_allclose(end.mean(), 1 - 2 * np.exp(-2), atol=0.002)
    assert_allclose(end.var(), 0.25 * (1 - np.exp(-4)) / 4, rtol=0.01)


def test_gbm_has_its_mean(rng):
    end = GBM.observe(brownian_paths(rng.standard_normal((200_000, 4))), rng)[:, -1]
    assert_allclose(end.mean(), 50 * np.exp(0.3), rtol=0.004)


@pytest.mark.parametrize("process", [Brownian(start=3), GBM])
def test_exact_processes_give_back_the_increments(process, rng):
    assert process.exact
    assert recovery_error(process, process, rng) < 1e-12


def test_trapezoids_leave_their_known_error_under_ou(rng):
    assert_allclose(recovery_error(OU, OU, rng), 2 / (32 * np.sqrt(12)), rtol=0.03)


@pytest.mark.parametrize("process", [OU, GBM])
def test_a_general_diffusion_agrees_with_the_closed_forms(process, rng):
    assert recovery_error(process, AS_DIFFUSION[process], rng) < 0.02
    assert recovery_error(AS_DIFFUSION[process], process, rng) < 0.02


def test_coefficients_may_depend_on_time(rng):
    process = Diffusion(
        drift=lambda t, x: np.sin(3 * t) - x, volatility=lambda t, x: 1 + t + np.cos(x) / 2
    )
    assert recovery_error(process, process, rng) < 0.03


@pytest.mark.parametrize("process", [OU, GBM, AS_DIFFUSION[GBM]])
def test_the_estimate_does_not_depend_on_how_w_is_observed(process):
    def fit(covariate):
        target = FunctionalTarget(Energy(covariate=covariate, noise_ratio=0))
        sample = target.draw(2000, np.random.default_rng(1))
        return Chaos(selection="fixed", bandwidth=0.5, orders=2).fit(*sample)

    assert_allclose(fit(process).kernel(2), fit("brownian").kernel(2), atol=0.03)


def test_a_method_that_assumes_another_process_than_the_paths_carry_is_refused(rng):
    paths, y = FunctionalTarget(Energy(covariate="ou")).draw(20, rng)
    brownian, _ = FunctionalTarget(Energy()).draw(20, rng)

    with pytest.raises(ValueError, match=r"come from OrnsteinUhlenbeck.*theta=1\.01"):
        Chaos(covariate={"name": "ou", "theta": 1.01}).fit(paths[:10].copy(), y[:10])
    with pytest.raises(ValueError, match="come from Brownian"):
        Chaos().fit(paths, y).predict(brownian)


def test_transformed_paths_forget_their_process(rng):
    paths, y = FunctionalTarget(Energy(covariate="gbm")).draw(200, rng)
    w = np.log(paths) + np.linspace(0, 0.5, 33)

    assert_allclose(Chaos().fit(w, y).predict(w), Chaos().fit(paths, y).predict(paths), rtol=1e-6)


@pytest.mark.parametrize(
    ("process", "message"),
    [
        (GeometricBrownian(), "path 0 has the value 1 at point 0"),
        (OrnsteinUhlenbeck(), "variance 0.4"),
        (OrnsteinUhlenbeck(sigma=1.2), "quadratic variation 1.4"),
        (Diffusion(drift=lambda t, x: 0.5, volatility=lambda t, x: 1), "mean 0.[45]"),
    ],
)
def test_plain_arrays_of_another_process_are_not_taken_for_brownian(process, message, rng):
    paths, y = FunctionalTarget(Energy(covariate=process)).draw(1000, rng)
    plain = np.asarray(paths)

    with pytest.raises(ValueError, match=f"{message}.*set `covariate`"):
        Chaos().fit(plain, y)
    assert_allclose(
        Chaos(covariate=process).fit(plain, y).predict(plain), Chaos().fit(paths, y).predict(paths)
    )


def test_a_path_that_is_not_positive_is_named_under_gbm(rng):
    paths, y = FunctionalTarget(Energy(covariate=GBM)).draw(20, rng)
    paths[7, 3] = 0

    with pytest.raises(ValueError, match=r"path 7 has the value 0 at point 3.*positive"):
        Chaos().fit(paths, y)


def log_likelihood(name, x, mu, sigma, theta=None):
    dt = 1 / (x.shape[1] - 1)
    if name == "gbm":
        law = stats.norm((mu - sigma**2 / 2) * dt, sigma * np.sqrt(dt))
        return law.logpdf(np.diff(np.log(x))).sum()
    spread = sigma * np.sqrt((1 - np.exp(-2 * theta * dt)) / (2 * theta))
    return stats.norm.logpdf(x[:, 1:], mu + (x[:, :-1] - mu) * np.exp(-theta * dt), spread).sum()


@pytest.mark.parametrize(
    ("process", "given"),
    [(GBM, ""), (GBM, "mu"), (GBM, "sigma"), (OU, ""), (OU, "mu"), (OU, "theta"), (OU, "theta mu")],
)
def test_coefficients_that_are_not_given_are_the_most_likely(process, given, rng):
    paths, y = FunctionalTarget(Energy(dimension=8, covariate=process)).draw(100, rng)
    x, known = np.asarray(paths), {name: getattr(process, name) for name in given.split()}
    unknown = {name: value for name, value in process if name not in {"start", *known}}

    estimate = Chaos(selection="cv", covariate={"name": process.name, **known}).fit(x, y)

    best = optimize.minimize(
        lambda v: -log_likelihood(process.name, x, **known, **dict(zip(unknown, v, strict=True))),
        list(unknown.values()),
        method="Nelder-Mead",
        tol=1e-6,
    )
    found = [estimate.diagnostics[f"covariate_{name}"] for name in unknown]
    assert_allclose(found, best.x, rtol=1e-4)
    assert dict(estimate.covariate).items() >= {"start": process.start, **known}.items()


@pytest.mark.parametrize("process", [OU, GBM])
def test_estimated_coefficients_cost_little_risk(process, rng, streams):
    target = FunctionalTarget(Energy(covariate=process))
    sample = target.draw(500, rng)

    estimate = Chaos(covariate=process.name).fit(*sample)

    (columns,) = target.scorer(2000, [], streams).score([estimate])
    assert not columns["exact_loss"]
    assert columns["test_error"] < 0.01 * Energy().variance


def test_paths_that_do_not_revert_keep_their_drift_under_ou(rng):
    z = rng.standard_normal((500, 8))
    x = brownian_paths(z) * np.linspace(1, 1.1, 9) + 3 * np.linspace(0, 1, 9)

    estimate = Chaos(selection="cv", covariate="ou").fit(x, z[:, 0])

    assert estimate.covariate.theta == 1e-6
    assert_allclose(estimate.covariate.recover(x), z, atol=0.5)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("gbm", lambda x: 0 * x + 1, "do not follow gbm .* sigma would be 0"),
        ("gbm", lambda x: x - 50, "path 0 has the value 0 at point 0"),
        ("gbm", lambda x: x * np.arange(1, 101)[:, None], "path 1 has the value 100 at point 0"),
        ("ou", lambda x: np.diff(x, prepend=50), "cells are too few"),
    ],
)
def test_paths_that_no_coefficients_explain_are_refused(name, change, message, rng):
    paths, y = FunctionalTarget(Energy(covariate=GBM)).draw(100, rng)
    with pytest.raises(ValueError, match=message):
        Chaos(covariate=name).fit(change(np.asarray(paths)), y)


@pytest.mark.parametrize("covariate", ["gbm", {"name": "gbm", "mu": 0}, GeometricBrownian()])
def test_what_is_unknown_survives_a_dump(covariate):
    method = Chaos(covariate=covariate)
    assert Chaos(**method.model_dump()) == method
