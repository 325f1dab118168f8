"""How long the methods took, from timings.csv."""

from typing import Any

import numpy as np
import pandas as pd

from simstudy.contracts import Array
from simstudy.results.csv_blocks import METHOD_ON_SAMPLE, read_blocks
from simstudy.results.reading import Results


def median_seconds(results: Results) -> dict[tuple[int, int, str], float]:
    """The median time to fit one sample, by dimension, sample size and method."""
    seconds: dict[Any, list[Array]] = {}

    def collect(rows: pd.DataFrame) -> None:
        groups = rows.groupby(["dimension", "sample_size", "method"], observed=True)
        for key, values in groups["fit_seconds"]:
            seconds.setdefault(key, []).append(values.to_numpy(np.float32))

    ensembles = [results.methods[method] for method in results.ensembles]
    member_rows = []
    for block in read_blocks(results.folder / "timings.csv", results.part, only=()):
        block = block.dropna(subset="fit_seconds")
        of_ensemble = block["method"].isin(ensembles)
        member_rows.append(block[of_ensemble].astype({"target": str, "method": str}))
        collect(block[~of_ensemble])
    if any(map(len, member_rows)):
        collect(_ensemble_totals(results, pd.concat(member_rows)))
    return {key: float(np.median(np.concatenate(parts))) for key, parts in seconds.items()}


def _ensemble_totals(results: Results, member_rows: pd.DataFrame) -> pd.DataFrame:
    """The time of all members on each sample. One with members still missing would look fast."""
    errors = results.errors
    answers = errors[errors["selected"] & results.first_row_of_fit]
    complete = results.with_labels(answers)[METHOD_ON_SAMPLE]
    complete["target"] = [results.targets[label].name for label in complete["target"]]
    rows = member_rows.merge(complete)
    return rows.groupby(METHOD_ON_SAMPLE, as_index=False)["fit_seconds"].sum()
