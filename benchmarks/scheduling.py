"""How well a run keeps many workers busy, and how well it knows the time that is left."""

import heapq
import re
import resource
import subprocess
import sys
import time
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import yaml

import simstudy
from benchmarks.timing import print_table
from simstudy.columns import FIT, read_table
from simstudy.config.resolve import load_study
from simstudy.execute.messages import TaskOutput
from simstudy.execute.pool import LocalPool
from simstudy.execute.progress import time_left
from simstudy.execute.scheduler import Scheduler
from simstudy.plan.model import NO_MEMBER
from simstudy.plan.planner import make_plan
from simstudy.storage.index import ResultIndex
from simstudy.storage.records import Record, runs_of
from simstudy.storage.store import Store

ROOT = Path(__file__).parents[1]
WORKERS = 64
SLEEPER = """
import os, time

class Point:
    estimands = {"zero": 0.0}
    def sample(self, n, rng):
        return n

class Sleep:
    def fit(self, n, rng):
        start = time.time()
        time.sleep(n / 1000)
        self.diagnostics = {"start": start, "end": time.time(), "worker": os.getpid()}
        return Result(self.diagnostics)

class Result(dict):
    def __init__(self, diagnostics):
        super().__init__(estimate=0.0)
        self.diagnostics = diagnostics
"""


def sleepers(root, sizes, replicates):
    (root / "sleeper.py").write_text(SLEEPER)
    config = {"scenarios": "sleeper.py:Point", "methods": "sleeper.py:Sleep"}
    (root / "sleep.yaml").write_text(
        yaml.safe_dump(config | {"sample_sizes": sizes, "replicates": replicates})
    )
    return root / "sleep.yaml"


def busy(config, output, **place):
    """The share of worker time in fits, from when the last worker begins to the last fit's end."""
    before = resource.getrusage(resource.RUSAGE_SELF)
    rows = simstudy.run(config, output, report=False, quiet=True, **place)
    after = resource.getrusage(resource.RUSAGE_SELF)
    driver = (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime) / len(rows)
    firsts = rows.groupby("worker").start.min()
    start, end = firsts.max(), rows.end.max()
    used = (rows.end - rows.start.clip(lower=start)).clip(lower=0).sum() / WORKERS / (end - start)
    ramp = start - firsts.min()
    return f"{len(firsts)} | {ramp:.0f} | {used:.1%} | {driver * 1e6:.0f} | {0.02 / driver:,.0f}"


def many_workers(root):
    from distributed import LocalCluster

    config = sleepers(root, 20, 100_000)
    rows = [f"local | {busy(config, root / 'local', jobs=WORKERS)}"]
    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard": False},
    }
    with LocalCluster(n_workers=4, threads_per_worker=WORKERS // 4, **options) as cluster:
        rows.append(f"dask | {busy(config, root / 'dask', scheduler=cluster.scheduler_address)}")
    header = "where | workers | seconds until all have started | time used | "
    header += "driver's CPU, µs a fit | workers that it could feed"
    print_table(f"100,000 fits that sleep for 20 ms, on {WORKERS} workers", header, rows)


def simulate(workers):
    """Hand the paper's study out as a run does, with each fit's recorded time and no work.

    Gives the end over the ideal, and the predicted over the true time left from a tenth on.
    """
    plan = make_plan(load_study(ROOT / "configs/paper.yaml"))
    timings = read_table(ROOT / "results/paper/timings.csv").fillna({"network": NO_MEMBER})
    seconds = (timings.fit_seconds + timings.score_seconds).set_axis(timings.set_index(FIT).index)
    seconds = seconds.to_dict()
    pool = LocalPool(workers)
    scheduler = Scheduler(ResultIndex(plan, Store()))
    events, waiting, order, forecasts = [], [], count(), []
    now, idle, tasks = 0.0, workers, 0
    while scheduler.items:
        while tasks < pool.slots and (work := scheduler.take(pool.slots, pool.task_seconds)):
            waiting.append(work)
            tasks += 1
        while idle and waiting:
            (item, task), idle, end = waiting.pop(0), idle - 1, now
            for number, unit in enumerate(task.units.tolist(), 1):
                took = item.cost
                if item.cell:
                    *setting, method = plan.labels(item.cell).values()
                    took = seconds[*setting, unit[0], method, unit[1]]
                end += took
                last = number == len(task.units)
                heapq.heappush(events, (end, next(order), item, task, unit, took, last))
        now, _, item, task, unit, took, last = heapq.heappop(events)
        record = Record(task.key, {"units": runs_of([unit])})
        scheduler.measure(item, task, TaskOutput([record], took))
        scheduler.early_stop.observe(item, record)
        scheduler.close(item, record)
        idle, tasks = idle + last, tasks - last
        forecasts.append((now, time_left(scheduler, workers)[0]))
    ideal = max(sum(seconds.values()) / workers, *seconds.values())
    ratios = [left / (now - at) for at, left in forecasts if 0.1 <= at / now <= 0.9]
    span = f"{min(ratios):.2f} to {max(ratios):.2f}"
    return f"{workers} | {ideal:.0f} | {now:.0f} | {now / ideal:.3f} | {span}"


def forecasts(root):
    """A method that states no cost, and takes 1 to 200 ms by the sample size."""
    config = sleepers(root, [1, 5, 40, 200], 500)
    command = [sys.executable, "-m", "simstudy", "run", config, "-o", root / "eta", "--no-report"]
    process = subprocess.Popen([*command, "-j", "2"], stderr=subprocess.PIPE, text=True)
    start, said = time.monotonic(), []
    for line in process.stderr:
        if found := re.search(r"([\d.]+) (s|min) left", line):
            said.append((time.monotonic() - start, float(found[1]) * {"s": 1, "min": 60}[found[2]]))
    total = time.monotonic() - start
    at, left = np.array([pair for pair in said if 0.1 <= pair[0] / total <= 0.9]).T
    ratios = left / (total - at)
    return f"2, fits of unknown cost | | {total:.0f} | | {ratios.min():.2f} to {ratios.max():.2f}"


if __name__ == "__main__":
    parts = sys.argv[1:] or ["simulated", "forecasts", "workers"]
    with TemporaryDirectory() as scratch:
        if "simulated" in parts:
            header = "workers | ideal, s | end, s | ratio | time left, said over true"
            rows = [*map(simulate, (2, 16, WORKERS))]
            rows += [forecasts(Path(scratch))] if "forecasts" in parts else []
            print_table(
                "The paper's recorded timings on simulated workers, and a real run", header, rows
            )
        if "workers" in parts:
            many_workers(Path(scratch))
