"""Options and output that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from simstudy.storage.folder import Folder

PATH = click.Path(path_type=Path)

report_option = click.option("--no-report", is_flag=True, help="Write the tables only.")


def warn(line: str) -> None:
    click.echo(line, err=True)


def open_folder(path: Path) -> "Folder":
    from simstudy.storage.folder import Folder

    return Folder(path, warn)


def show_results(folder: Path, **choices: str | None) -> None:
    from simstudy.report import terminal_table

    click.echo(terminal_table(folder, **choices))
    warn(f"Report: {folder / 'report.html'}")
