"""How often `simstudy compare` raises an alarm: python -m benchmarks.compare [SEEDS]

Each method is randomised: part of its error belongs to the sample, which both runs share, and part
is its own, which is drawn afresh for each run.
"""

import sys

import numpy as np
from numpy.random import Generator

from benchmarks.timing import print_table
from simstudy.results.changes import UNJUDGED, WORSE, LossTest, PairedValues, RateTest, judge
from simstudy.results.event_rates import RateRule

METHODS = 2
LOSS_REPLICATES = 20
TOLERANCE = 0.05


def raises_alarm(tests: dict, tolerance: float) -> bool:
    verdicts = {changes.overall.verdict for changes in judge(tests, tolerance).values()}
    return bool(verdicts & {WORSE, UNJUDGED})


def loss_tests(rng: Generator, settings: int, sigma: float, factor: float) -> dict:
    """A loss is a lognormal factor of the sample times one of the fit's own.

    The first method's risk grows by `factor`.
    """
    losses = rng.lognormal(0, 0.4, (settings, 1, LOSS_REPLICATES))
    losses = losses * rng.lognormal(0, sigma, (METHODS, settings, 2, LOSS_REPLICATES))
    losses[0, :, 1] *= factor
    return {m: LossTest([PairedValues(*pair) for pair in pairs]) for m, pairs in enumerate(losses)}


def scenario_tests(
    rng: Generator, settings: int, replicates: int, base_se: float, shrinkage: float
) -> dict:
    """Standard normal estimates of a true null, of whose variance a tenth is the fit's own.

    Each method claims the standard error `base_se`, and the first then shrinks it.
    """
    estimates = np.sqrt(0.9) * rng.standard_normal((settings, 1, replicates))
    estimates = estimates + np.sqrt(0.1) * rng.standard_normal((METHODS, settings, 2, replicates))
    se = np.full((METHODS, 1, 2, 1), base_se)
    se[0, :, 1] *= shrinkage
    covers = np.abs(estimates) <= 1.959964 * se
    tests = {}
    for m in range(METHODS):
        tests[m, "loss"] = LossTest([PairedValues(*pair**2) for pair in estimates[m]])
        covering = [PairedValues(*pair) for pair in covers[m]]
        tests[m, "coverage"] = RateTest(covering, RateRule.NEAR_NOMINAL, 0.95)
        rejecting = [PairedValues(*~pair) for pair in covers[m]]
        tests[m, "type I error"] = RateTest(rejecting, RateRule.AT_MOST_NOMINAL, 0.05)
    return tests


def alarms(seeds: int, tolerance: float, make_tests, *design: float) -> str:
    generators = np.random.default_rng(1).spawn(seeds)
    return f"{np.mean([raises_alarm(make_tests(g, *design), tolerance) for g in generators]):.1%}"


def main(seeds: int = 200) -> None:
    rows = []
    for sigma, sizes in ((0.1, (1, 4)), (0.2, (1, 4, 8, 40)), (1.0, (4, 40))):
        for settings in sizes:
            shares = [
                alarms(seeds, tolerance, loss_tests, settings, sigma, factor)
                for factor, tolerance in ((1.0, TOLERANCE), (1.0, 0.0), (1.2, TOLERANCE))
            ]
            rows.append(" | ".join([f"{settings} | {sigma}", *shares]))
    print_table(
        f"Studies with an alarm, of {seeds}: {METHODS} methods, {LOSS_REPLICATES} replicates",
        "Settings | Own sigma | Equally good | The same, with no tolerance | 20% worse",
        rows,
    )
    rows = []
    cases = (1.0, 1.0, TOLERANCE), (1.0, 1.0, 0.0), (0.654, 1.0, 0.0), (1.0, 0.839, TOLERANCE)
    for settings, replicates in ((1, 100), (1, 1000), (4, 100), (4, 1000), (20, 100)):
        shares = [
            alarms(seeds, tolerance, scenario_tests, settings, replicates, base_se, shrinkage)
            for base_se, shrinkage, tolerance in cases
        ]
        rows.append(" | ".join([f"{settings} | {replicates}", *shares]))
    print_table(
        f"Studies of scenarios with an alarm, of {seeds}: loss, coverage and type I error together",
        "Settings | Replicates | Equally good | The same, with no tolerance | "
        "Both cover 80%, no tolerance | Coverage 95% to 90%",
        rows,
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
