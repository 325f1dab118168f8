"""The block scorer on a kind of a user's own, and what it does for every kind."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.linear_model import LogisticRegression

import simstudy
from simstudy.chaos import Exp, FunctionalTarget, Square
from simstudy.contracts import Metric
from simstudy.densities.kind import DensityTarget
from simstudy.regressions import truths
from simstudy.regressions.kind import RegressionTarget
from simstudy.scoring import PointKind, Points, is_heavy


class Classification(PointKind):
    loss = Metric("excess", "excess risk")

    def draw(self, n, rng):
        points = self.test_points(n, rng)
        return points.x, rng.random(n) < points.truth

    def test_points(self, n, rng):
        x = rng.random((n, self.dimension))
        return Points(x, self.truth(x))

    def point_loss(self, values, truth):
        return np.abs(2 * truth - 1) * (values != (truth > 0.5))


def first(x):
    return x[:, 0]


def scorer(target, test_size=1000, metrics=(), seed=0):
    def streams(purpose, block):
        return np.random.default_rng([seed, len(purpose), block])

    return target.scorer(test_size, metrics, streams)


def estimate(function):
    return SimpleNamespace(predict=function, pdf=function)


def test_a_kind_of_three_methods_scores_any_estimate_and_scikit_learns():
    target, rng = Classification(first, 2), np.random.default_rng(0)
    fitted = target.adapt(LogisticRegression()).fit(*target.draw(2000, rng), rng)

    cut, learnt = scorer(target, 70_000, ["excess"]).score(
        [estimate(lambda x: first(x) > 0.8), fitted]
    )

    assert abs(cut["test_error"] - 0.3**2) < 4 * cut["test_error_se"] < 0.003
    assert learnt["test_error"] < 0.003
    assert "zero_error" not in cut


@pytest.mark.parametrize(
    ("loss", "message"),
    [(lambda v, t: np.mean(v - t), "one number for each"), (lambda v, t: np.log(-t), "NaN")],
)
def test_a_faulty_loss_is_named(loss, message):
    target = Classification(first, 1)
    target.point_loss = loss

    assert message in str(scorer(target).score([estimate(first)])[0])


def test_test_points_of_the_wrong_form_are_named():
    target = Classification(first, 1)
    target.test_points = target.draw = lambda n, rng: (np.ones((n, 1)), np.ones(n))

    with pytest.raises(TypeError, match=r"must return Points\(x, truth\)"):
        scorer(target).prepare()


def test_a_scorer_draws_nothing_until_asked_and_nothing_after_it_is_prepared():
    calls = []
    made = scorer(Classification(lambda x: calls.append(len(x)) or first(x), 3), 500)
    assert (calls, made.nbytes) == ([], 0)

    made.prepare()
    assert (calls, made.nbytes) == ([500], 500 * 4 * 8)

    made.score([estimate(first)])
    assert calls == [500]


def test_few_test_paths_cost_few_paths():
    sizes = []
    functional = SimpleNamespace(
        value=lambda w: sizes.append(len(w)) or w[:, -1], mean=0, variance=1
    )

    scorer(FunctionalTarget(functional), 100).prepare()

    assert sizes == [100]


def heavy(target, function, metric, test_size, replicates):
    rows = [
        scorer(target, test_size, [metric], seed).score([estimate(function)])[0]
        for seed in range(replicates)
    ]
    column = "test_error" if metric == "mse" else metric
    ends = "", "_se", "_tail"
    return is_heavy(*(np.array([row.get(column + end, np.nan) for row in rows]) for end in ends))


def gaussian_copula(x):
    z = stats.norm.ppf(x)
    return stats.multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]]).pdf(z) / stats.norm.pdf(z).prod(
        1
    )


BETA = SimpleNamespace(
    pdf=lambda x: first(x) ** -0.5 / 2, sample=lambda n, r: r.random((n, 1)) ** 2
)
COPULA = SimpleNamespace(
    pdf=gaussian_copula,
    sample=lambda n, r: stats.norm.cdf(r.multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], n)),
)
TARGETS = {
    "beta": DensityTarget(BETA, 1),
    "copula": DensityTarget(COPULA, 2),
    "paper": DensityTarget(simstudy.density("copula", 12), 12),
    "exp": FunctionalTarget(Exp(dimension=8)),
    "bumps": RegressionTarget(truths.Bumps(dimension=1), 1),
}


@pytest.mark.parametrize(("test_size", "replicates"), [(20_000, 1), (2000, 10), (100, 60)])
@pytest.mark.parametrize(
    ("name", "metric", "expected"),
    [
        *[("beta", "mse", True), ("beta", "ise", True), ("beta", "l1", False)],
        *[("copula", "mse", True), ("copula", "hellinger", False), ("paper", "mse", False)],
        *[
            ("exp", "l8", True),
            ("exp", "l16", True),
            ("exp", "mse", False),
            ("bumps", "mse", False),
        ],
    ],
)
def test_infinite_and_unreachable_risks_are_heavy(name, metric, expected, test_size, replicates):
    assert (
        heavy(TARGETS[name], lambda x: np.ones(len(x)), metric, test_size, replicates) is expected
    )


@pytest.mark.parametrize(
    ("name", "d", "bandwidth", "expected"),
    [("banana", 3, 0.002, True), ("NBs", 4, 0.005, True), ("NBs", 4, 0.8, False)],
)
def test_mass_in_unmet_spikes_is_heavy_and_spilt_mass_is_not(name, d, bandwidth, expected):
    target = DensityTarget(simstudy.density(name, d), d)
    kde = simstudy.estimator("KDE", bandwidth=bandwidth).fit(target.pilot[:100], 0)

    (row,) = scorer(target, 1000, ["l1", "mass"]).score([kde])

    assert row["mass"] < 0.8
    assert is_heavy(*(np.array([row[f"l1{end}"]]) for end in ("", "_se", "_tail"))) is expected


def test_a_risk_that_one_point_makes_is_heavy():
    def spiked(x):
        return 1 + 100 * (first(x) < 1e-4)

    assert heavy(RegressionTarget(truths.Linear(dimension=1), 1), spiked, "mse", 2000, 8)


def test_exact_and_infinite_losses_have_no_tail():
    gaps = np.full(2, np.nan)

    assert not is_heavy(np.array([1.0, np.inf]), np.array([0, np.nan]), gaps)
    assert not is_heavy(gaps[:0], gaps[:0], gaps[:0])


@pytest.mark.parametrize(("d", "shapes"), [(1, [512]), (2, [1600]), (5, [200, 200])])
def test_the_grid_shows_an_estimate_where_it_shows_the_truth(d, shapes):
    target = RegressionTarget(truths.Linear(dimension=d), d)

    truth, drawn = (
        target.evaluate_on_grid(),
        target.evaluate_on_grid(estimate(lambda x: x.sum(axis=1) + 1)),
    )

    assert [len(panel.x) for panel in truth] == shapes
    for true, panel in zip(truth, drawn, strict=True):
        assert_array_equal(panel.x, true.x)
        assert_allclose(panel.values, true.values + 1)
        assert np.ptp(true.values - true.x - (true.y if d == 2 else 0)) < 1e-12
        assert 0 < true.x.min() < 0.02 < 0.98 < true.x.max() < 1


@pytest.mark.parametrize(
    "law", [stats.norm(100, 15), stats.cauchy(), stats.gamma(0.5), stats.truncnorm(-999, 999)]
)
def test_the_grid_covers_the_bulk_of_a_density_on_any_support(law):
    density = SimpleNamespace(
        pdf=lambda x: law.pdf(first(x)),
        sample=lambda n, r: law.rvs((n, 1), r),
        support=law.support(),
    )

    (panel,) = DensityTarget(density, 1).evaluate_on_grid()

    assert_allclose(panel.values, law.pdf(panel.x))
    assert np.ptp(law.cdf(panel.x)) > 0.88
    assert np.ptp(panel.x) < 20 * np.ptp(law.ppf([0.25, 0.75]))


def test_slices_pass_through_a_mode_and_not_between_two():
    density = simstudy.density("normal-mixture", 4, means=[-10, 10])

    assert all(panel.values.max() > 1e-4 for panel in DensityTarget(density, 4).evaluate_on_grid())


def test_a_functionals_grid_moves_the_end_of_a_path():
    end, other = FunctionalTarget(Square(covariate="gbm")).evaluate_on_grid()

    assert_allclose(end.values, end.x**2, atol=1e-12)
    assert_allclose(other.values, 0, atol=1e-12)
