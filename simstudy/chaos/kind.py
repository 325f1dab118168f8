"""A functional as the runner sees it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from simstudy import networks
from simstudy.chaos import FUNCTIONALS, METHODS, checks
from simstudy.chaos.scorer import PathScorer, exponents
from simstudy.chaos.truth import Truth
from simstudy.contracts import Kind, Metric, Sample, Streams
from simstudy.scikit import ScikitLearnMethod


class FunctionalTarget(Kind):
    """The model Y = m(W) + noise, with W observed through a covariate on `dimension` cells."""

    name = "functional"
    key = "functionals"
    truths = FUNCTIONALS
    methods = METHODS
    arguments = ("paths", "y")
    dimensions = (32,)
    shared = networks.SHARED
    columns = (*Kind.columns, "zero_error")
    diagnostics = ("bandwidth", *networks.COLUMNS)
    dimension_name = "grid cell"
    dimension_symbol = "N"

    @classmethod
    def adapt(cls, estimator: Any) -> Any:
        if hasattr(estimator, "score_samples"):
            raise ValueError("this estimator is no regressor")
        return ScikitLearnMethod(estimator)

    @classmethod
    def metric(cls, name: str) -> Metric:
        exponents([name])
        return Metric(name, name)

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
