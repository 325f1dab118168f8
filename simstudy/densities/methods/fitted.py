"""The estimates that SD and FD return."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.random import Generator

from simstudy.arrays import as_points, nest, part
from simstudy.contracts import Array, Scalar, State
from simstudy.networks import Network
from simstudy.scikit import seeded_clone


class Member:
    """One trained network, with the diagnostics of the first step that made its responses."""

    def __init__(self, network: Network, first_step: Mapping[str, Scalar]) -> None:
        self.network = network
        self.first_step = dict(first_step)
        self.diagnostics: dict[str, Scalar] = {**first_step, **network.diagnostics}

    def pdf(self, x: Array) -> Array:
        """Map points (n, d) to the network's outputs (n,), which may be negative."""
        return self.network.pdf(x)

    def save_keras(self, path: Path) -> None:
        self.network.save_keras(path)

    def dump(self) -> State:
        first_step = {name: np.array(value) for name, value in self.first_step.items()}
        return nest("network", self.network.dump()) | nest("first_step", first_step)

    @classmethod
    def restore(cls, state: State) -> Self:
        first_step = {name: value.item() for name, value in part("first_step", state).items()}
        return cls(Network.restore(part("network", state)), first_step)


class Average:
    """The mean of several networks that were trained on the same responses."""

    def __init__(self, members: Sequence[Member]) -> None:
        self.members = list(members)
        self.diagnostics = self.members[0].first_step

    def pdf(self, x: Array) -> Array:
        """Map points (n, d) to the networks' mean output (n,)."""
        total = np.zeros(len(x))
        for member in self.members:
            total += member.pdf(x)
        return total / len(self.members)

    def dump(self) -> State:
        state: State = {"members": np.array(len(self.members))}
        for index, member in enumerate(self.members):
            state |= nest(str(index), member.dump())
        return state

    @classmethod
    def restore(cls, state: State) -> Self:
        count = state["members"].item()
        return cls([Member.restore(part(str(index), state)) for index in range(count)])


class Regression:
    """A scikit-learn regressor that was fitted to the responses."""

    def __init__(self, regressor: Any, dimension: int, diagnostics: Mapping[str, Scalar]) -> None:
        self.regressor = regressor
        self.dimension = dimension
        self.diagnostics = dict(diagnostics)

    @classmethod
    def fit(
        cls, regressor: Any, x: Array, y: Array, rng: Generator, first_step: Mapping[str, Scalar]
    ) -> Self:
        copy = seeded_clone(regressor, rng)
        copy.fit(x, y)
        error = float(np.mean((np.ravel(copy.predict(x)) - y) ** 2))
        return cls(copy, x.shape[1], {**first_step, "train_error": error})

    def pdf(self, x: Array) -> Array:
        """Map points (n, d) to the regressor's predictions (n,), which may be negative."""
        return np.ravel(self.regressor.predict(as_points(x, self.dimension))).astype(np.float64)
