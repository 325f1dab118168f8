from functools import reduce
from itertools import product
from pkgutil import resolve_name

import numpy as np
import pytest
from numpy.polynomial.hermite_e import hermeval

from simstudy.chaos import FUNCTIONALS


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def streams():
    return lambda purpose, block: np.random.default_rng([len(purpose), block])


@pytest.fixture(params=[k for k, v in FUNCTIONALS.items() if hasattr(resolve_name(v), "ridges")])
def functional_class(request):
    """Each functional whose kernels are known."""
    return resolve_name(FUNCTIONALS[request.param])


@pytest.fixture
def hermite_tensors():
    """He_l(z_i) for each row, entry by entry: a scalar Hermite polynomial per distinct index."""

    def build(z, order):
        n, cells = z.shape
        table = hermeval(z, np.eye(order + 1))
        result = np.empty((n,) + (cells,) * order)
        for index in product(range(cells), repeat=order):
            counts = np.bincount(index, minlength=cells)
            result[(slice(None), *index)] = table[counts, :, np.arange(cells)].prod(axis=0)
        return result

    return build


@pytest.fixture
def smoothed():
    """A * T by a Kronecker power."""

    def build(matrix, tensor):
        return (reduce(np.kron, [matrix] * tensor.ndim) @ tensor.ravel()).reshape(tensor.shape)

    return build
