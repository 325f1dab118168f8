"""How smooth a density on the cube is, and the rates that Bos and Schmidt-Hieber derive from it.

In every family, all that is rough is a function of one variable, and polynomials or analytic
functions join the pieces. So Lemmas 4.1, 4.3 and 4.4 of arXiv 2306.10471 give (3.4) with t = 1.
"""

from collections.abc import Iterable
from math import inf
from typing import NamedTuple


class Smoothness(NamedTuple):
    inside: float = inf
    """The Hölder exponent on the cube; 0 if the density is unbounded or not continuous there."""
    edge: float = 0.0
    """The density vanishes at least like this power of the distance to the boundary."""

    def rates(self, dimension: int) -> dict[str, float]:
        """Exponents of the squared error in n, up to logarithms."""
        if not self.inside:
            return {}
        # Theorem 3.4 needs smoothness on all of R^d, and so excludes a jump at the boundary. That
        # spoils a layer as wide as the bandwidth h: a squared bias of order h, as at exponent 1/2.
        beta = min(self.inside, self.edge or 1 / 2)
        source = "Theorem 3.4" if self.edge else "boundary bias"
        return {
            "compositional rate (formula 3.4)": -1 / (1 + 1 / (2 * self.inside)),
            f"kernel step ({source})": max(-2 * beta / dimension, -1.0),
            "KDE": -2 * beta / (2 * beta + dimension),
        }


def roughest(parts: Iterable[Smoothness]) -> Smoothness:
    """What holds for a product of factors in different coordinates, and for a mixture."""
    return Smoothness(*map(min, zip(*parts, strict=True)))
