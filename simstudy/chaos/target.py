"""A functional as the runner sees it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from simstudy.chaos import checks
from simstudy.chaos.scorer import PathScorer, exponents
from simstudy.chaos.truth import Truth
from simstudy.contracts import Sample, Streams


class FunctionalTarget:
    """The model Y = m(W) + noise, with W observed through a covariate on `dimension` cells."""

    def __init__(self, functional: Any, dimension: int | None = None) -> None:
        self.truth = Truth(functional, dimension)

    def check_metrics(self, metrics: Sequence[str]) -> None:
        exponents(metrics)

    def draw(self, n: int, rng: Generator) -> Sample:
        """Draw the observed paths (n, N + 1) and their responses (n,)."""
        _, paths, values = self.truth.simulate(n, rng)
        design, (_, variance) = self.truth.design, self.truth.moments
        return paths, values + design.noise_ratio * np.sqrt(variance) * design.unit_noise(n, rng)

    def scorer(self, test_size: int, metrics: Sequence[str], streams: Streams) -> PathScorer:
        return PathScorer(self.truth, test_size, metrics, streams)

    def problems(self, rng: Generator) -> list[str]:
        try:
            return list(checks.problems(self.truth, rng))
        except Exception as error:
            return [f"{type(error).__name__}: {error}"]
