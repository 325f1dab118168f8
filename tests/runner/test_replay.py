"""A folder without its store: replayed row by row, verified, and run again elsewhere."""

import importlib
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import simstudy
from simstudy.plugins import imports

SHAKY = {"densities": None, "dimensions": None, "test_size": None, "replicates": 20}
SHAKY |= {"scenarios": "draws.py:Shifted", "methods": "draws.py:shaky"}


def stand_alone(lab):
    """Leave what a repository would hold of the output folder, and nothing else."""
    shutil.rmtree("out/store")
    for path in [*Path().glob("*.py"), *Path().glob("*.yaml")]:
        path.unlink()


def test_replay_gives_the_rows_number_bit_for_bit(lab):
    methods = ["KDE", "SD", {"name": "FD", "average": True}, "toys.py:Level"]
    training = {"networks": 2, "epochs": 3}
    lab.run(densities="NBs", methods=methods, sample_sizes=60, replicates=2, training=training)
    stand_alone(lab)
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    samples = []
    for row in lab.table().query("replicate == 1").itertuples():
        keys = {"method": row.method, "network": None if row.selected else row.network}
        replayed = simstudy.replay("out", replicate=1, trust_code=row.method == "Level", **keys)
        assert replayed.columns["test_error"] == row.test_error
        assert (
            replayed.estimate.pdf(replayed.sample).shape
            == replayed.truth.pdf(replayed.sample).shape
        )
        samples.append(replayed.sample)
    assert (len(samples), np.ptp(samples, axis=0).max()) == (7, 0)
    assert np.array_equal(state, np.random.get_state()[1])  # noqa: NPY002


def test_replay_gives_the_number_of_a_chaos_fit(lab):
    keys = {"densities": None, "functionals": "energy", "dimensions": 8, "sample_sizes": 200}
    lab.run(methods="chaos", replicates=2, **keys)
    printed = lab.cli("replay", "out", "--replicate", 1)
    assert f" {float(lab.table().test_error[1])!r}\n" in printed
    assert "errors.csv has" not in printed


def test_replay_raises_what_the_fit_raised_with_the_code_of_then(lab):
    lab.run(**SHAKY, status=1)
    Path("draws.py").write_text("raise SystemExit('edited since')")
    row = lab.table().query("status == 'failed'").iloc[-1]
    with pytest.raises(ArithmeticError) as raised:
        simstudy.replay("out", replicate=int(row.replicate), trust_code=True)
    assert str(raised.value) in row.message
    arguments = "replay", "out", "--replicate", row.replicate, "--trust-code"
    assert "in shaky\n    raise ArithmeticError(" in lab.cli(*arguments, status=1)
    debugger = lab.start(*arguments, "--pdb", stdin=-1, stdout=-1)
    assert row.message.split()[2] in debugger.communicate("p luck\nq\n")[0]


def test_replay_names_the_choices_and_runs_no_code_unasked(lab):
    lab.run(replicates=2, sample_sizes=[10, 20])
    Path("out/source/toys.py").write_text("open('ran', 'w')")
    assert "--trust-code" in lab.cli("replay", "out", status=2)
    assert "--trust-code" in lab.cli("verify", "out", status=2)
    assert not list(Path().rglob("ran"))
    shutil.copy("toys.py", "out/source")
    for options, message in [
        ([], "choose one sample_size with --sample-size: 10, 20"),
        (["--sample-size", 10, "--replicate", 2], "the choices are 0, 1"),
        (["--method", "KDE"], "the choices are Level"),
        (["--sample-size", 10, "--replicate", 0, "--network", 0], "no fit has the network 0"),
    ]:
        assert message in lab.cli("replay", "out", "--trust-code", *options, status=2)


def test_a_folder_runs_again_from_its_source_with_its_overrides(lab):
    Path("project").mkdir()
    keys = {"densities": "../toys.py:Flat", "methods": f"{lab.path}/toys.py:Level"}
    lab.config("project/mine.yaml", **keys)
    lab.cli("run", "project/mine.yaml", "--set", "replicates=3", "-o", "out", "--no-report")
    stand_alone(lab)
    shutil.rmtree("project")
    Path("out").rename("sent")
    assert all(str(lab.path).encode() not in text for text in lab.snapshot("sent").values())
    lab.cli("run", "sent/source/project/mine.yaml", "-o", "out", "--no-report", "--jobs", 1)
    assert (lab.bytes(), len(lab.table())) == (lab.bytes("sent"), 3)


def edit(name, old, new, hide=False):
    """With `hide`, as one would who removes the checksums too."""
    path = Path("out", name)
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    if hide:
        Path("out/checksums.sha256").unlink(missing_ok=True)


def test_verify_passes_a_folder_as_it_was_written_and_fails_an_edited_one(lab):
    methods = ["toys.py:Level", "toys.py:Team"]
    methods += [{"name": "toys.py:Team", "label": "Mean", "average": True, "fault": "raise"}]
    lab.run(methods=methods, replicates=3, metrics="l1", status=1)
    stand_alone(lab)
    shutil.copytree("out", "written")
    errors, risk = lab.table(), repr(float(lab.table(name="summary").risk[0]))
    done = (errors.status == "ok").sum()
    printed = lab.cli("verify", "out", "--trust-code", "--fits", 99)
    assert f"{done} gave the same row, bit for bit" in printed

    level = repr(float(errors.query("method == 'Team' and not selected").level.iloc[0]))
    loss = repr(float(errors.query("method == 'Level'").test_error.iloc[0]))
    for change, fits, message in [
        (("errors.csv", level, "0.5"), 0, "errors.csv is not the file that the run wrote"),
        (("errors.csv", level, "0.5", True), 99, f"level 0.5 in errors.csv, and {level} when"),
        (("errors.csv", loss, "0.5", True), 0, "summary.csv does not follow"),
        (("summary.csv", risk, "0.5", True), 0, f"line 2 has risk 0.5, not {risk}"),
    ]:
        shutil.copytree("written", "out", dirs_exist_ok=True)
        edit(*change)
        assert message in lab.cli("verify", "out", "--trust-code", "--fits", fits, status=1)


def test_verify_checks_the_measures_of_scenarios(lab):
    lab.run(**SHAKY, status=1)
    assert "performance.csv follows" in lab.cli("verify", "out", "--trust-code")
    bias = lab.table(name="performance").value[0]
    edit("performance.csv", repr(float(bias)), "0.0", hide=True)
    assert "performance.csv does not" in lab.cli("verify", "out", "--trust-code", status=1)


def test_verify_says_what_it_could_check_in_distribution_only(lab, monkeypatch):
    Path("own.py").write_text(
        "import os, levels, toys\n"
        "class Own(toys.Level):\n"
        "    def pdf(self, x): return super().pdf(x) * float(os.environ.get('FACTOR', 1))\n"
    )
    lab.install("site", "1.0", "")
    monkeypatch.syspath_prepend(lab.path / "site")
    lab.run(methods={"name": "own.py:Own", "shift": 2}, replicates=8)
    monkeypatch.setenv("FACTOR", "1.01")
    assert "when made again" in lab.cli("verify", "out", "--trust-code", status=1)
    lab.install("site", "2.0", "")
    assert "in distribution only" in lab.cli("verify", "out", "--trust-code")
    monkeypatch.setenv("FACTOR", "100")
    assert "when made again" in lab.cli("verify", "out", "--trust-code", status=1)


def test_verify_covers_the_report_and_study_json_whatever_the_line_ends(lab):
    lab.scenario(methods="draws.py:mean", replicates=5)
    lab.cli("run", "study.yaml", "-o", "out", "-j", 1)
    shutil.rmtree("out/store")
    for path, content in lab.snapshot("out").items():
        if path.suffix not in (".png", ".pdf"):  # as Git checks it out on Windows
            path.write_bytes(content.replace(b"\n", b"\r\n"))
    assert "5 gave the same row" in lab.cli("verify", "out", "--trust-code")
    assert "no fit was made" in lab.cli("verify", "out", "--trust-code", "--fits", 0, status=1)
    edit("tables/estimates.tex", "mean", "best")
    edit("study.json", '"cpus"', '"cores"')
    printed = lab.cli("verify", "out", "--trust-code", status=1)
    assert re.findall(r"(\S+) is not the file", printed) == ["study.json", "tables/estimates.tex"]


def test_replay_gives_the_row_s_number_or_fails(lab, monkeypatch):
    lab.write({"own.py": "import os\ndef own(x): return float(os.environ.get('LEVEL', 1))"})
    lab.scenario(methods="own.py:own")
    lab.run()
    monkeypatch.setenv("LEVEL", "2")
    printed = lab.cli("replay", "out", "--trust-code", status=1)
    assert "has test_error 1.0 in errors.csv, and 4.0 when made again" in printed
    with pytest.warns(UserWarning, match="when made again"):
        simstudy.replay("out", trust_code=True)


def test_a_dict_with_imported_classes_gives_its_rows_again(lab, monkeypatch):
    monkeypatch.syspath_prepend(lab.path)
    result = "type('Result', (dict,), {'diagnostics': {'text': 'True', 'flag': True}})"
    lab.write({"given.py": f"from draws import Shifted\ndef f(x): return {result}(estimate=x[0])"})
    with imports.isolated():
        given = importlib.import_module("given")
        config = {"scenarios": given.Shifted, "methods": given.f, "sample_sizes": 5}
        errors = simstudy.run(config, "out", jobs=1, report=False)
    assert simstudy.replay("out", trust_code=True).sample[0] == errors.estimate[0]
    assert "1 gave the same row" in lab.cli("verify", "out", "--trust-code")


def test_a_copied_project_replays_its_own_files(lab, monkeypatch):
    lab.write(
        {
            "own.py": "import numpy\ndef f(x): return numpy.memmap('data', 'u1')[0] + 0.0",
            "data": "A",
        }
    )
    lab.scenario(methods="own.py:f")
    lab.run()
    assert "file data" in Path("out/study.json").read_text()  # though it was opened for writing too
    monkeypatch.chdir(shutil.copytree(lab.path, lab.path.with_name(f"{lab.path.name}-copy")))
    Path("out/errors.csv").unlink()
    lab.cli("report", "out")
    lab.edit("own.py", "0.0", "1.0")
    assert simstudy.replay("out", trust_code=True, current=True).estimate == ord("A") + 1
