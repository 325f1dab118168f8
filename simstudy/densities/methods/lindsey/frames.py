"""Frames: increasing maps from a coordinate y to the grid's v, given the earlier coordinates.

A ridge that is sharp in (y, parents) is a plain curve in a frame that moves with it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtr

from simstudy.contracts import Array, State
from simstudy.densities.methods.lindsey import features
from simstudy.densities.methods.lindsey.features import (
    SCORE,
    TAIL,
    VALUE,
    Factor,
    Feature,
    Points,
    normal_scores,
)
from simstudy.densities.methods.lindsey.location import (
    LEAST_SCALE,
    parameter_cost,
    regress,
    sharpen,
)


class Placed(NamedTuple):
    """Points in a frame: v, dv/dy, and the window of v that 0 <= y <= 1 covers."""

    v: Array
    slope: Array
    low: Array
    high: Array


@dataclass(frozen=True)
class Frame:
    """With m the regression on the earlier coordinates, kept within `limits`, v is

    - "linear": (y - m) / scale,
    - "stretched": asinh((y - m) / scale), rescaled to [0, 1], for a narrow peak with long tails,
    - "normal": Phi((normal score of y - m) / scale), which is uniform under a Gaussian copula,
    - "probit": the same with y in place of its rank, for a margin shaped like a skewed bell.
    """

    kind: str
    regressors: tuple[Feature, ...]
    weights: Array
    limits: Array
    scale: float

    @classmethod
    def fixed(cls, kind: str = "linear", centre: float = 0.0, scale: float = 1.0) -> Self:
        return cls(kind, ((),), np.array([centre]), np.array([centre, centre]), scale)

    @property
    def has_windows(self) -> bool:
        return self.kind == "linear" and len(self.regressors) > 1

    def place(self, points: Points, j: int) -> Placed:
        m = np.zeros(points.size)
        for weight, values in zip(self.weights, points.features(self.regressors), strict=True):
            m += weight * values
        m = np.clip(m, *self.limits)
        y, zeros, ones = points.columns[j], np.zeros(points.size), np.ones(points.size)
        if self.kind == "linear":
            low, high = np.clip(-m / self.scale, 0, 1), np.clip((1 - m) / self.scale, 0, 1)
            v = (y - m) / self.scale
            return Placed(v, ((v >= 0) & (v <= 1)) / self.scale, low, high)
        if self.kind == "stretched":
            start, end = np.arcsinh((np.array([0, 1]) - self.weights[0]) / self.scale)
            v = (np.arcsinh((y - m) / self.scale) - start) / (end - start)
            return Placed(v, 1 / (np.hypot(y - m, self.scale) * (end - start)), zeros, ones)
        density, rank = points.marginal(j) if self.kind == "normal" else (ones, y)
        v, slope = _gaussian_copula(rank, m, self.scale)
        return Placed(v, slope * density, zeros, ones)

    def dump(self) -> State:
        return {
            "kind": np.array(self.kind),
            "regressors": features.encode(self.regressors),
            "weights": self.weights,
            "limits": self.limits,
            "scale": np.array(self.scale),
        }

    @classmethod
    def restore(cls, state: State) -> Self:
        regressors = features.decode(state["regressors"], len(state["weights"]))
        kind, scale = str(state["kind"]), float(state["scale"])
        return cls(kind, regressors, state["weights"], state["limits"], scale)


def _gaussian_copula(rank: Array, m: Array, scale: float) -> tuple[Array, Array]:
    """Return v = Phi((normal score - m) / scale) and dv/drank.

    In the outermost ranks v runs straight on to 0 or 1, which keeps the density bounded.
    """
    z = normal_scores(rank)
    w = (z - m) / scale
    v, slope = ndtr(w), np.exp((z * z - w * w) / 2) / scale
    first, last = rank < TAIL, rank > 1 - TAIL
    slope[first], slope[last] = v[first] / TAIL, ndtr(-w[last]) / TAIL
    v[first], v[last] = slope[first] * rank[first], 1 - slope[last] * (1 - rank[last])
    return v, slope


Proposal = tuple[Frame, float]
"""A frame, and the log evidence that its fitted parameters cost."""


def fixed_frames(y: Array) -> list[Proposal]:
    """Propose frames for a margin: the plain one, and any that suit the spread of the sample."""
    lower, median, upper = np.quantile(y, [0.25, 0.5, 0.75])
    proposals = [(Frame.fixed(), 0.0)]
    if upper - lower < 0.2:
        scale = max(upper - lower, y.std() / 10, LEAST_SCALE)
        proposals.append((Frame.fixed("stretched", median, scale), parameter_cost(len(y))))
    z = normal_scores(y)
    if 0.05 < z.std() < 0.9:  # a bell; the uniform density has 1
        proposals.append((Frame.fixed("probit", z.mean(), z.std()), 2 * parameter_cost(len(y))))
    return proposals


def normal_frame(points: Points, j: int, earlier: Sequence[int]) -> Proposal | None:
    """Propose the regression of y's normal score, if anything predicts it."""
    z = points.factor(Factor(j, SCORE))
    regressors, values, weights, cost = regress(points, z, earlier, SCORE)
    if len(regressors) == 1:
        return None
    m = weights @ values
    scale = np.sqrt(((z - m) ** 2).sum() / max(points.size - len(weights), points.size / 2))
    limits = np.array([m.min() - 1, m.max() + 1])
    return Frame("normal", regressors, weights, limits, max(scale, LEAST_SCALE)), cost


def shifted_frame(points: Points, j: int, earlier: Sequence[int]) -> Proposal | None:
    """Propose the regression of y itself, if anything predicts it; the grid spans the residuals."""
    y = points.columns[j]
    regressors, values, weights, cost = regress(points, y, earlier, VALUE)
    if len(regressors) == 1 or len(y) < 8:
        return None
    weights[1:] = sharpen(y, values[1:], weights[1:])
    residuals = np.sort(y - weights @ values)
    # The gaps between the outermost residuals say how much further a new one might fall.
    start = 2 * residuals[0] - residuals[3] - LEAST_SCALE
    end = 2 * residuals[-1] - residuals[-4] + LEAST_SCALE
    weights[0] += start
    m, scale = weights @ values, end - start
    # New points may go beyond the sample, so long as some of the grid stays within the cube.
    limits = np.array([min(m.min(), -scale / 2), max(m.max(), 1 - scale / 2)])
    return Frame("linear", regressors, weights, limits, scale), cost + parameter_cost(len(y))
