import math
import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.polynomial.legendre import leggauss
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.neighbors import KernelDensity

from simstudy.densities.methods import cells, pair_sums
from simstudy.densities.methods.kernel_estimate import KernelEstimate, held_out_densities
from simstudy.densities.methods.kernels import Kernel


def radial(u):
    d = u.shape[-1]
    ball = math.pi ** (d / 2) / math.gamma(d / 2 + 1)
    return (d + 2) / (2 * ball) * np.maximum(1 - (u**2).sum(axis=-1), 0)


def epanechnikov(u):
    return (0.75 * np.maximum(1 - u**2, 0)).prod(axis=-1)


def fourth_order(u):
    return np.where(abs(u) < 1, 15 / 32 * (3 - 10 * u**2 + 7 * u**4), 0).prod(axis=-1)


FORMULAS = {Kernel(): radial, Kernel("product"): epanechnikov, Kernel("product", 3): fourth_order}


def kernel_values(kernel, u):
    """K(u), as the estimate from the single point 0."""
    return KernelEstimate(np.zeros((1, u.shape[1])), kernel, 1.0).pdf(u)


@pytest.mark.parametrize("kernel", FORMULAS, ids=str)
@pytest.mark.parametrize(
    ("n", "d", "h"), [(1, 2, 0.6), (33, 1, 0.1), (1500, 2, 0.05), (700, 4, 0.3), (300, 12, 1.0)]
)
def test_estimate_matches_its_definition(kernel, n, d, h):
    rng = np.random.default_rng(n)
    data, x = rng.random((n, d)), rng.uniform(-0.1, 1.1, (211, d))
    expected = FORMULAS[kernel]((x[:, None] - data) / h).mean(axis=1) / h**d

    actual = KernelEstimate(data, kernel, h).pdf(x)

    assert expected.any()
    assert_allclose(actual, expected, rtol=1e-11, atol=1e-12)
    assert_array_equal(actual == 0, expected == 0)


@pytest.mark.parametrize(("d", "h"), [(4, 0.2), (12, 0.8)])
def test_estimate_matches_scikit_learn(d, h):
    rng = np.random.default_rng(d)
    data, x = rng.random((2000, d)), rng.random((200, d))
    peer = KernelDensity(kernel="epanechnikov", bandwidth=h).fit(data)

    # scikit-learn's tree leaves a small positive value where the sum is exactly 0.
    assert_allclose(
        KernelEstimate(data, Kernel(), h).pdf(x), np.exp(peer.score_samples(x)), 1e-9, 1e-9
    )


def test_a_far_offset_costs_no_precision():
    rng = np.random.default_rng(0)
    data, x = rng.integers(1024, size=(2, 300, 2)) / 1024
    near, far = (KernelEstimate(data + c, Kernel(), 0.2).pdf(x + c) for c in (0, 2**30))
    assert_allclose(far, near, rtol=1e-13)


@pytest.mark.parametrize("kernel", FORMULAS, ids=str)
def test_a_value_does_not_depend_on_the_other_points(kernel, monkeypatch):
    rng = np.random.default_rng(0)
    estimate, x = KernelEstimate(rng.random((2000, 3)), kernel, 0.15), rng.random((1000, 3))
    together = estimate.pdf(x)

    monkeypatch.setattr(pair_sums, "CHUNK", 37)

    assert_array_equal(estimate.pdf(x[::-1])[::-1], together)
    assert estimate.pdf(x[5:6]) == together[5]


@pytest.mark.parametrize("ball", [True, False])
def test_the_tree_skips_most_leaves_but_none_within_reach(ball):
    x = np.random.default_rng(0).random((5000, 3)).round(2)
    order = cells.spatial_order(x, 32)
    found = np.empty(256, np.int64)
    box = np.full((2, 3), 0.5)

    count = cells.near_leaves(cells.tree_boxes(x[order], 32), box, 0.1, ball, found)

    near = np.linalg.norm(x[order] - 0.5, 2 if ball else np.inf, axis=1) < 0.1
    assert sorted(order) == list(range(5000))
    assert set(np.flatnonzero(near) // 32) <= set(found[:count])
    assert 0 < count < 157 / 5


def test_held_out_densities_leave_out_exactly_their_fold():
    rng = np.random.default_rng(0)
    x, folds = rng.random((90, 2)), rng.integers(7, size=90)
    other = folds[:, None] != folds
    expected = [
        (radial((x[:, None] - x) / h) * other).sum(axis=1) / other.sum(axis=1) / h**2
        for h in (0.05, 0.4)
    ]

    actual = held_out_densities(x, folds, Kernel(), np.array([0.05, 0.4]))

    assert_allclose(actual, expected, rtol=1e-11)


def test_gaussian_sums_and_moments_keep_their_precision_far_into_the_tail():
    rng = np.random.default_rng(0)
    data, x = rng.random((70, 3)), rng.uniform(-18, 18, (100, 3))
    squares = (x[:, None] - data) ** 2
    terms = np.exp(-squares.sum(axis=2) / 2)

    sums = pair_sums.Pairs(data, np.vstack([x, [1e200, 0, 0]])).gaussian(moments=True)

    assert_allclose(sums[0, :-1], terms.sum(axis=1), rtol=1e-12)
    assert_allclose(sums[1:, :-1], np.einsum("mn,mnd->dm", terms, squares), rtol=1e-12)
    assert sums[0, -1] == 0


@pytest.mark.parametrize("order", [0, 1, 2, 3, 6, 25, 100])
def test_product_kernels_have_mass_one_and_vanishing_moments(order):
    u, weights = leggauss(order + 5)
    values = kernel_values(Kernel("product", order), u[:, None])

    moments = [(weights * values * u**power).sum() for power in range(order + 1)]

    assert_allclose(moments, [1] + [0] * order, atol=1e-10)


@pytest.mark.parametrize("kernel", FORMULAS, ids=str)
@pytest.mark.parametrize("h", [0.3, 1.2])
def test_mass_in_the_square_matches_quadrature(kernel, h):
    x = np.array([[0.0, 0.0], [0.1, 0.85], [0.5, 0.5], [1.0, 0.4]])
    mid = (np.arange(400) + 0.5) / 400
    grid = np.stack(np.meshgrid(mid, mid), axis=-1)
    expected = [FORMULAS[kernel]((grid - point) / h).mean() / h**2 for point in x]

    assert_allclose(kernel.mass_in_box(x, [0, 1], h), expected, rtol=3e-4)


@pytest.mark.parametrize("d", [1, 4, 12, 40, 100])
def test_radial_mass_halves_with_each_face_through_the_centre(d):
    faces = np.array([0, 1, d])
    x = np.where(np.arange(d) < faces[:, None], 0.0, 0.5)
    assert_allclose(Kernel().mass_in_box(x, [0, 1], 0.4), 0.5**faces, rtol=1e-3)


@pytest.mark.parametrize("d", [1, 12, 40])
def test_mass_of_a_radial_kernel_that_covers_the_cube(d):
    x, h = np.random.default_rng(d).random((5, d)), 1.1 * math.sqrt(d)
    mean_square = (1 / 12 + (x - 0.5) ** 2).sum(axis=1)
    expected = radial(np.zeros(d)) * (1 - mean_square / h**2) / h**d
    assert_allclose(Kernel().mass_in_box(x, [0, 1], h), expected, rtol=1e-3)


def test_sums_are_right_on_a_processor_without_wide_vectors():
    script = """if True:
        import numpy as np
        from simstudy.densities.methods.pair_sums import Pairs
        x = np.random.default_rng(0).random((100, 3))
        squares = ((x[:, None] - x) ** 2).sum(axis=2)
        radial, gaussian = Pairs(x, x).radial(np.array([0.5]))[0], Pairs(x, x).gaussian()[0]
        np.testing.assert_allclose(radial, np.maximum(1 - 4 * squares, 0).sum(axis=1), 1e-12)
        np.testing.assert_allclose(gaussian, np.exp(-squares / 2).sum(axis=1), 1e-12)
    """
    generic = {"NUMBA_CPU_NAME": "generic"}
    subprocess.run([sys.executable, "-c", script], env=os.environ | generic, check=True)
