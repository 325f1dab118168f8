"""A scenario as the runner sees it: a source of data, and the true values of its estimands."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from numpy.random import Generator
from pydantic import Field

from simstudy.config.schema import as_label
from simstudy.contracts import Answers, Columns, Kind, Options, ReportOptions, Sample, Streams
from simstudy.errors import suggest
from simstudy.scenarios import measures
from simstudy.scenarios.scorer import FIELDS, Estimand, ResultScorer, as_dict, as_number


class ScenarioSettings(Options):
    level: float = Field(0.95, gt=0, lt=1)
    """The nominal coverage of intervals. Tests have the size 1 - level."""


class ScenarioTarget(Kind):
    """Wraps any object with `estimands` and `sample(n, rng)`, and perhaps `null`."""

    name = "scenario"
    key = "scenarios"
    arguments = ("data",)
    dimensions = (1,)
    test_size = None
    Settings = ScenarioSettings
    columns = ("truth", "null", *FIELDS, "test_error")
    part = "estimand"
    tables: ClassVar = {"performance": measures.COLUMNS}
    report = ReportOptions(sections=("simstudy.scenarios.report",))

    def __init__(self, truth: Any, dimension: int, level: float = 0.95) -> None:
        super().__init__(truth, dimension)
        if not callable(getattr(truth, "sample", None)):
            raise ValueError("a scenario needs a method sample(n, rng)")
        self._estimands = _estimands(truth)
        self._scorer = ResultScorer(self._estimands, level)
        self._steady = False

    @classmethod
    def summarise(cls, answers: Answers) -> dict[str, list[Columns]]:
        return {"performance": measures.performance(answers)}

    @property
    def parts(self) -> Sequence[str]:
        return [estimand.name for estimand in self._estimands.values()]

    def draw(self, n: int, rng: Generator) -> Sample:
        data = self.truth.sample(n, rng)
        if data is None:
            raise ValueError("sample(n, rng) returned None; return the data")
        if not self._steady:  # Once is enough, and `estimands` may be a costly property.
            if _estimands(self.truth) != self._estimands:
                raise ValueError(
                    "the scenario's estimands changed when a sample was drawn; they must be the "
                    "same for all samples, so set them in __init__"
                )
            self._steady = True
        return (data,)

    def scorer(self, test_size: int, metrics: Sequence[str], streams: Streams) -> ResultScorer:
        return self._scorer


def _estimands(scenario: Any) -> dict[Any, Estimand]:
    """The scenario's estimands by its own keys, which need not be text."""
    truths = as_dict(getattr(scenario, "estimands", None))
    if not truths:
        raise ValueError(
            'a scenario needs `estimands`, which maps names to true values, as in {"mean": 0.0}'
        )
    names = list(map(_name, truths))
    if len(set(names)) < len(names):
        raise ValueError(f"the estimands need names that differ, not {names}")
    null = getattr(scenario, "null", 0.0)
    nulls: Mapping[Any, Any] | None = as_dict(null)
    if nulls is None:
        nulls = dict.fromkeys(truths, null)
    for key in nulls:
        if key not in truths:
            raise ValueError(f"`null` has the unknown estimand {key!r}; {suggest(key, names)}")
    return {
        key: Estimand(
            name,
            _finite(truth, f"the true value of '{name}'"),
            _finite(nulls.get(key, 0.0), f"the null of '{name}'"),
        )
        for name, (key, truth) in zip(names, truths.items(), strict=True)
    }


def _name(key: Any) -> str:
    try:
        return as_label(str(key))
    except ValueError as error:
        raise ValueError(f"the name of an estimand: {error}") from None


def _finite(value: Any, what: str) -> float:
    number = as_number(value, what)
    if math.isinf(number):
        raise ValueError(f"{what} is infinite")
    return number
