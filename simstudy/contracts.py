"""What the runner asks of kinds, methods and estimates, built-in or a user's own.

A kind of study is a subclass of `Kind`, and a method needs only `fit`. Every protocol on methods
is an ability that the runner uses where it finds it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal, Protocol, Self, runtime_checkable

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

Array = NDArray[Any]
Scalar = bool | int | float | str

Columns = dict[str, Any]
"""Cells of one row of a table, by column."""

Sample = tuple[Any, ...]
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
    - `kind`: the name of the one kind of study that a method is for.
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

    A config names each as it names any entry, and the class receives the built objects.
    """

    kind: str | None = None
    """The kind whose truth it holds, built in its owner's dimension; None for any class."""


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

    @property
    def fit(self) -> Callable[..., Any]:
        """`fit(*sample, rng)`, called by position; returns an estimate."""


class OwnMetric(Protocol):
    """A user's metric. It may have the attributes `label` and `better`, as in `Metric`."""

    def __call__(self, estimate: Any, truth: Any, rng: Generator) -> float: ...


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


@runtime_checkable
class Exportable(Protocol):
    """An estimate that `simstudy export` can write."""

    def save_keras(self, path: Path) -> None:
        """Write a Keras file, or raise ValueError with the reason."""


class Calibrator(Protocol):
    """Tunes constants on `samples` pilot samples of one `size`.

    It is an `Options`, and methods with equal ones share the result. It may have a `version`, and a
    `name` that stands for its class in keys.
    """

    @property
    def samples(self) -> int: ...

    @property
    def size(self) -> int: ...

    def __call__(self, samples: Sequence[Sample]) -> dict[str, Scalar]: ...


@runtime_checkable
class Calibrated(Protocol):
    """A method that may ask for pilot samples from the truth, once for each replicate."""

    def calibrator(self) -> Calibrator | None:
        """Say what to run on the fresh samples; None if this method needs none."""

    def with_calibration(self, values: Mapping[str, Scalar]) -> Self:
        """Return a copy that fits with the calibrator's result."""


@runtime_checkable
class Ensemble(Protocol):
    """A method made of members, such as random restarts, each with a row of its own.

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


def select(train_errors: Sequence[float]) -> int:
    """The index of the member that answers for an `Ensemble`: the first of least training error."""
    return int(np.argmin(train_errors))


@dataclass(frozen=True)
class Facts:
    """What a target tells the tables about itself."""

    baselines: dict[str, float]
    """Test errors of trivial estimates: "zero", and "constant" for the best constant."""
    rates: dict[str, float] = field(default_factory=dict)
    """Theoretical exponents of the test error in n, by what each stands for."""
    curves: dict[str, tuple[Array, Array]] = field(default_factory=dict)
    """Curves (x, y) to draw, by title."""


@dataclass(frozen=True)
class Panel:
    """A function's values along a line, or on a grid. The arrays are flat, and of one length."""

    name: str
    x: Array
    y: Array | None
    """None for a curve."""
    values: Array


@dataclass(frozen=True)
class Metric:
    """A number for each fit. Its mean over replicates is a method's risk."""

    name: str
    label: str
    """What captions and axes call it, without a capital."""
    better: Literal["lower", "higher"] | None = "lower"
    """None for a number that ranks no method."""


class Scorer(Protocol):
    """Scores the estimates of one replicate. It keeps any test points within a bounded memory."""

    @property
    def nbytes(self) -> int:
        """The memory that it holds now."""

    def score(self, estimates: Sequence[Any]) -> Sequence[Columns | Exception]:
        """Give each estimate its columns, or the exception that says what was wrong with it.

        They are `test_error` for the kind's loss, `<metric>` for each further metric, and any
        others, and do not depend on the other estimates. In a kind with a `part`, an estimate
        gets a mapping from parts to columns.
        """

    def facts(self) -> Facts:
        """Asked once for each target, of a scorer with more test points than a replicate has."""

    def prepare(self) -> None:
        """Do the truth's share of the work now, so that it counts towards no fit's time."""


@runtime_checkable
class DrawsWhileScoring(Protocol):
    """A scorer that draws its test points only when an estimate needs them."""

    drawing_seconds: float
    """The CPU time that it has spent on them, which is left out of the estimates' timings."""


@dataclass(frozen=True)
class Answers:
    """One method's answers in one setting, and for one part if the kind has parts."""

    columns: Mapping[str, Array]
    """`replicate` and the kind's `columns` of the fits that are ok, with NaN for a gap."""
    replicates: int
    failed: int
    settings: Mapping[str, Any]
    """The values of the kind's `Settings`."""
    reference: Mapping[str, Array]
    """The same columns of the reference method; `replicate` pairs them."""
    reference_label: str = ""


@dataclass(frozen=True)
class ReportOptions:
    """What a built-in kind adds to its report. A report runs no plug-in, so theirs is not used."""

    sections: tuple[str, ...] = ()
    """Modules that add findings, figures and tables."""
    colours: Mapping[str, str] = field(default_factory=dict)
    """The colours in figures of the methods with these labels, in any letter case."""
    robust_metrics: tuple[str, ...] = ()
    """Metrics that the report proposes where a loss has a heavy tail."""
    point_symbol: str = "x"
    """The variable of the truth's curves."""


class Kind(ABC):
    """A kind of study. The class describes it; an instance is a target: a truth in a dimension.

    Config, runner, tables and report know a study through this class alone. Most kinds score on
    test points, and derive from `simstudy.scoring.PointKind`.
    """

    name: ClassVar[str] = ""
    """What folders call a built-in kind. It never changes."""
    key: ClassVar[str] = "targets"
    """The config's key for the truths."""
    version: ClassVar[int] = 0
    """Raised whenever the same estimates would get other scores."""
    truths: ClassVar[Mapping[str, str]] = {}
    """Built-in truths by name, each as "module:Class"."""
    methods: ClassVar[Mapping[str, str]] = {}
    """Built-in methods, likewise."""
    arguments: ClassVar[tuple[str, ...]] = ("x", "y")
    """The parts of a sample, which `fit` takes in this order, before `rng`."""

    dimensions: ClassVar[tuple[int, ...]] = ()
    """The default of the config's key; empty if that is required."""
    test_size: ClassVar[int | None] = 1_000_000
    """The default of the config's key; None in a kind without test points."""
    Settings: ClassVar[type[Options]] = Options
    """Further keys of the config, which `__init__` takes as keywords. They decide scores only."""
    shared: ClassVar[Mapping[str, str]] = {}
    """Further keys of the config that hold defaults for methods. Each names a subclass of
    `Options`, as "module:Class". It checks the values, and a method with its options gets them."""

    loss: ClassVar[Metric] = Metric("mse", "mean squared error")
    """What the column `test_error` holds."""
    columns: ClassVar[tuple[str, ...]] = ("test_error", "test_error_se", "train_error")
    """The columns of errors.csv that follow `selected`, whether or not they are filled."""
    diagnostics: ClassVar[tuple[str, ...]] = ()
    """Columns that come next where a fit has them; any others follow by the alphabet."""
    part: ClassVar[str | None] = None
    """If a fit makes several rows, the column that tells them apart. It holds one of `parts`."""
    tables: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    """The columns of each further table that `summarise` fills, after setting and method."""

    dimension_name: ClassVar[str] = "dimension"
    """What `dimension` counts, in the singular."""
    dimension_symbol: ClassVar[str] = "d"
    report: ClassVar[ReportOptions] = ReportOptions()

    def __init__(self, truth: Any, dimension: int) -> None:
        """Raise ValueError if the truth lacks something."""
        self.truth, self.dimension = truth, dimension

    @classmethod
    def has_test_points(cls) -> bool:
        return cls.test_size is not None

    @classmethod
    def truth_class(cls, named: Any) -> Callable[..., Any]:
        """What to call, with an entry's options, in place of the object that the entry names."""
        return named

    @classmethod
    def adapt(cls, estimator: Any) -> Method:
        """Make a method of a scikit-learn estimator, or raise ValueError with the reason."""
        raise ValueError("this kind of study takes no scikit-learn estimator")

    @classmethod
    def metric(cls, name: str) -> Metric:
        """Look up a further metric by its name in small letters, or raise ValueError."""
        raise ValueError(f"unknown metric '{name}'; name your own as file.py:function")

    @classmethod
    def summarise(cls, answers: Answers) -> dict[str, list[Columns]]:
        """The rows of `tables` for one setting, method and part, by table."""
        return {}

    @property
    def parts(self) -> Sequence[str]:
        """The values of the column `part` for this truth."""
        return ()

    def check_metrics(self, metrics: Sequence[str]) -> None:  # noqa: B027
        """Raise ValueError if this truth cannot have one of the kind's metrics."""

    def inform(self, method: Any) -> Any:
        """Return the method with what the model makes known, such as the support, and no more."""
        return method

    @abstractmethod
    def draw(self, n: int, rng: Generator) -> Sample: ...

    @abstractmethod
    def scorer(self, test_size: int, metrics: Sequence[str], streams: Streams) -> Scorer:
        """Called for each replicate, so it should leave all work until it is needed."""

    def evaluate_on_grid(self, estimate: Any = None) -> list[Panel]:
        """An estimate's values for figures, or with None the truth's, always at the same points."""
        return []

    def problems(self, rng: Generator) -> list[str]:
        """Test the truth against itself, for `simstudy check`; say what is wrong."""
        return []
