"""A study's report: findings, figures and tables, made from its output folder's tables alone.

Modules are imported when they are needed, so that a report that is up to date costs nothing.
"""

import json
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from simstudy.storage import report_files

_FIGURE_LIMIT = 24
_MOST_WORKERS = 7
_LONG_TABLE = 200 * 2**20


def write(
    folder: Path | str,
    *,
    metric: str | None = None,
    reference: str | None = None,
    figure_limit: int = _FIGURE_LIMIT,
    jobs: int | None = None,
    warn: Callable[[str], object] | None = None,
) -> None:
    """Write report.html, figures/ and tables/ into an output folder.

    The report leads with `metric` and compares with the method `reference`; by default, as the
    config says. Each kind of figure is drawn for at most `figure_limit` pairs of target and
    dimension, by at most `jobs` processes. A report that is intact and up to date is left as it
    is. Edited files are moved aside, and `warn` is told where.
    """
    folder = Path(folder)
    source = report_files.fingerprint(folder, (metric, reference, figure_limit))
    if report_files.is_current(folder, source):
        return
    from simstudy.report.parallel import figure_drawer

    with figure_drawer(_workers(folder, jobs)) as drawer:
        from simstudy.report import document, terminal
        from simstudy.results.analysis import Analysis
        from simstudy.results.reading import Results

        analysis = Analysis(Results(folder), metric, reference)
        contents = document.files_of(analysis, figure_limit, drawer)
    if aside := report_files.replace(folder, source, contents, terminal.render(analysis)):
        say = warn or partial(print, file=sys.stderr)
        say(f"Files of the report had been edited; they are now in {aside}.")


def _workers(folder: Path, jobs: int | None) -> int:
    """How many further processes should draw figures.

    One repays its start-up for every three pairs of target and dimension. Each holds a copy of
    errors.csv, so a very long table gets none.
    """
    try:
        targets = json.loads((folder / "study.json").read_bytes())["config"]["targets"]
        wanted = sum(len(target["dimensions"]) for target in targets) // 3
        if not wanted or (folder / "errors.csv").stat().st_size > _LONG_TABLE:
            return 0
    except (OSError, ValueError, KeyError, TypeError):
        return 0  # Reading the folder will say what is wrong.
    if jobs is None:
        from joblib import cpu_count

        jobs = cpu_count()
    return min(wanted, jobs - 1, _MOST_WORKERS)


def terminal_table(
    folder: Path | str, *, metric: str | None = None, reference: str | None = None
) -> str:
    """Return the main result as a few lines of plain text."""
    folder = Path(folder)
    record = report_files.read_record(folder)
    if record.source == report_files.fingerprint(folder, (metric, reference, _FIGURE_LIMIT)):
        return record.terminal
    from simstudy.report import terminal
    from simstudy.results.analysis import Analysis
    from simstudy.results.reading import Results

    return terminal.render(Analysis(Results(folder), metric, reference))
