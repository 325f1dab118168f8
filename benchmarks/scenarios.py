"""What a study of tiny fits costs: a mean and its standard error, from 20 normal values.

Without arguments, 50,000 fits by simstudy, SimDesign (if `Rscript` has it) and a bare loop.
With a number of fits, such as 1e7, simstudy alone at each power of ten from 10^5 up to that.

Times are the CPU time of a whole command with its child processes.
"""

import math
import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.timing import print_table

FITS, FEW, REPEATS = 50_000, 10, 3

CODE = """
class Normal:
    estimands = {"mean": 0.0}

    def sample(self, n, rng):
        return rng.normal(0, 1, n)

def wald(data, rng):
    return {"estimate": data.mean(), "se": data.std(ddof=1) / len(data) ** 0.5}
"""
CONFIG = """
scenarios: ["tiny.py:Normal"]
sample_sizes: [20]
methods: ["tiny.py:wald"]
"""
LOOP = """
import sys, numpy as np
scenario, rng = Normal(), np.random.default_rng(0)
results = [wald(scenario.sample(20, rng), rng) for _ in range(int(sys.argv[1]))]
"""
SIMDESIGN = """
library(SimDesign)
runSimulation(
  createDesign(n = 20), replications = as.integer(commandArgs(TRUE)),
  generate = function(condition, fixed_objects) rnorm(condition$n),
  analyse = function(condition, dat, fixed_objects)
    c(estimate = mean(dat), se = sd(dat) / sqrt(length(dat))),
  summarise = function(condition, results, fixed_objects) {
    half <- qnorm(0.975) * results$se
    c(bias = bias(results$estimate, 0), rmse = RMSE(results$estimate, 0),
      coverage = ECR(cbind(results$estimate - half, results$estimate + half), 0))
  },
  seed = 1, verbose = FALSE, progress = FALSE)
"""


class Usage(NamedTuple):
    seconds: float
    mebibytes: float
    """The peak of the largest process."""


def measure(root, *command):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(list(map(str, command)), cwd=root, **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    unit = 2**20 if sys.platform == "darwin" else 2**10
    return Usage(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / unit)


def simstudy(root, *arguments):
    return measure(root, sys.executable, "-m", "simstudy", *arguments)


def run(root, fits, *, fresh=True):
    if fresh:
        shutil.rmtree(root / "out", ignore_errors=True)
    options = ["--set", f"replicates={fits}", "--output", "out", "--jobs", 1, "--no-report"]
    return simstudy(root, "run", "tiny.yaml", *options)


def has_simdesign():
    check = ["Rscript", "-e", "library(SimDesign)"]
    return shutil.which("Rscript") and not subprocess.run(check, capture_output=True).returncode


def peers(root):
    runners = {
        "a bare loop, which writes nothing": lambda n: measure(root, sys.executable, "loop.py", n),
        "`simstudy run`, with its store and tables": lambda n: run(root, n),
    }
    if has_simdesign():
        runners["SimDesign"] = lambda n: measure(root, "Rscript", "tiny.R", n)
    costs = {}
    for name, runner in runners.items():
        start, whole = (min(runner(n).seconds for _ in range(REPEATS)) for n in (FEW, FITS))
        costs[name] = 1e6 * whole / FITS, 1e6 * (whole - start) / (FITS - FEW)
    rows = [f"{name} | {whole:.1f} | {net:.1f}" for name, (whole, net) in costs.items()]
    if "SimDesign" in costs:
        _, ours, theirs = costs.values()
        ratios = (f"{a / b:.2f}" for a, b in zip(ours, theirs, strict=True))
        rows.append(" | ".join(["simstudy over SimDesign", *ratios]))
    title = f"CPU microseconds for each of {FITS:,} fits; the least of {REPEATS} runs"
    print_table(title, f"runner | with start-up | less a run of {FEW} fits", rows)


def scaling(root, most):
    rows = []
    for power in range(5, round(math.log10(most)) + 1):
        fits = 10**power
        steps = [run(root, fits), run(root, fits, fresh=False)]
        steps += [simstudy(root, command, "out") for command in ("status", "report")]
        cells = [f"{1e6 * steps[0].seconds / fits:.1f}", *(f"{s.seconds:.1f}" for s in steps[1:])]
        rows.append(" | ".join([f"{fits:,}", *cells, f"{max(s.mebibytes for s in steps):.0f}"]))
    header = "fits | run, microseconds a fit | rerun, s | `status`, s | `report`, s | peak MiB"
    print_table("CPU time with start-up, and the memory of the largest process", header, rows)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        root = Path(scratch)
        files = {"tiny.py": CODE, "tiny.yaml": CONFIG, "loop.py": CODE + LOOP, "tiny.R": SIMDESIGN}
        for name, content in files.items():
            (root / name).write_text(content)
        if len(sys.argv) > 1:
            scaling(root, float(sys.argv[1]))
        else:
            peers(root)
