"""A known density as the runner sees it."""

from collections.abc import Sequence

from numpy.random import Generator

from simstudy.contracts import Density, Sample, Streams
from simstudy.densities.scoring import DensityScorer
from simstudy.densities.truth import Truth


class DensityTarget:
    """Wraps any object with `pdf` and `sample`, built-in or a user's own."""

    def __init__(self, density: Density, dimension: int) -> None:
        self._truth = Truth(density, dimension)

    def check_metrics(self, metrics: Sequence[str]) -> None:
        for metric in metrics:
            if metric != "mse":
                raise ValueError(f"unknown metric {metric!r}")

    def draw(self, n: int, rng: Generator) -> Sample:
        return (self._truth.sample(n, rng),)

    def scorer(self, test_size: int, metrics: Sequence[str], streams: Streams) -> DensityScorer:
        self.check_metrics(metrics)
        return DensityScorer(self._truth, test_size, metrics, streams)

    def problems(self, rng: Generator) -> list[str]:
        raise NotImplementedError
