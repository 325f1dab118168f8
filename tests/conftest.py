"""Decides which tests share a process, and skips those whose libraries some platforms lack."""

import gc
from importlib.util import find_spec
from pathlib import Path

import pytest

GROUPS = {"densities/lindsey": "lindsey", "densities/methods": "methods", "networks": "tensorflow"}
"""Folders with kernels of their own. If two workers shared one, each would wait for the other's
compiler."""

# numba and TensorFlow make millions of objects that live on, and each collection walks them.
gc.set_threshold(50_000)


def needs_keras(item):
    return "keras" in " ".join([item.name, *item.fixturenames])


@pytest.hookimpl(tryfirst=True)  # before xdist reads the marks
def pytest_collection_modifyitems(items):
    folders = {Path(__file__).parent / folder: group for folder, group in GROUPS.items()}
    for item in items:
        group = "tensorflow" if needs_keras(item) else folders.get(item.path.parent)
        if group and not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(group))


def pytest_collection_finish():
    gc.freeze()  # the libraries and the tests stay to the end


def pytest_runtest_setup(item):
    values = getattr(getattr(item, "callspec", None), "params", {}).values()
    if "vine" in map(str, values) and not find_spec("pyvinecopulib"):
        pytest.skip("needs pyvinecopulib")
    if needs_keras(item) and not find_spec("tensorflow"):
        pytest.skip("needs TensorFlow")
