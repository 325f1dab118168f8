"""Plug-ins are imported as plain Python would import them, and leave no trace in the caller."""

import builtins
import importlib
import os
import pickle
import sqlite3
import sys
from importlib import metadata
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest

import simstudy
from simstudy.plugins import digests, generators, imports, libraries, reads
from simstudy.plugins.code import Project, locate

SCENARIO = (
    "class S:\n    estimands = {'m': 0.0}\n    def sample(self, n, rng): return rng.random(n)\n"
)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write({"scenario.py": SCENARIO})
    return tmp_path


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def run(methods, scenario="scenario.py:S", output=None, **keys):
    config = {"scenarios": scenario, "sample_sizes": 6, "methods": methods, **keys}
    errors = simstudy.run(config, output, jobs=1, report=False, quiet=True)
    assert set(errors.status) == {"ok"}, errors.message.tolist()
    return errors.set_index("method").estimate


PLAIN = """
import importlib.util, os, sys
sys.path += [os.path.abspath("more"), os.path.abspath("zipped.zip")]
os.chdir("elsewhere")
import split.one, split.two, in_zip
def split_package(x): return split.one.X + split.two.X
def zipped(x): return in_zip.X
def found(x): return float(importlib.util.find_spec("helper") is not None)
def directory(x): return float(open("level").read())
"""


def test_namespace_packages_zip_files_find_spec_and_chdir_work_as_in_plain_python(folder):
    write({"code/mine.py": PLAIN, "code/helper.py": "", "elsewhere/level": "7"})
    write({"code/split/one.py": "X = 1", "more/split/two.py": "X = 2"})
    with ZipFile("zipped.zip", "w") as zipped:
        zipped.writestr("in_zip.py", "X = 5")
    expected = {"directory": 7, "found": 1, "split_package": 3, "zipped": 5}
    assert run([f"code/mine.py:{name}" for name in expected], output="out").to_dict() == expected
    assert (folder / "out/errors.csv").exists()
    assert "zipped.zip" in Path("out/study.json").read_text()


def test_the_calling_interpreter_is_left_as_it_was(monkeypatch):
    write({"helper.py": "LEVEL = 1"})
    monkeypatch.syspath_prepend(".")
    own = importlib.import_module("helper")
    source = "import os, sys, sqlite3, numpy, helper\nsys.path.append('x'); os.environ['X'] = '1'\n"
    write(
        {
            "helper.py": "LEVEL = 20",
            "mine.py": source + "numpy.random.seed(1)\ndef f(x): return helper.LEVEL",
        }
    )

    def state():
        functions = builtins.__import__, importlib.import_module, sqlite3.connect, os.stat
        lists = [*sys.path], [*sys.meta_path], dict(os.environ), Path.cwd()
        return functions, lists, "mine" in sys.modules, np.random.get_state()[1].tolist()  # noqa: NPY002

    importlib.import_module("simstudy.commands.run")
    before = state()
    assert run("mine.py:f").item() == 20
    assert state() == before
    assert (sys.modules["helper"], own.LEVEL, importlib.reload(own).LEVEL) == (own, 1, 20)
    del sys.modules["helper"]


CHILDREN = """
import multiprocessing, joblib, helper
def level(_): return helper.LEVEL
def loky(x): return joblib.Parallel(2)(joblib.delayed(level)(i) for i in range(2))[0]
def spawned(x):
    with multiprocessing.get_context("spawn").Pool(1) as pool: return pool.map(level, [0])[0]
def late(x):
    import helper
    return helper.LEVEL
"""


def test_two_folders_keep_their_own_modules_also_in_child_processes():
    methods = [{"name": "v1/mine.py:spawned", "label": "spawned 1"}]
    for number in (1, 2):
        write({f"v{number}/mine.py": CHILDREN, f"v{number}/helper.py": f"LEVEL = {number}"})
        methods += [
            {"name": f"v{number}/mine.py:{f}", "label": f"{f} {number}"} for f in ("loky", "late")
        ]
    estimates = run(methods)
    assert list(estimates) == [int(label[-1]) for label in estimates.index]


def test_one_fit_may_have_two_files_of_one_name_but_not_two_helpers():
    write({"mine.py": "import helper\n" + SCENARIO, "helper.py": ""})
    write({"v1/mine.py": "def f(x): return 1"})
    assert run("v1/mine.py:f", "mine.py:S").item() == 1
    write({"v1/mine.py": "def f(x):\n    import helper", "v1/helper.py": ""})
    with pytest.raises(ValueError, match=r"each have a module named helper"):
        run("v1/mine.py:f", "mine.py:S")


def test_a_target_and_a_method_share_the_classes_of_their_helper():
    target = "import helper\n" + SCENARIO.replace("rng.random(n)", "helper.Data(rng.random())")
    write({"helper.py": "class Data(float): pass", "target.py": target})
    for name in "ab":
        write({f"{name}.py": f"import helper\ndef {name}(x): return float(type(x) is helper.Data)"})
    assert list(run(["a.py:a", "b.py:b"], "target.py:S")) == [1, 1]


def test_source_travels_and_is_not_read_again(folder):
    late = "def f():\n    from tools.deep import levels\n    return levels.LEVEL"
    write({"code/mine.py": late, "code/tools/deep/levels.py": "LEVEL = 1"})
    with imports.isolated():
        packed = pickle.dumps(locate("code/mine.py:f", Project()))
    (folder / "code").rename("gone")
    with imports.isolated():
        assert pickle.loads(packed).load()() == 1


def test_a_notebook_that_builds_a_method_by_name_gets_the_edited_file():
    with imports.isolated():
        for level in (1, 2):
            write({"mine.py": "from helper import Own", "helper.py": f"class Own: level = {level}"})
            assert simstudy.estimator("mine.py:Own").level == level


KERNEL = """
import numba
@numba.njit(cache=True)
def scaled(x): return below(x)
import helper
below = numba.njit(lambda x: helper.scale(x))
def f(x): return scaled(1) + 10 * scaled.stats.cache_hits.total()
"""


def test_compiled_code_is_cached_and_follows_a_helper_in_another_file(folder, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(folder / "cache"))
    found = []
    for factor in (2, 3, 2):
        write(
            {
                "mine.py": KERNEL,
                "helper.py": f"import numba\nscale = numba.njit(lambda x: {factor} * x)",
            }
        )
        found.append(run("mine.py:f").item())
    assert found == [2, 3, 12]


@pytest.mark.parametrize(
    "source",
    [
        "RNG = np.random.default_rng(0)\ndef f(): return RNG.normal()",
        "f = np.random.default_rng().random",
        "RNG = np.random.RandomState(0)\ndef f(): return RNG.normal()",
        "import random\nclass A: rng = {1: random.Random(0)}\ndef f(): return A.rng[1].random()",
        "import numba\nf = numba.njit(lambda: np.random.random())",
        "def f(rng=np.random.default_rng(0)): return rng.spawn(1)[0].random()",
        "def f():\n    import late\n    return late.RNG.random() + late.DRAWN + np.random.random()",
    ],
)
def test_a_module_s_generator_follows_the_purpose_alone(source):
    late = "import numpy as np\nRNG, DRAWN = np.random.default_rng(0), np.random.random()"
    write({"mine.py": f"import numpy as np\n{source}", "late.py": late})

    def draws(purposes):
        with imports.isolated():
            function, found = locate("mine.py:f", Project()).load(), {}
            for purpose in purposes:
                generators.seed(bytes([purpose] * 16))
                found[purpose] = function()
        return found

    assert draws([1, 2, 3]) == draws([3, 2, 1])
    assert len({*draws([1, 2, 3]).values()}) == 3


def test_a_library_is_known_by_its_version_and_one_from_a_folder_by_its_files_too(monkeypatch):
    assert libraries.loaded()["numpy"] == metadata.version("numpy")
    monkeypatch.syspath_prepend("site")
    found = []
    for digest, direct in ("a", False), ("a", True), ("b", True):
        write({"site/a_b-1.0.dist-info/RECORD": f"ab.py,sha256={digest},0\n"})
        write({"site/a_b-1.0.dist-info/direct_url.json": ""} if direct else {})
        libraries.refresh()
        found.append(libraries.version("a-b"))
    assert (found[0], len(set(found))) == ("1.0", 3)
    assert libraries.is_library_file(str(Path("site/ab.py").absolute()))
    assert not libraries.is_library_file(str(Path("site/mine.py").absolute()))
    monkeypatch.undo()
    libraries.refresh()


def test_each_file_is_hashed_once_however_often_it_is_read(monkeypatch):
    hashed, log = [], reads.ReadLog()
    monkeypatch.setattr(digests, "of_file", lambda path: hashed.append(path) or "digest")
    write({f"data/{number}": "" for number in range(50)})
    for _ in range(3):
        for path in Path("data").iterdir():
            log.note_read(str(path))
        assert len(log.file_list().digests) == len(hashed) == 50
