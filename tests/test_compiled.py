"""The cache of compiled kernels, seen from fresh processes."""

import os
import subprocess
import sys

import pytest

from simstudy.numerics.compiled import kernel

KERNEL = """
import logging, numba, constants, helpers
from constants import SHIFT
from simstudy.numerics.compiled import kernel

@kernel
def total(x):
    return helpers.twice(x) + SHIFT + constants.TABLE[1]

logging.basicConfig(level=logging.INFO, format="%(message)s")
print(total(1), total.stats.cache_misses.total())
"""
FILES = {
    "main.py": KERNEL,
    "constants.py": "import numpy as np\nSHIFT, TABLE, UNUSED = 10, np.array([0, 100]), 5",
    "helpers.py": "import numba\ntwice = numba.njit(lambda x: 2 * x)",
}


@pytest.fixture
def start(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)

    def start(**variables):
        own = {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "PYTHONDONTWRITEBYTECODE": "1"}
        return subprocess.Popen(
            [sys.executable, tmp_path / "main.py"],
            env=os.environ | own | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    return start


def test_processes_that_start_together_compile_once_and_an_edit_elsewhere_counts(start, tmp_path):
    printed = [process.communicate() for process in [start(), start()]]
    assert sorted(out for out, _ in printed) == ["112 0\n", "112 1\n"]
    assert "compiling total\ncompiled total\n" in [log for _, log in printed]

    (tmp_path / "constants.py").write_text(FILES["constants.py"].replace("10,", "20,"))
    assert start().communicate()[0] == "122 1\n"


def test_kernels_run_and_are_kept_where_home_cannot_be_written(start, tmp_path):
    (tmp_path / "tmp").mkdir()
    nowhere = dict.fromkeys(
        ["NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"], str(tmp_path / "main.py")
    )
    assert start(**nowhere, TMPDIR=str(tmp_path / "tmp")).communicate()[0] == "112 1\n"
    assert len([*(tmp_path / "tmp").glob("simstudy-*/total-*.nbc")]) == 1


@pytest.mark.parametrize(
    ("file", "old", "new", "matters"),
    [
        ("constants.py", "5", "6", True),  # the module is named, and so may register overloads
        ("constants.py", "100", "200", True),
        ("helpers.py", "2 * x", "3 * x", True),
        ("helpers.py", "* x)", "* x, fastmath=True)", True),
        ("unrelated.py", "", "", False),
    ],
)
def test_the_key_covers_all_that_the_compiler_reaches(
    tmp_path, monkeypatch, file, old, new, matters
):
    def key(folder, files):
        folder.mkdir()
        for name, text in files.items():
            (folder / name).write_text(text)
        monkeypatch.syspath_prepend(folder)
        import constants
        import helpers

        del sys.modules["constants"], sys.modules["helpers"]
        return kernel(lambda x: helpers.twice(x) + constants.TABLE[1])._cache._ingredients

    edited = FILES | {file: FILES.get(file, "").replace(old, new)}
    assert (key(tmp_path / "old", FILES) != key(tmp_path / "new", edited)) == matters


def test_a_damaged_file_is_compiled_again(tmp_path, monkeypatch):
    monkeypatch.setattr("simstudy.numerics.compiled._folder", lambda: tmp_path)
    for misses, damage in [(1, False), (0, True), (1, False)]:
        double = kernel(lambda x: 2 * x)
        assert (double(2), double.stats.cache_misses.total()) == (4, misses)
        [path] = tmp_path.iterdir()
        if damage:
            path.write_bytes(path.read_bytes()[:100])
