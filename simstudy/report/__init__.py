"""The report of a study: findings, figures and tables, made from an output folder's tables alone."""

from pathlib import Path


def write(folder: Path | str, *, figure_limit: int = 24) -> None:
    """Write report.html, figures/ and tables/ into an output folder.

    Each kind of figure is drawn for at most `figure_limit` pairs of target and dimension.
    """
    # Imported here, so that commands which draw nothing do not wait for matplotlib.
    from simstudy.report.analysis import Analysis
    from simstudy.report.document import files_of
    from simstudy.report.files import replace_files
    from simstudy.report.results import Results

    folder = Path(folder)
    replace_files(folder, files_of(Analysis(Results.read(folder)), figure_limit))


def terminal_table(folder: Path | str) -> str:
    """Return the main result as a few lines of plain text."""
    from simstudy.report.analysis import Analysis
    from simstudy.report.results import Results
    from simstudy.report.terminal import digest

    return digest(Analysis(Results.read(Path(folder))))
