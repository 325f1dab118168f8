"""Whether a risk's 95% interval still covers when the errors decide the number of replicates."""

import numpy as np

from benchmarks.timing import print_table
from simstudy.config.resolve import load_study
from simstudy.plan.model import NO_MEMBER
from simstudy.plan.planner import make_plan
from simstudy.results.inference import mean_interval
from simstudy.storage.index import ResultIndex
from simstudy.storage.records import Record, encode_columns
from simstudy.storage.store import Store

STUDIES = 2000
LOSSES = {  # each of mean 1
    "squared normal errors": lambda rng, n: rng.chisquare(1, n),
    "lognormal, sigma 0.3": lambda rng, n: rng.lognormal(-0.045, 0.3, n),
    "lognormal, sigma 0.6": lambda rng, n: rng.lognormal(-0.18, 0.6, n),
    "lognormal, sigma 1": lambda rng, n: rng.lognormal(-0.5, 1, n),
}


def stop(plan, losses):
    """The count at which a run with these losses ends."""
    store, (cell,) = Store(), plan.cells
    values = {"units": [[NO_MEMBER, 0, len(losses)]], "names": ["test_error"]}
    store.remember([Record(cell.score_key, values, encode_columns({"test_error": losses}))])
    return ResultIndex(plan, store).round(cell).replicates


def coverage(plan, draw):
    found = []
    for seed in range(STUDIES):
        losses = draw(np.random.default_rng(seed), plan.precision.most)
        used = losses[: stop(plan, losses)]
        found.append((used.mean(), used.std(ddof=1) / np.sqrt(len(used)), len(used), used.min()))
    mean, error, count, least = np.array(found).T
    _, low, high = mean_interval(mean, error, count, least)
    return f"{np.mean((low <= 1) & (high >= 1)):.1%} ({np.median(count):.0f})"


if __name__ == "__main__":
    config = {"densities": "NBs", "dimensions": 2, "sample_sizes": 9, "methods": "KDE"}
    precisions = 0.2, 0.1, 0.05, 0.02
    studies = [load_study(config | {"replicates": {"precision": wanted}}) for wanted in precisions]
    plans = [make_plan(study) for study in studies]
    rows = [
        " | ".join([name, *(coverage(plan, draw) for plan in plans)])
        for name, draw in LOSSES.items()
    ]
    header = " | ".join(["losses", *(f"precision {wanted:.0%}" for wanted in precisions)])
    print_table(f"Coverage over {STUDIES} studies (median replicates)", header, rows)
