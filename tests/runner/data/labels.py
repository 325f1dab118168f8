"""A kind of study that simstudy does not know, with a truth, methods and a metric."""

import numpy as np

from simstudy.contracts import Metric
from simstudy.scoring import PointKind, Points


class Classification(PointKind):
    loss = Metric("error_rate", "misclassification rate")

    def draw(self, n, rng):
        x = rng.normal(size=(n, self.dimension))
        return x, (rng.random(n) < self.truth.probability(x)).astype(int)

    def test_points(self, n, rng):
        x = rng.normal(size=(n, self.dimension))
        return Points(x, self.truth.probability(x))

    def point_loss(self, values, truth):
        return np.where(values == 1, 1 - truth, truth)


class HalfSpace:
    """The label is the sign of the first coordinate, but for a share that is flipped."""

    def __init__(self, flipped=0.1):
        self.flipped = flipped

    def probability(self, x):
        return np.where(x[:, 0] > 0, 1 - self.flipped, self.flipped)


class Rule:
    def __init__(self, direction):
        self.direction = direction

    def predict(self, x):
        return (x @ self.direction > 0).astype(int)


def centroids(x, y, rng):
    return Rule(x[y == 1].mean(axis=0) - x[y == 0].mean(axis=0))


def last_axis(x, y):
    return Rule(np.eye(x.shape[1])[-1])


def agreement(estimate, truth, rng):
    x = rng.normal(size=(500, 3))
    return np.mean(estimate.predict(x) == (truth.probability(x) > 0.5))


agreement.better = "higher"
