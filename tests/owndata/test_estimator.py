"""`DensityEstimator` among scikit-learn's tools."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from simstudy import DensityEstimator
from simstudy.owndata.model import load_model

QUICK = {name: {"networks": 2, "epochs": 40, "budget": 10_000} for name in ("SD", "FD")}


@pytest.mark.parametrize("name", ["lindsey", "KDE"])
def test_it_passes_scikit_learns_checks(name):
    options = {"orders": 1, "max_clusters": 1} if name == "lindsey" else {"bandwidth": 0.3}
    check_estimator(DensityEstimator(name, options=options), on_skip=None)


def test_it_survives_pickling(method, people):
    fitted = DensityEstimator(method, options=QUICK.get(method), random_state=0).fit(people[:80])
    again = pickle.loads(pickle.dumps(fitted))
    assert_array_equal(again.score_samples(people), fitted.score_samples(people))


def test_it_is_the_model_of_the_command(cli, people):
    cli("fit people.csv -m boundary-kde --bounds mass=0: --seed 3 --holdout 0")
    frame = pd.DataFrame(people, columns=["height", "mass"])
    fitted = DensityEstimator("boundary-kde", {"mass": (0, None)}, random_state=3).fit(frame)
    assert_array_equal(fitted.score_samples(frame), load_model("people.model").log_pdf(frame))
    assert fitted.score(frame) == fitted.score_samples(frame).sum()


def test_in_a_pipeline_the_scale_is_all_that_changes(people):
    alone = DensityEstimator("KDE", random_state=0).fit(people)
    scaled = make_pipeline(StandardScaler(), DensityEstimator("KDE", random_state=0)).fit(people)
    expected = alone.score_samples(people) + np.log(people.std(axis=0)).sum()
    assert_allclose(scaled.score_samples(people), expected, 1e-7)


def test_a_grid_search_finds_the_sound_bandwidth(people):
    grid = {"options": [{"bandwidth": h} for h in (0.01, 0.2, 3.0)]}
    search = GridSearchCV(DensityEstimator("KDE"), grid, cv=3).fit(people)
    assert search.best_params_ == {"options": {"bandwidth": 0.2}}


@pytest.mark.parametrize(
    ("bounds", "box"),
    [
        ((0, None), [[0, 0], [np.inf, np.inf]]),
        ([(0, 300), None], [[0, -np.inf], [300, np.inf]]),
        ({1: (None, 200)}, [[-np.inf, -np.inf], [np.inf, 200]]),
    ],
)
def test_the_forms_of_bounds(people, bounds, box):
    assert_array_equal(DensityEstimator("KDE", bounds).fit(people).model_.box, box)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"bounds": [(0, 1)]}, "a list of 2 pairs"),
        ({"bounds": (5, 1)}, "lower bound"),
        ({"bounds": (100, None)}, "in row 0, outside its bounds"),
        ({"bounds": {"age": (0, 1)}}, "no column 'age'"),
        ({"method": "lindsay"}, "did you mean 'lindsey'"),
        ({"options": {"order": 1}}, "orders"),
    ],
)
def test_bad_settings_are_named(people, settings, message):
    with pytest.raises(ValueError, match=message):
        DensityEstimator(**settings).fit(people)


def test_the_unit_square_as_bounds_gives_a_density_on_it(method):
    x = np.random.default_rng(0).beta(1, 2, (200, 2))
    fitted = DensityEstimator(method, (0, 1), QUICK.get(method), 0).fit(x)
    middles = (np.mgrid[:60, :60].reshape(2, -1).T + 0.5) / 60
    density = np.exp(fitted.score_samples(middles))
    assert density.mean() == pytest.approx(1, abs=0.01)
    assert_allclose(fitted.sample(2000, 0).mean(axis=0), density @ middles / 3600, atol=0.02)


def test_draws_follow_the_random_state(people):
    fitted = DensityEstimator("KDE").fit(people)
    assert fitted.sample().shape == (1, 2)
    assert_array_equal(fitted.sample(5, 1), fitted.sample(5, random_state=1))
    assert not np.array_equal(fitted.sample(5), fitted.sample(5))
