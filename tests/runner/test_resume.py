"""The same numbers however a study is cut up, and no work done twice."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from simstudy.config.resolve import load_study
from simstudy.plan import seeds
from simstudy.plan.planner import make_plan
from simstudy.plan.shards import Shard, share

pytestmark = pytest.mark.usefixtures("unchecked")


def team(**options):
    return {"name": "toys.py:Team", **options}


MIXED = {
    "densities": ["toys.py:Flat", {"name": "toys.py:Flat", "label": "Tilted", "tilt": 1}],
    "sample_sizes": [10, 20],
    "methods": ["toys.py:Level", team(), team(label="Mean", networks=3, epochs=2, average=True)],
    "replicates": 3,
}


def test_streams_and_keys_never_change(lab):
    """Other values would change every published number, and orphan every store."""
    config = {"densities": "NBs", "dimensions": 4, "sample_sizes": 200, "methods": "KDE"}
    root = make_plan(load_study(config)).problems[0].root
    assert root == seeds.digest(0, ["NBs", {}], 4) == "6d934e9848f449f0a3291936f363edcc"
    assert seeds.sample_stream(root, 200, 0).random() == 0.7149253280352058


def test_jobs_order_and_shards_give_the_same_bytes(lab):
    lab.run(**MIXED)
    fitted = sorted(lab.log())
    lab.run(output="two", jobs=2)
    lab.forget()
    for number in (1, 2, 3):
        lab.run("--shard", f"{number}/3", output="shared")
        assert not Path("shared/errors.csv").exists()
    assert sorted(lab.log()) == fitted
    lab.run(output="shared")
    assert sorted(lab.log()) == fitted
    backwards = {key: v[::-1] if isinstance(v, list) else v for key, v in MIXED.items()}
    lab.run(output="backwards", **backwards)
    assert lab.bytes() == lab.bytes("two") == lab.bytes("shared") == lab.bytes("backwards")


def test_separate_shards_merge_and_other_studies_are_refused(lab):
    lab.run(**MIXED)
    for number in (1, 2, 3):
        lab.run("--shard", f"{number}/3", output=f"s{number}")
    assert "0 missing" not in lab.cli("merge", "all", "s1", "s2", "--no-report", status=1)
    lab.cli("merge", "all", "s3", "--no-report")
    assert lab.bytes("all") == lab.bytes()
    lab.run("--set", "seed=1", "--shard", "1/3", output="other")
    assert "differ in seed" in lab.cli("merge", "new", "s2", "other", status=2)
    assert "different studies" in lab.cli("merge", "all", "other", status=2)
    assert not Path("new").exists()
    assert lab.bytes("all") == lab.bytes()


@pytest.mark.parametrize("shards", [3, 64])
def test_shards_partition_the_paper_into_equal_costs(repository, shards):
    plan = make_plan(load_study(repository / "configs/paper.yaml"))
    shares = [share(plan, Shard(number + 1, shards)) for number in range(shards)]
    loads = np.zeros(shards)
    for cell in plan.cells:
        stretches = [mine[cell] for mine in shares]
        assert sorted(fit for stretch in stretches for fit in stretch) == [*range(cell.width)]
        loads += (cell.cost.fit + cell.cost.score) * np.array([*map(len, stretches)])
    assert max(loads) < 1.02 * min(loads)


def test_a_subset_gives_the_rows_of_the_whole_under_any_label(lab):
    lab.run(**MIXED)
    lab.run(output="part", sample_sizes=20, methods=team(label="NA"), replicates=2)
    whole = lab.table().query("target == 'Flat' and method == 'Team' and sample_size == 20")
    part = lab.table("part")
    assert set(part.method) == {"NA"}
    expected = whole.query("replicate < 2")[part.columns].assign(method="NA")
    pd.testing.assert_frame_equal(part, expected.reset_index(drop=True))


def test_methods_share_samples_and_nothing_else_does(lab):
    methods = ["toys.py:Level", {"name": "toys.py:Level", "label": "Other", "shift": 1}]
    lab.run(methods=methods, replicates=3, sample_sizes=[10, 20], dimensions=[1, 2])
    lab.run("--set", "seed=1", output="reseeded")
    first = lab.table().groupby("method")["first"].agg(list)
    assert first["Level"] == first["Other"]
    assert len({*first["Level"], *lab.table("reseeded")["first"]}) == 24


def test_topping_up_and_asking_for_fewer_train_nothing_again(lab):
    lab.run(output="at-once", methods=team(networks=50))
    lab.forget()
    for networks, trained in [(20, 20), (50, 50), (10, 50), (50, 50)]:
        lab.run(methods=team(networks=networks))
        assert (len(lab.table()), len(lab.log("train"))) == (networks, trained)
    assert lab.bytes() == lab.bytes("at-once")


def test_reordering_relabelling_and_twins_fit_nothing_again(lab):
    lab.run(methods=["toys.py:Level", team(), team(label="Twin")])
    assert len(lab.log("train")) == 4
    before = lab.bytes()
    lab.forget()
    assert "0 to run" in lab.run(methods=[team(label="Twin"), team(), "toys.py:Level"])
    assert lab.bytes() == before
    lab.run(methods=team(label="New"))
    assert lab.log() == []


@pytest.mark.parametrize(
    "change",
    [{"methods": team(epochs=2)}, {"densities": {"name": "toys.py:Flat", "tilt": 1}}, {"seed": 5}],
)
def test_no_old_number_stands_under_new_settings(lab, change):
    lab.run(methods=team())
    old = set(lab.table().test_error)
    lab.config(**{"methods": team()} | change)
    lab.run("--shard", "1/2")
    assert not Path("out/errors.csv").exists()
    lab.run()
    assert old.isdisjoint(lab.table().test_error)
    assert not Path("out/previous").exists()


@pytest.mark.parametrize("change", [{"test_size": 70}, {"metrics": ["l1"]}])
def test_new_scoring_trains_nothing_again(lab, change):
    methods = ["toys.py:Level", team(average=True)]
    lab.run(methods=methods)
    lab.forget()
    lab.run(methods=methods, **change)
    assert (lab.log("train"), len(lab.log("fit"))) == ([], 1)
    lab.run(output="fresh")
    assert lab.bytes() == lab.bytes("fresh")


def test_dry_run_counts_what_is_left_and_writes_nothing(lab):
    assert "4 fits: 0 stored" in lab.run("--dry-run", methods=team())
    assert not Path("out").exists()
    lab.run()
    before = lab.snapshot("out")
    assert "3 fits to run" in lab.run("--dry-run", methods=team(networks=7))
    assert lab.snapshot("out") == before


def test_many_tiny_fits_share_few_files(lab, monkeypatch):
    monkeypatch.delenv("TOY_LOG")
    lab.run(methods=team(networks=100), replicates=30)
    assert (lab.table().status == "ok").sum() == 3000
    assert len(lab.snapshot("out/store")) < 300
