"""A known density as the runner sees it."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from simstudy.contracts import Density, Sample, Streams
from simstudy.densities.metrics import integrals_among
from simstudy.densities.scoring import PILOT, DensityScorer
from simstudy.densities.truth import Truth


class DensityTarget:
    """Wraps any object with `pdf` and `sample`, built-in or a user's own."""

    def __init__(self, density: Density, dimension: int) -> None:
        self._truth = Truth(density, dimension)

    def check_metrics(self, metrics: Sequence[str]) -> None:
        """Refuse unknown metrics, and integrals over a cube that does not hold the density."""
        if integrals_among(metrics) and self._truth.bounds is None:
            self._truth.require_inside(self._truth.sample(PILOT, np.random.default_rng(0)))

    def draw(self, n: int, rng: Generator) -> Sample:
        return (self._truth.sample(n, rng),)

    def scorer(self, test_size: int, metrics: Sequence[str], streams: Streams) -> DensityScorer:
        return DensityScorer(self._truth, test_size, metrics, streams)

    def problems(self, rng: Generator) -> list[str]:
        """Test the total mass, and the agreement of sampler and pdf."""
        from simstudy.densities.checks import problems  # loads scikit-learn

        return problems(self._truth, rng)
