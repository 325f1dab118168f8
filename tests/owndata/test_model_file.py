import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from simstudy.numerics.arrays import inside
from simstudy.owndata.model import load_model

KEPT = Path(__file__).with_name("format1")


def rewritten(**changes):
    """Save the kept KDE model as changed.model, with other values in its header."""
    with np.load(KEPT / "KDE.model") as archive:
        arrays = dict(archive)
    header = json.loads(arrays["header"].item()) | changes
    with Path("changed.model").open("wb") as file:
        np.savez(file, **arrays | {"header": np.array(json.dumps(header).encode())})


@pytest.mark.parametrize("folder", [KEPT, KEPT.with_name("format2")], ids=["format 1", "format 2"])
def test_kept_models_still_predict_the_same(cli, folder, method):
    """These files stand for users' models. They are never made again."""
    expected = pd.read_csv(folder / "densities.csv")
    result = cli(["predict", str(folder / f"{method}.model"), str(folder / "densities.csv")])
    actual = pd.read_csv(io.StringIO(result.stdout))["density"]
    # Networks compute in float32, which rounds differently on other processors.
    assert_allclose(actual, expected[method], rtol=1e-4 if method in ("SD", "FD") else 1e-9)


@pytest.mark.parametrize("name", ["KDE", "FD"])
def test_a_model_of_format_1_gives_draws_from_its_density(name):
    model = load_model(KEPT / f"{name}.model")
    rng = np.random.default_rng(0)
    draws = model.sample(2000, rng)
    ends = np.quantile(draws, [0.1, 0.8], axis=0)
    mass = model.pdf(rng.uniform(*ends, (20_000, 3))).mean() * np.ptp(ends, axis=0).prod()
    assert inside(draws, ends).mean() == pytest.approx(mass, abs=0.035)  # 3 standard errors


def test_the_columns_of_a_data_frame_are_found_by_name():
    model, frame = load_model(KEPT / "KDE.model"), pd.read_csv(KEPT / "densities.csv")
    assert_allclose(model.pdf(frame.iloc[:, ::-1]), frame["KDE"], rtol=1e-9)
    with pytest.raises(ValueError, match=f"no column '{model.columns[0]}'"):
        model.pdf(frame[model.columns].rename(columns={model.columns[0]: "other"}))


def test_a_newer_format_is_refused_and_not_overwritten(cli, people):
    rewritten(format=3)
    before = Path("changed.model").read_bytes()
    assert "format 3" in cli("predict changed.model people.csv", 2).stderr
    cli("fit people.csv -m KDE -o changed.model", 2)
    assert Path("changed.model").read_bytes() == before


def test_a_model_replaces_an_earlier_one(cli, people):
    rewritten()
    cli("fit people.csv -m gaussian-mixture -o changed.model")
    assert b"gaussian-mixture" in Path("changed.model").read_bytes()


def test_a_model_cannot_name_code(cli, people):
    Path("mine.py").write_text("open('ran', 'w').close()")
    rewritten(method="mine.py:Mine")
    assert "not a built-in" in cli("predict changed.model people.csv", 2).stderr
    assert not Path("ran").exists()


@pytest.mark.parametrize("damage", ["cut", "flipped", "a csv", "other columns"])
def test_a_damaged_model_is_refused(cli, people, damage):
    whole = (KEPT / "KDE.model").read_bytes()
    flipped = whole[:1500] + bytes([whole[1500] ^ 1]) + whole[1501:]
    contents = {"cut": whole[:-200], "flipped": flipped, "a csv": b"height,mass\n1,2\n"}
    if damage in contents:
        Path("changed.model").write_bytes(contents[damage])
    else:
        rewritten(columns=["height"])
    assert "damaged" in cli("predict changed.model people.csv", 2).stderr
