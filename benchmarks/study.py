"""Whole runs of the command, by the wall clock: start-up, workers, bookkeeping and scaling."""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd
import yaml

import simstudy
from benchmarks.timing import print_table, timed

BASE = {"densities": "NBs", "dimensions": 4, "sample_sizes": 1000, "methods": ["KDE", "SD", "FD"]}
SMOKE = yaml.safe_load((Path(__file__).parents[1] / "configs/smoke.yaml").read_text())


class Usage(NamedTuple):
    seconds: float
    mebibytes: float
    """The peak of the largest process."""

    def __str__(self):
        # A process's peak starts at its parent's size, which hides that of a very short run.
        if self.seconds < 1:
            return f"{self.seconds:.2g} |"
        return f"{self.seconds:.1f} | {self.mebibytes:.0f}"


def command(*arguments):
    start = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen([sys.executable, "-m", "simstudy", *map(str, arguments)], **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    unit = 2**20 if sys.platform == "darwin" else 2**10
    return Usage(time.perf_counter() - start, usage.ru_maxrss / unit)


def run(folder, config, *options):
    folder.with_suffix(".yaml").write_text(yaml.safe_dump(BASE | config))
    return command("run", folder.with_suffix(".yaml"), "--output", folder, *options)


def everyday(root):
    run(root / "warm", SMOKE)  # compiles
    wide = {"densities": ["BTm", "copula"], "dimensions": [4, 12], "sample_sizes": [200, 5000]}
    wide |= {"training": {"networks": 10}}
    one, two = (run(root / f"jobs{jobs}", wide, "--jobs", jobs, "--no-report") for jobs in (1, 2))
    largest = {"dimensions": [4, 12], "sample_sizes": 25_000, "training": {"networks": 2}}
    rows = [
        f"`simstudy --help` | {command('--help')}",
        f"configs/smoke.yaml, with its report | {run(root / 'smoke', SMOKE)}",
        f"NBs, d = 4, n = 1000: KDE and 50 + 50 networks, with the report | {run(root / 'a', {})}",
        f"the paper's largest settings, 2 + 2 networks | {run(root / 'largest', largest)}",
        f"168 fits, one job | {one}",
        f"the same, two jobs: {one.seconds / two.seconds:.2f} times as fast | {two}",
        f"the same, already stored | {run(root / 'jobs2', wide, '--no-report')}",
    ]
    print_table("Runs", "run | seconds | MiB", rows)


def tiny_fits(root):
    """The runner beside a bare loop that draws, fits and scores, and keeps nothing."""
    config = {"densities": "copula", "sample_sizes": 20, "replicates": 100_000, "test_size": 100}
    config |= {"methods": {"name": "KDE", "bandwidth": 0.5}}
    usage = run(root / "tiny", config, "--jobs", 1, "--no-report")
    density, method = simstudy.density("copula", 4), simstudy.estimator("KDE", bandwidth=0.5)

    def bare(seed):
        rng = np.random.default_rng(seed)
        test = density.sample(100, rng)
        errors = (method.fit(density.sample(20, rng), rng).pdf(test) - density.pdf(test)) ** 2
        return errors.mean(), errors.std()

    bare(0)
    loop = 10 * timed(lambda: [bare(seed) for seed in range(10_000)])[0]
    rows = [
        f"a bare loop | {loop:.1f} |",
        f"`simstudy run`, one job: {usage.seconds / loop:.2f} times the loop | {usage}",
        f"the same, already stored | {run(root / 'tiny', config, '--no-report')}",
    ]
    print_table("100,000 fits of KDE to 20 points", "run | seconds | MiB", rows)


def scaling(root):
    rows = []
    short = {"methods": ["KDE", "FD"], "training": {"networks": 1, "epochs": 2}, "dimensions": 12}
    for n, points in (25_000, 10**5), (250_000, 10**5), (1000, 10**6), (1000, 10**7):
        folder = root / f"{n}-{points}"
        config = short | {"sample_sizes": n, "test_size": points}
        usage = run(folder, config, "--jobs", 1, "--no-report")
        times = pd.read_csv(folder / "timings.csv").set_index("method")
        parts = times.fit_seconds["FD"], times.score_seconds["KDE"]
        rows.append(f"{n} | {points} | {parts[0]:.2f} | {parts[1]:.2f} | {usage}")
    title = "Ten times the sample, or the test points (NBs, d = 12, one network for 3 epochs)"
    print_table(title, "n | test points | FD's fit | KDE's score | seconds | MiB", rows)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        for part in everyday, tiny_fits, scaling:
            if part.__name__ in sys.argv or len(sys.argv) == 1:
                part(Path(scratch))
