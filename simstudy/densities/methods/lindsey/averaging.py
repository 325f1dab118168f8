"""Weights for rival fits of one density."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np

from simstudy.contracts import Array

Model = TypeVar("Model", covariant=True)
LEAST_WEIGHT = 0.08  # a rival below this would cost more time than it is worth
PRIOR_COUNT = 0.5
DUE = 0.7
"""The share of its Occam factor that a rival pays. All of it is more than new points would take."""


@dataclass(frozen=True)
class Judged(Generic[Model]):
    """A fitted model, with its log density at each point of the sample."""

    model: Model
    log_densities: Array
    log_occam: float
    """The log evidence less the log likelihood: what the model pays for its freedom."""

    @cached_property
    def log_evidence(self) -> float:
        return float(self.log_densities.sum() + self.log_occam)


def stack(rivals: Sequence[Judged[Model]]) -> Judged[list[tuple[float, Model]]]:
    """Mix rivals with the weights of greatest likelihood, once each has paid for its freedom.

    Weights in proportion to the evidence would settle on one model even where all are wrong in
    different ways, and a mixture beats each of them.
    """
    if len(rivals) == 1:
        return Judged([(1.0, rivals[0].model)], rivals[0].log_densities, rivals[0].log_occam)
    log_densities = np.array([rival.log_densities for rival in rivals])
    occams = np.array([rival.log_occam for rival in rivals])
    paid = log_densities + DUE * occams[:, None] / log_densities.shape[1]
    densities = np.exp(paid - paid.max(axis=0)) + 1e-300
    weights = _best_weights(densities)
    kept = np.flatnonzero(weights >= min(LEAST_WEIGHT, weights.max())).tolist()
    weights = weights[kept] / weights[kept].sum()
    top = log_densities[kept].max(axis=0)
    return Judged(
        [(float(weight), rivals[i].model) for weight, i in zip(weights, kept, strict=True)],
        top + np.log(weights @ np.exp(log_densities[kept] - top)),
        float(weights @ occams[kept]),
    )


def _best_weights(densities: Array) -> Array:
    """Maximise sum(log(w @ densities)) + PRIOR_COUNT sum(log w) over the simplex.

    The rivals are nearly alike, so EM would crawl. This is Newton's method on w > 0, with a
    multiplier that makes the weights sum to 1 at the maximum.
    """
    count, n = densities.shape
    weights = np.full(count, 1 / count)
    for _ in range(50):
        shares = densities / (weights @ densities)
        slope = shares.sum(axis=1) + PRIOR_COUNT / weights - (n + count * PRIOR_COUNT)
        step = np.linalg.solve(shares @ shares.T + np.diag(PRIOR_COUNT / weights**2), slope)
        if slope @ step < 1e-4:
            break
        weights += step / max(1, 1.25 * (-step / weights).max())
    return weights / weights.sum()
