"""The columns of an output folder's tables, and the one reader of these tables."""

from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Self

from simstudy import kinds
from simstudy.contracts import Kind, Metric

PROBLEM = ["target", "dimension"]
SETTING = [*PROBLEM, "sample_size"]
MEMBER = "network"
"""The column that numbers an ensemble's members. It is also their name in all that users read."""
FIT = [*SETTING, "replicate", "method", MEMBER]
LOSS = "test_error"
"""The column of the kind's loss; any other metric's has its name."""
TRAINING_LOSS = "train_error"
"""The column by which a member is selected."""
EXCESS_TRAINING_LOSS = "optimisation_error"
MEMBERS_OK, MEMBERS = f"{MEMBER}s_ok", f"{MEMBER}s"
TIMINGS = ["fit_seconds", "score_seconds"]
STATUSES = ("missing", "ok", "failed")

COLUMNS = {
    "errors": [*FIT, "status", "selected"],
    "summary": [
        *(*SETTING, "method", "metric", "risk", "risk_se", "replicates_ok", "replicates"),
        *(MEMBERS_OK, MEMBERS, "q25", "q50", "q75", "heavy_tail"),
    ],
    "timings": [*FIT, *TIMINGS, "machine", "versions"],
    "baselines": [*PROBLEM, "baseline", "error"],
    "rates": [*PROBLEM, "label", "exponent"],
    "curves": [*PROBLEM, "curve", "x", "y"],
    "estimates": [*SETTING, "replicate", "method", "panel", "x", "y", "value"],
}
"""The columns that each table has in every study. A kind, its methods and sweeps add others."""

RESERVED = {*COLUMNS["errors"], *COLUMNS["timings"], EXCESS_TRAINING_LOSS, "warnings", "message"}
"""No metric or diagnostic takes one of these names."""
SWEPT = ("target.", "method.")
"""The column of a swept option starts with one of these."""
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

    def column(self, metric: str) -> str:
        return LOSS if metric == self.metrics[0].name else metric


def inert(cell: Any) -> Any:
    """Keep a spreadsheet from running a plug-in's text as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(FORMULA) else cell


def read_table(path: str | Path | IO[str], **options: Any) -> Any:
    """Read a table, with only empty cells as missing, so that a label such as NA stays text.

    The members' column is a nullable integer. Floats come back to the last bit. The options are
    those of pandas.
    """
    import pandas as pd
    from numpy.lib import NumpyVersion

    parts = [kind.part for kind in kinds.all_kinds() if kind.part]
    dtype = {**dict.fromkeys([*TEXT_COLUMNS, *parts], str), MEMBER: "Int64"}
    if NumpyVersion(pd.__version__) < "3.1.0":  # from then on, the default parser is exact
        options["float_precision"] = "round_trip"
    options = {"low_memory": False} | options | {"dtype": dtype | options.get("dtype", {})}
    return pd.read_csv(path, keep_default_na=False, na_values=[""], **options)
