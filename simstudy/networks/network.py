"""A trained network, kept sparse, and the call that trains one."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.random import Generator

from simstudy.contracts import Array, Scalar, State
from simstudy.networks.recipe import L2, Parameters, Recipe
from simstudy.numerics.arrays import as_rows

if TYPE_CHECKING:
    from simstudy.networks.inference import Program


def negligible(dtype: np.dtype | str) -> float:
    """The size under which a decaying weight counts as 0: the precision's epsilon, squared.

    Its product with an activation is then far below the rounding error of any sum of order 1.
    """
    return float(np.finfo(dtype).eps) ** 2


@dataclass(frozen=True, eq=False)
class Network:
    """A ReLU network with a linear output, as the non-zero entries of its matrices."""

    widths: Array
    """Units in each layer, from the inputs to the one output."""
    positions: Array
    """Where the non-zero weights lie in the matrices, flattened and joined."""
    values: Array
    biases: Array
    """Shape (depth, width)."""
    output_bound: float = np.inf
    diagnostics: dict[str, Scalar] = field(default_factory=dict)

    @classmethod
    def from_parameters(cls, parameters: Parameters, output_bound: float = np.inf) -> Self:
        flat = np.concatenate([matrix.ravel() for matrix in parameters.weights])
        positions = np.flatnonzero(~(np.abs(flat) < negligible(flat.dtype)))
        widths = np.array([*(len(matrix) for matrix in parameters.weights), 1])
        return cls(widths, positions, flat[positions], np.array(parameters.biases), output_bound)

    def parameters(self) -> Parameters:
        """The dense form."""
        rows = self.widths[:-1]
        ends = np.cumsum(rows * self.widths[1:])
        flat = np.zeros(ends[-1], self.values.dtype)
        flat[self.positions] = self.values
        matrices = zip(np.split(flat, ends[:-1]), rows, strict=True)
        return Parameters([part.reshape(size, -1) for part, size in matrices], list(self.biases))

    @cached_property
    def _program(self) -> "Program":
        from simstudy.networks.inference import Program

        return Program.compile(self.parameters())

    def predict(self, x: Array) -> Array:
        """Map points (n, d) to outputs (n,), computed in the precision of the weights."""
        points = np.ascontiguousarray(as_rows(x, self.widths[0]))
        return self._program.run(points, self.output_bound)

    pdf = predict

    def dump(self) -> State:
        return {
            "widths": self.widths,
            "positions": self.positions.astype(np.min_scalar_type(self.positions.max(initial=0))),
            "values": self.values,
            "biases": self.biases,
            "output_bound": np.array(self.output_bound),
        }

    @classmethod
    def restore(cls, state: State) -> Self:
        arrays = state["widths"], state["positions"], state["values"], state["biases"]
        return cls(*arrays, output_bound=float(state["output_bound"]))

    def save_keras(self, path: Path) -> None:
        """Write a `.keras` file that Keras 3 loads with no other package."""
        from simstudy.networks.export import save_keras

        save_keras(self.parameters(), self.output_bound, path)


def train(recipe: Recipe, x: Array, y: Array, rng: Generator) -> Network:
    """Fit one network to points x (m, d) and responses y (m,)."""
    if x.shape != (recipe.points, recipe.dimension) or y.shape != (recipe.points,):
        raise ValueError(f"points of shape {x.shape} and responses {y.shape} do not fit the recipe")
    engine = import_module(f"simstudy.networks.{recipe.engine}_engine")
    with np.errstate(over="ignore", invalid="ignore"):
        data = x.astype(recipe.dtype), y.astype(recipe.dtype)
        trained = engine.fit(recipe, *data, recipe.initial(rng), recipe.orders(rng))
        network = Network.from_parameters(trained, recipe.output_bound or np.inf)
        penalty = L2 * sum(np.square(w, dtype=float).sum() for w in trained.weights[1:-1])
        finite = np.isfinite(network.values).all() and np.isfinite(network.biases).all()
        error = np.square(network.predict(x) - y).mean() if finite else np.nan
        if not np.isfinite(np.array(error + penalty, recipe.dtype)):
            raise FloatingPointError("the network's training loss is not finite")
    diagnostics: dict[str, Scalar] = {
        "train_error": float(error),
        "penalty": float(penalty),
        "nonzero_weights": len(network.values),
        "scheduled_weights": recipe.scheduled_weights,
        "weight_budget": recipe.budget,
        "weights_above_one": int((np.abs(network.values) > 1).sum()),
    }
    return replace(network, diagnostics=diagnostics)
