"""The map from a support to the unit cube."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from simstudy.densities.cube import CubeMap, unit_box

INF = np.inf
LAWS = {
    "normal": (stats.norm(100, 15), -INF, INF),
    "cauchy": (stats.cauchy(-3, 1e-4), -INF, INF),
    "lognormal, its bound not given": (stats.lognorm(1.5), -INF, INF),
    "lognormal": (stats.lognorm(3), 0, INF),
    "exponential": (stats.expon(5, 2), 5, INF),
    "bounded above": (stats.weibull_max(1.5), -INF, 0),
    "lost in its interval": (stats.norm(100, 1), 0, 1e6),
    "filling its interval": (stats.beta(2, 3, -4, 10), -4, 6),
}
every_law = pytest.mark.parametrize("name", LAWS)
both_kinds = pytest.mark.parametrize("open_ends", [False, True])


def fitted(name, **options):
    law, low, high = LAWS[name]
    x = law.rvs((700, 1), random_state=0)
    return CubeMap.fit(x, np.array([[low], [high]], float), **options), x


@every_law
def test_the_sample_is_spread_over_the_cube(name):
    cube, x = fitted(name)
    u = cube.to_cube(x)[0]
    assert stats.iqr(u) > 0.17
    assert np.histogram(u, 20, (0, 1))[0].max() < 0.2 * len(x)
    assert_array_equal(cube.to_cube(cube.box)[0], [[0], [1]])


@every_law
@both_kinds
def test_the_inverse_and_the_slope_belong_to_the_map(name, open_ends):
    cube, _ = fitted(name, open_ends=open_ends)
    u, step = np.linspace(0.001, 0.999, 200)[:, None], 1e-6
    again, log_slopes = cube.to_cube(cube.from_cube(u))
    assert_allclose(again, u, atol=1e-10)
    widths = cube.from_cube(u + step) - cube.from_cube(u - step)
    assert_allclose(log_slopes, np.log(2 * step / widths), atol=1e-4)


@pytest.mark.parametrize("name", ["normal", "cauchy"])
def test_far_points_keep_a_finite_slope_and_the_faces_a_finite_inverse(name):
    far = np.array([[-1e300], [-1e20], [1e20], [1e300]])
    closed, opened = fitted(name)[0], fitted(name, open_ends=True)[0]
    assert np.isfinite(closed.to_cube(far)[1]).all()
    assert np.isfinite(closed.from_cube(unit_box(1))).all()
    assert_allclose(opened.from_cube(opened.to_cube(far)[0]), far, rtol=1e-9)


@every_law
def test_a_change_of_units_changes_nothing(name):
    cube, x = fitted(name)
    moved = CubeMap.fit(7 - 1000 * x, 7 - 1000 * cube.box[::-1])
    assert_allclose(moved.to_cube(7 - 1000 * x)[0], 1 - cube.to_cube(x)[0], atol=0.02)
    scaled = CubeMap.fit(1e-9 * x, 1e-9 * cube.box)
    assert_allclose(scaled.to_cube(1e-9 * x)[0], cube.to_cube(x)[0], atol=1e-9)


def test_normal_data_are_mapped_linearly_between_the_tails():
    cube, x = fitted("normal", open_ends=True)
    assert_allclose(cube.to_cube(x)[0], 0.5 + stats.zscore(x) / 6, atol=0.01)


@both_kinds
def test_it_is_the_identity_on_the_unit_cube(open_ends):
    x = np.random.default_rng(0).beta(1, 300, (50, 3))
    cube = CubeMap.fit(x, unit_box(3), open_ends)
    u, log_slopes = cube.to_cube(x)
    assert_array_equal(u, x)
    assert not log_slopes.any()
    assert_array_equal(cube.from_cube(x), x)


def test_ties_are_taken_and_a_constant_is_refused():
    line = np.array([[-INF], [INF]])
    x = np.r_[np.zeros(5000), 1][:, None]
    assert np.isfinite(CubeMap.fit(x, line).to_cube(x)).all()
    with pytest.raises(ValueError, match="only one value"):
        CubeMap.fit(x[:-1], line)
