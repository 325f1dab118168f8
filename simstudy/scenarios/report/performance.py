"""performance.csv as arrays by setting and method, and the factors that tell settings apart."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from simstudy import filenames
from simstudy.contracts import Answers, Array
from simstudy.report import text
from simstudy.results import inference
from simstudy.results.analysis import Analysis
from simstudy.results.inference import Interval
from simstudy.results.reading import CELL, Results
from simstudy.scenarios import measures

LABELS = {
    "bias": "Bias",
    "empirical_se": "Empirical SE",
    "mse": "MSE",
    "relative_precision": "Precision gain, %",
    "model_se": "Model SE",
    "coverage": "Coverage, %",
    "bias_eliminated_coverage": "Bias-eliminated, %",
    "interval_length": "Length",
    "rejection": "Rejection, %",
    "type_i_error": "Type I error, %",
    "power": "Power, %",
}
GROUPS = {
    "estimates": ("bias", "empirical_se", "mse", "relative_precision"),
    "intervals": ("model_se", "coverage", "bias_eliminated_coverage", "interval_length"),
    "tests": ("type_i_error", "power"),
}
"""The measures that share a table and a figure."""

_SHARES = ("coverage", "bias_eliminated_coverage", "rejection")
_NUMBERS = ("value", "value_se", "nominal", "fits", "difference", "difference_se")


@dataclass(frozen=True)
class Measured:
    """One measure by setting and method, with NaN for a gap. Shares are in percent."""

    name: str
    is_share: bool
    value: Array
    se: Array
    nominal: Array
    fits: Array
    difference: Array
    difference_se: Array

    @property
    def label(self) -> str:
        return LABELS[self.name]

    @property
    def interval(self) -> Interval:
        """Wilson's for a share, which has a width at 0% and 100% too; otherwise a t interval."""
        if self.is_share:
            p, k = self.value / 100, 1.96**2 / self.fits
            centre, half = p + k / 2, np.sqrt(k * p * (1 - p) + k * k / 4)
            return Interval(self.value, *(100 * (centre + s * half) / (1 + k) for s in (-1, 1)))
        if self.name == "mse":
            return inference.mean_interval(self.value, self.se, self.fits, np.zeros(1))
        half = inference.t_quantile(self.fits - 1) * self.se
        return Interval(self.value, self.value - half, self.value + half)

    def where(self, name: str, kept: Array) -> Self:
        arrays = {key: x for key, x in vars(self).items() if isinstance(x, np.ndarray)}
        masked: dict[str, Any] = {key: np.where(kept, x, np.nan) for key, x in arrays.items()}
        return replace(self, name=name, **masked)


class Performance:
    _known: ClassVar[WeakKeyDictionary[Analysis, "Performance"]] = WeakKeyDictionary()

    @classmethod
    def of(cls, analysis: Analysis) -> "Performance":
        if analysis not in cls._known:
            cls._known[analysis] = cls(analysis.results, analysis.chosen_reference)
        return cls._known[analysis]

    def __init__(self, results: Results, reference: int | None) -> None:
        self.results = results
        table = results.table("performance")
        self.failed = self._spread(table, "failed")
        self.reference = next(iter(table["reference"].dropna()), "")
        if reference is not None and results.methods[reference] != self.reference:
            self.reference = results.methods[reference]
            table = pd.DataFrame(self._against(reference), columns=[*CELL, *measures.COLUMNS])
        self.measures = {}
        for name in (*measures.MEASURES, "relative_precision"):
            rows, scale = table[table["measure"] == name], 100 if name in _SHARES else 1
            arrays = (self._spread(rows, c) * (1 if c == "fits" else scale) for c in _NUMBERS)
            self.measures[name] = Measured(name, name in _SHARES, *arrays)
        rejection = self.measures["rejection"]
        for name, kept in (("type_i_error", np.isfinite), ("power", np.isnan)):
            self.measures[name] = rejection.where(name, kept(rejection.nominal))

    def _spread(self, rows: pd.DataFrame, column: str) -> Array:
        values = np.full(self.results.shape, np.nan)
        values[*rows[CELL].to_numpy(int).T] = rows[column].to_numpy(float)
        return values

    def _against(self, reference: int) -> Iterator[dict[str, object]]:
        """The rows of performance.csv as they would be with another reference."""
        results = self.results
        columns = results.numbers([c for c in results.kind.columns if c not in results.errors])
        columns |= {c: results.errors[c].to_numpy() for c in results.errors.select_dtypes("number")}

        def fits(s: int, m: int) -> dict[str, Array]:
            rows = self.answers(s, m)
            return {name: columns[name][rows] for name in ("replicate", *results.kind.columns)}

        for s, planned in enumerate(results.planned):
            theirs = fits(s, reference)
            for m in np.flatnonzero(results.runs[s]).tolist():
                own = theirs if m == reference else fits(s, m)
                failed = self.failed[s, m]
                answers = Answers(own, planned, failed, results.config, theirs, self.reference)
                for row in measures.performance(answers):
                    yield row | dict(zip(CELL, (s, m), strict=True))

    def answers(self, setting: int, method: int) -> Array:
        """The rows of the errors that hold a method's results."""
        rows = self.results.rows_of(setting, method)
        return rows[self.results.errors["selected"].to_numpy()[rows]]

    def drawn(self, names: Iterable[str], settings: Sequence[int]) -> list[Measured]:
        """Those of these measures that have a finite value in these settings."""
        found = (self.measures[name] for name in names)
        return [measure for measure in found if np.isfinite(measure.value[settings]).any()]

    @cached_property
    def factors(self) -> pd.DataFrame:
        """What each setting is, as text: scenario, swept options, estimand, dimension and size."""
        targets = [self.results.targets[key[0]] for key in self.results.setting_keys]
        options = [{name: text.inline(x) for name, x in t.swept.items()} for t in targets]
        before = {"Scenario": [target.stem for target in targets]}
        after = {"Estimand": [target.part for target in targets]}
        after |= {"d": list(map(str, self.results.dimensions))}
        after |= {"n": list(map(str, self.results.sizes))}
        return pd.concat(map(pd.DataFrame, (before, options, after)), axis=1).fillna("")

    def varying(self, settings: Sequence[int] | slice) -> pd.DataFrame:
        """The factors that differ among some settings; the sample size if none does."""
        factors = self.factors.iloc[settings]
        differs = factors.nunique().to_numpy() > 1
        return factors.loc[:, differs] if differs.any() else factors.iloc[:, -1:]

    def names(self, settings: Sequence[int]) -> list[str]:
        """Some settings, each in the fewest words."""
        factors = self.varying(settings)
        prefixes = ["" if name in ("Scenario", "Estimand") else f"{name}=" for name in factors]
        return [
            ", ".join(prefix + value for prefix, value in zip(prefixes, row, strict=True) if value)
            for row in factors.to_numpy()
        ]

    @cached_property
    def estimands(self) -> list["Estimand"]:
        places: dict[str, list[int]] = {}
        for s, (target, *_) in enumerate(self.results.setting_keys):
            places.setdefault(self.results.targets[target].part, []).append(s)
        stems = filenames.stems(list(places))
        return [
            Estimand(f" for {name}" * bool(name), f"_{stems[name]}" * bool(name), settings)
            for name, settings in places.items()
        ]


@dataclass(frozen=True)
class Estimand:
    """The settings of one estimand. The only one of a study goes unnamed."""

    words: str
    """Ends a title or a claim."""
    suffix: str
    """Ends a file name."""
    settings: list[int]


def with_error(value: float, se: float, is_share: bool = False) -> str:
    """A value to the second digit of its error, which for a share is at least one decimal."""
    if not np.isfinite(value + se):
        return text.number(value)
    places = 1 - int(np.floor(np.log10(se))) if se else 99
    if is_share:
        places = max(1, places - 1) if se else 1
    if not 0 <= places <= 6:
        return text.with_error(value, se)
    return f"{text.decimal(value, places)} ({text.decimal(se, places)})"
