"""The smoothing matrices, Mehler's formula and the two forms of a kernel."""

from itertools import product
from math import factorial

import numpy as np
import pytest
from numpy.polynomial import Polynomial
from numpy.polynomial.hermite_e import HermiteE, hermegauss
from numpy.testing import assert_allclose

from simstudy.chaos.kernels import GramKernel, TensorKernel
from simstudy.chaos.mehler import Mehler
from simstudy.chaos.smoothers import boundary_kernel, window


def g(x, y, matrix, order):
    return Mehler(matrix).sums(x[None], y[None], np.ones(1), order)[0]


@pytest.mark.parametrize("coefficients", [[1], [4, -6], [9, -36, 30]])
def test_first_boundary_kernels(coefficients):
    x = np.linspace(0, 1, 5)
    assert_allclose(boundary_kernel(len(coefficients) - 1)(x), Polynomial(coefficients)(x))


@pytest.mark.parametrize("order", [0, 1, 2, 5, 20])
def test_boundary_kernel_has_mass_one_zero_moments_and_known_norm(order):
    nodes, weights = np.polynomial.legendre.leggauss(30)
    x, weights = (nodes + 1) / 2, weights / 2
    k = boundary_kernel(order)(x)

    assert_allclose((weights * k) @ np.vander(x, order + 1, True), np.eye(order + 1)[0], atol=1e-10)
    assert_allclose(weights @ k**2, (order + 1) ** 2)


@pytest.mark.parametrize("cells", [4, 7, 32])
@pytest.mark.parametrize("bandwidth", [0.5, 0.3, 0.01])
@pytest.mark.parametrize("order", [0, 1, 2, 6])
def test_rows_of_a_window_sum_to_one(cells, bandwidth, order):
    assert_allclose(window(cells, bandwidth, order).matrix.sum(axis=1), 1)


@pytest.mark.parametrize("bandwidth", [0.5, 0.3, 0.01])
@pytest.mark.parametrize("order", [1, 2, 6])
def test_window_reproduces_linear_vectors(bandwidth, order):
    line = 3 - 2.0 * np.arange(32)
    assert_allclose(window(32, bandwidth, order).matrix @ line, line, atol=1e-9)


def test_window_on_four_cells():
    expected = [[3, 2, -1, 0], [0, 3, 2, -1], [-1, 2, 3, 0], [0, -1, 2, 3]]
    assert_allclose(4 * window(4, 0.5, 1).matrix, expected, atol=1e-12)


@pytest.mark.parametrize("cells", [4, 5])
def test_window_is_the_cell_average_of_the_papers_kernel(cells):
    h, fine = 0.37, 400
    t = (np.arange(cells * fine) + 0.5) / (cells * fine)
    x = np.where(t > 0.5, 1, -1)[:, None] * np.subtract.outer(t, t) / h
    kernel = (4 - 6 * x) * np.heaviside(x, 0.5) * (x <= 1) / h
    expected = kernel.reshape(cells, fine, cells, fine).mean(axis=(1, 3)) / cells

    # The midpoint rule errs by about 1 / fine at the kernel's jumps.
    assert_allclose(window(cells, h, 1).matrix, expected, atol=2e-3)


def test_mehler_on_a_worked_example():
    matrix, x, y = np.array([[1.0, 2], [0, 1]]), np.array([1.0, -1]), np.array([2.0, 1])
    assert_allclose([g(x, y, matrix, order) for order in range(1, 5)], [3, -2, -2, -10.75])


@pytest.mark.parametrize("order", [1, 2, 3, 4, 9, 20])
def test_mehler_of_rank_one_is_a_product_of_hermite_polynomials(order, rng):
    u, x, y = rng.standard_normal((3, 6))
    u /= np.linalg.norm(u)
    he = HermiteE.basis(order)

    assert_allclose(g(x, y, np.outer(u, u), order), he(u @ x) * he(u @ y) / factorial(order))


def test_mean_of_mehlers_diagonal_follows_the_traces(rng):
    root = rng.standard_normal((3, 3))
    s = root.T @ root
    nodes, weights = hermegauss(6)
    z = np.array(list(product(nodes, repeat=3)))
    mass = np.prod(list(product(weights / weights.sum(), repeat=3)), axis=1)
    d = [1.0]
    for order in range(1, 6):
        traces = [np.trace(np.linalg.matrix_power(s, j)) for j in range(1, order + 1)]
        d.append(np.dot(traces, d[::-1]) / order)

    assert_allclose(Mehler(s).diagonal(z, 5) @ mass, d[1:])


@pytest.mark.parametrize("order", range(1, 7))
def test_mehlers_diagonal_is_that_of_the_pairs(order, rng):
    matrix, z = rng.standard_normal((4, 4)), rng.standard_normal((3, 4))
    assert_allclose(Mehler(matrix).diagonal(z, order)[-1], [g(x, x, matrix, order) for x in z])


@pytest.mark.parametrize("form", [TensorKernel, GramKernel])
@pytest.mark.parametrize("order", range(1, 7))
def test_both_forms_match_explicit_tensors(form, order, rng, hermite_tensors, smoothed):
    z, new = rng.standard_normal((300, 3)), rng.standard_normal((200, 3))
    (v, w), (a, b) = rng.standard_normal((2, 300)), rng.standard_normal((2, 3, 3))
    t_v, t_w = np.tensordot([v, w], hermite_tensors(z, order), 1) / 300
    expected = smoothed(b, smoothed(a, t_v) + t_w)

    other = form.moment(z, w, order)
    kernel = form.moment(z, v, order).smooth(a).plus(other).smooth(b)

    assert_allclose(kernel.dense(), expected)
    assert_allclose(kernel.inner(other), np.sum(expected * t_w))
    integrals = np.tensordot(hermite_tensors(new, order), expected, order)
    assert_allclose(kernel.integral(new), integrals / factorial(order))
    along = [smoothed(np.tile(x, (3, 1)), expected).flat[0] for x in new[:4]]
    assert_allclose(kernel.along(new[:4]), along)
