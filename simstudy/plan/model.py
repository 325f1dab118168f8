"""The plan: every fit of a study with its keys and its cost, as data that needs no code to read."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from simstudy.columns import MEMBER, SETTING, Layout
from simstudy.config.catalog import Component
from simstudy.config.schema import Precision
from simstudy.plan.seeds import digest
from simstudy.plugins.code import Code

FORMAT = 3
"""The version of the output folder's layout."""

Unit = tuple[int, int]
"""A replicate and a member. Within a cell, these name one fit."""
CellLabels = tuple[str, int, int, str]
"""A target, a dimension, a sample size and a method, as the tables have them."""
NO_MEMBER = -1
"""Stands for the member where a method has none, and in the row of their combination."""
WHOLE_PROBLEM: Unit = (0, NO_MEMBER)
"""The unit of work that is done once for a problem."""
STATE_SUFFIX = "/state"
PLOTTED_PROBLEMS, PLOTTED_METHODS = 24, 12


@dataclass(frozen=True)
class Problem:
    """A target in one dimension."""

    label: str
    dimension: int
    component: Component
    root: str
    """Decides its random streams."""
    key: str
    """Its baselines are stored under this."""
    baseline_size: int
    """The number of test points on which they are measured."""
    parts: list[str]
    inputs: tuple[str, ...] = ()

    @property
    def parts_or_none(self) -> Sequence[str | None]:
        """A fit has a row for each of these."""
        return self.parts or [None]

    @property
    def grid_key(self) -> str:
        return f"{self.key}/grid"


@dataclass(frozen=True)
class Scoring:
    """How the estimates of a study are scored."""

    kind: Component
    settings: dict[str, Any]
    test_size: int
    metrics: list[str]
    """The kind's further metrics."""
    own_metrics: dict[str, Component]
    shares_test_points: bool = False
    """Whether all replicates have the test points and pilot samples of the first."""

    @cached_property
    def has_test_points(self) -> bool:
        return self.test_size > 0

    def stream_suffix(self, sample_size: int, replicate: int) -> tuple[int, ...]:
        """The further parts of the seed of a replicate's test points and pilot samples.

        The first replicate has none, so that all sample sizes share its points.
        """
        return () if replicate == 0 or self.shares_test_points else (sample_size, replicate)


@dataclass(frozen=True)
class Cost:
    """Rough seconds on one core, and peak bytes, for one fit or member."""

    fit: float
    score: float
    memory: int
    known: bool
    """False where the method says nothing of itself, and the figures are a guess."""


@dataclass(frozen=True)
class Cell:
    """One method in one setting, over all replicates."""

    problem: int
    """A position in the plan's `problems`."""
    sample_size: int
    method: str
    replicates: int
    """In a study with a precision, the most."""
    key: str
    """A digest of the config's values that decide its fits. All its keys start with this."""
    scoring: str
    """A digest of those that decide a fit's score."""
    tuning: str | None
    """A digest of what is tuned on pilot samples. Methods with the same one share the result."""
    members: int
    combination: str | None
    """A digest of the options that decide how the members are combined, if they are."""
    cost: Cost
    timeout: float | None
    inputs: tuple[str, ...] = ()
    unkeyed: tuple[str, ...] = ()
    """The method's options that are left out of `key`, since they decide no single member."""

    @property
    def width(self) -> int:
        """The number of fits to each sample."""
        return max(1, self.members)

    @property
    def rows(self) -> int:
        """The number of fits to each sample, plus one if they are combined."""
        return self.width + (self.combination is not None)

    @property
    def state_key(self) -> str:
        return self.key + STATE_SUFFIX

    @property
    def grid_key(self) -> str:
        return f"{self.score_key}/grid"

    @property
    def not_reproducible_key(self) -> str:
        return f"{self.key}/not-reproducible"

    @property
    def score_key(self) -> str:
        return f"{self.key}/{self.scoring}"

    def combination_key(self, trained: Sequence[int]) -> str:
        """It names the members, so one that succeeds on a later run makes a new combination."""
        return f"{self.key}/{digest(self.combination, list(trained))}/{self.scoring}"

    def is_combination(self, unit: Unit) -> bool:
        return self.members > 0 and unit[1] == NO_MEMBER


@dataclass(frozen=True)
class Snapshot:
    """What a run found at its start. Later commands need it to accept the same stored work."""

    working_directory: str = ""
    config_folder: str = ""
    output_folder: str = ""
    digests: dict[str, str] = field(default_factory=dict)
    """The versions of Python and simstudy, and the digests of the plug-ins and the `inputs`."""
    verdicts: dict[str, bool] = field(default_factory=dict)
    """Whether each dependency set was unchanged. A set that is not listed counts as unchanged if
    it was made under a snapshot with this `id`, as the sets of this very run are."""

    @cached_property
    def id(self) -> str:
        return digest(self.digests)[:16]


@dataclass(frozen=True)
class Plan:
    config: dict[str, Any]
    """The resolved config, as study.json shows it."""
    layout: Layout
    scoring: Scoring
    precision: Precision | None
    problems: list[Problem]
    methods: dict[str, Component]
    cells: list[Cell]
    snapshot: Snapshot = field(default_factory=Snapshot)
    format: int = FORMAT
    """The format of the simstudy that made it."""

    @property
    def fits(self) -> int:
        return sum(cell.replicates * cell.rows for cell in self.cells)

    def labels(self, cell: Cell) -> dict[str, Any]:
        """What stands for a cell in the tables, by column."""
        problem = self.problems[cell.problem]
        setting = problem.label, problem.dimension, cell.sample_size
        return dict(zip(SETTING, setting, strict=True)) | {"method": cell.method}

    def describe(self, problem: Problem) -> str:
        return f"{problem.label}, {self.layout.dimension_symbol}={problem.dimension}"

    def describe_fit(self, cell: Cell, unit: Unit) -> str:
        setting = f"{self.describe(self.problems[cell.problem])}, n={cell.sample_size}"
        member = "" if unit[1] == NO_MEMBER else f", {MEMBER} {unit[1]}"
        return f"{cell.method} on {setting}, replicate {unit[0]}{member}"

    @property
    def plugins(self) -> list[Code]:
        components = [self.scoring.kind, *self.scoring.own_metrics.values()]
        components += [*self.methods.values(), *(problem.component for problem in self.problems)]
        return [code for component in components for code in component.plugins]

    def plugins_of(self, cell: Cell) -> list[Code]:
        """The plug-ins that a cell's fits and scores run."""
        components = [self.scoring.kind, self.problems[cell.problem].component]
        components += [self.methods[cell.method], *self.scoring.own_metrics.values()]
        return [code for component in components for code in component.plugins]

    @cached_property
    def settings(self) -> dict[tuple[int, int], list[Cell]]:
        """The cells of each problem and sample size."""
        found: dict[tuple[int, int], list[Cell]] = {}
        for cell in self.cells:
            found.setdefault((cell.problem, cell.sample_size), []).append(cell)
        return found

    @cached_property
    def inputs(self) -> dict[str, set[str]]:
        """The declared inputs by the key of each cell and problem. Two labels may share a key."""
        found: dict[str, set[str]] = {}
        owners: list[Cell | Problem] = [*self.cells, *self.problems]
        for owner in owners:
            found.setdefault(owner.key, set()).update(owner.inputs)
        return found

    @cached_property
    def input_patterns(self) -> list[str]:
        """All declared inputs of the study, each once."""
        return sorted({pattern for own in self.inputs.values() for pattern in own})

    @cached_property
    def plotted(self) -> set[Cell]:
        """The cells from which figures show an estimate: each method's largest sample size."""
        if not self.scoring.has_test_points:
            return set()
        methods = set(list(self.methods)[:PLOTTED_METHODS])
        cells = (c for c in self.cells if c.problem < PLOTTED_PROBLEMS and c.method in methods)
        largest = {(c.problem, c.method): c for c in sorted(cells, key=lambda c: c.sample_size)}
        return set(largest.values())

    @cached_property
    def identity(self) -> str:
        """Equal for two plans with the same tables, whatever the order of their lists."""
        cells = sorted(
            (
                *(self.problems[cell.problem].label, cell.method, cell.score_key),
                *(cell.replicates, cell.members, cell.combination or ""),
            )
            for cell in self.cells
        )
        return digest(cells, self.precision and self.precision.model_dump())
