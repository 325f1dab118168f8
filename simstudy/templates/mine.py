"""A method and a density of your own. The config beside this file names them."""

from typing import Self

import numpy as np


class Histogram:
    """A histogram on the unit cube. Its options are the keywords of __init__."""

    def __init__(self, bins: int = 4) -> None:
        self.bins = bins

    def fit(self, x: np.ndarray, rng: np.random.Generator) -> Self:
        """Take a sample (n, d), and return any object with a `pdf`."""
        self.heights, _ = np.histogramdd(x, self.bins, [(0, 1)] * x.shape[1], density=True)
        self.diagnostics = {"empty_bins": (self.heights == 0).sum()}  # columns of errors.csv
        return self

    def pdf(self, x: np.ndarray) -> np.ndarray:
        cells = np.minimum(x * self.bins, self.bins - 1).astype(int)
        return self.heights[tuple(cells.T)]


class Ramp:
    """The density whose margins are independent, each (power + 1) t^power on [0, 1]."""

    def __init__(self, dimension: int, power: float = 1.0) -> None:
        self.dimension, self.power = dimension, power

    def pdf(self, x: np.ndarray) -> np.ndarray:
        return np.prod((self.power + 1) * x**self.power, axis=1)

    def sample(self, n: int, rng: np.random.Generator) -> np.ndarray:
        return rng.random((n, self.dimension)) ** (1 / (self.power + 1))
