"""What the runner asks of targets, methods and estimates, built-in or a user's own.

A method needs only `fit`, and a density only `pdf` and `sample`. Every other protocol here is an
ability that the runner uses where it finds it.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, Self, runtime_checkable

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

Array = NDArray[Any]
Scalar = bool | int | float | str

Sample = tuple[Array, ...]
"""The leading arguments of a method's `fit`: `(x,)` for a density, `(paths, y)` for regression."""

State = dict[str, NDArray[np.generic]]
"""An estimate as data: named numeric or string arrays, never objects."""

Streams = Callable[[str, int], Generator]
"""Maps a purpose, such as "test", and a block number to that block's own random stream."""


class Options(BaseModel):
    """Base of the built-in targets and methods: checked, immutable keyword options.

    The docstring under a field is what `simstudy list` prints. The runner also reads these class
    attributes, on any target or method that has them:

    - `version`: raised whenever the same options would give other numbers.
    - `kind`: "density" or "functional", the targets that a method is for.
    - `study_defaults`: defaults that hold inside a study only.
    - `unkeyed`: options that decide no single member, such as their count.
    """

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        arbitrary_types_allowed=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )


@dataclass(frozen=True)
class Nested:
    """Marks, in `Annotated`, an option that holds a component or a list of them.

    A config names each as it names any entry, and the class receives the built objects. A
    "density" is built in the dimension of its owner; an "object" is any class by import path.
    """

    kind: Literal["density", "object"]


@runtime_checkable
class Density(Protocol):
    """A known density, built as `Class(dimension=d, **options)`."""

    def pdf(self, x: Array) -> Array:
        """Map points (n, d) to densities (n,)."""

    def sample(self, n: int, rng: Generator) -> Array:
        """Draw n independent points, shape (n, d)."""


class DensityEstimate(Protocol):
    """A fitted density. Any estimate may also have `diagnostics`, a mapping of columns."""

    def pdf(self, x: Array) -> Array:
        """Map points (n, d) to estimated densities (n,)."""


class Method(Protocol):
    """An estimator, built as `Class(**options)`. It never sees the truth or the test points."""

    fit: Callable[..., Any]
    """`fit(*sample, rng)`, called by position; returns an estimate."""


@dataclass(frozen=True)
class Demand:
    """What one fit, or one member, roughly takes on one core."""

    seconds: float
    memory: int = 0
    """Peak bytes beyond the sample."""
    seconds_per_point: float = 1e-7
    """The time to evaluate the estimate at one test point."""


@runtime_checkable
class Sized(Protocol):
    """A method that can judge a setting before any work is done."""

    def demand(self, dimension: int, sample_size: int) -> Demand:
        """Say what a fit takes, or raise ValueError with the reason that it cannot be done."""


@runtime_checkable
class Storable(Protocol):
    """A method whose estimates have a data form. Any other is fitted again when needed."""

    def dump(self, estimate: Any) -> State | None:
        """Turn an estimate, or one member, into data; None if this one has no data form."""

    def restore(self, state: State) -> Any:
        """Rebuild an estimate that evaluates to the same values, bit for bit."""


class Calibrator(Protocol):
    """Tunes constants on extra samples. An `Options`; methods with equal ones share the result."""

    @property
    def samples(self) -> int: ...

    @property
    def size(self) -> int: ...

    def __call__(self, samples: Sequence[Sample]) -> dict[str, Scalar]: ...


@runtime_checkable
class Calibrated(Protocol):
    """A method that may ask for fresh samples, once per target and dimension."""

    def calibrator(self) -> Calibrator | None:
        """Say what to run on the fresh samples; None if this method needs none."""

    def with_calibration(self, values: Mapping[str, Scalar]) -> Self:
        """Return a copy that fits with the calibrator's result."""


@runtime_checkable
class Ensemble(Protocol):
    """A method made of members (networks), each a row of its own.

    Members report `train_error` in their diagnostics. The method's answer is their combination if
    `combines`, and otherwise the member of least training error.
    """

    @property
    def members(self) -> int:
        """How many there are. With 0, the method is a plain one and `fit` is called."""

    @property
    def combines(self) -> bool: ...

    def fit_members(self, sample: Sample, rngs: Sequence[Generator]) -> Iterator[Any]:
        """Yield a member for each stream, or in its place the exception that ended its fit."""

    def combine(self, members: Sequence[Any]) -> Any:
        """Make one estimate of the members that were trained."""


@dataclass(frozen=True)
class Facts:
    """What a target tells the tables about itself."""

    baselines: dict[str, float]
    """Test errors of trivial estimates: "zero", and "constant" for the best constant."""
    rates: dict[str, float] = field(default_factory=dict)
    """Theoretical exponents of the test error in n, by what each stands for."""
    curves: dict[str, tuple[Array, Array]] = field(default_factory=dict)
    """Curves (x, y) to draw, by title."""


class Scorer(Protocol):
    """A target with its test points, which it draws once and keeps within a bounded memory."""

    def score(self, estimates: Sequence[Any]) -> list[dict[str, Scalar] | Exception]:
        """Give each estimate its columns, or the exception that says what was wrong with it.

        The columns are `test_error`, `test_error_se`, `<metric>` and `<metric>_se` for each metric,
        and any diagnostics that need test points. They do not depend on the other estimates.
        """

    def facts(self) -> Facts: ...


class Target(Protocol):
    """The known truth as the runner sees it, built as `Class(density or functional, dimension)`."""

    def check_metrics(self, metrics: Sequence[str]) -> None:
        """Raise ValueError, naming the choices, if this target lacks one of the metrics."""

    def draw(self, n: int, rng: Generator) -> Sample: ...

    def scorer(self, test_size: int, metrics: Sequence[str], streams: Streams) -> Scorer: ...

    def problems(self, rng: Generator) -> list[str]:
        """Test the target against itself, for `simstudy check`; say what is wrong."""
