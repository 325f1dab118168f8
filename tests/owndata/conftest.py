import numpy as np
import pytest
from click.testing import CliRunner

from simstudy.cli import main
from simstudy.densities.methods import BUILTIN


@pytest.fixture(params=BUILTIN)
def method(request):
    """The name of each built-in method."""
    return request.param


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs a command line in an empty folder, and checks its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        result = CliRunner().invoke(main, line, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture
def save(tmp_path):
    def write(name, values, header="height,mass"):
        np.savetxt(tmp_path / name, values, "%.17g", ",", header=header, comments="")

    return write


@pytest.fixture
def people(save):
    """Normal data, far from the unit cube, also saved as people.csv."""
    x = np.random.default_rng(0).multivariate_normal([170, 70], [[100, 60], [60, 144]], 400)
    save("people.csv", x)
    return x
