"""`simstudy merge`: joins the folders of one study's shards."""

import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path

from simstudy.commands.report import write_up
from simstudy.errors import InputError
from simstudy.plan.model import Plan
from simstudy.storage import dependencies, description, migrations, source
from simstudy.storage.dependencies import DependencySet
from simstudy.storage.folder import Folder
from simstudy.storage.index import ResultIndex


def merge(output: Folder, shards: Sequence[Folder], with_report: bool) -> Counter[str]:
    """Copy the shards' packs into the output's store, and write the tables of the whole."""
    plans = {folder.path: folder.require_plan() for folder in shards}
    output.require_usable()
    if own := output.stored_plan():
        plans[output.path] = own
    _require_one_study(plans)
    folders = {folder.path: folder for folder in (*shards, output)}
    indexes = {path: folders[path].open_index(plan) for path, plan in plans.items()}
    _require_same_versions(indexes)

    first, plan = shards[0], _joined_plan(list(plans.values()), output.path)
    copies = {name: (first.path / name).read_bytes() for name in source.named_files(first.path)}
    with output.claim(index := output.open_index(plan), copies):
        for shard in shards:
            migrations.keep_old_plans(shard.private, output.private)
            index.store.absorb(shard.packs)
        for path in index.store.damaged:
            output.warn(f"{path} is damaged and is left out; a run computes what it held.")
        if (
            own is None and (first.path / description.NAME).exists()
        ):  # for its versions and hardware
            shutil.copyfile(first.path / description.NAME, output.path / description.NAME)
        return write_up(output, output.open_index(plan), with_report)


def _require_one_study(plans: Mapping[Path, Plan]) -> None:
    (first, plan), *others = plans.items()
    for path, other in others:
        if other.identity != plan.identity:
            keys = [key for key, value in plan.config.items() if other.config.get(key) != value]
            differing = ", ".join(key for key in keys if key != "name") or "their code"
            raise InputError(
                f"{first} and {path} hold different studies (they differ in {differing}); "
                "only shards of one study can be merged"
            )


def _require_same_versions(indexes: Mapping[Path, ResultIndex]) -> None:
    used = {
        path: dependencies.union(
            [
                *index.dependency_sets(index.plan.cells),
                DependencySet("", index.plan.snapshot.digests),
            ]
        )
        for path, index in indexes.items()
    }
    for first, second in combinations(used, 2):
        if differing := dependencies.conflicts([used[first], used[second]]):
            raise InputError(
                f"{first} and {second} were run with different versions of "
                f"{dependencies.names(differing)}; run each again with the same, which fits only "
                "what has changed"
            )


def _joined_plan(plans: Sequence[Plan], output: Path) -> Plan:
    """The plan that accepts the dependency sets which each shard's did."""
    verdicts = {set_id: v for plan in plans for set_id, v in plan.snapshot.verdicts.items()}
    return replace(
        plans[0],
        snapshot=replace(plans[0].snapshot, verdicts=verdicts, output_folder=str(output.resolve())),
    )
