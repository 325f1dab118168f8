"""Whole float32 trainings by the two engines, from independent streams, compared in distribution.

Training is chaotic, so two runs that differ in rounding end far apart: only their laws can agree.
"""

from scipy.stats import ks_2samp

import simstudy
from benchmarks.timing import print_table

KERAS_NETWORKS = {200: 40, 1000: 24}
NUMBA_NETWORKS = 1000


def networks(n, engine, count):
    training = {"engine": engine, "networks": count}
    config = {"densities": "NBs", "dimensions": 4, "sample_sizes": n, "methods": "FD"}
    return simstudy.run(config | {"training": training, "test_size": 10**5}, quiet=True)


def main():
    rows = []
    for n, count in KERAS_NETWORKS.items():
        keras = networks(n, "keras", count)
        # Networks of the same number would share their initial weights and batch order.
        numba = networks(n, "numba", count + NUMBA_NETWORKS).iloc[count:]
        for column in "test_error", "train_error", "penalty":
            pair = [table[column].astype(float) for table in (keras, numba)]
            quartiles = [", ".join(f"{q:.3g}" for q in v.quantile([0.25, 0.5, 0.75])) for v in pair]
            p = ks_2samp(*pair).pvalue
            rows.append(f"{n} | {count} | {column} | {' | '.join(quartiles)} | {p:.2f}")
    header = "n | Keras networks | column | Keras quartiles | numba quartiles | p"
    title = f"FD on NBs, d = 4, against {NUMBA_NETWORKS} numba networks (Kolmogorov-Smirnov)"
    print_table(title, header, rows)


if __name__ == "__main__":
    main()
