"""This checkout beside an earlier commit, on what the runner itself costs.

    python -m benchmarks.release [COMMIT] [FITS]

COMMIT is by default that of version 0.2.0, and FITS, for the long rerun, 10^7. Times are the CPU
seconds of a whole command with its workers. The two versions take turns, and the least counts.
"""

import io
import os
import shutil
import subprocess
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.scenarios import CODE, CONFIG, measure
from benchmarks.timing import print_table

ROOT = Path(__file__).parents[1]
READING = "import pathlib\nDATA = [p.read_text() for p in pathlib.Path('{}').iterdir()]\n"
BUILT_IN = "{densities: NBs, dimensions: 4, sample_sizes: 20, test_size: 100, methods: "
BUILT_IN += "{name: KDE, bandwidth: 0.3}}"
TRAINING = "{densities: NBs, dimensions: 4, sample_sizes: 1000, methods: FD, test_size: 1000}"


class Version:
    """A copy of simstudy, with a working directory of its own."""

    def __init__(self, code, folder):
        self.code, self.folder = code, folder
        folder.mkdir()
        files = {"tiny.py": CODE, "tiny.yaml": CONFIG, "kde.yaml": BUILT_IN, "fd.yaml": TRAINING}
        for count in (750, 3000):
            files[f"read{count}.py"] = READING.format(count) + CODE
            files[f"read{count}.yaml"] = CONFIG.replace("tiny", f"read{count}")
            files |= {f"{count}/{number}": str(number) for number in range(count)}
        for name, content in files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(content)

    def seconds(self, *arguments):
        command = "env", f"PYTHONPATH={self.code}", sys.executable, "-P", "-m", "simstudy"
        return measure(self.folder, *command, *arguments).seconds

    def run(self, config, replicates, fresh=True):
        output = f"{config}-{replicates}"
        if fresh:
            shutil.rmtree(self.folder / output, ignore_errors=True)
        options = "--set", f"replicates={replicates}", "-o", output, "--jobs", 1, "--no-report"
        return self.seconds("run", f"{config}.yaml", *options)

    def report(self):
        paper = self.folder / "paper"
        shutil.rmtree(paper, ignore_errors=True)
        shutil.copytree(ROOT / "results/paper", paper, ignore=shutil.ignore_patterns("figures"))
        return self.seconds("report", "paper")


def compare(versions, fits):
    """Each case is what to prepare, what to time, and how often."""
    cases = {
        "a fresh study of 10 tiny fits": (None, lambda v: v.run("tiny", 10), 7),
        "a fresh study of 200,000 tiny fits": (None, lambda v: v.run("tiny", 200_000), 5),
        "a plug-in that reads 750 files": (None, lambda v: v.run("read750", 10), 1),
        "a plug-in that reads 3,000 files": (None, lambda v: v.run("read3000", 10), 1),
        "50 networks at n = 1000": (lambda v: v.run("fd", 1), lambda v: v.run("fd", 1), 3),
        "the report of results/paper": (None, Version.report, 3),
        "a rerun of 20,000 built-in fits": (
            lambda v: v.run("kde", 20_000),
            lambda v: v.run("kde", 20_000, fresh=False),
            7,
        ),
        f"a rerun of {fits:,} tiny fits": (
            lambda v: v.run("tiny", fits),
            lambda v: v.run("tiny", fits, fresh=False),
            2,
        ),
    }
    for name, (prepare, work, repeats) in cases.items():
        if prepare:
            with ThreadPoolExecutor() as threads:
                list(threads.map(prepare, versions))
        turns = [[work(version) for version in versions] for _ in range(repeats)]
        then, now = map(min, zip(*turns, strict=True))
        print(f"{name}: {then:.2f} and {now:.2f}", file=sys.stderr)
        yield f"{name} | {then:.2f} | {now:.2f} | {now / then:.2f}"


if __name__ == "__main__":
    commit = sys.argv[1] if len(sys.argv) > 1 else "cb3b586"
    fits = int(float(sys.argv[2])) if len(sys.argv) > 2 else 10**7
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with TemporaryDirectory() as scratch:
        packed = subprocess.check_output(["git", "archive", commit, "simstudy"], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
            archive.extractall(earlier := Path(scratch, "earlier"), filter="data")
        versions = Version(earlier, Path(scratch, "then")), Version(ROOT, Path(scratch, "now"))
        rows = list(compare(versions, fits))
    print_table("CPU seconds", f"what | {commit} | this checkout | ratio", rows)
