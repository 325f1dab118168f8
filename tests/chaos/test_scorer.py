"""Exact and Monte Carlo errors, the L^p risks, and the kernel plots."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from simstudy.chaos import Asian, Chaos, Energy, Exp, FunctionalTarget, Sine, Square, plot_kernels

ZERO = SimpleNamespace(predict=lambda paths: np.zeros(len(paths)))


def on_test_paths(estimate):
    return SimpleNamespace(predict=estimate.predict)


@pytest.mark.parametrize(
    ("method", "covariate"),
    [
        (Chaos(), "brownian"),
        (Chaos(selection="cosine"), "gbm"),
        (Chaos(selection="fixed", bandwidth=0.5, orders=5), "brownian"),
    ],
)
def test_exact_loss_matches_the_error_on_test_paths(functional_class, method, covariate, streams):
    target = FunctionalTarget(functional_class(dimension=8, covariate=covariate))
    estimate = method.fit(*target.draw(200, np.random.default_rng(1)))

    exact, sampled = target.scorer(30_000, [], streams).score([estimate, on_test_paths(estimate)])

    assert (exact["exact_loss"], sampled["exact_loss"]) == (True, False)
    assert exact["test_error_se"] == 0
    assert abs(exact["test_error"] - sampled["test_error"]) < 4 * sampled["test_error_se"]


def test_exact_loss_is_the_integral_of_the_squared_error(rng, streams):
    functional = Asian(dimension=2)
    target = FunctionalTarget(functional)
    estimate = Chaos(selection="fixed", bandwidth=0.4, orders=10).fit(*target.draw(30, rng))
    nodes, weights = np.polynomial.hermite_e.hermegauss(30)
    a, b = (axis.ravel() / np.sqrt(2) for axis in np.meshgrid(nodes, nodes))
    w = np.column_stack([0 * a, a, a + b])
    mass = np.outer(weights, weights).ravel() / (2 * np.pi)

    (columns,) = target.scorer(1, [], streams).score([estimate])

    assert_allclose(columns["test_error"], mass @ (estimate.predict(w) - functional.value(w)) ** 2)


@pytest.mark.parametrize(
    "functional", [Energy(covariate="ou"), SimpleNamespace(value=lambda w: w.max(axis=1))]
)
def test_exact_loss_is_not_used_where_it_does_not_hold(functional, rng, streams):
    target = FunctionalTarget(functional, 32)
    estimate = Chaos().fit(*target.draw(200, rng))

    direct, wrapped = target.scorer(500, [], streams).score([estimate, on_test_paths(estimate)])

    assert direct == wrapped
    assert not direct["exact_loss"]


@pytest.mark.parametrize("other", [Sine(covariate="gbm"), Sine(dimension=16)])
def test_an_estimate_for_other_paths_is_not_scored(other, rng, streams):
    estimate = Chaos().fit(*FunctionalTarget(other).draw(200, rng))
    (result,) = FunctionalTarget(Sine()).scorer(10, [], streams).score([estimate])

    assert isinstance(result, ValueError)


def test_lp_risks_of_the_zero_estimate_are_gaussian_moments(streams):
    scorer = FunctionalTarget(Square(dimension=2)).scorer(200_000, ["l1", "l1.5", "l4"], streams)
    (columns,) = scorer.score([ZERO])

    for name, moment in {"l1": 1, "l1.5": np.sqrt(8 / np.pi), "test_error": 3, "l4": 105}.items():
        assert abs(columns[name] - moment) < 4 * columns[f"{name}_se"]


def test_errors_and_their_standard_errors_hold_under_heavy_tails():
    target, line = FunctionalTarget(Exp()), SimpleNamespace(predict=lambda paths: 1 + paths[:, -1])
    scorers = [target.scorer(5000, [], lambda *_, k=k: np.random.default_rng(k)) for k in range(40)]
    scores = [scorer.score([line])[0] for scorer in scorers]
    errors, standard_errors = np.array([[s["test_error"], s["test_error_se"]] for s in scores]).T

    # Plain test paths would miss by a third or more in some of these.
    assert_allclose(errors, np.e - 2, rtol=0.25)
    assert_allclose(errors.mean(), np.e - 2, rtol=0.03)
    assert_allclose(standard_errors.mean(), errors.std(), rtol=0.3)


@pytest.mark.parametrize("metric", ["kl", "l0.5", "l100", "l"])
def test_an_unknown_metric_is_refused(metric):
    with pytest.raises(ValueError, match="l<p> with p from 1 to 16"):
        FunctionalTarget(Sine()).check_metrics(["mse", metric])


def overwrite(paths):
    paths[:] = 0


@pytest.mark.parametrize(
    ("estimate", "message"),
    [
        (SimpleNamespace(predict=overwrite), "read-only"),
        (SimpleNamespace(predict=lambda paths: paths[:, :1]), "shape"),
        (SimpleNamespace(predict=lambda paths: np.nan * paths[:, 0]), "NaN"),
        (SimpleNamespace(predict=lambda paths: 1e200 * paths[:, 1]), "overflows"),
        (SimpleNamespace(predict=lambda paths: 1 / 0), "division"),
        (None, "no predict"),
    ],
)
def test_a_broken_estimate_fails_alone(estimate, message, streams):
    scorer = FunctionalTarget(Sine()).scorer(100, [], streams)
    end = SimpleNamespace(predict=lambda paths: paths[:, -1])
    before, failure, after = scorer.score([end, estimate, end])

    assert message in str(failure)
    assert before == after


def test_blocks_past_the_memory_limit_are_drawn_again_the_same(streams, monkeypatch):
    target = FunctionalTarget(Sine(dimension=4))
    expected = target.scorer(20_000, [], streams).score([ZERO])
    monkeypatch.setattr("simstudy.scoring.KEPT_BYTES", 400_000)

    assert target.scorer(20_000, [], streams).score([ZERO, ZERO]) == 2 * expected


def test_kernel_plot_shows_the_estimate_beside_the_truth(rng):
    estimate = Chaos().fit(*FunctionalTarget(Asian()).draw(5000, rng))
    t = (np.arange(32) + 0.5) / 32

    curves, estimated, true, _ = plot_kernels(estimate, Asian()).axes

    assert_allclose(curves.patches[0].get_data().values, 1 - t, atol=0.15)
    assert_allclose(curves.patches[1].get_data().values, 1 - t)
    assert_allclose(estimated.images[0].get_array(), estimate.kernel(2))
    assert_allclose(true.images[0].get_array(), 1 - np.maximum.outer(t, t), atol=0.006)
    assert len(plot_kernels(estimate).axes) == 3
