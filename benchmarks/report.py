"""The report's time on one core and on two, and its memory: python -m benchmarks.report [ROWS]

Each report is written by a new process, from tables alone. The last study is run first: it has
ROWS rows in errors.csv and in timings.csv, in four cells.
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.timing import print_table

ROOT = Path(__file__).parents[1]
WRITE = "import sys, simstudy.report as r; r.write(sys.argv[1], jobs=int(sys.argv[2]))"
SCENARIO = """
class Normal:
    estimands = {"mean": 0.0}

    def sample(self, n, rng):
        return rng.standard_normal(n)

def wald(data, rng, se=0.2):
    return {"estimate": data.sum() / len(data), "se": se}
"""
STUDY = """
scenarios: mine.py:Normal
sample_sizes: [20, 30]
methods: {{name: "mine.py:wald", vary: {{se: [0.2, 0.25]}}}}
replicates: {replicates}
"""


def run_scenario(scratch: Path, rows: int) -> Path:
    (scratch / "mine.py").write_text(SCENARIO)
    (scratch / "study.yaml").write_text(STUDY.format(replicates=rows // 4))
    command = [sys.executable, "-m", "simstudy", "run", "study.yaml", "--no-report"]
    subprocess.run([*command, "-o", str(rows)], cwd=scratch, check=True, capture_output=True)
    return scratch / str(rows)


def report(tables: Path, jobs: int) -> tuple[float, float, dict[Path, bytes]]:
    """The seconds, the first process's peak memory in GiB, and the files."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        for path in [tables / "study.json", *tables.glob("*.csv")]:
            (folder / path.name).symlink_to(path)
        start = time.perf_counter()
        process = subprocess.Popen([sys.executable, "-c", WRITE, name, str(jobs)])
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        assert status == 0
        written = [path for path in folder.rglob("*.*") if not path.is_symlink()]
        files = {path.relative_to(folder): path.read_bytes() for path in written}
    return seconds, usage.ru_maxrss / 2 ** (30 if sys.platform == "darwin" else 20), files


def row(name: str, tables: Path) -> str:
    with (tables / "errors.csv").open("rb") as file:
        rows = sum(1 for _ in file) - 1
    (one, memory, files), (two, _, again) = (report(tables, jobs) for jobs in (1, 2))
    assert files == again
    figures = sum(path.suffix == ".pdf" for path in files)
    page = len(files[Path("report.html")]) / 1e6
    times = f"{one:.1f} | {two:.1f} | {one / two:.2f}"
    return f"{name} | {rows:,} | {figures} | {times} | {memory:.2f} GiB | {page:.1f} MB"


def main(rows: int = 10**6) -> None:
    lines = [row(f"`results/{x}`", ROOT / "results" / x) for x in ("chaos", "paper", "shootout")]
    with TemporaryDirectory() as scratch:
        lines += [row("scenarios", run_scenario(Path(scratch), n)) for n in (400, rows)]
    header = "Study | Rows | Figures | One job, s | Two jobs, s | Speed-up | Memory | Page"
    print_table("A report from tables alone, start-up included", header, lines)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
