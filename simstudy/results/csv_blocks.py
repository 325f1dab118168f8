"""Reads one CSV table of an output folder in blocks of rows, and says what is wrong with it."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from pandas.api.types import is_numeric_dtype

from simstudy.columns import COLUMNS, LOSS, MEMBER, SETTING, TEXT_COLUMNS, read_table
from simstudy.errors import InputError

METHOD_ON_SAMPLE = [*SETTING, "replicate", "method"]
"""The columns that the members of one ensemble have in common."""

_BLOCK_ROWS = 250_000
_REQUIRED = COLUMNS | {
    "errors": [*COLUMNS["errors"], LOSS],
    "summary": [*SETTING, "method", "metric", "risk", "risk_se", "replicates_ok", "replicates"],
    "timings": [*METHOD_ON_SAMPLE, "fit_seconds"],
}
_NEVER_EMPTY = {*METHOD_ON_SAMPLE, "status", "selected", "metric"}


def read_blocks(
    path: Path,
    part: str | None,
    required: Sequence[str] = (),
    only: Collection[str] | None = None,
) -> Iterator[pd.DataFrame]:
    """Yield the table's rows in checked blocks. A file that is absent gives one empty block.

    `part` is the kind's column for parts, and `required` are columns beyond the table's usual
    ones. To save memory on a long table, name in `only` the optional columns to read: all others
    are skipped, and text becomes categorical.
    """
    required = [*_REQUIRED.get(path.stem, [*SETTING, "method"]), *required]
    if not path.exists():
        yield pd.DataFrame(columns=required)
        return
    text_columns = {*TEXT_COLUMNS, part}
    options: dict[str, Any] = {"chunksize": _BLOCK_ROWS}
    if only is not None:
        options["usecols"] = {*required, *only}.__contains__
    # Text is made categorical after reading, or else a label such as 1 would become a number.
    types = dict.fromkeys(text_columns, str if only is None else object) | {MEMBER: "float32"}
    try:
        with read_table(path, dtype=types, **options) as blocks:
            for block in blocks:
                if only is not None:
                    block = block.astype(dict.fromkeys(text_columns & {*block}, "category"))
                _check(block, path, required, text_columns)
                yield block
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{path} cannot be read as a table: {error}") from error


def _check(
    block: pd.DataFrame, path: Path, required: Sequence[str], text_columns: Collection[str | None]
) -> None:
    if lacking := [column for column in required if column not in block]:
        raise InputError(f"{path} lacks the columns {', '.join(lacking)}")
    may_have_gaps = path.stem == "estimates"  # A truth's rows have no sample and no method.
    for column in _REQUIRED.get(path.stem, SETTING):
        if column in _NEVER_EMPTY and not may_have_gaps and block[column].isna().any():
            raise InputError(f"{path} has an empty cell in the column {column}")
        if column not in text_columns and len(block) and not is_numeric_dtype(block[column]):
            raise InputError(f"{path} has a value that does not belong in the column {column}")
