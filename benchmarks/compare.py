"""How often `simstudy compare` raises an alarm: python -m benchmarks.compare [SEEDS]

Each method is randomised: its loss is a lognormal factor that belongs to the sample, which both
runs share, times one of its own, which they do not. Every method of both runs is drawn afresh.
"""

import sys

import numpy as np

from benchmarks.timing import print_table
from simstudy.report.changes import WORSE, Losses, judge

REPLICATES = 20
METHODS = 2


def alarms(seeds: int, settings: int, sigma: float, factor: float, tolerance: float) -> float:
    """The share of studies with an alarm, if the first method's risk grows by `factor`."""
    count = 0
    for rng in np.random.default_rng(1).spawn(seeds):
        shape = METHODS, settings, 2, REPLICATES
        losses = rng.lognormal(0, 0.4, (settings, 1, REPLICATES)) * rng.lognormal(0, sigma, shape)
        losses[0, :, 1] *= factor
        methods = {m: [Losses(*cell) for cell in cells] for m, cells in enumerate(losses)}
        count += any(whole.verdict == WORSE for whole, _ in judge(methods, 1, tolerance).values())
    return count / seeds


def main(seeds: int = 200) -> None:
    cases = (1.0, 0.05), (1.0, 0.0), (1.2, 0.05)
    rows = [
        " | ".join(
            [
                f"{settings} | {sigma}",
                *(f"{alarms(seeds, settings, sigma, *case):.1%}" for case in cases),
            ]
        )
        for sigma, sizes in ((0.1, (1, 4)), (0.2, (1, 4, 8, 40)), (1.0, (4, 40)))
        for settings in sizes
    ]
    print_table(
        f"Studies with an alarm, of {seeds}, with {METHODS} methods and {REPLICATES} replicates",
        "Settings | Own sigma | Equally good | The same, with no tolerance | 20% worse",
        rows,
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
