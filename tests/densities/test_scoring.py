import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats
from sklearn.covariance import EllipticEnvelope
from sklearn.ensemble import IsolationForest
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KernelDensity, LocalOutlierFactor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR, OneClassSVM

from simstudy import scoring
from simstudy.densities.kind import DensityTarget

METRICS = ["ise", "l1", "hellinger", "kl", "mass", "negative_mass"]


def estimate(pdf):
    return SimpleNamespace(pdf=pdf)


def constant(value):
    return estimate(lambda x: np.full(len(x), value))


class Half:
    """2 where x_0 < 1/2, and 0 on the rest of the square."""

    def pdf(self, x):
        return 2.0 * (x[:, 0] < 0.5)

    def sample(self, n, rng):
        return rng.random((n, 2)) * [0.5, 1]


class Normal:
    support = (-np.inf, np.inf)

    def __init__(self, mean=100.0):
        self.mean = mean

    def pdf(self, x):
        return stats.norm.pdf(x, self.mean, 3).prod(axis=1)

    def sample(self, n, rng):
        return rng.normal(self.mean, 3, (n, 2))


@pytest.fixture
def target(build):
    return DensityTarget(build("NBs", 4), 4)


TILTED = estimate(lambda x: 4 * x[:, 0] * x[:, 1] - 0.2)


def test_columns_and_baselines_match_their_definitions(build, target, streams):
    density, n = build("NBs", 4), DensityTarget.block + 500
    sizes = [DensityTarget.block, 500]
    x = np.concatenate([density.sample(m, streams("test", k)) for k, m in enumerate(sizes)])
    f = density.pdf(x)
    errors = (TILTED.pdf(x) - f) ** 2
    scorer = target.scorer(n, [], streams)

    row, zero, best = scorer.score([TILTED, constant(0), constant(f.mean())])

    assert row.pop("test_error_tail") < 0.5
    assert row == pytest.approx(
        {"test_error": errors.mean(), "test_error_se": stats.sem(errors), "collapsed": False}
        | {"zero_error": np.mean(f**2)},
        1e-12,
    )
    assert scorer.facts().baselines == pytest.approx(
        {"zero": zero["test_error"], "constant": best["test_error"]}, rel=1e-12
    )


@pytest.mark.parametrize(("sd", "collapsed"), [(0, True), (0.9e-4, True), (1.1e-4, False)])
def test_collapsed_means_a_tiny_spread_at_any_height(streams, sd, collapsed):
    flat = estimate(lambda x: 1e6 + sd * np.sqrt(12) * x[:, 1])

    (row,) = DensityTarget(Half(), 2).scorer(5000, [], streams).score([flat])

    assert row["collapsed"] is collapsed


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
@pytest.mark.parametrize("support", [(-np.inf, np.inf), (-6, 6)])
def test_collapsed_does_not_depend_on_the_units(streams, scale, support):
    law = stats.multivariate_normal(np.zeros(8), scale**2)
    density = SimpleNamespace(
        pdf=law.pdf, sample=lambda n, r: law.rvs(n, r), support=scale * np.array(support)
    )
    flat = estimate(lambda x: (1e-8 + 1e-14 * x[:, 0] / scale) / scale**8)

    rows = DensityTarget(density, 8).scorer(500, [], streams).score([density, flat])

    assert [row["collapsed"] for row in rows] == [False, True]


def overwrite(x):
    x[:] = 0


@pytest.mark.parametrize(
    ("pdf", "message"),
    [
        (lambda x: 1 / 0, "division by zero"),
        (lambda x: np.where(x[:, 0] < 0.9, 1, np.nan), "returned NaN"),
        (lambda x: np.full(len(x), -np.inf), "returned infinity"),
        (lambda x: np.ones((len(x), 1)), "shape (999, 1), not (999,)"),
        (lambda x: 1.0, "shape (), not (999,)"),
        (lambda x: None, "returned NoneType"),
        (lambda x: np.ones(len(x), complex), "complex128"),
        (lambda x: np.full(len(x), 1e200), "too large"),
        (overwrite, "read-only"),
    ],
)
def test_a_faulty_estimate_fails_alone(target, streams, pdf, message):
    (alone,) = target.scorer(999, ["l1"], streams).score([TILTED])

    failure, row = target.scorer(999, ["l1"], streams).score([estimate(pdf), TILTED])

    assert isinstance(failure, Exception) and message in str(failure)
    assert row == alone


def test_a_metric_changes_no_other_column(target, streams):
    plain, one, every = (
        target.scorer(70_000, metrics, streams).score([TILTED])[0]
        for metrics in (["mse"], ["l1"], METRICS)
    )

    assert plain.items() < one.items() < every.items()


def test_points_beyond_the_memory_bound_are_drawn_again_with_equal_results(
    target, streams, monkeypatch
):
    monkeypatch.setattr(DensityTarget, "block", 1000)
    drawn = []

    def counted(purpose, block):
        drawn.append(purpose)
        return streams(purpose, block)

    roomy = target.scorer(100_000, ["l1"], counted)
    expected = roomy.score([TILTED] * 2)
    assert roomy.score([TILTED] * 2) == expected
    assert drawn.count("test") == 100

    monkeypatch.setattr(scoring, "KEPT_BYTES", 100_000)
    tight = target.scorer(100_000, ["l1"], counted)
    tracemalloc.start()
    rows = tight.score([TILTED] * 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert rows == expected
    assert drawn.count("test") > 200
    assert peak < 1_000_000  # all points would take 9.6 MB


def assert_within_error(row, expected):
    for metric, value in expected.items():
        assert abs(row[metric] - value) <= 4 * row[f"{metric}_se"] + 1e-9, metric
        assert row[f"{metric}_se"] < 0.01 * value + 1e-9, metric


def test_metrics_count_the_places_where_the_truth_is_zero(streams):
    scorer = DensityTarget(Half(), 2).scorer(100_000, METRICS, streams)
    rising, crossing = estimate(lambda x: 1 + x[:, 0]), estimate(lambda x: 3 - 4 * x[:, 0])

    first, second = scorer.score([rising, crossing])

    affinity = 2 / 3 * np.sqrt(2) * (1.5**1.5 - 1)
    divergence = np.log(2) - 2 * (1.5 * np.log(1.5) - 0.5)
    assert_within_error(
        first,
        {"ise": 11 / 6, "l1": 5 / 4, "hellinger": 5 / 4 - affinity, "kl": divergence + 1 / 2}
        | {"mass": 3 / 2, "negative_mass": 0},
    )
    assert_within_error(second, {"ise": 1 / 3, "l1": 1 / 2, "mass": 1, "negative_mass": 1 / 8})
    assert np.isfinite(second["kl"])  # it is negative only where the truth is 0


def test_metrics_are_exact_for_the_truth_and_for_constants(build, target, streams):
    scorer = target.scorer(2000, METRICS, streams)

    truth, zero, two = scorer.score([build("NBs", 4), constant(0), constant(2)])

    assert [truth[m] for m in METRICS] == pytest.approx([0, 0, 0, 0, 1, 0], abs=1e-12)
    assert [zero[m] for m in METRICS[1:]] == pytest.approx([1, 0.5, np.inf, 0, 0], abs=1e-12)
    assert np.isnan(zero["kl_se"])
    assert two["mass"] == pytest.approx(2, abs=1e-12)


def test_metrics_against_the_uniform_density(build, streams):
    scorer = DensityTarget(build("independent", 2), 2).scorer(20_000, ["ISE"], streams)

    assert_within_error(scorer.score([estimate(lambda x: 2 * x[:, 0])])[0], {"ISE": 1 / 3})


def test_metrics_for_a_density_that_uniform_points_never_meet(build, streams):
    truth, other = (
        build("independent", 12, margins={"name": "normal", "sd": sd}) for sd in (0.01, 0.011)
    )
    scorer = DensityTarget(truth, 12).scorer(100_000, ["hellinger", "kl", "mass"], streams)
    affinity, divergence = (2.2 / 2.21) ** 6, 12 * (np.log(1.1) + 1 / 2.42 - 1 / 2)

    (row,) = scorer.score([other])

    assert_within_error(row, {"hellinger": 1 - affinity, "kl": divergence, "mass": 1})


def test_metrics_on_an_unbounded_support(streams):
    scorer = DensityTarget(Normal(), 2).scorer(100_000, ["l1", "hellinger", "mass"], streams)
    distance = np.sqrt(2)  # in standard deviations

    (row,) = scorer.score([Normal(103)])

    l1, hellinger = 4 * stats.norm.cdf(distance / 2) - 2, 1 - np.exp(-(distance**2) / 8)
    assert_within_error(row, {"l1": l1, "hellinger": hellinger, "mass": 1})


def normal(sd, d=1, logs=True):
    def log_pdf(x):
        return stats.norm.logpdf(x, 0, sd).sum(axis=1)

    return SimpleNamespace(
        pdf=lambda x: np.exp(log_pdf(x)),
        sample=lambda n, rng: rng.normal(0, sd, (n, d)),
        support=(-np.inf, np.inf),
        **{"log_pdf": log_pdf} if logs else {},
    )


def normal_kl(sd):
    return np.log(sd) + 1 / (2 * sd**2) - 1 / 2


@pytest.mark.parametrize(("sd", "logs"), [(0.99, False), (0.5, False), (0.99, True), (0.05, True)])
def test_kl_is_finite_though_the_estimate_underflows_far_out(streams, sd, logs):
    scorer = DensityTarget(normal(1, logs=logs), 1).scorer(100_000, ["kl"], streams)

    assert_within_error(scorer.score([normal(sd, logs=logs)])[0], {"kl": normal_kl(sd)})


def test_kl_takes_scikit_learns_log_densities(streams):
    narrow = DensityTarget.adapt(KernelDensity(bandwidth=0.05)).fit(
        np.zeros((1, 1)), streams("", 0)
    )

    (row,) = DensityTarget(normal(1), 1).scorer(100_000, ["kl"], streams).score([narrow])

    assert_within_error(row, {"kl": normal_kl(0.05)})


def test_kl_is_infinite_for_an_estimate_that_is_zero_on_some_mass(streams):
    cut = estimate(lambda x: stats.truncnorm.pdf(x[:, 0], -6, 6))

    assert DensityTarget(normal(1), 1).scorer(2000, ["kl"], streams).score([cut])[0]["kl"] == np.inf


def test_metrics_hold_where_every_density_underflows(streams):
    scorer = DensityTarget(normal(1e8, 50), 50).scorer(40_000, ["kl", "mass"], streams)

    (row,) = scorer.score([normal(1.05e8, 50)])

    assert row["test_error"] == 0
    assert row["kl"] == pytest.approx(50 * normal_kl(1.05), rel=0.1)
    assert row["mass"] == pytest.approx(1, abs=0.02)


def test_standard_errors_match_the_spread_over_seeds(target):
    rows = [
        target.scorer(
            1000,
            METRICS,
            lambda purpose, _, s=s: np.random.default_rng([s, len(purpose)]),
        ).score([TILTED])[0]
        for s in range(200)
    ]

    metrics = ["test_error", "ise", "l1", "hellinger", "mass"]
    spreads = {m: np.std([row[m] for row in rows], ddof=1) for m in metrics}
    stated = {m: np.mean([row[f"{m}_se"] for row in rows]) for m in metrics}

    # A standard deviation of 200 numbers is itself off by about 5%.
    assert stated == pytest.approx(spreads, rel=0.2)


def test_unknown_metric_is_refused_with_the_choices(target):
    with pytest.raises(ValueError, match=r"did you mean 'hellinger'"):
        target.check_metrics(["helinger"])


class Told:
    def with_support(self, box):
        return box.tolist()


def test_a_density_that_leaves_the_cube_and_declares_no_support_is_unbounded(streams):
    density = Normal()
    density.support = None
    target = DensityTarget(density, 2)
    target.check_metrics(METRICS)

    rows = [
        t.scorer(100, METRICS, streams).score([Normal(101)])
        for t in (target, DensityTarget(Normal(), 2))
    ]

    assert rows[0] == rows[1]
    assert target.inform(Told()) == [[-np.inf] * 2, [np.inf] * 2]


def test_a_guessed_cube_is_not_told_and_may_be_left_by_rare_draws(streams):
    def normal(mean):
        law = stats.norm(mean, 0.12)
        return SimpleNamespace(
            pdf=lambda x: law.pdf(x[:, 0]), sample=lambda n, r: law.rvs((n, 1), r)
        )

    target, method = DensityTarget(normal(0.5), 1), Told()

    (row,) = target.scorer(200_000, ["kl"], streams).score([normal(0.56)])

    assert target.box.tolist() == [[0], [1]]
    assert target.inform(method) is method
    assert_within_error(row, {"kl": 1 / 8})


@pytest.mark.parametrize("pdf", [lambda x: np.exp(-x), lambda x: np.exp(-abs(x)), np.sqrt])
def test_integrals_over_all_of_space_refuse_a_formula_for_a_part_of_it(pdf):
    density = SimpleNamespace(
        pdf=lambda x: pdf(x[:, 0]), sample=lambda n, r: r.exponential(size=(n, 1))
    )
    DensityTarget(density, 1).check_metrics(["mse"])

    with pytest.raises(ValueError, match=r"outside the unit cube.*support = \(low, high\)"):
        DensityTarget(density, 1).check_metrics(["l1"])


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (IsolationForest(), "outlier detector"),
        (LocalOutlierFactor(novelty=True), "outlier detector"),
        (OneClassSVM(), "outlier detector"),
        (EllipticEnvelope(), "outlier detector"),
        (GridSearchCV(OneClassSVM(), {}), "outlier detector"),
        (make_pipeline(IsolationForest()), "outlier detector"),
        (GridSearchCV(make_pipeline(StandardScaler(), KernelDensity()), {}), "Jacobian"),
        (SVR(), "no score_samples"),
    ],
)
def test_an_estimator_whose_scores_are_no_log_densities_is_refused(estimator, message):
    with pytest.raises(ValueError, match=message):
        DensityTarget.adapt(estimator)


@pytest.mark.parametrize("name", ["rates", "theoretical_rates"])
def test_a_density_states_its_rates_as_a_mapping_or_a_method(name, streams):
    for rates in ({"mine": -0.8}, lambda: {"mine": -0.8}):
        density = Half()
        setattr(density, name, rates)

        assert DensityTarget(density, 2).scorer(9, [], streams).facts().rates == {"mine": -0.8}


@pytest.mark.parametrize("support", [(1, 0), (0, [1, 2, 3]), "cube", 1, (0, np.nan)])
def test_a_malformed_support_is_refused(support):
    density = Normal()
    density.support = support

    with pytest.raises(ValueError, match=r"Normal.support must be \(low, high\)"):
        DensityTarget(density, 2)


def test_a_density_that_reuses_its_buffers_cannot_change_the_test_points(streams, monkeypatch):
    monkeypatch.setattr(DensityTarget, "block", 100)
    points, values = np.empty((1000, 2)), np.empty(1000)

    def pdf(x):
        x *= 2
        return np.add(x[:, 0], 0, out=values[: len(x)])

    density = SimpleNamespace(pdf=pdf, sample=lambda n, rng: rng.random(out=points[:n]))
    scorer = DensityTarget(density, 2).scorer(300, [], streams)
    scorer.facts()

    assert scorer.score([estimate(lambda x: 2 * x[:, 0])])[0]["test_error"] == 0
