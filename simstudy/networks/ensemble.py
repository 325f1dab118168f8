"""Methods that train many networks on one sample, and answer with one of them or their mean."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.random import Generator

from simstudy.contracts import Array, Sample, Scalar, State, select
from simstudy.networks.network import Network, train
from simstudy.networks.recipe import Parameters, Training
from simstudy.numerics.arrays import as_rows, nest, part


@dataclass(frozen=True)
class Responses:
    """The regression data of the networks, and the diagnostics of the step that made them."""

    x: Array
    y: Array
    diagnostics: dict[str, Scalar] = field(default_factory=dict)


@dataclass(frozen=True)
class Units:
    """Takes points to standard units, and a network's outputs back to those of the responses."""

    centres: Array
    """One for each coordinate, and a last for the response."""
    spreads: Array
    bound: float
    """The output is clipped to this size, in the responses' units."""

    @classmethod
    def of(cls, data: Responses, bound: float | None) -> Self:
        columns = np.column_stack([data.x, data.y])
        spreads = np.where(np.ptp(columns, axis=0) > 0, columns.std(axis=0), 1.0)
        return cls(columns.mean(axis=0), spreads, bound or np.inf)

    def inputs(self, x: Array) -> Array:
        return (as_rows(x, len(self.centres) - 1) - self.centres[:-1]) / self.spreads[:-1]

    def responses(self, y: Array) -> Array:
        return (y - self.centres[-1]) / self.spreads[-1]

    def outputs(self, u: Array) -> Array:
        return np.clip(self.centres[-1] + self.spreads[-1] * u, -self.bound, self.bound)

    def fold(self, parameters: Parameters) -> Parameters:
        """The network for raw points and responses, less the responses' centre.

        It is in double precision, since a centre may be far larger than its spread.
        """
        weights = [matrix.astype(float) for matrix in parameters.weights]
        biases = [bias.astype(float) for bias in parameters.biases]
        weights[0] /= self.spreads[:-1, None]
        biases[0] -= self.centres[:-1] @ weights[0]
        weights[-1] *= self.spreads[-1]
        return Parameters(weights, biases)


class Member:
    """One trained network, with the `Units` of its data if they were standardised."""

    def __init__(
        self, network: Network, first_step: Mapping[str, Scalar], units: Units | None = None
    ) -> None:
        self.network, self.first_step, self.units = network, dict(first_step), units
        self.diagnostics: dict[str, Scalar] = {**first_step, **network.diagnostics}

    def predict(self, x: Array) -> Array:
        """Map points (n, d) to the network's outputs (n,). As a density, it may be negative."""
        if self.units is None:
            return self.network.predict(x)
        return self.units.outputs(self.network.predict(self.units.inputs(x)))

    pdf = predict

    def save_keras(self, path: Path) -> None:
        """Write a `.keras` file that maps the same points to the same outputs as `predict`."""
        from simstudy.networks.export import save_keras

        if (units := self.units) is None:
            self.network.save_keras(path)
        else:
            save_keras(units.fold(self.network.parameters()), units.bound, path, units.centres[-1])

    def dump(self) -> State:
        state = nest("network", self.network.dump())
        for prefix, values in [
            ("first_step", self.first_step),
            ("units", vars(self.units) if self.units else {}),
        ]:
            state |= nest(prefix, {name: np.array(value) for name, value in values.items()})
        return state

    @classmethod
    def restore(cls, state: State) -> Self:
        first_step = {name: value.item() for name, value in part("first_step", state).items()}
        units: dict[str, Any] = part("units", state)
        network = Network.restore(part("network", state))
        return cls(network, first_step, Units(**units) if units else None)


class Average:
    """The mean of several networks that were trained on the same responses."""

    def __init__(self, members: Sequence[Member]) -> None:
        self.members = list(members)
        self.diagnostics = self.members[0].first_step

    def predict(self, x: Array) -> Array:
        """Map points (n, d) to the networks' mean output (n,)."""
        total = np.zeros(len(x))
        for member in self.members:
            total += member.predict(x)
        return total / len(self.members)

    pdf = predict

    def dump(self) -> State:
        state: State = {"members": np.array(len(self.members))}
        for index, member in enumerate(self.members):
            state |= nest(str(index), member.dump())
        return state

    @classmethod
    def restore(cls, state: State) -> Self:
        count = state["members"].item()
        return cls([Member.restore(part(str(index), state)) for index in range(count)])


class NetworkMethod(Training):
    """Base of the methods whose members are pruned networks. A subclass says what they fit."""

    unkeyed: ClassVar[frozenset[str]] = frozenset({"networks", "average"})
    standardises: ClassVar[bool] = False
    """Whether the networks see each coordinate and the response with mean 0 and variance 1."""

    average: bool = False
    """Answer with the mean of the networks, not with the one of least training error."""

    @abstractmethod
    def training_data(self, sample: Sample) -> Responses: ...

    @property
    def members(self) -> int:
        return self.networks

    @property
    def combines(self) -> bool:
        return self.average

    def fit_members(
        self, sample: Sample, rngs: Sequence[Generator]
    ) -> Iterator[Member | FloatingPointError]:
        data = self.training_data(sample)
        x, y, units = data.x, data.y, None
        recipe = self.recipe(x.shape[1], len(sample[0]), len(x))
        if self.standardises:
            units, recipe = Units.of(data, self.output_bound), replace(recipe, output_bound=None)
            x, y = units.inputs(x), units.responses(y)
        for rng in rngs:
            try:
                member = Member(train(recipe, x, y, rng), data.diagnostics, units)
            except FloatingPointError as error:
                yield error
                continue
            if units:
                errors = np.square(member.predict(data.x) - data.y)
                member.diagnostics["train_error"] = float(errors.mean())
            yield member

    def combine(self, members: Sequence[Member]) -> Average:
        return Average(members)

    def answer(self, sample: Sample, rng: Generator) -> Member | Average:
        """Train all networks, and answer as a study would."""
        outcomes = list(self.fit_members(sample, rng.spawn(self.networks)))
        trained = [outcome for outcome in outcomes if isinstance(outcome, Member)]
        if not trained:
            raise FloatingPointError(f"no network could be trained: {outcomes[0]}")
        if self.average:
            return self.combine(trained)
        return trained[select([float(member.diagnostics["train_error"]) for member in trained])]

    def dump(self, estimate: Any) -> State | None:
        return estimate.dump() if isinstance(estimate, Member | Average) else None

    def restore(self, state: State) -> Member | Average:
        return Average.restore(state) if "members" in state else Member.restore(state)
