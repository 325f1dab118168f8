"""The CSV tables of an output folder: one reader, so that every part sees the same types."""

from pathlib import Path

import pandas as pd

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


def read_table(path: str | Path) -> pd.DataFrame:
    """Read a table, with only empty cells as missing, so that a label such as NA stays text.

    `network` is a nullable integer. Floats come back to the last bit.
    """
    return pd.read_csv(
        path,
        dtype={**dict.fromkeys(TEXT_COLUMNS, str), "network": "Int64"},
        keep_default_na=False,
        na_values=[""],
        float_precision="round_trip",
        low_memory=False,
    )
