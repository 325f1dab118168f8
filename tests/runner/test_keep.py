"""`--keep`: the user's word that a change does not matter, and adding to a published study."""

import json
import re
import shutil
from pathlib import Path

import pytest

import simstudy
from simstudy.config.resolve import load_study
from simstudy.execute import spot_sample
from simstudy.plan.matching import matching_cells
from simstudy.plan.planner import make_plan
from simstudy.plugins import imports

MINE = "import helper\ndef mine(x): return x.mean() + helper.SHIFT"
NETWORKS = {"densities": "NBs", "sample_sizes": [30, 60], "replicates": 2}
NETWORKS |= {"training": {"networks": 3, "epochs": 2}}
METHODS = ["KDE", "SD", {"name": "FD", "average": True}]


def kept():
    return json.loads(Path("out/study.json").read_text())["kept"]


def test_kept_rows_are_marked_stay_kept_and_are_fitted_again_after_the_next_change(lab):
    lab.write({"mine.py": MINE, "helper.py": "SHIFT = 1"})
    lab.scenario(methods=["mine.py:mine", "draws.py:mean"], replicates=3)
    lab.run()
    lab.write({"helper.py": "from further import SHIFT", "further.py": "SHIFT = 1"})
    printed = lab.run("--keep", "--set", "replicates=5")
    assert "Keeping the fits of mine, although helper.py changed" in printed
    assert "6 stored in out, 4 to run" in printed
    (entry,) = kept()
    assert (entry["method"], entry["fits"], entry["replicates"]) == ("mine", 3, [[0, 3]])
    assert entry["changes"] == ["helper.py changed"]
    assert "0 to run" in lab.run()
    assert "kept" in lab.cli("report", "out")
    lab.cli("verify", "out", "--trust-code")
    lab.write({"further.py": "SHIFT = 1.0"})
    assert "Fitting mine again: further.py changed" in lab.run()
    assert kept() == []


def test_only_the_latest_version_is_kept_also_after_a_run_that_was_stopped(lab):
    lab.write({"mine.py": MINE, "helper.py": "SHIFT = 1"})
    lab.scenario(methods="mine.py:mine", replicates=8)
    lab.run()
    lab.write({"helper.py": "SHIFT = 2"})
    lab.run("--set", "replicates=4")
    lab.write({"helper.py": "SHIFT = 2.0"})
    lab.run("--set", "replicates=4", "--shard", "1/4")
    assert "4 stored in out, 4 to run" in lab.run("--keep")
    lab.assert_fresh()


def test_the_spot_check_overrules_the_user_s_word(lab, monkeypatch):
    """An upgrade mends a fault that touched a tenth of the samples."""
    lab.write({"mine.py": "import levels\ndef mine(x): return levels.mean(x)"})
    lab.install("site", "1.0", "def mean(x): return x.mean() + 9 * (x[0] > 2.28)")
    monkeypatch.syspath_prepend(lab.path / "site")
    config = lab.scenario(methods="mine.py:mine", replicates=200)
    lab.run()
    lab.install("site", "1.1", "def mean(x): return x.mean()")
    assert simstudy.run(config, "out", keep=True, jobs=1, report=False).estimate.max() < 2
    assert kept() == []
    lab.assert_fresh()


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    folder = tmp_path_factory.mktemp("published")
    config = {"dimensions": 2, "test_size": 50, "methods": METHODS, **NETWORKS}
    simstudy.run(config, folder, jobs=1, report=False, quiet=True)
    shutil.rmtree(folder / "store")
    return folder


@pytest.mark.xdist_group("published")
class TestInAClone:
    @pytest.fixture(autouse=True)
    def clone(self, lab, published):
        shutil.copytree(published, "out")

    def test_a_method_is_added_with_no_other_fit_but_the_spot_check_s(self, lab, monkeypatch):
        monkeypatch.setattr(spot_sample, "SECONDS", 1e-4)
        for path in Path("out").glob("*.*"):  # as Git checks it out on Windows
            path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
        timings = lab.table(name="timings")
        lab.config(methods=[*METHODS, "toys.py:Level"], **NETWORKS)
        printed = lab.run("--shard", "1/100")  # begun without the option, and stopped
        assert "tables without a store.\nIf that does not affect" in printed
        printed = lab.run("--keep")
        assert re.search(r"Checked [34] of 3\d stored fits", printed)
        now = lab.table(name="timings").query("method != 'Level'").reset_index(drop=True)
        assert (now.fit_seconds != timings.fit_seconds).sum() <= 1  # the shard's
        assert {entry["method"] for entry in kept()} == {"KDE", "SD", "FD"}
        assert [path.name for path in Path("out/previous").iterdir()] == ["1"]
        lab.cli("verify", "out", "--trust-code", "--fits", 4)
        lab.assert_fresh()
        assert Path("out/estimates.csv").read_bytes() == Path("fresh/estimates.csv").read_bytes()

    def test_labels_and_counts_may_change_but_no_option(self, lab):
        methods = [{"name": "KDE", "label": "Kernel"}, {"name": "SD", "networks": 4}]
        lab.config(methods=[*methods, {"name": "FD", "epochs": 3}], **NETWORKS)
        printed = lab.run("--keep", "--dry-run")
        assert [line.split()[:2] for line in printed.splitlines() if "to run," in line] == [
            ["SD", "4"],
            ["FD", "12"],
        ]

    def test_edited_tables_and_those_of_another_seed_are_refused(self, lab):
        lab.config(methods=METHODS, **NETWORKS)
        assert "made with another seed" in lab.run("--keep", "--set", "seed=1", status=2)
        lab.edit("out/errors.csv", "TRUE", "FALSE")
        before = lab.snapshot("out")
        assert "errors.csv is not the file that the run wrote" in lab.run("--keep", status=2)
        assert lab.snapshot("out") == before


def test_a_clone_of_a_scenario_study_moves_its_tables_together_and_can_be_kept(lab):
    lab.scenario(methods=["draws.py:shaky", "draws.py:mean"], replicates=20)
    lab.run(status=1)
    before = {path.name: path.read_bytes() for path in Path("out").glob("*.csv")}
    shutil.rmtree("out/store")
    lab.edit("draws.py", "def jittered", "def renamed")
    assert "Checked 3" in lab.run("--keep", status=1)
    for folder in ("out", "out/previous/1"):
        assert {path.name: path.read_bytes() for path in Path(folder).glob("*.csv")} == before
    assert not Path("out/previous/2").exists()


def test_rows_are_never_given_to_a_plug_in_of_the_same_name_in_another_folder(lab):
    source = "from sklearn.dummy import DummyRegressor\nclass Own(DummyRegressor): pass"
    lab.write({"v1/mine.py": source, "v2/mine.py": source})
    old, new = ({"name": "FD", "regressor": f"{v}/mine.py:Own", "label": v} for v in ("v1", "v2"))
    with imports.isolated():
        before, after = (make_plan(load_study(lab.config(methods=m))) for m in ([old], [old, new]))
    assert [cell.method for cell in matching_cells(before.config, after).values()] == ["v1"]


def test_tables_that_cannot_be_read_are_set_aside_and_not_kept(lab, data):
    shutil.copytree(data / "format1", "out", ignore=shutil.ignore_patterns("store"))
    lab.edit("out/errors.csv", "KDE,,", "KDE,NA,")  # as R saves it
    lab.config(densities="NBs", dimensions=4, sample_sizes=200, test_size=1000, methods="KDE")
    assert "cannot take over the tables" in lab.run("--keep", status=2)
    assert "out/previous/1" in lab.run()


def test_going_back_costs_nothing_after_keep_was_overruled_and_is_what_is_kept_next(lab):
    lab.write({"mine.py": MINE, "helper.py": "SHIFT = 1"})
    lab.scenario(methods="mine.py:mine", replicates=3)
    lab.run()
    lab.write({"helper.py": "SHIFT = 2"})
    assert "3 to run" in lab.run("--keep")
    lab.write({"helper.py": "SHIFT = 1"})
    assert "0 to run" in lab.run()
    lab.write({"helper.py": "SHIFT = 1.0"})
    assert "0 to run" in lab.run("--keep")


def test_an_edited_function_from_a_notebook_can_be_kept(lab, capsys):
    for text, keep in ("x", False), ("(  # a comment\n x)", False), ("x * 1", True):
        exec(f"def own(x): return ({text}).mean()", found := {"__name__": "__main__"})
        config = {"scenarios": "draws.py:Shifted", "sample_sizes": 5, "methods": found["own"]}
        simstudy.run(config, "out", jobs=1, keep=keep, report=False)
    assert capsys.readouterr().err.count("1 stored in out, 0 to run") == 2
