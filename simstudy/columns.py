"""The tables of an output folder and its study.json: their columns, and their one reader."""

from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Self

from simstudy import kinds
from simstudy.contracts import Kind, Metric

FORMAT = 2

PROBLEM = ["target", "dimension"]
SETTING = [*PROBLEM, "sample_size"]
FIT = [*SETTING, "replicate", "method", "network"]
LOSS = "test_error"
"""The column of the kind's loss; any other metric's has its name."""
STATUSES = ("missing", "ok", "failed")

COLUMNS = {
    "errors": [*FIT, "status", "selected"],
    "summary": [
        *(*SETTING, "method", "metric", "risk", "risk_se", "replicates_ok", "replicates"),
        *("networks_ok", "networks", "q25", "q50", "q75", "heavy_tail"),
    ],
    "timings": [*FIT, "fit_seconds", "score_seconds", "machine", "versions"],
    "baselines": [*PROBLEM, "baseline", "error"],
    "rates": [*PROBLEM, "label", "exponent"],
    "curves": [*PROBLEM, "curve", "x", "y"],
    "estimates": [*SETTING, "replicate", "method", "panel", "x", "y", "value"],
}
"""The columns that each table has in every study. A kind, its methods and sweeps add others."""

RESERVED = {*COLUMNS["errors"], *COLUMNS["timings"], "optimisation_error", "warnings", "message"}
"""No metric or diagnostic takes one of these names."""
FORMULA = tuple("=+-@")
"""A spreadsheet runs a cell that starts with one of these."""
TEXT_COLUMNS = (
    *("target", "method", "status", "metric", "warnings", "message", "machine", "versions"),
    *("baseline", "label", "curve", "panel", "measure", "reference"),
)


@dataclass(frozen=True)
class Layout:
    """What tables and report know of a study's kind. It is data, so they run no user's code."""

    name: str
    dimension_name: str
    dimension_symbol: str
    part: str | None
    metrics: list[Metric]
    """The kind's loss comes first."""
    columns: list[str]
    diagnostics: list[str]

    @classmethod
    def of(cls, kind: type[Kind], name: str, metrics: list[Metric]) -> Self:
        words = kind.dimension_name, kind.dimension_symbol, kind.part
        return cls(name, *words, metrics, list(kind.columns), list(kind.diagnostics))

    @classmethod
    def of_format_1(cls, config: dict[str, Any]) -> Self:
        kind = kinds.built_in(config.get("kind", "density"))
        metrics = [kind.loss, *map(kind.metric, config.get("metrics", []))]
        return cls.of(kind, kind.name, metrics)

    def column(self, metric: str) -> str:
        return LOSS if metric == self.metrics[0].name else metric


def inert(cell: Any) -> Any:
    """Keep a spreadsheet from running a plug-in's text as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(FORMULA) else cell


def read_table(path: str | Path | IO[str], **options: Any) -> Any:
    """Read a table, with only empty cells as missing, so that a label such as NA stays text.

    `network` is a nullable integer. Floats come back to the last bit. The options are pandas'.
    """
    import pandas as pd
    from numpy.lib import NumpyVersion

    parts = [kind.part for kind in kinds.all_kinds() if kind.part]
    dtype = {**dict.fromkeys([*TEXT_COLUMNS, *parts], str), "network": "Int64"}
    if NumpyVersion(pd.__version__) < "3.1.0":  # from then on, the default parser is exact
        options["float_precision"] = "round_trip"
    options = {"low_memory": False} | options | {"dtype": dtype | options.get("dtype", {})}
    return pd.read_csv(path, keep_default_na=False, na_values=[""], **options)
