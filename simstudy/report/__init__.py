"""A study's report: findings, figures and tables, made from its output folder's tables alone."""

from pathlib import Path

from simstudy.report import files


def write(folder: Path | str, *, figure_limit: int = 24) -> None:
    """Write report.html, figures/ and tables/ into an output folder.

    Each kind of figure is drawn for at most `figure_limit` pairs of target and dimension. A report
    that is intact and up to date is left as it is.
    """
    folder = Path(folder)
    source = files.fingerprint(folder, figure_limit)
    if files.is_current(folder, source):
        return
    # Imported here, so that commands which draw nothing do not wait for matplotlib.
    from simstudy.report.analysis import Analysis
    from simstudy.report.document import files_of
    from simstudy.report.results import Results

    files.replace(folder, source, files_of(Analysis(Results.read(folder)), figure_limit))


def terminal_table(folder: Path | str) -> str:
    """Return the main result as a few lines of plain text."""
    from simstudy.report.analysis import Analysis
    from simstudy.report.results import Results
    from simstudy.report.terminal import digest

    return digest(Analysis(Results.read(Path(folder))))
