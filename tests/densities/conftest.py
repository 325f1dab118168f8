from importlib import import_module
from itertools import product
from zlib import crc32

import numpy as np
import pytest

from simstudy.densities.truths import BUILTIN


def _build(name, dimension, **options):
    module, cls = BUILTIN[name].split(":")
    if "components" in options:
        parts = [{"name": p} if isinstance(p, str) else p for p in options["components"]]
        options["components"] = [
            _build(dimension=dimension, **p) if isinstance(p, dict) else p for p in parts
        ]
    return getattr(import_module(module), cls)(dimension=dimension, **options)


@pytest.fixture(scope="session")
def build():
    """Build a density from its name and options, as a config would."""
    return _build


@pytest.fixture(scope="session")
def streams():
    return lambda purpose, block: np.random.default_rng([crc32(purpose.encode()), block])


@pytest.fixture(scope="session")
def quadrature():
    """Gauss-Legendre points (n^d, d) and weights on the unit cube."""

    def rule(d, n):
        nodes, weights = np.polynomial.legendre.leggauss(n)
        points = np.array(list(product((nodes + 1) / 2, repeat=d)))
        return points, np.prod(list(product(weights / 2, repeat=d)), axis=1)

    return rule
