"""Folders of every released format open whole, and their networks are not trained again."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from simstudy.storage.folder import Folder

TRAINING = {"networks": 2, "epochs": 100}
FORMAT_1 = {"densities": "NBs", "dimensions": 4, "sample_sizes": 200, "test_size": 1000}
FORMAT_1 |= {"methods": ["SD", "FD"], "training": TRAINING}


def network_seconds(lab):
    """A network that was trained again would have another time."""
    return list(lab.table(name="timings").dropna(subset="network").fit_seconds)


@pytest.mark.parametrize("name", ["format1", "format2", "format2-plugins", "format3"])
def test_the_store_gives_the_tables_that_it_gave(lab, data, name):
    shutil.copytree(data / name, "old")
    before = {path.stem: lab.table("old", path.stem) for path in Path("old").glob("*.csv")}
    count = len(before["errors"])
    assert f"{count} of {count} fits done" in lab.cli("status", "old")
    lab.cli("merge", "new", "old", "--no-report")
    for table, rows in before.items():
        now = lab.table("new", table)
        pd.testing.assert_frame_equal(now[rows.columns], rows, check_exact=True, check_dtype=False)


@pytest.mark.parametrize("name", ["format1", "format2"])
def test_networks_are_kept_on_the_user_s_word_with_a_store_or_without(lab, data, name):
    lab.config(**FORMAT_1) if name == "format1" else shutil.copy(
        data / name / "source/study.yaml", "."
    )
    for has_store in (True, False):
        shutil.rmtree("out", ignore_errors=True)
        shutil.copytree(
            data / name, "out", ignore=None if has_store else shutil.ignore_patterns("store")
        )
        seconds = network_seconds(lab)
        assert "--keep" in lab.run("--dry-run")
        lab.run("--keep")
        assert network_seconds(lab) == seconds
        assert "0 to run" in lab.run("--dry-run")
        assert json.loads(Path("out/study.json").read_text())["format"] == 3


def test_estimates_of_format_1_are_found_though_their_plug_ins_have_other_keys(lab, data):
    shutil.copytree(data / "format1-plugins", "out")
    shutil.move("out/config.yaml", "study.yaml")
    lab.write(
        json.loads(Path("out/store/plan.json").read_text())["methods"]["Kept"]["code"]["files"]
    )
    seconds = list(lab.table(name="timings").fit_seconds)
    lab.run("--keep")
    assert list(lab.table(name="timings").fit_seconds) == seconds
    assert b"POWER" not in b"".join(lab.snapshot("out/store").values())
    lab.write({"helper.py": "POWER = 3"})
    assert "helper.py changed" in lab.run("--dry-run")


def test_networks_of_format_1_that_took_another_support_for_the_cube_are_not_kept(lab, data):
    shutil.copytree(data / "format1-plugins", "out")
    shutil.move("out/config.yaml", "study.yaml")
    lab.write(
        json.loads(Path("out/store/plan.json").read_text())["methods"]["Kept"]["code"]["files"]
    )
    lab.edit("mine.py", "class Tilted:", "class Tilted:\n    support = (0, 2)")
    assert "is another estimate" in lab.run("--keep", "--set", "methods.Kept.label=Kept")
    lab.assert_fresh()


def test_the_copies_that_format_2_made_are_named_until_they_are_deleted(lab, data, monkeypatch):
    shutil.copytree(data / "format2-plugins", "out")
    shutil.copytree("out/source", ".", dirs_exist_ok=True)
    lab.install("site", "2.0", "FACTOR = 1")
    monkeypatch.syspath_prepend(lab.path / "site")
    assert "mine.py" in lab.cli("verify", "out", status=2)
    seconds = network_seconds(lab)
    printed = lab.run("--keep")
    assert "delete them:\n  out/source/helper.py\n  out/source/level.txt\n" in printed
    assert network_seconds(lab) == seconds
    for name in ("helper.py", "level.txt"):
        Path("out/source", name).unlink()
    assert b"the helper" not in b"".join(lab.snapshot("out").values())
    assert "delete" not in lab.run()
    lab.cli("verify", "out", "--trust-code")
    folder = Folder(Path("out"), print)
    assert len(folder.open_index(plan := folder.stored_plan()).states(plan.cells[0])) == 2
