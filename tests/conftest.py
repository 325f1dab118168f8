"""Skips the tests of the two features whose libraries some platforms lack."""

from importlib.util import find_spec

import pytest


def pytest_runtest_setup(item):
    values = getattr(getattr(item, "callspec", None), "params", {}).values()
    if "vine" in map(str, values) and not find_spec("pyvinecopulib"):
        pytest.skip("needs pyvinecopulib")
    if "keras" in " ".join([item.name, *item.fixturenames]) and not find_spec("tensorflow"):
        pytest.skip("needs TensorFlow")
