"""The times that a run records and foretells, on a clock that only the tests move."""

from types import SimpleNamespace

import numpy as np
import pytest

from simstudy import scoring
from simstudy.config.resolve import load_study
from simstudy.densities.kind import DensityTarget
from simstudy.execute import fitter, outbox, progress
from simstudy.execute.cache import WorkerCache
from simstudy.execute.scheduler import Scheduler
from simstudy.execute.tasks.fits import FitTask
from simstudy.plan.planner import make_plan
from simstudy.storage.index import ResultIndex
from simstudy.storage.records import decode_columns
from simstudy.storage.store import Store


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    readers = [(scoring, "process_time"), (fitter, "cpu_seconds")]
    for module, name in [*readers, (outbox, "monotonic"), (progress, "monotonic")]:
        monkeypatch.setattr(module, name, lambda: clock.now)
    return clock


def index_of(lab, **keys):
    return ResultIndex(make_plan(load_study(lab.config(**keys))), Store())


def costing(seconds, clock, function):
    def slow(*arguments):
        clock.now += seconds
        return function(*arguments)

    return slow


@pytest.mark.parametrize(("members", "share"), [([-1], 1), ([3], 0.1), (range(10), 1)])
def test_test_points_count_towards_no_fit_and_towards_the_pace_in_proportion(
    lab, clock, monkeypatch, members, share
):
    for name, seconds in ("test_points", 100), ("evaluate", 1):
        slow = costing(seconds, clock, getattr(DensityTarget, name))
        monkeypatch.setattr(DensityTarget, name, slow)
    team = {"name": "toys.py:Team", "networks": 10}
    index = index_of(lab, methods=["toys.py:Level" if -1 in members else team])
    task = FitTask.of(index, index.plan.cells[0], np.array([[0, m] for m in members]))
    sent = []
    task.run(WorkerCache(), box := outbox.Outbox(task, sent.append, cold=False))
    box.flush()

    blocks = [record.payload for news in sent for record in news.records if record.key == task.key]
    scores = np.concatenate([decode_columns(block)["score_seconds"] for block in blocks])
    assert scores.tolist() == [1] * len(members)
    assert sum(news.seconds for news in sent) == pytest.approx(len(members) + 100 * share)


def test_a_tiny_study_states_no_time_left_before_its_first_fit(lab, clock, capsys):
    scheduler, shown = Scheduler(index_of(lab, replicates=2)), progress.Progress()
    for fits_left, outlook in (2, "so far, starting\n"), (1, " s left\n"):
        clock.now += 10
        scheduler.fits_left = fits_left
        shown.update(scheduler, 1)
        assert capsys.readouterr().err.endswith(outlook)
