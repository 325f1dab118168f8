"""`simstudy report`: the tables and the report, from what is stored so far."""

from collections import Counter
from typing import Any

from simstudy.errors import InputError
from simstudy.report import write as write_report
from simstudy.storage.folder import Folder
from simstudy.storage.index import ResultIndex
from simstudy.storage.publish import publish


def report(folder: Folder, **choices: Any) -> None:
    """In a folder with no store, the report is made from the tables that are there."""
    folder.require_study()
    if plan := folder.stored_plan():
        with folder.visit():
            write_up(folder, folder.open_index(folder.stored_plan() or plan), True, **choices)
        return
    try:
        write_report(folder.path, warn=folder.warn, **choices)
    except (ValueError, FileNotFoundError) as error:
        raise InputError(str(error)) from error


def write_up(
    folder: Folder, index: ResultIndex, with_report: bool, jobs: int | None = None, **choices: Any
) -> Counter[str]:
    """Write the tables, and perhaps the report. Return the number of fits by status."""
    with folder.turn():
        counts = publish(folder, index)
        if with_report:
            write_report(folder.path, jobs=jobs, warn=folder.warn, **choices)
    return counts
