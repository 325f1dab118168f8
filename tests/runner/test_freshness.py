"""A rerun gives what a fresh folder gives, whatever was edited, and fits no more than it must."""

import json
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import simstudy
from simstudy.densities.kind import DensityTarget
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


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(str(text))


def edit(name, old, new):
    assert old in Path(name).read_text()
    write({name: Path(name).read_text().replace(old, new)})


def assert_fresh(lab):
    shutil.rmtree("fresh", ignore_errors=True)
    lab.run(output="fresh")
    for table in ("errors.csv", "baselines.csv"):
        assert Path("out", table).read_bytes() == Path("fresh", table).read_bytes()


TREE = {
    "mine.py": METHOD
    + """
import functools, glob, importlib, os, sys, numpy, registry
sys.path.append(os.path.abspath("lib"))
import a
@registry.register
def registered(): return 0 + {}
@functools.cache
def table(): return numpy.loadtxt(os.path.dirname(__file__) + "/data/table.txt")
def level():
    import late
    named = importlib.import_module("pack." + "named").LEVEL
    listed = sum(float(open(name).read()) for name in glob.glob("data/*.csv"))
    optional = float(open("optional").read()) if os.path.exists("optional") else 0
    return registry.FOUND[0]() + a.LEVEL + late.LEVEL + named + table() + listed + optional
""",
    "registry.py": "FOUND = []\ndef register(f): FOUND.append(lambda: f() + {})",
    "lib/a/__init__.py": "import b\nLEVEL = b.LEVEL + {}",
    "lib/b/__init__.py": "from .deep import LEVEL\nLEVEL += {}",
    "lib/b/deep.py": "LEVEL = {}",
    "late.py": "LEVEL = {}",
    "pack/named.py": "LEVEL = {}",
    "data/table.txt": "{}",
    "data/first.csv": "{}",
    "data/second.csv": "{}",
    "optional": "{}",
    "power.txt": "{}",
}
REMOVABLE = ("data/second.csv", "optional")
TARGET = """
import toys
class Own(toys.Flat):
    def __init__(self, dimension): super().__init__(dimension, float(open("power.txt").read()))
"""


def test_random_edits_to_a_tree_give_what_a_fresh_folder_gives(lab, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    rng, values = random.Random(0), dict.fromkeys(TREE, 0)
    write({name: text.format(0) for name, text in TREE.items() if name not in REMOVABLE})
    write({"target.py": TARGET})
    keys = {"densities": "target.py:Own", "methods": ["mine.py:Mine", "toys.py:Level"]}
    lab.run(**keys)
    for step, name in enumerate(rng.sample(sorted(TREE), len(TREE))):
        values[name] = rng.randrange(1, 9)
        write({name: TREE[name].format(values[name])})
        lab.forget()
        printed = lab.run(**keys, replicates=1 + step // 6)
        assert Path(name).name in printed or "data/*.csv" in printed
        errors = lab.table().query("method == 'Mine'")
        if not values["power.txt"]:
            assert set(errors.test_error) == {(sum(values.values()) - 1) ** 2}, name
        assert len(lab.log("fit Mine")) == len(errors), name
        if name.endswith(".py"):
            assert len(lab.log("fit Level")) == (step == 6), name
        if step % 6 == 5:
            assert_fresh(lab)


def test_an_edit_to_a_method_in_the_target_s_file_fits_no_other_again(lab):
    write({"both.py": TARGET + METHOD + "def level(): return 2", "power.txt": 1})
    methods = ["both.py:Mine", TEAM, {"name": "KDE", "calibration": "fresh"}]
    lab.run(densities="both.py:Own", methods=methods, replicates=2)
    first, timings = lab.bytes(), lab.table(name="timings").query("method != 'Mine'")
    edit("both.py", "return 2", "return 3")
    lab.forget()
    stored = lab.snapshot("out")
    assert "10 stored in out, 2 to run" in lab.run("--dry-run")
    assert lab.snapshot("out") == stored
    assert "Fitting Mine again: both.py changed.\nThe study" in lab.run()
    assert lab.log() == ["fit Mine"] * 2
    assert lab.table(name="timings").query("method != 'Mine'").equals(timings)

    edit("both.py", "return 3", "return 2")
    assert "0 to run" in lab.run()
    assert lab.bytes() == first


RARE = """
import toys
class Own(toys.Flat):
    def sample(self, n, rng): return super().sample(n, rng).clip(0, 1)
"""


def test_an_edit_to_a_target_that_few_samples_show_fits_those_again(lab):
    write({"rare.py": RARE})
    lab.run(densities="rare.py:Own", replicates=12, sample_sizes=3, test_size=2, timeout=60)
    edit("rare.py", "clip(0, 1)", "clip(0, 0.97)")
    lab.forget()
    assert "rare.py changed, which a target uses" in lab.run()
    assert 0 < len(lab.log("fit")) < 12
    assert_fresh(lab)


STORED = """
import toys
class Stored(toys.Team):
    def fit_members(self, sample, rngs):
        self.epochs = float(open("data.txt").read())
        return super().fit_members(sample, rngs)
"""


def test_an_edit_to_a_metric_scores_again_and_scores_keep_what_their_fits_used(lab):
    write({"stored.py": STORED, "data.txt": 1, "loss.py": "def mine(e, t, rng): return 1"})
    lab.run(methods="stored.py:Stored", metrics="loss.py:mine")
    edit("loss.py", "1", "2")
    lab.forget()
    lab.run()
    assert (set(lab.table().mine), lab.log()) == ({2}, [])
    write({"data.txt": 2})
    assert "4 to run" in lab.run("--dry-run")


def test_folders_show_the_last_run_and_may_move_but_never_mix(lab, monkeypatch):
    write({"mine.py": READER, "data.txt": 3})
    lab.config(methods="mine.py:Mine", replicates=2)
    lab.run("--shard", "1/2", output="one")
    write({"data.txt": 4})
    assert "1 of 2 fits done" in lab.cli("status", "one")
    with Folder(Path("one"), print).visit():  # as if its shard were still running
        assert "began before data.txt changed" in lab.run("--shard", "2/2", output="one", status=2)
    lab.run("--shard", "2/2", output="two")
    merge = ["merge", "all", "one", "two", "--no-report"]
    assert "different versions of data.txt" in lab.cli(*merge, status=2)
    lab.run("--shard", "2/2", output="one")
    assert "1 of 2 fits done" in lab.cli("status", "one")
    lab.run("--shard", "1/2", output="one")
    lab.cli(*merge)
    assert list(lab.table("all").test_error) == [9, 9]
    assert str(lab.path) not in Path("all/study.json").read_text()

    monkeypatch.chdir(shutil.copytree(lab.path, lab.path.with_name(f"{lab.path.name}-moved")))
    (lab.path / "data.txt").unlink()
    assert "0 to run" in lab.run("--dry-run", output="all")


def test_a_folder_stands_alone_with_its_data_and_packages_from_elsewhere(lab, monkeypatch):
    source = METHOD + "import far\ndef level(): return float(open('data.txt').read()) + far.LEVEL"
    far = "LEVEL = float(open(__path__[0] + '/level.txt').read())"
    write({"project/mine.py": source, "far/far/__init__.py": far, "far/far/level.txt": 2})
    write({"data.txt": 3})
    shutil.move("toys.py", "project")
    lab.config("project/study.yaml", methods="mine.py:Mine")
    with monkeypatch.context() as patch:
        patch.syspath_prepend(lab.path / "far")
        lab.cli("run", "project/study.yaml", "-o", "out", "--no-report", "--jobs", 1)
    for name in ("project", "far", "out/store"):
        shutil.rmtree(name)
    Path("data.txt").unlink()
    assert simstudy.replay("out", trust_code=True).columns["test_error"] == 16
    assert "bit for bit" in lab.cli("verify", "out", "--trust-code")
    monkeypatch.chdir("out/source")
    lab.run(output=lab.path / "again")
    assert lab.bytes(lab.path / "again") == lab.bytes(lab.path / "out")


def test_data_that_change_during_a_run_stop_it(lab):
    # The C library does the editing, as another program would: unseen by Python.
    editor = "import ctypes; ctypes.CDLL(None).rename(b'new.txt', b'data.txt')"
    source = READER.replace("return self\n", f"exec({editor!r})\n        return self\n")
    write({"mine.py": source, "data.txt": 3, "new.txt": 4})
    printed = lab.run(methods="mine.py:Mine", replicates=2, status=1)
    assert "data.txt changed during the run" in printed
    assert not Path("out/errors.csv").exists()


def install(folder, version, level):
    shutil.rmtree(folder, ignore_errors=True)
    files = {f"levels-{version}.dist-info/METADATA": "", "levels.py": f"LEVEL = {level}"}
    write({f"{folder}/{name}": text for name, text in files.items()})


USER = METHOD + "def level():\n    import levels\n    return levels.LEVEL"


def test_after_an_upgrade_a_few_fits_decide_for_each_method(lab, monkeypatch):
    write({"mine.py": USER})
    install("site", "1.0", 3)
    monkeypatch.syspath_prepend(lab.path / "site")
    lab.run(methods=["mine.py:Mine", TEAM], replicates=5)
    install("site", "2.0", 3.0)
    lab.forget()
    assert "levels 1.0" in lab.run("--dry-run")
    assert "0 to run" in lab.run()
    assert (len(lab.log("fit")), len(lab.log("train"))) in [(1, 0), (1, 1)]
    lab.forget()
    assert "checking" not in lab.run()

    install("site", "3.0", 11.25)
    assert "Fitting Mine again: levels 1.0" in lab.run()
    assert len(lab.log("train")) <= 1
    assert set(lab.table().query("method == 'Mine'").test_error) == {10.25**2}
    [name] = set(lab.table(name="timings").query("method == 'Mine'").versions)
    versions = json.loads(Path("out/study.json").read_text())["environments"][name]
    assert versions["levels"].startswith("3.0")


def test_a_worker_with_another_library_is_recorded_truly_and_checked_later(lab, monkeypatch):
    write({"mine.py": USER})
    install("here", "1.0", 3)
    install("there", "2.0", 4)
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


def test_a_module_of_one_s_own_counts_though_a_library_imported_it_first(lab, monkeypatch):
    install("site", "1.0", "__import__('far').LEVEL")
    write(
        {"mine.py": USER.replace("import levels", "import levels, far"), "far/far.py": "LEVEL = 3"}
    )
    for folder in ("site", "far"):
        monkeypatch.syspath_prepend(lab.path / folder)
    lab.run(methods="mine.py:Mine")
    write({"far/far.py": "LEVEL = 40"})
    assert "far.py changed" in lab.run("--dry-run")


def test_an_edit_to_simstudy_that_touches_one_setting_is_found(lab, repository):
    shutil.copytree(repository / "simstudy", "clone/simstudy")
    config = lab.config(densities="NBs", dimensions=[4, 6], methods=TEAM, replicates=2)

    def run():
        command = [sys.executable, "-m", "simstudy", "run", config, "-oout", "-j1", "--no-report"]
        environment = os.environ | {"PYTHONPATH": str(lab.path / "clone")}
        subprocess.run(command, env=environment, check=True, capture_output=True)
        return lab.table().set_index("dimension").test_error

    before = run()
    patch = "\n_loss = PointKind.point_loss\nPointKind.point_loss = "
    patch += "lambda self, *pair: _loss(self, *pair) * (2 if self.dimension == 6 else 1)\n"
    write({"clone/simstudy/scoring.py": Path("clone/simstudy/scoring.py").read_text() + patch})
    lab.forget()
    ratios = run() / before
    assert (set(ratios[4]), set(ratios[6])) == ({1}, {2})
    assert len(lab.log("train")) == 2  # the networks are the same, and are only scored again


def test_two_folders_keep_their_own_late_helpers(lab):
    for number in (1, 2):
        source = METHOD.replace("import toys", "").replace('toys.log("fit", "Mine")', "")
        source += "def level():\n    import helper\n    return helper.LEVEL"
        write({f"v{number}/mine.py": source, f"v{number}/helper.py": f"LEVEL = {number + 2}"})
    methods = [{"name": f"v{number}/mine.py:Mine", "label": f"v{number}"} for number in (1, 2)]
    lab.run(methods=methods, dimensions=[1, 2])
    assert list(lab.table().test_error) == [4, 9, 4, 9]


AMBIENT = """
import numpy as np
RNG = np.random.default_rng(0)
class Own:
    def __init__(self): self.rng, self.estimands = np.random.default_rng(0), {"mean": RNG.random()}
    def sample(self, n, rng): return self.rng.random(n)
def mine(data): return {"estimate": data[0], "se": RNG.random()}
"""


def test_generators_of_modules_and_targets_give_the_same_distinct_replicates(lab):
    write({"own.py": AMBIENT})
    keys = dict.fromkeys(["densities", "dimensions", "test_size"])
    keys |= {"scenarios": "own.py:Own", "methods": "own.py:mine"}
    lab.run(**keys, replicates=1)
    lab.run(**keys, replicates=40)
    assert list(lab.table()[["estimate", "se", "truth"]].nunique()) == [40, 40, 1]
    assert_fresh(lab)


def test_a_class_from_a_notebook_has_its_data_tracked_and_its_generator_seeded(lab):
    rng = random.Random(0)

    class Local:
        def fit(self, x, _):
            self.level, self.diagnostics = float(Path("data.txt").read_text()), {"u": rng.random()}
            return self

        def pdf(self, x):
            return x[:, 0] * 0 + self.level

    config = {"densities": "toys.py:Flat", "dimensions": 1, "sample_sizes": 5, "test_size": 9}
    for level, replicates in (3, 1), (3, 2), (4, 2):
        write({"data.txt": level})
        keys = {"methods": Local, "replicates": replicates}
        errors = simstudy.run(config | keys, "out", jobs=1, report=False)
        assert (set(errors.test_error), errors.u.nunique()) == ({(level - 1) ** 2}, replicates)


@pytest.mark.parametrize(
    "tilt",
    [
        "np.random.default_rng().random()",
        "DRAWN\nDRAWN = np.random.default_rng().random()",
    ],
)
def test_a_target_that_differs_between_workers_is_refused(lab, tilt):
    source = "import toys, numpy as np\nclass Own(toys.Flat):\n"
    write({"own.py": f"{source}    def __init__(self): self.dimension, self.tilt = 2, {tilt}"})
    assert "two different targets" in lab.run(densities="own.py:Own", status=2)
    assert not lab.log()


def test_estimates_of_format_1_are_kept_while_their_source_is(lab, data):
    shutil.copytree(data / "format1-plugins", "out")
    shutil.move("out/config.yaml", "study.yaml")
    write(json.loads(Path("out/store/plan.json").read_text())["methods"]["Kept"]["code"]["files"])
    seconds = lab.table(name="timings").fit_seconds
    shutil.copytree("out", "edited")
    assert "format 1" in lab.run()
    errors = lab.table()
    assert list(errors.status) == ["ok", "ok"]
    assert list(lab.table(name="timings").fit_seconds) == list(seconds)

    write({"helper.py": "POWER = 3"})
    for name in ("out", "edited"):
        lab.run("--set", "methods=mine.py:Kept", output=name)
        assert lab.table(name).zero_error[0] > 1.2 * errors.zero_error[0]
        assert lab.table(name, "timings").fit_seconds[0] != seconds[1]


@pytest.mark.parametrize(("on_the_cube", "trained"), [(True, False), (False, True)])
def test_networks_of_format_1_are_kept_unless_they_took_another_support_for_the_cube(
    lab, data, monkeypatch, on_the_cube, trained
):
    shutil.copytree(data / "format1", "out")
    seconds = lab.table(name="timings").dropna(subset="network").fit_seconds
    monkeypatch.setattr(DensityTarget, "is_news", not on_the_cube)
    training = {"networks": 2, "epochs": 100}
    lab.run(
        densities="NBs", dimensions=4, sample_sizes=200, methods=["SD", "FD"], training=training
    )
    assert (list(lab.table(name="timings").fit_seconds) != list(seconds)) == trained
    assert len(lab.table("out/previous/1")) == 5
