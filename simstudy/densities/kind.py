"""A known density as the runner sees it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from simstudy import networks
from simstudy.contracts import Density, Kind, Metric, Sample, Streams
from simstudy.densities import methods, truths
from simstudy.densities.metrics import integrals_among
from simstudy.densities.scoring import PILOT, DensityScorer
from simstudy.densities.truth import Truth
from simstudy.scikit import ScikitLearnMethod


class DensityTarget(Kind):
    """Wraps any object with `pdf` and `sample`, built-in or a user's own."""

    name = "density"
    key = "densities"
    truths = truths.BUILTIN
    methods = methods.BUILTIN
    arguments = ("x",)
    shared = networks.SHARED
    columns = (*Kind.columns, "zero_error")
    diagnostics = ("bandwidth", *networks.COLUMNS)

    @classmethod
    def adapt(cls, estimator: Any) -> Any:
        if not hasattr(estimator, "score_samples"):
            raise ValueError("this estimator has no score_samples, so it estimates no density")
        return ScikitLearnMethod(estimator)

    @classmethod
    def metric(cls, name: str) -> Metric:
        integrals_among([name])
        return Metric(name, name, None if name == "mass" else "lower")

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
