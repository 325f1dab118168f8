"""The report's CSV files, which hold the intervals that its other tables have no room for."""

from typing import Any

import numpy as np
import pandas as pd

from simstudy.contracts import Array
from simstudy.report.section import MAX_METHODS
from simstudy.results.analysis import Analysis
from simstudy.results.inference import Interval
from simstudy.results.reading import Results


def csv_files(analysis: Analysis) -> dict[str, str]:
    """The text of each file, by its name. One replicate gives no intervals, and so no files."""
    if analysis.results.max_replicates == 1:
        return {}
    frames = {"risks.csv": all_risks(analysis), "pairs.csv": all_pairs(analysis)}
    return {
        name: frame.to_csv(index=False, float_format="%.6g", lineterminator="\n")
        for name, frame in frames.items()
        if len(frame)
    }


def all_risks(analysis: Analysis) -> pd.DataFrame:
    """Every risk with its interval."""
    settings, methods = np.nonzero(analysis.results.has_rows)
    return _key_columns(analysis.results, settings, methods).assign(
        metric=analysis.metric.name,
        **_interval_columns("risk", analysis.risks.interval.at(settings, methods)),
    )


def all_pairs(analysis: Analysis) -> pd.DataFrame:
    """Every pair of methods in every setting."""
    results, frames = analysis.results, []
    for rival, name in enumerate(results.methods[:MAX_METHODS]):
        paired = analysis.risks.against(rival, range(rival + 1, len(results.methods)))
        methods, settings = np.nonzero(paired.pairs.T)
        frames.append(
            _key_columns(results, settings, methods).assign(
                against=name,
                pairs=paired.pairs[settings, methods].astype(int),
                **_interval_columns("difference", paired.difference().at(settings, methods)),
                **_interval_columns("ratio", paired.ratio().at(settings, methods)),
                metric=analysis.metric.name,
            )
        )
    return pd.concat(frames).sort_index(kind="stable")


def _interval_columns(name: str, interval: Interval) -> dict[str, Any]:
    return {name: interval.value, f"{name}_low": interval.low, f"{name}_high": interval.high}


def _key_columns(results: Results, settings: Array, methods: Array) -> pd.DataFrame:
    """These cells, named as in the folder's other tables. The index is that of the setting."""
    keys = results.settings.to_frame(index=False)
    targets = [results.targets[label] for label in keys["target"]]
    keys["target"] = [target.name for target in targets]
    if results.has_several_parts:
        keys[results.part] = [target.part for target in targets]
    return keys.iloc[settings].assign(method=np.array(results.methods, object)[methods])
