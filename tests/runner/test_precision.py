"""Replicates by sample size, and to a stated precision."""

import json
import os
import signal
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from simstudy.config.schema import Precision

STUDY = {
    "densities": None,
    "dimensions": None,
    "test_size": None,
    "scenarios": {"name": "draws.py:Shifted", "vary": {"sd": [0.1, 2.0]}},
    "methods": ["draws.py:mean", {"name": "draws.py:mean", "label": "Twin"}],
}


def study(precision, **more):
    return STUDY | {"replicates": {"precision": precision, **more}}


def test_counts_may_differ_by_sample_size_and_give_the_rows_of_the_whole(lab):
    lab.run(output="whole", sample_sizes=[10, 20], replicates=5)
    lab.run(sample_sizes=[10, 20], replicates={10: 5, 20: 2})
    whole = lab.table("whole").query("sample_size == 10 or replicate < 2")
    assert list(lab.table().test_error) == list(whole.test_error)
    assert list(lab.table(name="summary").replicates) == [5, 2]


def test_each_setting_stops_at_the_first_round_that_is_precise_enough(lab):
    assert "5.0% in 2 of 2 settings" in lab.run(**study(0.05))
    rounds, counts = Precision(precision=0.05).rounds(), []
    for _, rows in lab.table().query("method == 'mean'").groupby("target"):
        losses = rows.test_error.to_numpy()
        reached = [stats.sem(losses[:n]) / losses[:n].mean() for n in rounds if n <= len(losses)]
        reached *= 1 + 5 / np.array(rounds[: len(reached)])
        assert min(reached[:-1], default=1) > 0.05 >= reached[-1]
        counts.append(len(losses))
    assert counts[0] == 10 < 100 < counts[1] == rounds[len(reached) - 1]
    assert json.loads(Path("out/study.json").read_text())["imprecise"] == []


def test_jobs_a_kill_and_a_tighter_precision_give_the_same_rows_with_no_fit_twice(lab, unchecked):
    lab.run(output="whole", **study(0.08))
    fitted = sorted(lab.log())
    lab.forget()
    lab.run(output="grown", jobs=2, **study(0.15))
    lab.config(**study(0.08))
    preview = lab.run("--dry-run", output="grown")
    lab.run(output="grown", jobs=2)
    assert sorted(lab.log()) == fitted
    assert "So far: precision" in preview
    assert "of CPU" in preview

    lab.forget()
    arguments = "run", "study.yaml", "-o", "out", "--no-report", "-j", 1
    process = lab.start(*arguments, env=os.environ | {"TOY_PAUSE": "0.02"})
    lab.wait_for(lambda: len(lab.log()) > 35)
    process.send_signal(signal.SIGKILL)
    process.wait()
    lab.run()
    assert lab.bytes() == lab.bytes("grown") == lab.bytes("whole")


def test_a_setting_that_stops_at_the_most_is_named(lab):
    lab.run(**study(0.05, most=30))
    (setting,) = json.loads(Path("out/study.json").read_text())["imprecise"]
    losses = lab.table().query("method == 'mean' and target == 'Shifted(sd=2.0)'").test_error
    assert (setting["target"], setting["replicates"]) == ("Shifted(sd=2.0)", 30)
    assert setting["precision"] == pytest.approx(stats.sem(losses) / np.mean(losses))
    assert "precision" in lab.cli("report", "out")


def test_failures_and_combinations_do_not_hold_the_rounds_up(lab):
    methods = [{"name": "toys.py:Level", "fault": "raise"}]
    methods += [{"name": "toys.py:Team", "average": True, "fault": "raise", "epochs": 3}]
    lab.run(methods=methods, replicates={"precision": 0.2, "least": 3, "most": 99}, status=1)
    before, answers = lab.bytes(), lab.table().query("selected").test_error
    assert stats.sem(answers) / answers.mean() <= 0.2
    lab.run(status=1)
    assert lab.bytes() == before


def test_shards_are_refused_before_any_work(lab):
    assert "fixed number of replicates" in lab.run("--shard", "1/2", **study(0.1), status=2)
    assert not Path("out").exists()


def test_the_failures_of_earlier_code_are_gone_in_all_rounds(lab):
    lab.write({"own.py": "def own(x):\n    assert x[0] < 2.3\n    return x[0]"})
    lab.scenario(methods="own.py:own", replicates={"precision": 0.15})
    lab.run(status=1)
    lab.edit("own.py", "assert x[0] < 2.3", "")
    lab.run()
    lab.assert_fresh()
