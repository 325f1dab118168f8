"""Takes over the rows of a folder's tables where the store lacks them, as in a fresh clone.

They enter the store as stale work, since nobody knows whether today's code would give them. So
they count only once a run with `--keep` has kept them.
"""

import secrets
from dataclasses import replace
from itertools import chain
from pathlib import Path

from simstudy.config.schema import MAX_FITS
from simstudy.errors import InputError
from simstudy.files import Json
from simstudy.plan.matching import matching_cells, scoring_differences
from simstudy.plan.model import Plan
from simstudy.storage import checksums, dependencies, description, table_records
from simstudy.storage.dependencies import DependencySet
from simstudy.storage.folder import Folder
from simstudy.storage.records import Record, succeeded
from simstudy.storage.reuse import FROM_TABLES
from simstudy.storage.store import Store


def records(folder: Folder, plan: Plan, store: Store, keep: bool) -> list[Record]:
    """The records of those cells of the plan that only the tables have.

    Where they cannot be used although the user wants to `keep` them, this says why.
    """
    if folder.written.can_rebuild(store) and not folder.written.is_edited("errors.csv"):
        return []
    edited = [name for name in checksums.edited(folder.path) if "/" not in name]
    if edited and folder.written.can_rebuild(store):
        return []
    study = {} if edited else description.read_study(folder.path)
    if edited:
        obstacle = f"{edited[0]} is not the file that the run wrote"
    elif differing := scoring_differences(study["config"], plan.config):
        obstacle = f"their rows were made with another {' and '.join(differing)}"
    else:
        return _read(folder.path, study, plan)
    if keep:
        raise InputError(f"--keep cannot take over the tables in {folder.path}: {obstacle}")
    return []


def _read(folder: Path, study: Json, plan: Plan) -> list[Record]:
    # Where replicates shared their test points, only the first was scored as it would be today.
    usable = 1 if study["shares_test_points"] else MAX_FITS
    matches = matching_cells(study["config"], plan)
    cells = {labels: replace(cell, replicates=usable) for labels, cell in matches.items()}
    found = [dependencies.environment_record(*item) for item in study["environments"].items()]
    set_ids: dict[tuple[str, str], str] = {}
    rows = table_records.row_records(folder, plan, cells)
    for (target, _, _, method), record in chain(rows, table_records.grid_records(folder, cells)):
        if (target, method) not in set_ids:
            set_id = set_ids[target, method] = secrets.token_hex(8)
            then = description.dependencies_of(study, target, method)
            files = {item: found for item, found in then.items() if item.startswith("file ")}
            found.append(DependencySet("", files | {FROM_TABLES: ""}).record(set_id))
        if succeeded(record.values):
            ids = [set_ids[target, method], dependencies.inputs_id({})]
            found.append(record._replace(values=record.values | {"dependencies": ids}))
    return found if set_ids else []
