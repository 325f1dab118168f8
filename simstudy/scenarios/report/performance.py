"""performance.csv as arrays by setting and method, and the factors that tell settings apart."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from simstudy import label_stems
from simstudy.contracts import Answers, Array
from simstudy.report import text
from simstudy.results import inference
from simstudy.results.analysis import Analysis
from simstudy.results.design import CELL
from simstudy.results.inference import Interval
from simstudy.results.reading import Results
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


@dataclass(frozen=True)
class MeasureValues:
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
            low, high = 100 * (centre - half) / (1 + k), 100 * (centre + half) / (1 + k)
            return Interval(self.value, low, high)
        if self.name == "mse":
            return inference.mean_interval(self.value, self.se, self.fits, np.zeros(1))
        half = inference.t_quantile(self.fits - 1) * self.se
        return Interval(self.value, self.value - half, self.value + half)

    def where(self, name: str, kept: Array) -> Self:
        """This measure in some cells only, under another name."""
        arrays = {key: x for key, x in vars(self).items() if isinstance(x, np.ndarray)}
        masked: dict[str, Any] = {key: np.where(kept, x, np.nan) for key, x in arrays.items()}
        return replace(self, name=name, **masked)


class Performance:
    """All measures of a study. `of` computes them once for each analysis."""

    _cache: ClassVar[WeakKeyDictionary[Analysis, "Performance"]] = WeakKeyDictionary()

    @classmethod
    def of(cls, analysis: Analysis) -> "Performance":
        if analysis not in cls._cache:
            cls._cache[analysis] = cls(analysis.results, analysis.chosen_reference)
        return cls._cache[analysis]

    def __init__(self, results: Results, reference: int | None) -> None:
        self.results = results
        table = results.table("performance")
        self.failed = results.to_array(table, "failed")
        self.reference = next(iter(table["reference"].dropna()), "")
        if reference is not None and results.methods[reference] != self.reference:
            self.reference = results.methods[reference]
            table = pd.DataFrame(self._rows_against(reference), columns=[*CELL, *measures.COLUMNS])
        self.measures = {
            name: self._measure(name, table[table["measure"] == name])
            for name in (*measures.MEASURES, "relative_precision")
        }
        rejection = self.measures["rejection"]
        null_holds = np.isfinite(rejection.nominal)
        self.measures["type_i_error"] = rejection.where("type_i_error", null_holds)
        self.measures["power"] = rejection.where("power", ~null_holds)

    def _measure(self, name: str, rows: pd.DataFrame) -> MeasureValues:
        to_array = self.results.to_array
        scale = 100 if name in _SHARES else 1
        return MeasureValues(
            name,
            is_share=name in _SHARES,
            value=scale * to_array(rows, "value"),
            se=scale * to_array(rows, "value_se"),
            nominal=scale * to_array(rows, "nominal"),
            fits=to_array(rows, "fits"),
            difference=scale * to_array(rows, "difference"),
            difference_se=scale * to_array(rows, "difference_se"),
        )

    def _rows_against(self, reference: int) -> Iterator[dict[str, object]]:
        """The rows of performance.csv as they would be with another reference."""
        results = self.results
        columns = results.read_columns([c for c in results.kind.columns if c not in results.errors])
        columns |= {c: results.errors[c].to_numpy() for c in results.errors.select_dtypes("number")}

        def fits(setting: int, method: int) -> dict[str, Array]:
            rows = results.answer_rows(setting, method)
            return {name: columns[name][rows] for name in ("replicate", *results.kind.columns)}

        for setting, planned in enumerate(results.planned_replicates):
            theirs = fits(setting, reference)
            for method in np.flatnonzero(results.has_rows[setting]).tolist():
                own = theirs if method == reference else fits(setting, method)
                failed = self.failed[setting, method]
                answers = Answers(own, planned, failed, results.config, theirs, self.reference)
                for row in measures.performance(answers):
                    yield row | dict(zip(CELL, (setting, method), strict=True))

    def with_values(self, names: Iterable[str], settings: Sequence[int]) -> list[MeasureValues]:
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

    def varying_factors(self, settings: Sequence[int] | slice) -> pd.DataFrame:
        """The factors that differ among some settings; the sample size if none does."""
        factors = self.factors.iloc[settings]
        differs = factors.nunique().to_numpy() > 1
        return factors.loc[:, differs] if differs.any() else factors.iloc[:, -1:]

    def setting_names(self, settings: Sequence[int]) -> list[str]:
        """A name for each of these settings, from the factors that differ among them."""
        factors = self.varying_factors(settings)
        prefixes = ["" if name in ("Scenario", "Estimand") else f"{name}=" for name in factors]
        return [
            ", ".join(prefix + value for prefix, value in zip(prefixes, row, strict=True) if value)
            for row in factors.to_numpy()
        ]

    @cached_property
    def estimands(self) -> list["EstimandSettings"]:
        settings: dict[str, list[int]] = {}
        for setting, (target, *_) in enumerate(self.results.setting_keys):
            settings.setdefault(self.results.targets[target].part, []).append(setting)
        if not self.results.has_several_parts:
            return [EstimandSettings("", "", settings[""])]
        stems = label_stems.stems(list(settings))
        return [
            EstimandSettings(f" for {name}", f"_{stems[name]}", indices)
            for name, indices in settings.items()
        ]


@dataclass(frozen=True)
class EstimandSettings:
    """The settings of one estimand. The only one of a study goes unnamed."""

    title_suffix: str
    """Such as ` for mean`."""
    file_suffix: str
    """Such as `_mean`."""
    settings: list[int]


def with_error(value: float, se: float, is_share: bool = False) -> str:
    """A value to the second digit of its error; a share to the first, with at least one decimal."""
    if not np.isfinite(value + se):
        return text.number(value)
    if se == 0:
        return f"{text.decimal(value, 1)} (0.0)" if is_share else text.with_error(value, se)
    first_digit = -int(np.floor(np.log10(se)))  # The decimal at which the error starts.
    decimals = max(1, first_digit) if is_share else first_digit + 1
    if not 0 <= decimals <= 6:
        return text.with_error(value, se)
    return f"{text.decimal(value, decimals)} ({text.decimal(se, decimals)})"
