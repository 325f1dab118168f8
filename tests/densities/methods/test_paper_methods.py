import math
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KernelDensity

import simstudy
from simstudy.contracts import Calibrated, Ensemble, Sized, Storable
from simstudy.densities.methods.kde import KDE
from simstudy.densities.methods.two_step import FD, SD, theory_bandwidth
from simstudy.networks import ensemble

X = np.random.default_rng(0).random((101, 3))
CALIBRATION = {"bandwidth": 0.4, "size": 200, "edge_optima": 2}
QUICK = {"networks": 3, "epochs": 3, "bandwidth": 0.4}


def rng(seed=0):
    return np.random.default_rng(seed)


def peer(data, x, h=0.4):
    return np.exp(KernelDensity(kernel="epanechnikov", bandwidth=h).fit(data).score_samples(x))


@pytest.mark.parametrize("smoothness", [0.5, 2])
def test_kde_scales_the_calibrated_bandwidth(smoothness):
    method = KDE(calibration="fresh", smoothness=smoothness).with_calibration(CALIBRATION)
    h = 0.4 * (200 / 101) ** (1 / (2 * smoothness + 3))
    assert method.fit(X).diagnostics == {"bandwidth": pytest.approx(h), "edge_optima": 2}
    assert_allclose(method.fit(X).pdf(X), peer(X, X, h))


@pytest.mark.parametrize(("method", "m"), [(SD, 50), (FD, 101)])
def test_members_report_the_bandwidth_for_their_regression_points(method, m):
    calibrated = method(calibration="fresh", epochs=1).with_calibration(CALIBRATION)
    (member,) = calibrated.fit_members((X,), [rng()])
    h = 0.4 * (math.log(m) / m / (math.log(200) / 200)) ** (1 / 3)
    assert member.diagnostics["bandwidth"] == pytest.approx(h)
    assert member.diagnostics["edge_optima"] == 2
    assert member.diagnostics["weight_budget"] == pytest.approx(2 * math.sqrt(m) * math.log(m))


def test_the_three_methods_share_a_calibration_and_only_networks_are_stored():
    kde, sd, fd = (method(calibration="fresh") for method in (KDE, SD, FD))
    assert kde.calibrator() == sd.calibrator() == fd.calibrator()
    assert kde.calibrator() != KDE(calibration="fresh", kernel="product").calibrator()
    assert KDE().calibrator() is FD(calibration="fresh", bandwidth="theory").calibrator() is None
    assert all(isinstance(fd, able) for able in (Calibrated, Ensemble, Sized, Storable))
    assert not isinstance(kde, Storable)


def test_sd_responses_come_from_the_other_half():
    data = SD(bandwidth=0.4).responses(X)
    assert_array_equal(data.x, X[:50])
    assert_allclose(data.y, peer(X[50:], X[:50]), atol=1e-9)


def test_fd_responses_include_each_points_own_term():
    assert_allclose(FD(bandwidth=0.4).responses(X).y, peer(X, X))


def test_leave_one_out_responses():
    expected = [peer(np.delete(X, i, axis=0), X[i : i + 1])[0] for i in range(len(X))]
    assert_allclose(FD(bandwidth=0.4, leave_one_out=True).responses(X).y, expected, atol=1e-9)


@pytest.mark.parametrize("method", [SD, FD])
@pytest.mark.parametrize("kernel", ["radial", "product"])
def test_boundary_correction_removes_the_bias_on_uniform_data(method, kernel):
    x = rng().random((2000, 4))
    options = {"bandwidth": 0.6, "kernel": kernel, "leave_one_out": True}
    assert method(**options).responses(x).y.mean() < 0.5
    corrected = method(**options, boundary_correction=True)
    assert corrected.responses(x).y.mean() == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("d", [1, 2, 4, 12, 50])
def test_theory_bandwidth_meets_lemma_3_2(d):
    for m in [*range(2, 300), 25_000, 10**7]:
        h, rate = theory_bandwidth(m, d), (math.log(m) / m) ** (1 / d)
        assert rate <= h <= 2 * rate
        assert (1 / h).is_integer()
    assert SD(bandwidth="theory").responses(X).diagnostics == {"bandwidth": 0.5}


def test_fit_selects_the_network_of_least_training_error():
    method = simstudy.estimator("FD", **QUICK)
    members = list(method.fit_members((X,), rng().spawn(3)))
    errors = [np.mean((member.pdf(X) - peer(X, X)) ** 2) for member in members]
    assert len(set(errors)) == 3
    assert_array_equal(method.fit(X, rng()).pdf(X), members[np.argmin(errors)].pdf(X))


def test_average_is_the_mean_of_the_same_networks_and_can_be_stored():
    members = FD(**QUICK).fit_members((X,), rng().spawn(3))
    method = FD(**QUICK, average=True)
    average = method.fit(X, rng())
    assert_allclose(average.pdf(X), np.mean([member.pdf(X) for member in members], axis=0), 1e-6)
    assert_array_equal(method.restore(method.dump(average)).pdf(X), average.pdf(X))


def test_remembered_responses_never_serve_another_sample_or_calibration():
    def error(x, bandwidth):
        method = FD(calibration="fresh", epochs=1)
        calibrated = method.with_calibration(CALIBRATION | {"bandwidth": bandwidth})
        return next(calibrated.fit_members((x,), [rng()])).diagnostics["train_error"]

    assert len({error(X, 0.4), error(X, 0.4), error(X, 0.2), error(X**2, 0.4)}) == 3


def test_a_failed_network_is_yielded_and_passed_over(monkeypatch):
    real, outcomes = ensemble.train, iter([False, True, False] * 2 + [False] * 3)

    def train(*arguments):
        if not next(outcomes):
            raise FloatingPointError("not finite")
        return real(*arguments)

    monkeypatch.setattr(ensemble, "train", train)
    first, second, _ = FD(**QUICK).fit_members((X,), rng().spawn(3))
    assert isinstance(first, FloatingPointError)
    assert_array_equal(FD(**QUICK).fit(X, rng()).pdf(X), second.pdf(X))
    with pytest.raises(FloatingPointError, match="no network could be trained: not finite"):
        FD(**QUICK).fit(X, rng())


def test_a_regressor_named_as_in_a_config_takes_the_networks_place():
    regressor = {"name": "sklearn.linear_model:LinearRegression", "fit_intercept": False}
    method = simstudy.estimator("SD", bandwidth=0.4, regressor=regressor)
    expected = LinearRegression(fit_intercept=False).fit(X[:50], peer(X[50:], X[:50]))
    estimate = method.fit(X, rng())
    assert_allclose(estimate.pdf(X), expected.predict(X), rtol=1e-7)
    assert method.members == 0
    assert method.dump(estimate) is None


def test_a_random_regressor_follows_the_stream_and_is_left_unfitted():
    forest = RandomForestRegressor(3)
    method = FD(bandwidth=0.4, regressor=forest)
    first, again, other = (method.fit(X, rng(seed)).pdf(X) for seed in (0, 0, 1))
    assert_array_equal(first, again)
    assert (first != other).any()
    assert not hasattr(forest, "estimators_")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"order": 3}, "needs `kernel: product`"),
        ({"bandwidth": 0}, "bandwidth"),
        ({"bandwidth": True}, "bandwidth"),
        ({"bandwidth": "scott"}, "bandwidth"),
        ({"regressor": 3}, "`fit` and `predict`"),
        ({"regressor": LinearRegression(), "average": True}, "cannot go with"),
    ],
)
def test_bad_options_are_refused_at_once(options, message):
    with pytest.raises(ValueError, match=message):
        FD(**options)


def test_a_sample_too_small_to_split_is_refused_before_any_work():
    with pytest.raises(ValueError, match="too small to split"):
        SD().demand(4, 3)
    assert np.isfinite(SD(**QUICK).fit(X[:4], rng()).pdf(X)).all()


def test_checking_a_method_loads_no_compiler():
    script = """if True:
        import sys, simstudy
        for name in "KDE", "SD", "FD", "boundary-kde":
            simstudy.estimator(name).demand(4, 200)
        assert not {"numba", "tensorflow", "sklearn"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", script], check=True)
