import numpy as np
import pytest

import simstudy
from simstudy.densities.methods.calibration import CrossValidation, bandwidth_grid
from simstudy.densities.methods.kde import KDE


def slow_choice(x):
    """50-fold cross-validation over the paper's grid, straight from its description."""
    squares = ((x[:, None] - x) ** 2).sum(axis=2)
    folds = np.arange(200) // 4
    squares[folds[:, None] == folds] = np.inf
    grid, scores = 0.05 + 0.005 * np.arange(210), []
    for h in grid:
        sums = np.maximum(1 - squares / h**2, 0).sum(axis=1) / h ** x.shape[1]
        scores.append(np.mean([np.log(value) if value else -1e10 for value in sums]))
    return grid[np.argmax(scores)]


@pytest.mark.parametrize("d", [1, 4, 12])
def test_calibration_matches_its_description(d):
    samples = np.random.default_rng(d).beta(2, 3, (2, 200, d))
    found = CrossValidation()([(x,) for x in samples])
    assert found["bandwidth"] == pytest.approx(np.mean([slow_choice(x) for x in samples]))


H200 = {
    4: {"NBm": 0.371, "NBs": 0.346, "BTm": 0.377, "BTs": 0.341, "copula": 0.375},
    12: {"NBm": 1.040, "NBs": 0.937, "BTm": 1.043, "BTs": 0.939, "copula": 1.011},
}


@pytest.mark.parametrize("d", H200)
@pytest.mark.parametrize("name", H200[4])
def test_h200_agrees_with_the_reference_values(name, d):
    density, rng = simstudy.density(name, dimension=d), np.random.default_rng(0)
    found = CrossValidation()([(density.sample(200, rng),) for _ in range(40)])
    # Means of 40 and 20 samples, each of standard deviation up to 0.05: 3 standard errors.
    assert found["bandwidth"] == pytest.approx(H200[d][name], abs=0.041)


def test_the_grid_is_the_papers_and_stretches_beyond_twelve_dimensions():
    assert bandwidth_grid(12)[[0, 1, -1]].tolist() == [0.05, 0.055, 1.095]
    assert bandwidth_grid(48) == pytest.approx(2 * bandwidth_grid(1))


@pytest.mark.parametrize("d", [300, 2000])
def test_the_grid_grows_until_it_reaches_from_one_point_to_another(d):
    x, new = np.random.default_rng(0).random((2, 30, d))
    estimate = KDE().fit(x)
    assert np.isfinite(estimate.log_pdf(new)).mean() > 0.8
    assert np.isfinite(estimate.pdf(new)).all()


@pytest.mark.parametrize(("scale", "edges"), [(0.01, 5), (1, 0), (12, 0)])
def test_an_optimum_on_the_edge_of_the_grid_is_counted(scale, edges):
    x = scale * np.random.default_rng(0).random((200, 2))
    assert KDE().fit(x).diagnostics["edge_optima"] == edges


def test_subsamples_are_drawn_from_all_of_a_sorted_sample():
    x = np.random.default_rng(0).random((5000, 2))
    as_drawn, ordered = (KDE().fit(y).bandwidth for y in (x, x[x[:, 0].argsort()]))
    assert ordered == pytest.approx(as_drawn, rel=0.3)


def test_a_sample_under_200_points_is_calibrated_at_its_own_size():
    x = np.random.default_rng(0).random((40, 2))
    assert KDE().fit(x).bandwidth == CrossValidation()([(x,)])["bandwidth"]


def test_fresh_calibration_outside_a_study_is_refused():
    with pytest.raises(ValueError, match="only in a study"):
        KDE(calibration="fresh").fit(np.random.default_rng(0).random((50, 2)))
