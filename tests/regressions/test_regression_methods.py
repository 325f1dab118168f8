import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.cluster import KMeans
from sklearn.ensemble import IsolationForest, RandomForestRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KernelDensity, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import simstudy
from simstudy.networks.quiet import import_quietly
from simstudy.regressions import truths
from simstudy.regressions.kind import RegressionTarget
from simstudy.regressions.methods import LeastSquares, NadarayaWatson, NearestNeighbours, Networks


def rng(seed=0):
    return np.random.default_rng(seed)


FRIEDMAN = RegressionTarget(truths.Friedman1(dimension=5, noise_ratio=0.2), 5)
X, Y = FRIEDMAN.draw(200, rng())
RAW = X * [1e-3, 1, 50, 1e4, 2] + [0, -7, 1e3, 1e6, 0]
SMALL = {"networks": 2, "epochs": 5, "depth": 2, "width": 8}


def relative_error(target, estimate):
    scorer = target.scorer(2000, [], lambda *_: rng(1))
    return scorer.score([estimate])[0]["test_error"] / scorer.facts().baselines["constant"]


def test_least_squares_has_its_closed_form_risk():
    n, d = 20, 3
    normal = simstudy.density("normal-mixture", d, means=[0])
    target = RegressionTarget(truths.Linear(dimension=d, design=normal), d)

    def error(seed):
        estimate = LeastSquares().fit(*target.draw(n, rng(seed)))
        return target.scorer(50, [], lambda *_: rng([seed, 1])).score([estimate])[0]["test_error"]

    errors = [error(seed) for seed in range(2000)]

    # The inverse of a Wishart matrix of n - 1 degrees of freedom has the mean I / (n - d - 2).
    risk = 0.5**2 * d * (1 / n + (1 + 1 / n) * d / (n - d - 2))
    assert abs(np.mean(errors) - risk) < 4 * np.std(errors) / np.sqrt(2000) < 0.1 * risk


def test_least_squares_is_scikit_learns_even_with_a_repeated_or_constant_coordinate():
    x = np.column_stack([RAW, RAW[:, 1], np.full(200, 0.1)])

    estimate = LeastSquares().fit(x[:150], Y[:150])

    assert_allclose(
        estimate.predict(x[150:]), LinearRegression().fit(X[:150], Y[:150]).predict(X[150:])
    )
    assert estimate.diagnostics == {"components": 5}


@pytest.mark.parametrize("d", [2, 5])
def test_knn_is_scikit_learns_leave_one_out_on_standardised_points(d):
    z = StandardScaler().fit(RAW[:24, :d]).transform(RAW[:, :d])
    peers = [KNeighborsRegressor(k).fit(z[:24], Y[:24]) for k in range(1, 10)]
    # Asked about no points, scikit-learn predicts each of its own from the others.
    best = min(peers, key=lambda peer: np.square(peer.predict(None) - Y[:24]).sum())

    estimate = NearestNeighbours().fit(RAW[:24, :d], Y[:24])

    assert_allclose(estimate.predict(RAW[24:, :d]), best.predict(z[24:]))


def test_nadaraya_watson_matches_its_definition_at_the_narrow_bandwidth_of_a_spiky_truth():
    x, y = RegressionTarget(truths.Bumps(dimension=1, noise_ratio=0.1), 1).draw(1000, rng())

    estimate = NadarayaWatson().fit(x, y)

    h = estimate.diagnostics["bandwidth"] * x.std()
    weights = softmax(-cdist(X[:, :1], x, "sqeuclidean") / (2 * h**2), axis=1)
    assert_allclose(estimate.predict(X[:, :1]), weights @ y, atol=1e-7)
    assert h < 0.003
    assert not estimate.diagnostics["on_grid_edge"]


@pytest.mark.parametrize("method", [LeastSquares(), NadarayaWatson(), Networks(**SMALL)])
@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (X[:, 0], Y, r"shape \(n, d\)"),
        (X, Y[:-1], "one number for each of 200 points"),
        (X, np.r_[Y[:-1], np.nan], "point 199 .* has the response nan"),
        (X[:1], Y[:1], "at least"),
    ],
)
def test_bad_data_are_refused(method, x, y, message):
    with pytest.raises(ValueError, match=message):
        method.fit(x, y, rng())


def test_networks_learn_what_a_plane_cannot():
    sample = FRIEDMAN.draw(1000, rng())

    network = Networks(networks=2, epochs=100, depth=2).fit(*sample, 0)

    plane = LeastSquares().fit(*sample)
    assert relative_error(FRIEDMAN, network) < relative_error(FRIEDMAN, plane) / 3


def test_a_network_does_not_depend_on_the_units_of_the_data():
    method = Networks(**SMALL, dtype="float64")

    plain, raw = method.fit(X, Y, 0), method.fit(RAW, 1e5 + 300 * Y, 0)

    assert_allclose((raw.predict(RAW) - 1e5) / 300, plain.predict(X), rtol=1e-6)
    errors = raw.predict(RAW) - (1e5 + 300 * Y)
    assert raw.diagnostics["train_error"] == pytest.approx(np.mean(errors**2))


@pytest.mark.parametrize("average", [False, True])
def test_networks_answer_by_the_rule_and_come_back_from_their_data_form(average):
    method = Networks(**SMALL, average=average)
    members = list(method.fit_members((RAW, Y), rng().spawn(2)))
    values = np.array([member.predict(RAW) for member in members])

    estimate = method.restore(method.dump(method.fit(RAW, Y, rng())))

    best = values[np.square(values - Y).mean(axis=1).argmin()]
    assert_array_equal(estimate.predict(RAW), values.mean(axis=0) if average else best)


def test_the_keras_engine_trains_the_same_network():
    options = SMALL | {"networks": 1, "dtype": "float64", "budget": 60}

    numba, keras = (Networks(**options, engine=e).fit(RAW, Y, 0) for e in ("numba", "keras"))

    assert_allclose(keras.predict(RAW), numba.predict(RAW), rtol=1e-7)


@pytest.mark.parametrize("bound", [None, 14.0])
def test_a_keras_file_takes_raw_points_and_gives_raw_responses(bound, tmp_path):
    estimate = Networks(**SMALL, output_bound=bound).fit(RAW, Y, 0)
    values = estimate.predict(RAW)

    estimate.save_keras(tmp_path / "network.keras")

    model = import_quietly("keras").saving.load_model(tmp_path / "network.keras")
    assert_allclose(np.asarray(model(RAW))[:, 0], values, rtol=1e-5)
    assert bound is None or values.min() < values.max() == bound


@pytest.mark.parametrize(
    "estimator",
    [
        RandomForestRegressor(10),
        make_pipeline(
            StandardScaler(), GridSearchCV(KernelRidge(kernel="rbf"), {"alpha": [0.1, 1]})
        ),
    ],
)
def test_a_scikit_learn_regressor_is_a_method_that_repeats(estimator):
    first, again = (RegressionTarget.adapt(estimator).fit(X, Y, rng()) for _ in range(2))

    assert_array_equal(first.predict(X), again.predict(X))
    assert relative_error(FRIEDMAN, first) < 0.5


@pytest.mark.parametrize(
    "estimator",
    [
        KernelDensity(),
        KMeans(),
        IsolationForest(),
        make_pipeline(StandardScaler(), LogisticRegression()),
    ],
)
def test_any_other_estimator_is_refused(estimator):
    with pytest.raises(ValueError, match=r"is no regressor|has no predict"):
        RegressionTarget.adapt(estimator)
