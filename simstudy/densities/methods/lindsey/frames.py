"""Frames: increasing maps from a coordinate y of the cube to the grid's v, given the earlier ones.

A ridge that is sharp in (y, parents) is a plain curve in a frame that moves with it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtr, ndtri

from simstudy.contracts import Array, State
from simstudy.densities.methods.lindsey import normal
from simstudy.densities.methods.lindsey.features import SCORE, VALUE, Factor, Points, Surface
from simstudy.densities.methods.lindsey.grid import WHOLE
from simstudy.densities.methods.lindsey.location import LEAST_SCALE, parameter_cost, regress
from simstudy.densities.methods.lindsey.normal import TAIL
from simstudy.densities.methods.lindsey.selection import Selector
from simstudy.densities.methods.lindsey.sharpening import sharpen

NEAREST, SINGULAR = 25, 3.5
"""The points that tell of a density's form at a bound, and the log likelihood ratio they need."""
MOST_SHARPENED = 4  # with more weights than this, the entropy would fit the noise


class Placed(NamedTuple):
    """Points in a frame: v, dv/dy, and the window of v that 0 <= y <= 1 covers."""

    v: Array
    slope: Array
    window: Array = WHOLE


@dataclass(frozen=True)
class Frame:
    """With m the centre, a regression on the earlier coordinates, v is

    - "linear": (y - m) / scale,
    - "stretched": asinh((y - m) / scale), rescaled to [0, 1], for a narrow peak with long tails,
    - "normal": Phi((normal score of y - m) / scale), which is uniform under a Gaussian copula,
    - "probit": the same with y in place of its rank, for a margin shaped like a skewed bell.
    """

    kind: str
    centre: Surface
    scale: float

    @classmethod
    def fixed(cls, kind: str = "linear", centre: float = 0.0, scale: float = 1.0) -> Self:
        return cls(kind, Surface.constant(centre), scale)

    @property
    def parents(self) -> set[int]:
        return self.centre.parents

    def place(self, points: Points, j: int) -> Placed:
        m, y = self.centre(points), points.columns[j]
        if self.kind == "linear":
            if len(self.centre.weights) == 1:
                return Placed(y, np.ones(1))
            v, window = (y - m) / self.scale, ((WHOLE - m) / self.scale).clip(0, 1)
            return Placed(v, ((v >= 0) & (v <= 1)) / self.scale, window)
        if self.kind == "stretched":
            start, end = np.arcsinh((WHOLE - m) / self.scale)
            t = (y - m) / self.scale
            v = (np.arcsinh(t) - start) / (end - start)
            return Placed(v, 1 / (np.sqrt(1 + t * t) * (self.scale * (end - start))))
        if self.kind == "probit":
            return _gaussian_copula(y, normal.scores(y), m, self.scale)
        density, rank = points.marginal(j)
        v, slope, _ = _gaussian_copula(rank, points.factor(Factor(j, SCORE)), m, self.scale)
        return Placed(v, slope * density)

    def invert(self, points: Points, v: Array) -> Array:
        """Return the y that goes to v; in the normal frame, its rank."""
        m = self.centre(points)
        if self.kind == "linear":
            return m + self.scale * v
        if self.kind == "stretched":
            start, end = np.arcsinh((WHOLE - m) / self.scale)
            return m + self.scale * np.sinh(start + v * (end - start))
        below, above = ndtr((ndtri(TAIL) + np.array([-m, m])) / self.scale).clip(min=1e-300)
        outer = np.where(v < below, TAIL * v / below, 1 - TAIL * (1 - v) / above)
        return np.where((v < below) | (v > 1 - above), outer, ndtr(m + self.scale * ndtri(v)))

    def dump(self) -> State:
        return self.centre.dump() | {"kind": np.array(self.kind), "scale": np.array(self.scale)}

    @classmethod
    def restore(cls, state: State) -> Self:
        return cls(str(state["kind"]), Surface.restore(state), float(state["scale"]))


def _gaussian_copula(rank: Array, z: Array, m: Array, scale: float) -> Placed:
    """Return v = Phi((z - m) / scale) and dv/drank, for the normal score z of the rank.

    In the outermost ranks v runs straight on to 0 or 1, which keeps the density bounded.
    """
    w = (z - m) / scale
    v, slope = normal.cdf(w), np.exp((z * z - w * w) / 2) / scale
    if len(first := np.flatnonzero(rank < TAIL)):
        slope[first] = ndtr(w[first]) / TAIL
        v[first] = slope[first] * rank[first]
    if len(last := np.flatnonzero(rank > 1 - TAIL)):
        slope[last] = ndtr(-w[last]) / TAIL
        v[last] = 1 - slope[last] * (1 - rank[last])
    return Placed(v, slope)


Proposal = tuple[Frame, float]
"""A frame, and the log evidence that its fitted parameters cost."""


def singular_ends(r: Array, bounds: Array) -> list[int]:
    """List the ends, 0 and 1, at which the density may vanish or blow up.

    It may not where it is both high and flat: a sample shows too little of the very bound to keep
    a flexible fit from dipping there. High is half of the mean density between the quartiles. Flat
    means uniform distances of the nearest points, which is tested against a power law.
    """
    n, ends = len(r), []
    few, counts = int(n**0.5 * 0.75), np.array([min(NEAREST, n - 1), max(n // 25, 1)])
    for end, bound in enumerate(bounds):
        if np.isfinite(bound):
            distances = np.sort(abs(r - bound)).clip(min=1e-300)
            high = 4 * few * (distances[-1 - n // 4] - distances[n // 4]) >= n * distances[few - 1]
            logs = np.log(distances[: counts.max() + 1])
            means = (logs[counts] - np.cumsum(logs)[counts - 1] / counts).clip(min=1e-9)
            if high and (counts * (means - 1 - np.log(means))).max() < SINGULAR:
                continue
        ends.append(end)
    return ends


def fixed_frames(y: Array, bent: bool, ends: Sequence[int]) -> list[Proposal]:
    """Propose frames for a margin: the plain one, and any that suit the spread of the sample."""
    lower, median, upper = np.sort(y)[[len(y) // 4, len(y) // 2, -1 - len(y) // 4]]
    proposals = [(Frame.fixed(), 0.0)]
    if upper - lower < (0.1 if bent else 0.2):  # a bent map has stretched what it can
        scale = max(upper - lower, y.std() / 10, LEAST_SCALE)
        proposals.append((Frame.fixed("stretched", median, scale), parameter_cost(len(y))))
    z = normal.scores(y)
    if len(ends) == 2 and 0.05 < (deviation := z.std()) < 0.9:  # the uniform density has 1
        proposals.append((Frame.fixed("probit", z.mean(), deviation), 2 * parameter_cost(len(y))))
    return proposals


def normal_frame(selector: Selector, j: int, earlier: Sequence[int]) -> Proposal | None:
    """Propose the regression of y's normal score, if anything predicts it."""
    z = selector.points.factor(Factor(j, SCORE))
    regressors, values, weights, cost = regress(selector, z, earlier, SCORE)
    if len(regressors) == 1:
        return None
    m = weights @ values
    scale = np.sqrt(((z - m) ** 2).sum() / max(len(z) - len(weights), len(z) / 2))
    centre = Surface(regressors, weights, np.array([m.min() - 1, m.max() + 1]))
    return Frame("normal", centre, max(scale, LEAST_SCALE)), cost


def shifted_frame(selector: Selector, j: int, earlier: Sequence[int]) -> Proposal | None:
    """Propose the regression of y itself, if anything predicts it; the grid spans the residuals."""
    y = selector.points.columns[j]
    regressors, values, weights, cost = regress(selector, y, earlier, VALUE)
    if len(regressors) == 1 or len(y) < 8:
        return None
    residuals = y - weights @ values
    if len(weights) <= 1 + MOST_SHARPENED and residuals @ residuals > len(y) * LEAST_SCALE**2:
        weights[1:] += sharpen(residuals, values[1:])
    residuals = np.sort(y - weights @ values)
    # The gaps between the outermost residuals say how much further a new one might fall.
    start = 2 * residuals[0] - residuals[3] - LEAST_SCALE
    end = 2 * residuals[-1] - residuals[-4] + LEAST_SCALE
    weights[0] += start
    m, scale = weights @ values, end - start
    # New points may go beyond the sample, so long as some of the grid stays within the cube.
    limits = np.array([min(m.min(), -scale / 2), max(m.max(), 1 - scale / 2)])
    frame = Frame("linear", Surface(regressors, weights, limits), scale)
    return frame, cost + parameter_cost(len(y))
