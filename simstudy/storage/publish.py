"""Writes what others read of an output folder: the tables, study.json and the checksums."""

import time
from collections import Counter

from simstudy import files
from simstudy.errors import ChangedError
from simstudy.storage import checksums, dependencies, description, source
from simstudy.storage.folder import Folder
from simstudy.storage.index import ResultIndex
from simstudy.storage.tables import Tables


def publish(folder: Folder, index: ResultIndex) -> Counter[str]:
    """Bring them up to date with the store, and count the fits by status."""
    written = folder.written
    index.store.refresh()
    if mixed := dependencies.conflicts(index.dependency_sets(index.plan.cells), ("file",)):
        raise ChangedError(
            f"the fits in {folder.path} have read different versions of {dependencies.names(mixed)}"
            "; run the study again, which fits anew what read an earlier one"
        )
    if not written.can_rebuild(index.store) or written.is_edited(checksums.NAME):
        written.set_results_aside()
    fingerprint, receipt = index.fingerprint(), written.receipt()
    sums = receipt.get("checksums", {})
    is_current = receipt.get("fingerprint") == fingerprint and all(
        files.digest(folder.path / name) == digest for name, digest in sums.items()
    )
    if not is_current:
        tables, sums = Tables(index), {}
        for name, pieces in tables.files():
            encoded = (piece.encode(errors="backslashreplace") for piece in pieces)
            packs = sorted(index.store.packs)
            sums[f"{name}.csv"] = written.write(f"{name}.csv", encoded, packs=packs)
        written.note(fingerprint=fingerprint, checksums=sums, counts=tables.counts)
        if (ids := sorted(index.dependency_ids())) != receipt.get("dependencies"):
            written.note(dependencies=ids, at=time.time())

    path, plan = folder.path / description.NAME, index.plan
    study, stated = files.read_json(path), description.of_plan(plan)
    of_the_run = {key: study.get(key, stated[key]) for key in ("versions", "hardware")}
    files.update(path, files.as_json(stated | of_the_run | description.of_results(index)))

    known = written.digests()
    sums |= {name: known[name][0] for name in source.named_files(folder.path) if name in known}
    sums[description.NAME] = files.digest(path)
    written.write(checksums.NAME, [checksums.render(sums)])
    return Counter(written.receipt()["counts"])
