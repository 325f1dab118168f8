import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import yaml
from click.testing import CliRunner

from simstudy.cli import main
from simstudy.columns import read_table
from simstudy.execute.spot_check import SpotCheck

BASE = {
    "densities": "toys.py:Flat",
    "dimensions": 2,
    "sample_sizes": 20,
    "methods": "toys.py:Level",
    "test_size": 50,
}


class Lab:
    """A working directory with the toy plug-ins, in which commands are run as a user runs them."""

    def __init__(self, path):
        self.path = path
        self.processes = []

    def config(self, file="study.yaml", **keys):
        keys = {key: value for key, value in (BASE | keys).items() if value is not None}
        Path(file).write_text(yaml.safe_dump(keys, sort_keys=False))
        return file

    def cli(self, *arguments, status=0):
        result = CliRunner().invoke(main, [*map(str, arguments)], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    def scenario(self, **keys):
        """Write the config of a study of scenarios."""
        defaults = dict.fromkeys(["densities", "dimensions", "test_size"])
        return self.config(**defaults | {"scenarios": "draws.py:Shifted"} | keys)

    def run(self, *arguments, output="out", status=0, jobs=1, **keys):
        """Run study.yaml, written anew if there are keys, and give what was printed."""
        if keys or not Path("study.yaml").exists():
            self.config(**keys)
        options = ["--output", output, "--no-report", *(["--jobs", jobs] if jobs else [])]
        return self.cli("run", "study.yaml", *options, *arguments, status=status)

    def start(self, *arguments, **options):
        """Start a command as a process of its own."""
        command = [sys.executable, "-m", "simstudy", *map(str, arguments)]
        process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options)
        self.processes.append(process)
        return process

    def table(self, output="out", name="errors"):
        return read_table(Path(output, f"{name}.csv"))

    def bytes(self, output="out"):
        return Path(output, "errors.csv").read_bytes()

    def write(self, files):
        for name, text in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(str(text))

    def edit(self, name, old, new):
        assert old in Path(name).read_text()
        self.write({name: Path(name).read_text().replace(old, new)})

    def install(self, folder, version, source):
        """Put a library named `levels` into a folder, as an installer would."""
        shutil.rmtree(folder, ignore_errors=True)
        self.write(
            {f"{folder}/levels-{version}.dist-info/METADATA": "", f"{folder}/levels.py": source}
        )

    def assert_fresh(self, output="out", status=0):
        """That a folder has the tables which study.yaml gives in an empty one."""
        shutil.rmtree("fresh", ignore_errors=True)
        self.run(output="fresh", status=status)
        for table in ("errors.csv", "summary.csv", "baselines.csv"):
            assert Path(output, table).read_bytes() == Path("fresh", table).read_bytes()

    def log(self, word=""):
        lines = Path("log").read_text().splitlines() if Path("log").exists() else []
        return [line for line in lines if line.startswith(word)]

    def forget(self):
        Path("log").unlink(missing_ok=True)

    def snapshot(self, folder):
        return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}

    def wait_for(self, condition, seconds=120):
        deadline = time.monotonic() + seconds
        while not (value := condition()):
            assert time.monotonic() < deadline, "waited in vain"
            time.sleep(0.01)
        return value

    def gone(self, pid):
        try:
            return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True


@pytest.fixture
def unchecked(monkeypatch):
    """Leaves out the fits that a run makes again to check them, so that the log counts the rest."""
    monkeypatch.setattr(SpotCheck, "check", lambda *arguments: [])
    monkeypatch.setattr(SpotCheck, "repeat_new_fits", lambda *arguments: None)


@pytest.fixture
def data():
    return Path(__file__).with_name("data")


@pytest.fixture
def repository():
    return Path(__file__).parents[2]


@pytest.fixture
def lab(tmp_path, monkeypatch, data):
    for path in data.glob("*.py"):
        shutil.copy(path, tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TOY_LOG", str(tmp_path / "log"))
    lab = Lab(tmp_path)
    yield lab
    sys.modules.pop("levels", None)  # the library that `install` makes
    for process in lab.processes:
        process.kill()
        process.wait()
        process.stderr.close()
