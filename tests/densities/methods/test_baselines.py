"""`vine` and `gaussian-mixture` against their libraries, called directly."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from simstudy.densities.methods import gaussian_mixture, vine
from simstudy.densities.methods.gaussian_mixture import GaussianMixture, best_mixture


@pytest.mark.parametrize("form", ["full", "tied", "diag", "spherical"])
def test_mixture_is_scikit_learns_cut_to_the_cube(form):
    rng = np.random.default_rng(0)
    x = np.vstack([rng.beta(1.5, 12, (300, 2)), rng.beta(12, 4, (200, 2))])
    nodes = (np.arange(300) + 0.5) / 300
    mesh = np.stack(np.meshgrid(nodes, nodes), axis=-1).reshape(-1, 2)
    seed = int(np.random.default_rng(1).integers(2**32))
    uncut = np.exp(best_mixture(x, 4, [form], seed).score_samples(mesh))

    method = GaussianMixture(max_components=4, covariances=[form])
    estimate = method.fit(x, np.random.default_rng(1))

    assert uncut.mean() < 0.98
    assert_allclose(estimate.pdf(mesh), uncut / uncut.mean(), rtol=3e-3)  # the mass is sampled
    assert estimate.pdf(np.array([[-0.01, 0.1]])) == 0


def test_bic_finds_the_number_of_components():
    rng = np.random.default_rng(0)
    centres = np.array([[0.2, 0.2], [0.8, 0.3], [0.5, 0.8]])
    x = centres[rng.integers(3, size=600)] + rng.normal(0, 0.04, (600, 2))

    assert GaussianMixture().fit(x, rng).diagnostics == {"components": 3}


@pytest.mark.parametrize("shape", [(60, 20), (25, 20), (30, 8)])
def test_a_few_normal_points_in_many_dimensions_are_one_component(shape):
    x = np.random.default_rng(0).normal(size=shape)
    assert GaussianMixture().fit(x, 0).diagnostics == {"components": 1}


def test_a_pilot_chooses_the_map_but_all_points_are_fitted(monkeypatch):
    monkeypatch.setattr(gaussian_mixture, "PILOT", 100)
    x = np.random.default_rng(0).lognormal(size=(2000, 1))
    estimate = GaussianMixture(max_components=2).fit(x, 0)
    assert estimate.diagnostics == {"components": 1}
    assert estimate.estimate.means[0] == pytest.approx(estimate.cube.to_cube(x)[0].mean())


def test_clusters_far_apart_keep_their_width():
    x = np.random.default_rng(0).normal([0, 1e4], 1, (200, 2)).reshape(-1, 1)
    estimate = GaussianMixture(max_components=2).fit(x, 0)
    assert_allclose(estimate.pdf([[0], [1e4]]), stats.norm.pdf(0) / 2, rtol=0.15)


def test_a_normal_mixture_on_the_line_is_not_bent():
    rng = np.random.default_rng(0)
    x = rng.normal(0, rng.choice([1, 0.1], (1000, 1), p=[0.1, 0.9]))
    new = np.linspace(-2, 2, 41)
    truth = 0.1 * stats.norm.pdf(new) + 0.9 * stats.norm.pdf(new, 0, 0.1)
    estimate = GaussianMixture(covariances=["full"]).fit(x, 0)
    assert estimate.diagnostics == {"components": 2}
    assert_allclose(estimate.pdf(new[:, None]), truth, rtol=0.4)


def test_vine_adds_the_tree_that_a_gaussian_copula_needs():
    pytest.importorskip("pyvinecopulib")
    normal = stats.multivariate_normal(cov=np.full((3, 3), 0.5) + np.eye(3) / 2, seed=0)
    x, z = stats.norm.cdf(normal.rvs(2000)), normal.rvs(5000)
    truth = normal.pdf(z) / stats.norm.pdf(z).prod(axis=1)

    chosen, one = vine.Vine().fit(x), vine.Vine(trees=1).fit(x)

    assert (chosen.diagnostics, one.diagnostics) == ({"trees": 2}, {"trees": 1})
    divergences = [np.log(truth / e.pdf(stats.norm.cdf(z))).mean() for e in (chosen, one)]
    # The second tree holds a partial correlation of 1/3, which is worth 0.059.
    assert abs(divergences[0]) < 0.015
    assert divergences[1] > 0.045


def test_vine_names_the_extra_when_its_library_is_missing(monkeypatch):
    monkeypatch.setattr(vine, "find_spec", lambda name: None)

    with pytest.raises(ValueError, match=r"simstudy\[vine\]"):
        vine.Vine()
