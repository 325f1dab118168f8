"""The training of one network as data: shapes, initial weights, batch order and pruning schedule.

Engines carry a recipe out; they decide nothing.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Literal

import numpy as np
from numpy.random import Generator
from pydantic import Field

from simstudy.contracts import Array, Demand, Options
from simstudy.networks.quiet import require_tensorflow

BATCH = 32
PAPER_EPOCHS = 400
L2 = 1e-4
"""The weight in the loss of the squared entries of the hidden-to-hidden matrices."""
BETA_1, BETA_2, EPSILON = 0.9, 0.999, 1e-7
LEARNING_RATE = 1e-3
INITIAL_SPARSITY = 0.25

Engine = Literal["numba", "keras"]
FloatType = Literal["float32", "float64"]


@dataclass
class Parameters:
    """Matrices of shape (inputs, outputs), and a bias for each but the last."""

    weights: list[Array]
    biases: list[Array]
    masks: list[Array] | None = None
    """After training: False where the last mask update pruned a weight."""


@dataclass(frozen=True)
class Schedule:
    """When the masks are updated, and to what sparsity: tfmot's `PolynomialDecay` of power 3."""

    initial: float
    final: float
    end_step: int
    frequency: int

    def kept(self, steps: Array, sizes: Array) -> Array:
        """How many entries matrices of these sizes keep at these steps, shape (steps, sizes).

        In float32 as in tfmot, where a last bit can decide the rounding.
        """
        single = np.float32
        progress = np.minimum(steps.astype(single) / single(self.end_step), 1)
        remaining = ((1 - progress).astype(float) ** 3).astype(single)
        sparsity = single(self.initial - self.final) * remaining + single(self.final)
        return np.maximum(np.rint(np.outer(1 - sparsity, sizes.astype(single))), 1).astype(np.int64)

    def updates(self, steps: int) -> Array:
        """The steps, counted from 1, that update the masks in a run of this length."""
        return np.arange(self.frequency, min(steps, self.end_step) + 1, self.frequency)


@dataclass(frozen=True)
class Recipe:
    """One epoch of Adam, then a new Adam and `epochs` more under magnitude pruning."""

    dimension: int
    depth: int
    width: int
    points: int
    budget: float
    epochs: int = PAPER_EPOCHS
    pruning: Literal["published", "budget"] = "published"
    dtype: FloatType = "float32"
    engine: Engine = "numba"
    bounded_weights: bool = False
    output_bound: float | None = None

    @property
    def shapes(self) -> list[tuple[int, int]]:
        return list(pairwise([self.dimension, *[self.width] * self.depth, 1]))

    @property
    def sizes(self) -> Array:
        return np.prod(self.shapes, axis=1)

    @property
    def parameters(self) -> int:
        return self.width * (self.dimension + (self.depth - 1) * self.width + 1 + self.depth)

    @property
    def batches(self) -> int:
        return math.ceil(self.points / BATCH)

    @property
    def steps(self) -> int:
        """The steps under pruning."""
        return self.epochs * self.batches

    @property
    def schedule(self) -> Schedule | None:
        """None where the budget holds all parameters."""
        if self.budget >= self.parameters:
            return None
        frequency = min(100, max(1, self.steps // 16))
        if self.pruning == "published":
            # The authors' end_step of 20 m, in proportion for other numbers of epochs.
            end_step = round(20 * self.points * self.epochs / PAPER_EPOCHS)
        else:
            end_step = 4 * self.steps // 5 // frequency * frequency
        final = 1 - self.budget / self.parameters
        # A generous budget must not start by pruning more than it ends with.
        return Schedule(min(INITIAL_SPARSITY, final), final, max(end_step, frequency), frequency)

    @property
    def scheduled_weights(self) -> int:
        """How many matrix entries the last mask update is to keep."""
        schedule = self.schedule
        if schedule is None:
            return int(self.sizes.sum())
        return int(schedule.kept(schedule.updates(self.steps)[-1:], self.sizes).sum())

    def initial(self, rng: Generator) -> Parameters:
        """Glorot uniform weights and biases; Keras takes a bias's length as both of its fans."""

        def glorot(*shape: int) -> Array:
            limit = math.sqrt(6 / (shape[0] + shape[-1]))
            return rng.uniform(-limit, limit, shape).astype(self.dtype)

        weights = [glorot(*shape) for shape in self.shapes]
        return Parameters(weights, [glorot(self.width) for _ in range(self.depth)])

    def orders(self, rng: Generator) -> Iterator[Array]:
        """The order of the points in each epoch, the unpruned one first."""
        return (rng.permutation(self.points) for _ in range(1 + self.epochs))

    def demand(self) -> Demand:
        """Rough costs, fitted to timings on the paper's settings."""
        steps = self.steps + self.batches
        schedule = (200 + 40 * self.depth) * steps // 100
        memory = 150 * self.parameters + 16 * self.points * (self.dimension + 2) + schedule
        if self.engine == "keras":
            require_tensorflow()
            return Demand(3 + steps * (1e-3 + 1e-8 * self.parameters), memory + 10**9, 2e-8)
        # Most units die early on, so the size of the network counts for the first steps only. In
        # many dimensions the responses are small, and deep networks collapse far sooner.
        early = min(steps, 3 * 10**7 / math.sqrt(self.parameters))
        if self.dimension > 8 and self.depth > 10:
            early *= 0.35 if self.depth < 15 else 0.1
        seconds = 1e-3 + steps * 1.5e-6 + early * 1.3e-9 * self.parameters**0.85
        return Demand(seconds, memory, 2e-8)


def step_sizes(steps: Array) -> Array:
    """Adam's bias-corrected learning rate at these steps, counted from 1.

    tf-keras rounds the betas to float32 here, and only here, whatever the weights' precision.
    """
    beta_1, beta_2 = np.array([BETA_1, BETA_2], np.float32).astype(float)
    return LEARNING_RATE * np.sqrt(1 - beta_2**steps) / (1 - beta_1**steps)


class Training(Options):
    """The options of a method that trains pruned networks."""

    networks: Annotated[int, Field(ge=1, le=100_000)] = 50
    """How many networks are trained on each sample."""
    epochs: Annotated[int, Field(ge=1, le=1_000_000)] = PAPER_EPOCHS
    """Epochs under pruning, after one without."""
    engine: Engine = "numba"
    """What does the training: compiled code, or TensorFlow as the authors did."""
    dtype: FloatType = "float32"
    """The precision of the training."""
    pruning: Literal["published", "budget"] = "published"
    """The authors' schedule, which stops short of the budget, or one that reaches it."""
    smoothness: Annotated[float, Field(gt=0)] = 0.5
    """The effective smoothness a of the rate phi(n) = n^(-2a/(2a + 1)) in width and budget."""
    depth: Annotated[int, Field(ge=1, le=1000)] | None = None
    """Hidden layers; by default ceil(log2 n)."""
    width: Annotated[int, Field(ge=1, le=10_000)] | None = None
    """Units in each hidden layer; by default ceil(n phi(n))."""
    budget: Annotated[float, Field(gt=0)] | None = None
    """Non-zero parameters to prune to; by default 2 m phi(m) log m for m regression points."""
    bounded_weights: bool = False
    """Clip every weight and bias to [-1, 1] after each step."""
    output_bound: Annotated[float, Field(gt=0)] | None = None
    """F: clip the trained network's output to [-F, F]."""

    def recipe(self, dimension: int, total: int, points: int) -> Recipe:
        """The training on `points` responses from a sample of size `total`."""
        exponent = 1 / (2 * self.smoothness + 1)  # n phi(n) = n^exponent
        return Recipe(
            dimension=dimension,
            depth=self.depth or max(1, math.ceil(math.log2(total))),
            width=self.width or math.ceil(round(total**exponent, 9)),
            points=points,
            budget=self.budget or 2 * points**exponent * math.log(points),
            epochs=self.epochs,
            pruning=self.pruning,
            dtype=self.dtype,
            engine=self.engine,
            bounded_weights=self.bounded_weights,
            output_bound=self.output_bound,
        )
