"""The compactly supported kernels of KDE, SD and FD, as functions K(u) on R^d."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np
from numpy.polynomial import Chebyshev, chebyshev, legendre
from numpy.random import Generator

from simstudy.contracts import Array

Shape = Literal["radial", "product"]


@dataclass(frozen=True)
class Kernel:
    """A kernel whose moments of degree 1 to `order` vanish.

    radial:  K(u) = (d + 2) / (2 V_d) (1 - |u|^2)+, with V_d the unit ball's volume; order 1.
    product: K(u) = k(u_1) ... k(u_d), with k(u) = (1 - u^2)+ p(u) and p an even polynomial.
    """

    shape: Shape = "radial"
    order: int = 1

    def __post_init__(self) -> None:
        if self.shape == "radial" and self.order > 1:
            raise ValueError(f"a kernel of order {self.order} needs `kernel: product`")

    @property
    def coefficients(self) -> Array:
        """The c_k in p(u) = sum of c_k T_2k(u), with T the Chebyshev polynomials."""
        return _even_coefficients(self.order // 2)

    def log_constant(self, dimension: int) -> float:
        """The logarithm of the factor in front of K's formula."""
        if self.shape == "product":
            return 0.0
        log_ball = dimension / 2 * math.log(math.pi) - math.lgamma(dimension / 2 + 1)
        return math.log(dimension / 2 + 1) - log_ball

    def sample(self, n: int, dimension: int, rng: Generator) -> Array:
        """Draw n points from a kernel of order at most 1."""
        if self.shape == "product":
            return 2 * rng.beta(2, 2, (n, dimension)) - 1
        # d coordinates of a uniform point on the sphere in R^(d + 4) have the radial density.
        z = rng.standard_normal((n, dimension + 4))
        return z[:, :dimension] / np.linalg.norm(z, axis=1, keepdims=True)

    def mass_in_box(self, x: Array, box: Array, bandwidth: float) -> Array:
        """For each point x of a box (2, d), the mass of K((. - x) / h) / h^d that lies in it."""
        below, above = (x - box[0]) / bandwidth, (box[1] - x) / bandwidth
        if self.shape == "radial":
            return math.exp(self.log_constant(x.shape[1])) * _parabola_in_box(below, above)
        p = Chebyshev(np.kron(self.coefficients, [1, 0]))
        integral = (p * Chebyshev([0.5, 0, -0.5])).integ(lbnd=0)  # 1 - u^2 = (T_0 - T_2) / 2
        return (integral(np.minimum(below, 1)) + integral(np.minimum(above, 1))).prod(axis=1)


@cache
def _even_coefficients(degree: int) -> Array:
    """Solve: the integral of k(u) q(u) is q(0), for each even polynomial q up to u^(2 degree).

    The Chebyshev basis keeps this well conditioned at any order; monomials do not.
    """
    u, weights = legendre.leggauss(2 * degree + 2)
    basis = chebyshev.chebvander(2 * u**2 - 1, degree)  # T_2k(u) = T_k(2 u^2 - 1)
    gram = basis.T @ (basis * (weights * (1 - u**2))[:, None])
    return np.linalg.solve(gram, (-1.0) ** np.arange(degree + 1))


def _parabola_in_box(below: Array, above: Array) -> Array:
    """Integrate (1 - |u|^2)+ over the boxes -below <= u <= above, to about four digits.

    There is no closed form. But g(t), the integral of (t - |u|^2)+, has the Laplace transform
    G(s) = s^-2 prod_j int exp(-s u_j^2) du_j, a product of error functions. So g(1) is a Bromwich
    integral: an alternating series, here summed with Euler's binomial weights on its last terms.
    """
    from scipy.special import erf

    plain, averaged = 14, 10
    # The series aliases in exp(-damping) g(3), and g(3) is up to 3^(d/2 + 1) times g(1).
    damping = 14 + 1.1 * (below.shape[1] / 2 + 1)
    binomial = np.array([math.comb(averaged, k) for k in range(averaged + 1)]) / 2**averaged
    weights = np.r_[0.5, np.ones(plain - 1), binomial[::-1].cumsum()[::-1]]
    total = np.zeros(len(below))
    for k, weight in enumerate(weights):
        s = damping / 2 + 1j * math.pi * k
        root = np.sqrt(s)
        transform = np.full(len(below), s**-2)
        for sides in zip(below.T, above.T, strict=True):
            # A face beyond the unit ball cuts nothing off, so it may as well lie at infinity.
            both = sum(np.where(side < 1, erf(root * np.minimum(side, 1)), 1) for side in sides)
            transform *= math.sqrt(math.pi) / (2 * root) * both
        total += (-1) ** k * weight * transform.real
    return math.exp(damping / 2) * total
