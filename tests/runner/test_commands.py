"""The commands and Python calls, on the built-in targets and methods."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import pandas as pd
import pytest

import simstudy
from simstudy import kinds
from simstudy.densities.methods.two_step import TwoStep
from simstudy.densities.truths.paper import NBs
from simstudy.storage.folder import Folder
from simstudy.storage.records import decode_state


def without(*libraries):
    """An environment in which importing any of these libraries fails, in workers too."""
    Path("blocked").mkdir()
    for library in libraries:
        Path("blocked", f"{library}.py").write_text(f"raise SystemExit('{library} was imported')")
    return os.environ | {"PYTHONPATH": str(Path("blocked").resolve())}


def test_help_and_init_import_nothing_heavy(lab):
    environment = without("numpy", "pandas", "pydantic", "yaml", "rich")
    for arguments in (["--help"], ["run", "--help"], ["init"]):
        assert lab.start(*arguments, env=environment, stdout=subprocess.DEVNULL).wait() == 0


def test_the_smoke_study_needs_no_tensorflow_and_repeats_with_two_jobs(lab, repository):
    config = repository / "configs/smoke.yaml"
    environment = without("tensorflow", "keras", "tf_keras", "distributed")
    process = lab.start("run", config, "--jobs", 2, env=environment, stdout=subprocess.PIPE)
    table, progress = process.communicate()
    assert process.returncode == 0, progress
    assert ("copula" in table, "14 of 14 fits done" in progress) == (True, True)
    assert Path("results/smoke/report.html").exists()

    errors = simstudy.run(config, "out", jobs=1, report=False, quiet=True)
    assert lab.bytes() == lab.bytes("results/smoke")
    pd.testing.assert_frame_equal(errors, simstudy.load("results/smoke"))
    assert errors.groupby(["target", "method"]).selected.sum().eq(1).all()
    assert errors.query("method != 'KDE'").nonzero_weights.between(1, 1500).all()


def test_several_workers_can_fill_a_cold_compiler_cache(lab):
    lab.config(densities=["toys.py:Flat", "independent"], methods="KDE", replicates=4)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(lab.path / "cache")}
    for output, jobs in [("cold", 3), ("warm", 1)]:
        arguments = ["study.yaml", "--output", output, "--jobs", jobs, "--no-report"]
        process = lab.start("run", *arguments, env=environment)
        assert process.communicate()[1].count("Compiling") == (output == "cold")
        assert process.returncode == 0
    assert list(Path("cache").rglob("*.nbc"))
    assert lab.bytes("cold") == lab.bytes("warm")


def test_a_network_whose_loss_is_not_finite_is_a_failed_row(lab):
    # Each response holds its own point's kernel, 1e30 high, whose square overflows.
    lab.run(methods={"name": "FD", "bandwidth": 1e-15, "networks": 1, "epochs": 1}, status=1)
    row = lab.table().iloc[0]
    assert (row.status, row.selected, np.isnan(row.test_error)) == ("failed", False, True)
    assert "not finite" in row.message


@pytest.mark.parametrize("template", ["density", "chaos", "plugin"])
def test_a_template_runs_as_it_is_written_and_is_never_overwritten(lab, template):
    lab.cli("init", template)
    lab.run("--set", "sample_sizes=200", "--set", "replicates=1", "--set", "test_size=500")
    assert set(lab.table().status) == {"ok"}
    assert "exists already" in lab.cli("init", "paper", status=2)


def test_the_paper_template_is_the_paper_config(lab, repository):
    lab.cli("init", "paper", "--output", "new/paper.yaml")
    assert Path("new/paper.yaml").read_text() == (repository / "configs/paper.yaml").read_text()


def test_the_example_of_the_guide_is_sound_and_its_histogram_converges(lab, repository):
    config = repository / "configs/plugin.yaml"
    assert lab.cli("check", config).count(": ok") == 2
    lab.cli("run", config, "--set", "replicates=2", "-o", "out", "--jobs", 1, "--no-report")
    summary = lab.table(name="summary").query("target == 'Ramp' and method == 'Histogram(bins=8)'")
    assert summary.risk.is_monotonic_decreasing
    assert len(summary) == 3


def test_list_shows_every_name_and_describes_every_option(lab):
    listing = lab.cli("list")
    for kind in kinds.all_kinds():
        for name, reference in [*kind.truths.items(), *kind.methods.items()]:
            assert f"\n  {name}: " in listing
            fields = resolve_name(reference).model_fields
            assert all(field.description for field in fields.values()), name
    assert "networks: 50" in lab.cli("list", "fd")
    assert "did you mean 'copula'" in lab.cli("list", "copla", status=2)


def test_python_calls_build_by_name_and_explain_mistakes():
    rng = np.random.default_rng(0)
    x = simstudy.density("nbs", dimension=4).sample(60, rng)
    assert simstudy.estimator("FD", networks=2, epochs=2).fit(x, rng).pdf(x).shape == (60,)
    assert simstudy.functional("square", dimension=4).dimension == 4
    with pytest.raises(ValueError, match="did you mean 'networks'"):
        simstudy.estimator("FD", network=2)
    with pytest.raises(ValueError, match="not a folder"):
        simstudy.load("absent")


def test_the_slurm_script_runs_the_shards(lab, repository):
    lab.run(output="whole", replicates=4)
    for number in "12":
        environment = os.environ | {"SLURM_ARRAY_TASK_ID": number, "SLURM_ARRAY_TASK_MAX": "2"}
        environment["PATH"] = f"{Path(sys.executable).parent}:{environment['PATH']}"
        command = ["bash", repository / "configs/slurm.sbatch", "study.yaml", "a b;$x"]
        subprocess.run(command, env=environment, check=True)
    lab.cli("report", "a b;$x")
    assert lab.bytes("a b;$x") == lab.bytes("whole")


def test_report_works_mid_run_and_from_tables_alone(lab):
    lab.run("--shard", "1/2", replicates=4)
    lab.cli("report", "out")
    assert sorted(lab.table().status) == ["missing", "missing", "ok", "ok"]
    shutil.rmtree("out/store")
    Path("out/report.html").unlink()
    lab.cli("report", "out")
    assert Path("out/report.html").exists()
    assert "2 of 4 fits done, 0 failed, 2 missing" in lab.cli("status", "out")
    assert "no store" in lab.cli("export", "out", status=2)


def test_the_report_of_other_settings_goes_but_the_users_files_stay(lab):
    lab.cli("run", lab.config(), "--output", "out")
    Path("out/figures").mkdir(exist_ok=True)
    Path("out/figures/mine.png").write_text("mine")
    lab.run(seed=1)
    assert not Path("out/report.html").exists()
    assert list(Path("out/figures").iterdir()) == [Path("out/figures/mine.png")]


def test_an_exported_sample_is_the_one_that_was_fitted(lab):
    lab.run(replicates=3, sample_sizes=[10, 20])
    choice = ["out", "--samples", "--replicate", 2, "--sample-size", 20]
    assert "--trust-code" in lab.cli("export", *choice, status=2)
    Path("toys.py").unlink()
    assert lab.cli("export", *choice, "--trust-code") == "out/export/Flat_d2_n20_r2_sample.csv\n"
    sample = np.loadtxt("out/export/Flat_d2_n20_r2_sample.csv", delimiter=",", skiprows=1)
    assert (sample.shape, sample[0, 0]) == ((20, 2), lab.table()["first"].iloc[-1])
    assert "the choices are 0, 1, 2" in lab.cli("export", "out", "--replicate", 3, status=2)
    assert "has networks" in lab.cli("export", "out", status=2)


@pytest.fixture
def old_folder(lab, data, monkeypatch):
    """An output folder of format 1, opened by a simstudy whose methods have moved on."""
    shutil.copytree(data / "format1", "old")
    monkeypatch.setattr(TwoStep, "version", TwoStep.version + 1)
    return Path("old")


def test_a_sample_is_not_exported_from_another_version_of_its_density(lab, data, monkeypatch):
    monkeypatch.setattr(NBs, "version", NBs.version + 1)
    arguments = ["export", data / "format1", "--samples", "--output", "export"]
    assert "would draw other samples" in lab.cli(*arguments, status=2)


def test_a_network_of_format_1_is_exported_and_predicts_the_same_in_keras(lab, old_folder):
    printed = lab.cli("export", "old", "--method", "fd")
    row = lab.table("old").query("method == 'FD' and selected").iloc[0]
    assert printed == f"old/export/NBs_d4_n200_r0_FD_{row.network}.keras\n"
    lab.cli("export", "old", "--samples")
    x = np.loadtxt("old/export/NBs_d4_n200_r0_sample.csv", delimiter=",", skiprows=1)

    import keras

    model = keras.saving.load_model(printed.strip())
    assert {type(layer) for layer in model.layers} == {keras.layers.Dense}
    predicted = np.asarray(model(x))[:, 0]
    folder = Folder(old_folder, print)
    cell = next(cell for cell in folder.stored_plan().cells if cell.method == "FD")
    method = simstudy.estimator("FD", bandwidth=row.bandwidth)
    state = decode_state(
        folder.open_index(folder.stored_plan()).states(cell)[0, row.network].read()
    )
    np.testing.assert_allclose(predicted, method.restore(state).pdf(x), atol=1e-5)
    # The sample, the responses and the network together give the training error of the table.
    error = np.mean((predicted - method.responses(x).y) ** 2)
    assert error == pytest.approx(row.train_error, rel=1e-4)


def test_booleans_are_written_as_r_reads_them(lab):
    lab.run(methods="toys.py:Team")
    assert set(pd.read_csv("out/errors.csv", dtype=str).selected) == {"TRUE", "FALSE"}
    assert lab.table().selected.dtype == bool
