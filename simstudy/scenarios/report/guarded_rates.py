"""What `simstudy compare` guards in a study of scenarios beside the loss: intervals and tests."""

from collections.abc import Iterator

import numpy as np

from simstudy.results.event_rates import Rate, RateRule
from simstudy.results.reading import Results
from simstudy.scenarios.measures import MEASURES, Fits


def rates(results: Results) -> Iterator[Rate]:
    """Coverage, type I error and power as performance.csv defines them, fit by fit.

    Power is only shown: to mend an interval that is too short, or a test that rejects too often,
    costs power.
    """
    columns = results.read_columns(["truth", "null", "estimate", "lower", "upper", "p_value"])
    level = results.config["level"]
    has_interval, has_p_value = ~np.isnan(columns["lower"]), ~np.isnan(columns["p_value"])
    has_test = has_interval | has_p_value
    fits = Fits(columns, level, slice(None))
    # The influence of a fit on a share is its event.
    covers = MEASURES["coverage"].of(fits).influence
    rejects = MEASURES["rejection"].of(fits).influence
    null_holds = np.zeros(len(rejects), bool)
    for setting, method in np.argwhere(results.has_rows):
        rows = results.rows_of(setting, method)
        rows = rows[has_test[rows]]
        if len(rows):
            size = MEASURES["rejection"].nominal(Fits(columns, level, rows))
            null_holds[rows] = np.isfinite(size)

    yield Rate("coverage", np.where(has_interval, covers, np.nan), RateRule.NEAR_NOMINAL, level)
    yield Rate(
        "type I error", np.where(null_holds, rejects, np.nan), RateRule.AT_MOST_NOMINAL, fits.size
    )
    yield Rate("power", np.where(has_test & ~null_holds, rejects, np.nan), RateRule.SHOWN_ONLY)
    yield Rate("fits with an interval", has_interval, RateRule.NEVER_LOST)
    yield Rate("fits with a p-value", has_p_value, RateRule.NEVER_LOST)
