"""The CSV tables of an output folder: one reader, so that every part sees the same types."""

from pathlib import Path
from typing import Any

import pandas as pd
from numpy.lib import NumpyVersion

TEXT_COLUMNS = (
    "target",
    "method",
    "status",
    "metric",
    "message",
    "machine",
    "baseline",
    "label",
    "curve",
)

# From pandas 3.1 on, the default parser is exact and this argument is deprecated.
_EXACT = {"float_precision": "round_trip"} if NumpyVersion(pd.__version__) < "3.1.0" else {}


def read_table(path: str | Path, **options: Any) -> Any:
    """Read a table, with only empty cells as missing, so that a label such as NA stays text.

    `network` is a nullable integer. Floats come back to the last bit.
    """
    return pd.read_csv(
        path,
        dtype={**dict.fromkeys(TEXT_COLUMNS, str), "network": "Int64", **options.pop("dtype", {})},
        keep_default_na=False,
        na_values=[""],
        low_memory=False,
        **_EXACT,
        **options,
    )
