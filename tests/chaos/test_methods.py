"""One contract for every regression method, and the baselines against scikit-learn."""

import subprocess
import sys
from pkgutil import resolve_name

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, LeaveOneOut
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline

from simstudy.chaos import (
    METHODS,
    Asian,
    Chaos,
    FunctionalTarget,
    GaussianProcess,
    Linear,
    NadarayaWatson,
    NearestNeighbours,
)
from simstudy.contracts import Sized

ALL = {name: resolve_name(path)() for name, path in METHODS.items()} | {
    "gaussian-process": GaussianProcess(points=100),
    "fixed": Chaos(selection="fixed", bandwidth=[0.25, 0.5]),
    "theory": Chaos(selection="theory", smoothness=1, holder_constant=0.5),
    "theorem 1": Chaos(selection="theory", smoothness=1, theorem=1),
    "paper": Chaos(selection="paper", mu4=1, norm_bound=1),
    "gl": Chaos(selection="gl"),
    "cv": Chaos(selection="cv"),
    "refined": Chaos(selection="refined"),
    "cosine": Chaos(selection="cosine"),
}
every_method = pytest.mark.parametrize("method", ALL.values(), ids=ALL)


@pytest.fixture
def sample(rng):
    paths, y = FunctionalTarget(Asian(dimension=8)).draw(60, rng)
    return np.asarray(paths), y


@every_method
def test_every_method_on_every_functional(method, functional_class, rng, streams):
    functional = functional_class(dimension=8)
    target = FunctionalTarget(functional, 8)
    paths, y = target.draw(2000, rng)
    paths.flags.writeable = y.flags.writeable = False

    estimate = method.fit(paths, y, rng)
    (columns,) = target.scorer(4000, [], streams).score([estimate])

    assert isinstance(method, Sized)
    assert method.demand(8, 2000).seconds > 0
    assert all(type(value) in {bool, int, float, str} for value in estimate.diagnostics.values())
    # A line can do nothing for the two even functionals.
    blind = isinstance(method, Linear) and functional.ridges(1) is None
    assert columns["test_error"] < (1.2 if blind else 0.8) * functional.variance


@every_method
def test_predictions_repeat_and_do_not_depend_on_the_batch(method, sample):
    paths, y = sample
    estimate = method.fit(paths, y)
    expected = estimate.predict(paths)

    assert_array_equal(method.fit(paths, y, np.random.default_rng(5)).predict(paths), expected)
    # Nadaraya-Watson works in single precision.
    assert_allclose(estimate.predict(paths[7:8]), expected[7:8], rtol=1e-5)
    assert estimate.predict(paths[:0]).shape == (0,)


@every_method
def test_an_estimate_keeps_nothing_of_the_callers_arrays(method, sample):
    paths, y = sample
    new = paths[::-1].copy()
    estimate = method.fit(paths, y)
    expected = estimate.predict(new)
    paths[:], y[:] = 0, 0

    assert_array_equal(estimate.predict(new), expected)


@every_method
def test_lists_and_frames_are_paths_too(method, sample):
    paths, y = sample
    expected = method.fit(paths, y).predict(paths)

    assert_array_equal(method.fit(paths.tolist(), list(y)).predict(paths.tolist()), expected)
    assert_array_equal(method.fit(pd.DataFrame(paths), pd.DataFrame(y)).predict(paths), expected)


@pytest.mark.parametrize("name", METHODS)
def test_a_constant_response_is_reproduced(name, sample):
    paths, _ = sample
    assert_allclose(ALL[name].fit(paths, np.full(60, 3.0)).predict(paths), 3)


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize("gap", [np.nan, np.inf, None, pd.NA, "", "short", "masked"])
def test_a_path_with_a_gap_is_named(name, gap, sample):
    paths, y = sample
    broken = paths.tolist()
    if str(gap) == "short":
        broken[4].pop()
    elif str(gap) == "masked":
        broken = np.ma.masked_equal(paths, paths[4, 2])
    else:
        broken[4][2] = gap

    with pytest.raises(ValueError, match=r"^path 4 "):
        ALL[name].fit(broken, y)
    with pytest.raises(ValueError, match=r"^path 4 "):
        ALL[name].fit(paths, y).predict(broken)


@pytest.mark.parametrize("name", METHODS)
def test_wrong_shapes_and_responses_are_explained(name, sample):
    paths, y = sample
    method = ALL[name]

    with pytest.raises(ValueError, match="each of 60 paths"):
        method.fit(paths, y[1:])
    with pytest.raises(ValueError, match=r"path 9 .* response nan"):
        method.fit(paths, np.where(np.arange(60) == 9, np.nan, y))
    with pytest.raises(ValueError, match=r"shape \(n, N \+ 1\)"):
        method.fit(paths[0], y)
    with pytest.raises(ValueError, match="have 5 points, the fitted ones had 9"):
        method.fit(paths, y).predict(paths[:, ::2])
    with pytest.raises(ValueError, match="at least"):
        method.demand(8, 1)


def test_judging_a_setting_imports_nothing_heavy():
    code = (
        "import sys, pkgutil, simstudy.chaos as c;"
        "[pkgutil.resolve_name(m)().demand(32, 100) for m in c.METHODS.values()];"
        "c.FunctionalTarget(c.Sine(), 32).check_metrics(['l4']);"
        "print({'numba', 'sklearn', 'scipy', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def l2_coordinates(paths):
    return paths * np.sqrt([1 / 16, *[1 / 8] * 7, 1 / 16])


@pytest.mark.parametrize(
    ("method", "model", "option", "grid"),
    [
        (NearestNeighbours(), KNeighborsRegressor(), "n_neighbors", range(1, 11)),
        (Linear(), make_pipeline(PCA(), LinearRegression()), "pca__n_components", range(1, 9)),
    ],
)
def test_tuning_is_scikit_learns_leave_one_out(method, model, option, grid, sample):
    paths, y = sample
    x = l2_coordinates(paths)
    search = GridSearchCV(model, {option: grid}, scoring="neg_mean_squared_error", cv=LeaveOneOut())

    estimate = method.fit(paths[:30], y[:30])

    assert_allclose(estimate.predict(paths[30:]), search.fit(x[:30], y[:30]).predict(x[30:]))


def test_nadaraya_watson_matches_its_definition(sample):
    paths, y = sample
    distances = cdist(l2_coordinates(paths), l2_coordinates(paths[:40]), "sqeuclidean")
    others = distances[:40] + np.diag(np.full(40, np.inf))

    def cv_error(h):
        return np.mean((softmax(-others / (2 * h**2), axis=1) @ y[:40] - y[:40]) ** 2)

    # Far from 0, where single precision would fail on paths that are not centred.
    estimate = NadarayaWatson().fit(paths[:40] + 1e4, y[:40])
    h = estimate.diagnostics["bandwidth"]

    expected = softmax(-distances / (2 * h**2), axis=1) @ y[:40]
    assert_allclose(estimate.predict(paths + 1e4), expected, rtol=1e-4)
    assert cv_error(h) == min(cv_error(h * 2**step) for step in [-1, -0.5, 0, 0.5, 1])
    assert not estimate.diagnostics["on_grid_edge"]


def test_nadaraya_watson_falls_back_on_the_nearest_path(sample):
    paths, y = sample
    far = 30 * paths[::-1]
    nearest = NearestNeighbours(k=1).fit(paths, y).predict(far)

    assert_allclose(NadarayaWatson(bandwidth=1e-3).fit(paths, y).predict(far), nearest, atol=1e-6)


@pytest.mark.parametrize("method", [NearestNeighbours(k=61), Linear(components=9)])
def test_a_baseline_refuses_more_than_the_sample_holds(method):
    with pytest.raises(ValueError, match="60 paths"):
        method.demand(8, 60)
