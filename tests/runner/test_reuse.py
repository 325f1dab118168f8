"""A known change fits again: a rerun gives what a fresh folder gives, and fits no more."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import simstudy
from simstudy.storage.folder import Folder

METHOD = """
import toys
class Mine:
    def fit(self, x, rng):
        toys.log("fit", "Mine")
        self.level = level()
        return self
    def pdf(self, x): return x[:, 0] * 0 + self.level
"""
READER = METHOD + "def level(): return float(open('data.txt').read())"
TEAM = {"name": "toys.py:Team", "networks": 3, "average": True}

TREE = {
    "mine.py": METHOD
    + """
import functools, importlib, os, runpy, sys, numpy, registry
sys.path.append(os.path.abspath("lib"))
import a
@registry.register
def registered(): return 0 + {}
@functools.cache
def table(): return numpy.loadtxt(os.path.dirname(__file__) + "/data/table.txt")
def level():
    import late
    named = importlib.import_module("pack." + "named").LEVEL
    script = runpy.run_path("script.py")["LEVEL"]
    return registry.FOUND[0]() + a.LEVEL + late.LEVEL + named + table() + script
""",
    "registry.py": "FOUND = []\ndef register(f): FOUND.append(lambda: f() + {})",
    "lib/a/__init__.py": "from .deep import LEVEL\nLEVEL += {}",
    "lib/a/deep.py": "LEVEL = {}",
    "late.py": "LEVEL = {}",
    "pack/named.py": "LEVEL = {}",
    "script.py": "LEVEL = {}",
    "data/table.txt": "{}",
}


def test_each_file_that_a_method_loads_or_reads_fits_it_again_and_no_other(lab, unchecked):
    lab.write({name: text.format(0) for name, text in TREE.items()})
    lab.write({"other.py": "import toys, late\nclass Other(toys.Level): pass"})
    lab.run(methods=["other.py:Other", "mine.py:Mine", "toys.py:Level"])
    for count, name in enumerate(TREE, 1):
        stat = Path(name).stat()
        lab.write({name: TREE[name].format(1)})
        os.utime(name, ns=(stat.st_atime_ns, stat.st_mtime_ns))  # as stale bytecode would match
        who = "Other, Mine" if name == "late.py" else "Mine"
        assert f"Fitting {who} again: {name} changed.\nIf that" in lab.run()
        assert lab.table().query("method == 'Mine'").test_error.item() == (count - 1) ** 2


def test_comments_and_layout_are_free_and_so_is_going_back(lab):
    lab.write(
        {"mine.py": METHOD + "import helper\ndef level(): return helper.X", "helper.py": "X=2"}
    )
    lab.run(methods="mine.py:Mine")
    first = lab.bytes()
    lab.write({"helper.py": "# the level\r\n\r\nX = (\r\n  2\r\n)"})
    lab.edit("mine.py", "class Mine:", "\n# mine\nclass Mine:  # it is")
    assert "1 stored in out, 0 to run" in lab.run()
    lab.write({"helper.py": "X = 3"})
    stored = lab.snapshot("out")
    assert "helper.py changed.\nIf that does not affect the results, stop" in lab.run("--dry-run")
    assert lab.snapshot("out") == stored
    lab.run()
    lab.write({"helper.py": "X = 2"})
    assert "0 to run" in lab.run()
    assert lab.bytes() == first


STORED = """
import toys
class Stored(toys.Team):
    def fit_members(self, sample, rngs):
        self.epochs = float(open("data.txt").read())
        return super().fit_members(sample, rngs)
"""


def test_an_edit_to_a_metric_scores_again_and_scores_keep_what_their_fits_used(lab, unchecked):
    lab.write({"stored.py": STORED, "data.txt": 1, "loss.py": "def mine(e, t, rng): return 1"})
    lab.run(methods="stored.py:Stored", metrics="loss.py:mine")
    lab.edit("loss.py", "1", "2")
    lab.forget()
    lab.run()
    assert (set(lab.table().mine), lab.log()) == ({2}, [])
    lab.write({"data.txt": 2})
    assert "4 to run" in lab.run("--dry-run")


def test_declared_inputs_are_files_folders_globs_and_variables(lab, monkeypatch):
    files = {"a.bin": 1, "folder/deep/b": 1, "parts/c.parquet": 1, "home/d": 1, "all.txt": 1}
    lab.write({f"project/{name}": text for name, text in files.items()})
    shutil.copy("toys.py", "project")
    monkeypatch.setenv("PLACE", str(lab.path / "project/home"))
    monkeypatch.setenv("SHIFT", "1")
    inputs = {"File": "a.bin", "Folder": "folder", "Glob": "parts/*.parquet", "Variable": "$SHIFT"}
    inputs |= {"Path": "$PLACE/d", "Flag": "flag"}
    methods = [
        {"name": "toys.py:Level", "label": label, "shift": shift, "inputs": pattern}
        for shift, (label, pattern) in enumerate(inputs.items())
    ]
    lab.config("project/study.yaml", methods=methods, inputs=["all.txt"])
    command = "run", "project/study.yaml", "-o", "out", "--no-report", "-j", 1
    assert "Note: the input flag matches no file" in lab.cli(*command)
    lab.write({"project/parts/notes.txt": 1})
    assert "0 to run" in lab.cli(*command, "--dry-run")
    changes = ["a.bin", "folder/deep/new", "parts/new.parquet", None, "home/d", "flag"]
    for count, (label, name) in enumerate(zip(inputs, changes, strict=True), 1):
        lab.write({f"project/{name}": 2}) if name else monkeypatch.setenv("SHIFT", "2")
        printed = lab.cli(*command, "--dry-run")
        assert f"Fitting {label} again: {inputs[label]} changed" in printed
        assert f"{count} to run" in printed
    lab.cli(*command)
    lab.write({"project/all.txt": 2})
    assert "0 stored" in lab.cli(*command, "--dry-run")


SCRATCH = {
    "rewritten": "open(p := f'{os.getpid() % 1}.tmp', 'w').write(str(x[0, 0])); open(p).read()",
    "temporary": "d = tempfile.mkdtemp(); os.system(f'echo 1 >{d}/x'); open(f'{d}/x').read()\n"
    "        shutil.rmtree(d)",
    "counter": "n = int(open('count').read()); open('count', 'w').write(str(n + 1))",
    "hdf5": "import h5py; h5py.File('scratch.h5', 'w').close()",
    "replaced": "open('state').read(); open('new', 'w').write(str(x[0, 0]))\n"
    "        os.replace('new', 'state')",
    "cache": "os.path.exists('cache') or np.savetxt('cache', [1]); np.loadtxt('cache')",
}


def test_what_fits_write_for_themselves_neither_stops_a_run_nor_is_a_change(lab):
    lab.write({"count": 0, "state": 0})
    for name, body in SCRATCH.items():
        head = "import os, shutil, tempfile, toys, numpy as np\nclass Own(toys.Level):\n"
        fit = f"    def fit(self, x, rng):\n        {body}\n        return super().fit(x, rng)"
        lab.write({f"{name}_user.py": head + fit})
    lab.run(methods=[{"name": f"{n}_user.py:Own", "label": n} for n in SCRATCH], replicates=3)
    assert "18 stored in out, 0 to run" in lab.run()


@pytest.mark.parametrize("inputs", [None, "data.txt"])
def test_data_that_change_during_a_run_stop_it(lab, inputs):
    # The C library does the editing, as another program would: unseen by Python.
    editor = "import ctypes; ctypes.CDLL(None).rename(b'new.txt', b'data.txt')"
    source = READER.replace("return self\n", f"exec({editor!r})\n        return self\n")
    if inputs:
        source += (
            "\nimport subprocess\ndef level(): return int(subprocess.getoutput('cat data.txt'))"
        )
    lab.write({"mine.py": source, "data.txt": 3, "new.txt": 40})
    printed = lab.run(methods="mine.py:Mine", replicates=2, inputs=inputs, status=1)
    assert "data.txt changed during the run" in printed
    assert not Path("out/errors.csv").exists()
    lab.run()
    assert set(lab.table().test_error) == {39**2}


def test_folders_show_the_last_run_and_may_move_but_never_mix(lab, monkeypatch):
    lab.write({"mine.py": READER, "data.txt": 3})
    lab.config(methods="mine.py:Mine", replicates=2)
    lab.run("--shard", "1/2", output="one")
    lab.write({"data.txt": 4})
    assert "1 of 2 fits done" in lab.cli("status", "one")
    lab.run("--shard", "2/2", output="two")
    merge = ["merge", "all", "one", "two", "--no-report"]
    assert "different versions of data.txt" in lab.cli(*merge, status=2)
    with Folder(Path("one"), print).visit():  # as if its shard were still running
        lab.run("--shard", "2/2", output="one")
        assert "different versions of data.txt" in lab.cli("report", "one", status=1)
        lab.edit("mine.py", "float(", "0 + float(")
        assert "began before mine.py changed" in lab.run("--shard", "2/2", output="one", status=2)
        lab.edit("mine.py", "0 + float(", "float(")
    lab.run("--shard", "1/2", output="one")
    lab.cli(*merge)
    assert list(lab.table("all").test_error) == [9, 9]
    assert str(lab.path) not in Path("all/study.json").read_text()

    monkeypatch.chdir(shutil.copytree(lab.path, lab.path.with_name(f"{lab.path.name}-moved")))
    (lab.path / "data.txt").unlink()
    assert "0 to run" in lab.run("--dry-run", output="all")


USER = METHOD + "def level():\n    import levels\n    return levels.LEVEL"


def test_an_upgrade_fits_again_and_each_row_has_its_versions(lab, unchecked, monkeypatch):
    lab.write({"mine.py": USER})
    lab.install("site", "1.0", "LEVEL = 3")
    monkeypatch.syspath_prepend(lab.path / "site")
    lab.run(methods="mine.py:Mine", replicates=2)
    lab.install("site", "2.0", "LEVEL = 11.25")
    assert "Fitting Mine again: levels 1.0 is now 2.0" in lab.run()
    assert set(lab.table().test_error) == {10.25**2}
    [name] = set(lab.table(name="timings").versions)
    assert json.loads(Path("out/study.json").read_text())["environments"][name]["levels"] == "2.0"


def test_a_worker_with_another_library_is_recorded_truly_and_its_work_done_again(lab, monkeypatch):
    lab.write({"mine.py": USER})
    lab.install("here", "1.0", "LEVEL = 3")
    lab.install("there", "2.0", "LEVEL = 4")
    monkeypatch.syspath_prepend(lab.path / "here")
    start = subprocess.Popen

    def elsewhere(command, env=None, **options):
        env = env and env | {"PYTHONPATH": f"there:{env['PYTHONPATH']}"}
        return start(command, env=env, **options)

    with monkeypatch.context() as patch:
        patch.setattr(subprocess, "Popen", elsewhere)
        assert "a worker has levels 2.0" in lab.run(methods="mine.py:Mine")
    assert '"levels": "2.0' in Path("out/study.json").read_text()
    assert "1 of 1 fit done" in lab.cli("status", "out")
    lab.run()
    assert lab.table().test_error[0] == 4


def test_a_module_of_one_s_own_counts_though_a_library_imported_it(lab, monkeypatch):
    lab.install("site", "1.0", "from far import LEVEL")
    lab.write({"mine.py": USER, "far/far.py": "LEVEL = 3"})
    for folder in ("site", "far"):
        monkeypatch.syspath_prepend(lab.path / folder)
    lab.run(methods="mine.py:Mine")
    lab.write({"far/far.py": "LEVEL = 40"})
    assert "far/far.py changed" in lab.run("--dry-run")


def test_an_edit_to_simstudy_is_a_known_change(lab, repository):
    lab.scenario(methods="draws.py:mean")
    lab.run()
    shutil.copytree(repository / "simstudy", "clone/simstudy", copy_function=shutil.copy2)
    lab.edit("clone/simstudy/scenarios/scorer.py", "error * error", "abs(error)")
    environment = os.environ | {"PYTHONPATH": str(lab.path / "clone")}
    command = [sys.executable, "-m", "simstudy", "run", "study.yaml", "-o", "out", "--dry-run"]
    printed = subprocess.check_output(command, env=environment, text=True)
    assert "Fitting mean again: simstudy" in printed


def test_a_class_from_a_notebook_has_its_data_noted_and_its_generator_seeded(lab, unchecked):
    rng = random.Random(0)

    class Local:
        def fit(self, x, _):
            self.level, self.diagnostics = float(Path("data.txt").read_text()), {"u": rng.random()}
            return self

        def pdf(self, x):
            return x[:, 0] * 0 + self.level

    config = {"densities": "toys.py:Flat", "dimensions": 1, "sample_sizes": 5, "test_size": 9}
    for level, replicates in (3, 1), (3, 2), (4, 2):
        lab.write({"data.txt": level})
        keys = {"methods": Local, "replicates": replicates}
        errors = simstudy.run(config | keys, "out", jobs=1, report=False)
        assert (set(errors.test_error), errors.u.nunique()) == ({(level - 1) ** 2}, replicates)


def test_a_rerun_with_nothing_to_do_writes_no_table(lab):
    lab.run(replicates=2)
    written = {path: path.stat().st_ino for path in Path("out").glob("*.csv")}
    lab.run()
    assert {path: path.stat().st_ino for path in written} == written


PROJECT = {
    "target.py": "import os, subprocess, helper\nclass Own:\n    estimands = {'mean': 0.0}\n"
    "    def sample(self, n, rng):\n"
    "        return rng.normal(size=n) + helper.SHIFT + float(os.environ['OF_TARGET']) + {}",
    "helper.py": "SHIFT = {}",
    "first.py": "import os, toys\ndef first(x):\n    toys.log('fit'); toys.pause()\n"
    "    return x.mean() + float(open('data.txt').read()) + float(os.environ['OF_METHOD']) + {}",
    "second.py": "import helper\ndef second(x, rng): return rng.random() * helper.SHIFT + {}",
    "data.txt": "{}",
}


@pytest.mark.parametrize("seed", range(int(os.environ.get("SIMSTUDY_TEST_SEQUENCES", 2))))
def test_random_edits_reruns_and_kills_end_as_a_fresh_folder(lab, monkeypatch, seed):
    chance = random.Random(seed)
    lab.write({name: text.replace("{}", "0") for name, text in PROJECT.items()})
    for name in ("OF_TARGET", "OF_METHOD"):
        monkeypatch.setenv(name, "0")

    def change():
        value, what = chance.randrange(3), chance.choice([*PROJECT, "OF_TARGET", "OF_METHOD"])
        if what in PROJECT:
            lab.write({what: PROJECT[what].replace("{}", str(value))})
        else:
            monkeypatch.setenv(what, str(value))

    def kill_a_run():
        lab.forget()
        environment = os.environ | {"TOY_PAUSE": "0.02"}
        process = lab.start("run", "study.yaml", "-oout", "-j1", "--no-report", env=environment)
        lab.wait_for(lambda: lab.log() or process.poll() is not None)
        time.sleep(chance.uniform(0, 0.7))
        process.send_signal(chance.choice([signal.SIGKILL, signal.SIGTERM]))
        assert "Traceback" not in process.communicate()[1]

    # `--keep` is no promise here, since the edits do matter: the spot check must catch them.
    runs = [kill_a_run, lab.run, lambda: lab.run("--keep"), lambda: lab.run("--shard", "1/2")]
    for _ in range(2):
        for _ in range(3):
            methods = chance.choice([["first.py:first"], ["first.py:first", "second.py:second"]])
            lab.scenario(
                scenarios="target.py:Own", methods=methods, replicates=chance.randint(5, 40)
            )
            change()
            chance.choice(runs)()
        lab.run()
        lab.assert_fresh()
