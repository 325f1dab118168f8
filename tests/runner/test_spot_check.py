"""An unknown change is caught by its effect, in a study that is checked whole and in a long one."""

import json
import re
import sqlite3
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from simstudy.config.resolve import load_study
from simstudy.execute import spot_sample
from simstudy.execute.tasks.fits import FitTask
from simstudy.plan.planner import make_plan

# Each reads a level in a way that Python's `open` event does not show, or shows only in part.
READERS = {
    "variable": "float(os.environ['LEVEL'])",
    "home": "float(Path('~/.cache/level').expanduser().read_text())",
    "flag": "1.0 if os.path.exists('flag') else 2.0",
    "listing": "len(os.listdir('listed'))",
    "child": "float(subprocess.getoutput('cat child.txt'))",
    "sourced": "float(subprocess.check_output(['sh', 'script.sh']))",
    "settings": "os.path.exists('set') or Path('set').write_text('1'), "
    "float(Path('set').read_text())",
    "sqlite3": "(db := sqlite3.connect('plain.db'))."
    "execute('create temp table u as select x from t'), "
    "db.execute('select x from u').fetchone()[0]",
    "wal": "sqlite3.connect('wal.db').execute('select x from t').fetchone()[0]",
    "h5py": "h5py.File('level.h5')['x'][()]",
    "pyarrow": "pandas.read_parquet('parts').x.sum()",
    "polars": "polars.scan_csv('csv/*.csv').collect()['x'].sum()",
    "duckdb": "duckdb.sql(\"select sum(x) from 'csv/*.csv'\").fetchall()[0][0]",
}
OPTIONAL = {"h5py": "h5py", "pyarrow": "pandas", "polars": "polars", "duckdb": "duckdb"}
READERS = {name: body for name, body in READERS.items() if name not in OPTIONAL or find_spec(name)}
READER = """
import os, sqlite3, subprocess, numpy as np, {library}
from pathlib import Path
class Own:
    def fit(self, x, y, rng):
        self.level = ({body},)[-1] + y.mean()
        return self
    def predict(self, x): return np.full(len(x), float(self.level))
"""


def set_levels(lab, monkeypatch, level, wal):
    monkeypatch.setenv("LEVEL", str(level))
    lab.write({"home/.cache/level": level, f"listed/{level}": "", "child.txt": level})
    lab.write({"script.sh": ". ./sourced.sh", "sourced.sh": f"echo {level}"})
    lab.write({f"csv/{level}.csv": "x\n1\n"})
    if level == 1:
        Path("flag").touch()
    else:
        Path("flag").unlink()
        lab.write({"set": level})
    script = f"drop table if exists t; create table t as select {level} as x"
    with closing(sqlite3.connect("plain.db")) as plain:
        plain.executescript(script)
    wal.executescript(script)  # it stays open, so this reaches the -wal file only
    if "h5py" in READERS:
        with __import__("h5py").File("level.h5", "w") as file:
            file["x"] = level
    if "pyarrow" in READERS:
        Path("parts").mkdir(exist_ok=True)
        __import__("pandas").DataFrame({"x": [1]}).to_parquet(f"parts/{level}.parquet")


@pytest.fixture(params=["quick", "long"])
def length(request, monkeypatch):
    """With next to no time for the check, a small study stands for a long one."""
    if request.param == "long":
        monkeypatch.setattr(spot_sample, "SECONDS", 1e-4)
    return request.param


def test_whatever_a_method_reads_unseen_a_rerun_equals_a_fresh_folder(lab, monkeypatch, length):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(Path.home() / ".cache"))
    monkeypatch.setenv("HOME", str(lab.path / "home"))
    for name, body in READERS.items():
        lab.write({f"by_{name}.py": READER.format(library=OPTIONAL.get(name, "sys"), body=body)})
    lab.write({"steady.py": READER.format(library="sys", body="7")})
    methods = [{"name": f"by_{name}.py:Own", "label": name} for name in READERS]
    methods += [{"name": "steady.py:Own", "label": "steady"}]
    with closing(sqlite3.connect("wal.db")) as wal:
        wal.execute("pragma journal_mode=wal")
        set_levels(lab, monkeypatch, 1, wal)
        lab.run(densities=None, regressions="linear", methods=methods, replicates=12)
        before = lab.table()
        set_levels(lab, monkeypatch, 2, wal)
        printed = lab.run()
        lab.assert_fresh()
    changed = (lab.table().test_error != before.test_error).groupby(before.method).all()
    assert set(changed.index[changed]) == set(READERS)
    assert f"12 stored in out, {12 * len(READERS)} to run" in printed
    checked, stored = map(int, re.search(r"Checked (\d+) of (\d+) stored fits", printed).groups())
    assert (checked == stored) == (length == "quick")


SHIFTED = """
import os, numpy as np
class Own:
    estimands = {"mean": 0.0}
    def sample(self, n, rng): return rng.normal(size=n) + float(os.environ.get("OF_TARGET", 0))
def mean(x): return x.mean() + float(os.environ.get("OF_METHOD", 0))
def median(x): return np.median(x)
def rarely(x): return float(x[0] > 3)
"""


def test_a_change_in_one_method_spares_the_others_and_one_in_the_target_none(lab, monkeypatch):
    monkeypatch.setattr(spot_sample, "SECONDS", 1e-4)
    lab.write({"own.py": SHIFTED})
    methods = ["own.py:mean", "own.py:median", "own.py:rarely"]
    lab.scenario(scenarios="own.py:Own", methods=methods, replicates=300, sample_sizes=[5, 10])
    lab.run()
    monkeypatch.setenv("OF_METHOD", "1")
    printed = lab.run()
    assert re.search(
        r"Fitting mean again: mean on Own, d=1, n=\d+, replicate \d+ has test_e", printed
    )
    assert "1,200 stored in out, 600 to run" in printed
    monkeypatch.setenv("OF_TARGET", "0.3")  # which shows in one of 400 fits of `rarely`
    assert "0 stored" in lab.run()
    lab.assert_fresh()


def test_stored_estimates_and_baselines_are_checked_before_they_are_used(lab, monkeypatch):
    source = "import os, toys\nclass Own(toys.Flat):\n"
    source += "    def __init__(self): super().__init__(2, float(os.environ['TILT']))"
    lab.write({"own.py": source})
    monkeypatch.setenv("TILT", "1")
    lab.run(densities="own.py:Own", methods="toys.py:Team")
    monkeypatch.setenv("TILT", "2")
    assert "is another estimate" in lab.run(
        densities="own.py:Own", methods="toys.py:Team", metrics="l1"
    )
    lab.assert_fresh()
    monkeypatch.setenv("TILT", "3")  # with no fit to check, the baselines must not stay either
    lab.run(densities="own.py:Own", methods="toys.py:Level")
    lab.assert_fresh()


UNSTEADY = """
import os, time, numpy as np
from scipy.stats import qmc
HALTON, BITS = qmc.Halton(1, seed=0), np.random.PCG64(1)
def halton(x): return HALTON.random(1).item()
def bits(x): return np.random.Generator(BITS).random()
def fresh(x): return np.random.default_rng().random()
class Result(dict): pass
def timed(x):
    result = Result(estimate=x.mean() + float(os.environ.get("SHIFT", 0)))
    result.diagnostics = {"clock": time.perf_counter()}
    return result
"""


def test_a_method_with_two_answers_is_named_and_kept_on_its_key_alone(lab, monkeypatch):
    lab.write({"own.py": UNSTEADY})
    names = ["bits", "fresh", "halton", "timed"]
    lab.scenario(methods=[*(f"own.py:{name}" for name in names), "draws.py:mean"], replicates=3)
    assert re.findall(r"(\w+) is not reproducible", lab.run()) == names
    found = json.loads(Path("out/study.json").read_text())["not_reproducible"]
    assert [entry["columns"] for entry in found] == [["estimate", "test_error"]] * 3 + [["clock"]]
    before = lab.bytes()
    assert "0 to run" in lab.run()
    assert lab.bytes() == before
    monkeypatch.setenv("SHIFT", "1")  # a clock among its diagnostics leaves the rest checked
    assert "Fitting timed again" in lab.run()
    lab.edit("own.py", "np.random.default_rng().random()", "0.5")
    assert "fresh is not" not in lab.run()


def test_a_method_that_was_not_found_out_at_first_is_at_the_next_run(lab, monkeypatch):
    lab.write({"own.py": UNSTEADY})
    lab.scenario(methods="own.py:fresh", replicates=3)
    with monkeypatch.context() as patch:
        patch.setattr("simstudy.execute.spot_check.SpotCheck.repeat_new_fits", lambda *_: None)
        lab.run()
    printed = lab.run()
    assert ("0 to run" in printed, "fresh is not reproducible" in printed) == (True, True)


def test_rows_from_another_processor_type_need_only_be_like_their_peers(lab, monkeypatch):
    lab.write({"own.py": SHIFTED, "site/sitecustomize.py": ELSEWHERE})
    lab.scenario(scenarios="own.py:Own", methods="own.py:mean", replicates=30)
    with monkeypatch.context() as patch:
        patch.syspath_prepend(lab.path / "site")
        lab.run()
    monkeypatch.setenv("OF_METHOD", "1e-12")
    assert "30 came from another processor type or other libraries, and agreed up to" in lab.run()
    monkeypatch.setenv("OF_METHOD", "1e9")
    assert "30 to run" in lab.run()


ELSEWHERE = "import simstudy.machine\nsimstudy.machine.processor = lambda: 'another'"


def test_the_sample_keeps_to_its_time_and_meets_every_group(lab):
    plan = make_plan(
        load_study(lab.config(methods=["toys.py:Level", "toys.py:Team"], sample_sizes=[1, 2, 3]))
    )
    for seed in range(50):
        rng = np.random.default_rng(seed)
        stored = [
            spot_sample.StoredFits(
                cell, FitTask, np.zeros((rng.integers(1, 10**5), 2)), 10 ** rng.uniform(-6, -1)
            )
            for cell in plan.cells
        ]
        total, seconds = sum(f.total_seconds for f in stored), spot_sample.time_allowed(stored)
        chosen = spot_sample.choose(stored, seconds, lambda fits: [fits.cell.sample_size], rng)
        spent = sum(fits.seconds * len(units) for fits, units in chosen.items())
        assert spent == pytest.approx(min(total, max(10, total / 100)), abs=0.6)
        assert {fits.cell.sample_size for fits in chosen} == {1, 2, 3}


def test_with_a_precision_the_rows_of_later_rounds_are_checked_too(lab, monkeypatch):
    """A new method puts the setting back to its first round."""
    lab.write({"own.py": SHIFTED + "def tail(x): return x[0] * (x[0] < float(os.environ['CUT']))"})
    keys = {"scenarios": "own.py:Own", "replicates": {"precision": 0.1, "least": 2}}
    monkeypatch.setenv("CUT", "9")
    lab.scenario(methods="own.py:tail", **keys)
    lab.run()
    monkeypatch.setenv("CUT", "2")
    lab.scenario(methods=["own.py:tail", "own.py:mean"], **keys)
    assert "Fitting tail again" in lab.run()
    lab.assert_fresh()


def test_a_run_in_a_broken_environment_loses_nothing(lab, monkeypatch):
    lab.write({"own.py": "import os\ndef own(x): return x[0] + float(os.environ['NEEDED'])"})
    lab.scenario(methods="own.py:own", replicates=5)
    monkeypatch.setenv("NEEDED", "1")
    lab.run()
    before = lab.bytes()
    monkeypatch.delenv("NEEDED")
    assert "now fails: KeyError" in lab.run(status=1)
    assert set(lab.table().status) == {"failed"}
    monkeypatch.setenv("NEEDED", "1")
    assert "5 stored in out, 0 to run" in lab.run()
    assert lab.bytes() == before


def test_a_changed_target_takes_its_whole_sweep_and_what_cannot_be_checked_along(lab, monkeypatch):
    monkeypatch.setattr(spot_sample, "SECONDS", 1e-4)
    swept = SHIFTED.replace(
        "    def sample", "    def __init__(self, k): self.k = k\n    def sample"
    )
    swept = swept.replace(
        'float(os.environ.get("OF_TARGET", 0))', "self.k * ('MOVED' in os.environ)"
    )
    lab.write({"own.py": swept + "def noisy(x): return x[0] + np.random.default_rng().random()"})
    scenarios = {"name": "own.py:Own", "vary": {"k": [0, 1]}}
    methods = ["own.py:mean", "own.py:median", "own.py:noisy"]
    lab.scenario(scenarios=scenarios, methods=methods, replicates=50)
    lab.run()
    monkeypatch.setenv("MOVED", "")
    assert "0 stored" in lab.run()


def test_state_in_a_worker_is_not_reproducible_and_an_edit_during_a_run_is_a_change(lab):
    cached = "import functools, numpy\ncritical = functools.cache(numpy.random.random)\n"
    lab.write({"own.py": cached + "def own(x): return critical()"})
    lab.scenario(methods="own.py:own", replicates=4)
    assert "own is not reproducible" in lab.run()
    edited = "import subprocess\ndef own(x):\n"
    edited += "    script = 'echo >> calls; test $(wc -l < calls) -gt 4'\n"
    lab.write({"own.py": edited + "    return float(subprocess.call(script, shell=True))"})
    assert "changed during the run" in lab.run(status=1)
    assert "reproducible" not in lab.run()
    assert set(lab.table().estimate) == {0}
