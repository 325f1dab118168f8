"""The plan: every fit of a study with its keys and its cost, as data that needs no code to read."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from simstudy.columns import FORMAT, SETTING, Layout
from simstudy.config.catalog import Component
from simstudy.config.schema import Precision
from simstudy.plan.seeds import digest

NO_MEMBER = -1
"""Stands for the member where a method has none, and in the row of their combination."""
PORTRAYED_PROBLEMS, PORTRAYED_METHODS = 24, 12


@dataclass(frozen=True)
class Problem:
    """A truth in one dimension: what a kind makes a target of."""

    label: str
    dimension: int
    component: Component
    root: str
    """Decides its random streams."""
    facts_key: str
    facts_size: int
    """The test points on which its baselines are measured."""
    parts: list[str]

    @property
    def portrait_key(self) -> str:
        return f"{self.facts_key}/portrait"


@dataclass(frozen=True)
class Scoring:
    """How the estimates of a study are judged."""

    kind: Component
    settings: dict[str, Any]
    test_size: int
    metrics: list[str]
    """The kind's further metrics."""
    own_metrics: dict[str, Component]
    shared: bool = False
    """Whether all replicates have the test points and calibration of the first, as in format 1."""

    def own(self, sample_size: int, replicate: int) -> tuple[int, ...]:
        """What makes test points and calibration a replicate's own. All sizes share the first's."""
        return (sample_size, replicate) if replicate and not self.shared else ()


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
    """Stands for all that decides its fits but the replicate and the member."""
    scoring: str
    """Stands for all that decides a fit's score."""
    calibration: str | None
    members: int
    combination: str | None
    """Stands for the options that decide how the members are combined, if they are."""
    cost: Cost
    timeout: float | None

    @property
    def width(self) -> int:
        """Fits to each sample."""
        return max(1, self.members)

    @property
    def rows(self) -> int:
        """Those, and their combination."""
        return self.width + (self.combination is not None)

    @property
    def state_key(self) -> str:
        return f"{self.key}/state"

    @property
    def portrait_key(self) -> str:
        return f"{self.key}/portrait"

    @property
    def score_key(self) -> str:
        return f"{self.key}/{self.scoring}"

    def combination_key(self, trained: Sequence[int]) -> str:
        """It names the members, so one that succeeds on a later run makes a new combination."""
        return f"{self.key}/{digest(self.combination, list(trained))}/{self.scoring}"

    def calibration_key(self, replicate: int) -> str:
        own = f"/{self.sample_size}/{replicate}" if replicate else ""
        return f"{self.calibration}{own}"


@dataclass(frozen=True)
class Seen:
    """The code and data that a run found at its start. Stored work is judged against it."""

    base: str = ""
    """The config's folder."""
    digests: dict[str, str] = field(default_factory=dict)
    """Of what the plug-ins used on loading, and of all that differs from some footprint."""
    run: str = "none"
    """Marks what counts for this run only, such as the work of a machine with other libraries."""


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
    seen: Seen = field(default_factory=Seen)
    format: int = FORMAT
    """That of the simstudy which made it."""

    @property
    def fits(self) -> int:
        return sum(cell.replicates * cell.rows for cell in self.cells)

    def keys(self, cell: Cell) -> dict[str, Any]:
        """What stands for a cell in the tables."""
        problem = self.problems[cell.problem]
        setting = problem.label, problem.dimension, cell.sample_size
        return dict(zip(SETTING, setting, strict=True)) | {"method": cell.method}

    @cached_property
    def settings(self) -> dict[tuple[int, int], list[Cell]]:
        """The cells of each problem and sample size."""
        found: dict[tuple[int, int], list[Cell]] = {}
        for cell in self.cells:
            found.setdefault((cell.problem, cell.sample_size), []).append(cell)
        return found

    @cached_property
    def portrayed(self) -> set[Cell]:
        """The cells from which figures show an estimate: each method's largest sample size."""
        methods = set(list(self.methods)[:PORTRAYED_METHODS])
        cells = (c for c in self.cells if c.problem < PORTRAYED_PROBLEMS and c.method in methods)
        largest = {(c.problem, c.method): c for c in sorted(cells, key=lambda c: c.sample_size)}
        return set(largest.values()) if self.scoring.test_size else set()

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
