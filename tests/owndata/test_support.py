import numpy as np
import pytest
from numpy.testing import assert_allclose

from simstudy.owndata.support import Support


@pytest.mark.parametrize("bounds", [(-np.inf, np.inf), (0, np.inf), (-np.inf, 9), (0, 9)])
def test_the_map_fills_the_unit_interval_with_the_stated_jacobian_and_inverse(bounds):
    support = Support.around(np.array([[2.0], [7.0]]), np.array(bounds)[:, None])
    x = np.linspace(*support.limits[:, 0], 100_001)[:, None]

    u, log_jacobian = support.to_cube(x)

    assert_allclose(u[[0, -1], 0], [0, 1], atol=1e-15)
    assert_allclose(np.gradient(u[:, 0], x[:, 0]), np.exp(log_jacobian), rtol=1e-3, atol=1e-11)
    inner = abs(u[:, 0] - 0.5) < 0.4999
    assert_allclose(support.from_cube(u[inner]), x[inner], atol=1e-9)
