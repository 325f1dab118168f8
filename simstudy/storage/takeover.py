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
    # Other checksums than this store wrote have come with newer tables, as by `git pull`.
    is_own = folder.written.can_rebuild(store) and not folder.written.is_edited(checksums.NAME)
    cells = plan.cells
    if is_own:  # then only a plug-in that has moved, or a notebook's edited class, has other keys
        cells = [c for c in cells if keep and plan.plugins_of(c) and not store.keys_of(c.key)]
    if not cells or not (folder.path / "errors.csv").exists():
        return []
    try:
        return _read(folder.path, plan, {cell.key for cell in cells})
    except (ValueError, LookupError, TypeError) as error:
        if keep and not is_own:
            raise InputError(
                f"--keep cannot take over the tables in {folder.path}: {error}"
            ) from None
        return []


def _read(folder: Path, plan: Plan, keys: set[str]) -> list[Record]:
    if edited := [name for name in checksums.edited(folder) if "/" not in name]:
        raise ValueError(f"{edited[0]} is not the file that the run wrote")
    study = description.read_study(folder)
    if differing := scoring_differences(study["config"], plan.config):
        raise ValueError(f"their rows were made with another {' and '.join(differing)}")
    # Where replicates shared their test points, only the first was scored as it would be today.
    usable = 1 if study["shares_test_points"] else MAX_FITS
    matches = matching_cells(study["config"], plan)
    cells = {
        labels: replace(cell, replicates=usable)
        for labels, cell in matches.items()
        if cell.key in keys
    }
    if not cells:
        return []
    found = [dependencies.environment_record(*item) for item in study["environments"].items()]
    set_ids: dict[tuple[str, str], list[str]] = {}
    rows = table_records.row_records(folder, plan, cells)
    for (target, _, _, method), record in chain(rows, table_records.grid_records(folder, cells)):
        if (target, method) not in set_ids:
            then = description.dependencies_of(study, target, method)
            inputs = {item: digest for item, digest in then.items() if item.startswith("input ")}
            files = dict(then.items() - inputs.items()) | {FROM_TABLES: ""}
            sets = {secrets.token_hex(8): files, dependencies.inputs_id(inputs): inputs}
            found += [DependencySet("", digests).record(i) for i, digests in sets.items()]
            set_ids[target, method] = list(sets)
        if succeeded(record.values):
            values = record.values | {"dependencies": set_ids[target, method]}
            found.append(record._replace(values=values))
    return found if set_ids else []
