"""The plan: every fit of a study with its keys and its cost, as data that needs no code to read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from simstudy.config.catalog import Component
from simstudy.runner.seeds import digest


@dataclass(frozen=True)
class Truth:
    """A target in one dimension."""

    label: str
    dimension: int
    component: Component
    root: str
    """Decides its random streams."""
    facts_key: str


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

    truth: int
    """A position in the plan's `truths`."""
    sample_size: int
    method: str
    key: str
    """Stands for all that decides its fits but the replicate and the member."""
    scoring: str
    """Stands for all that decides a fit's score."""
    calibration_key: str | None
    members: int
    combination: str | None
    """Stands for the options that decide how the members are combined, if they are."""
    cost: Cost
    timeout: float | None

    @property
    def networks(self) -> Sequence[int | None]:
        """The values of the `network` column on one replicate, but for a combination's row."""
        return range(self.members) if self.members else (None,)

    @property
    def rows(self) -> int:
        """Rows for each replicate."""
        return len(self.networks) + (self.combination is not None)

    def state_key(self, replicate: int, member: int | None) -> str:
        return f"{self.key}/{replicate}/{'' if member is None else member}"

    def score_key(self, replicate: int, member: int | None) -> str:
        return f"{self.state_key(replicate, member)}/{self.scoring}"

    def combination_key(self, replicate: int, trained: Sequence[int]) -> str:
        """It names the members, so one that succeeds on a later run makes a new combination."""
        return f"{self.key}/{replicate}/{digest(self.combination, list(trained))}/{self.scoring}"


@dataclass(frozen=True)
class Plan:
    config: dict[str, Any]
    """The resolved config, as study.json shows it."""
    replicates: int
    test_size: int
    metrics: list[str]
    truths: list[Truth]
    methods: dict[str, Component]
    cells: list[Cell]

    @property
    def fits(self) -> int:
        return self.replicates * sum(cell.rows for cell in self.cells)

    @cached_property
    def identity(self) -> str:
        """Equal for two plans with the same tables, whatever the order of their lists."""
        cells = sorted(
            (self.truths[c.truth].label, c.method, c.key, c.scoring, c.members, c.combination or "")
            for c in self.cells
        )
        return digest(self.replicates, cells)

    def units(self) -> Iterator[tuple[Cell, int, int | None]]:
        """Each cell, replicate and member that is fitted to a sample."""
        for cell in self.cells:
            for replicate in range(self.replicates):
                for member in cell.networks:
                    yield cell, replicate, member
