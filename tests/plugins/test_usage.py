"""What users' code is found to have used, however it gets at it."""

import importlib
import os
import pickle
import sqlite3
import sys
from pathlib import Path

import numpy as np
import pytest

from simstudy.plugins import generators, imports, libraries, usage
from simstudy.plugins.code import locate


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield tmp_path
    imports.forget()
    libraries.forget()


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def load(reference):
    code = locate(reference, Path())
    return code, code.load()


def used(code):
    return {os.path.relpath(use.path) for use in usage.uses(code.importer)}


def changed(code):
    """As a later run would find, which has none of this one's text."""
    imports._texts.clear()
    uses = usage.uses(code.importer).items()
    return {use.name for use, then in uses if imports.now(use, code.importer) != then}


@pytest.mark.parametrize(
    "body",
    [
        "import helper",
        "from helper import LEVEL",
        "__import__('hel' + 'per')",
        "import importlib; importlib.import_module('hel' + 'per')",
        "import pkgutil; pkgutil.resolve_name('helper:LEVEL')",
        "import pickle; pickle.loads(b'chelper\\nLEVEL\\n.')",
        "import runpy; runpy.run_path('helper.py')",
        "import importlib.util as u; s = u.spec_from_file_location('h', 'helper.py'); "
        "s.loader.exec_module(u.module_from_spec(s))",
    ],
)
def test_a_module_counts_however_it_is_imported_and_though_another_loaded_it(body):
    write({"helper.py": "LEVEL = 1", "first.py": "import helper\ndef f(): pass"})
    write({"mine.py": f"def f(): {body}", "apart.py": "def f(): pass"})
    load("first.py:f")
    (mine, function), (apart, _) = load("mine.py:f"), load("apart.py:f")
    function()
    write({"helper.py": "LEVEL = 2"})
    assert (changed(mine), used(apart)) == ({"helper.py"}, {"apart.py"})
    assert "first.py" not in used(mine)


def save_table(path, value):
    with sqlite3.Connection(path) as database:
        database.executescript(f"drop table if exists t; create table t as select {value}")


def save_hdf5(path, value):
    with pytest.importorskip("h5py").File(path, "w") as file:
        file["x"] = value


def save_array(path, value):
    with Path(path).open("wb") as file:
        np.save(file, [value])


def save_text(path, value):
    Path(path).write_text(f"{value}\n")


@pytest.mark.parametrize(
    ("reading", "save"),
    [
        ("open('data').close()", save_text),
        ("import pathlib; pathlib.Path(__file__).with_name('data').read_text()", save_text),
        ("import numpy; numpy.loadtxt('data')", save_text),
        ("import numpy; numpy.fromfile('data', sep=' ')", save_text),
        ("import numpy; numpy.load('data', mmap_mode='r+')", save_array),
        ("import pandas; pandas.read_csv('data')", save_text),
        ("import h5py; h5py.File('data').close()", save_hdf5),
        ("import polars; polars.scan_csv('data', has_header=False).collect()", save_text),
        ("import pyarrow.csv; pyarrow.csv.read_csv('data')", save_text),
        ("import sqlite3; sqlite3.connect('data').execute('select * from t')", save_table),
        ("import subprocess; subprocess.run(['cat', 'data'])", save_text),
    ],
)
def test_a_data_file_counts_whatever_reads_it(reading, save):
    if reading.startswith("import"):
        pytest.importorskip(reading.split()[1].rstrip(";"))
    save("data", 1)
    write({"mine.py": f"def f(): {reading}"})
    code, function = load("mine.py:f")
    function()
    uses = usage.uses(code.importer)
    save("data", 2)
    assert {use.name for use, then in uses.items() if usage.digest(use) != then} == {"data"}
    assert len(uses) == 2


def test_data_that_a_helper_caches_count_for_all_who_import_it():
    cached = "import functools\n@functools.cache\ndef read(name): return open(name).read()"
    user = "import helper\ndef f(): return helper.read('data')"
    write({"data": "1", "helper.py": cached, "a.py": user, "b.py": user})
    (_, first), (second, _) = load("a.py:f"), load("b.py:f")
    first()
    assert used(second) == {"b.py", "helper.py", "data"}


@pytest.mark.parametrize(
    ("listing", "any_name"),
    [
        ("os.listdir('data')", True),
        ("[*pathlib.Path('data').iterdir()]", True),
        ("[*os.walk('data')]", True),
        ("glob.glob('data/*.csv')", False),
        ("[*pathlib.Path().rglob('*.csv')]", False),
    ],
)
def test_a_listing_counts_with_the_names_that_it_matches(listing, any_name):
    write({"data/a.csv": "", "mine.py": f"import glob, os, pathlib\ndef f(): {listing}"})
    code, function = load("mine.py:f")
    function()
    write({"data/notes.txt": ""})
    assert bool(changed(code)) == any_name
    write({"data/b.csv": ""})
    assert changed(code)


@pytest.mark.parametrize(
    "body",
    [
        "open('log', 'a').close(); open('log').read()",
        "d = tempfile.mkdtemp(dir='.'); os.system(f'echo 1 > {d}/x'); open(f'{d}/x').read()",
        "os.system('echo 1 > out'); open('out').read()",
        "sqlite3.connect('db').executescript('create table t (x); insert into t values (1)')",
    ],
)
def test_what_code_makes_for_itself_is_no_input(body):
    write({"mine.py": f"import os, sqlite3, tempfile\ndef f(): {body}"})
    code, function = load("mine.py:f")
    function()
    assert used(code) == {"mine.py"}


def test_a_module_that_appears_or_is_found_elsewhere_counts():
    source = "import far\ntry: import fast\nexcept ImportError: pass\ndef f(): pass"
    write({"mine.py": source, "lib/far/__init__.py": "from . import part", "lib/far/part.py": ""})
    sys.path.append(str(Path("lib").resolve()))
    code, _ = load("mine.py:f")
    assert not changed(code)
    write({"fast.py": "", "far/__init__.py": "from . import part", "far/part.py": "NEW = 1"})
    importlib.invalidate_caches()
    assert changed(code) == {"fast", "far/part.py"}


VERSION = """
import importlib, pickle
class Mine:
    def late(self):
        import helper
        return helper.LEVEL, importlib.import_module("helper").LEVEL
    def copy(self):
        return pickle.loads(pickle.dumps(self))
    def optional(self):
        import only_first
"""


def test_each_folder_has_its_own_modules():
    write({"v1/mine.py": VERSION, "v1/helper.py": "LEVEL = 1", "v1/only_first.py": ""})
    write({"v2/mine.py": VERSION, "v2/helper.py": "LEVEL = 2"})
    (one, first), (two, second) = load("v1/mine.py:Mine"), load("v2/mine.py:Mine")
    assert [cls().copy().late() for cls in (first, second, first)] == [(1, 1), (2, 2), (1, 1)]
    assert one.version != two.version
    first().optional()
    with pytest.raises(ModuleNotFoundError):
        second().optional()


def test_files_of_one_folder_share_their_helper():
    user = "from helper import Shared\n"
    write({"helper.py": "class Shared: pass", "a.py": user, "b.py": user})
    assert load("a.py:Shared")[1] is load("b.py:Shared")[1]


def test_source_travels_and_is_not_read_again(folder):
    late = "def f():\n    from tools.deep import levels\n    return levels.LEVEL"
    write({"code/mine.py": late, "code/tools/deep/levels.py": "LEVEL = 1"})
    packed = pickle.dumps(load("code/mine.py:f")[0])
    imports.forget()
    (folder / "code").rename("gone")
    assert pickle.loads(packed).load()() == 1


KERNEL = """
import numba, helper
@numba.njit(cache=True)
def f(x): return helper.scale(x)
@numba.vectorize(cache=True)
def g(x): return helper.scale(x)
"""


def test_compiled_code_follows_its_helper_and_needs_no_file(folder, monkeypatch):
    monkeypatch.setattr("simstudy.numerics.compiled._folder", lambda: folder)
    for factor, compiles in [(2, 1), (3, 1), (2, 0)]:
        helper = f"import numba\nscale = numba.njit(lambda x: {factor} * x)"
        write({"code/mine.py": KERNEL, "code/helper.py": helper})
        code, _ = load("code/mine.py:f")
        imports.forget()
        Path("code/mine.py").unlink()
        f = code.load()
        assert (f(1), f.py_func.__globals__["g"](1)) == (factor, factor)
        assert f.stats.cache_misses.total() == compiles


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
        imports.forget()
        function, found = load("mine.py:f")[1], {}
        for purpose in purposes:
            generators.seed(bytes([purpose] * 16))
            found[purpose] = function()
        return found

    assert draws([1, 2, 3]) == draws([3, 2, 1])
    assert len({*draws([1, 2, 3]).values()}) == 3


def test_a_library_is_known_by_its_release_until_it_is_edited():
    import sklearn

    assert libraries.loaded()["sklearn"].startswith(f"scikit-learn {sklearn.__version__}")
    empty = "47DEQpj8HBSa-_TImW-5JCeuQeRkm5NMpJWZG3hSuFU"
    write({"site/a_b-1.0.dist-info/RECORD": f"ab.py,sha256={empty},0\n", "site/ab.py": ""})
    os.utime("site/a_b-1.0.dist-info/RECORD", (0, 0))
    sys.path.append(str(Path("site").resolve()))
    assert libraries.version("ab") == "a-b 1.0"
    write({"site/ab.py": "EDITED = 1"})
    libraries.forget()
    assert libraries.version("ab").startswith("a-b 1.0+")
