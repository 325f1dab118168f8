import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

from simstudy.densities.methods import BUILTIN
from simstudy.owndata.model import load_model
from simstudy.owndata.plots import draw_from

TRUTH = multivariate_normal([170, 70], [[100, 60], [60, 144]])
QUICK = {name: "--set networks=3 --set epochs=60 --set budget=1e4" for name in ("SD", "FD")}


def predicted(result):
    return pd.read_csv(io.StringIO(result.stdout))


def held_out(result):
    return float(re.search(r"Held-out log-likelihood: (\S+) per row", result.stdout)[1])


@pytest.mark.parametrize("method", BUILTIN)
def test_every_method_gives_a_density_in_the_datas_units(cli, people, save, method):
    cli(f"fit people.csv --method {method.lower()} --output m --holdout 0 {QUICK.get(method, '')}")
    grid = np.stack(np.meshgrid(np.arange(90, 250), np.arange(-20, 160)), axis=-1).reshape(-1, 2)
    save("grid.csv", grid)

    density = predicted(cli("predict m grid.csv"))["density"].to_numpy()

    assert density.min() >= 0
    assert density.sum() == pytest.approx(1, abs=0.02)
    # In L1, a flat estimate is 1.3 away; SD, with few and noisy responses, is the weakest.
    assert abs(density - TRUTH.pdf(grid)).sum() < (0.9 if method in QUICK else 0.35)


def test_the_default_is_lindsey_and_its_held_out_likelihood_is_near_the_truths(cli, people):
    result = cli("fit people.csv")
    assert load_model("people.model").choice.name == "lindsey"
    # 80 held-out rows give a standard error of 0.11.
    assert held_out(result) == pytest.approx(-TRUTH.entropy(), abs=0.35)


def test_held_out_rows_are_not_in_the_fit_that_scores_them(cli, people):
    result = cli("fit people.csv -m KDE --set bandwidth=1e-5")
    assert "-inf, as 80 of 80 rows have density 0" in result.stdout
    assert load_model("people.model").pdf(people).min() > 0


@pytest.mark.parametrize("method", ["lindsey", "KDE", "FD", "boundary-kde"])
def test_data_times_20_have_the_density_over_20_squared(cli, people, save, method):
    save("scaled.csv", 20 * people - 1000)
    for name in "people", "scaled":
        cli(f"fit {name}.csv -m {method} --holdout 0 {QUICK.get(method, '')}")
    plain, scaled = load_model("people.model"), load_model("scaled.model")
    assert_allclose(scaled.pdf(20 * people - 1000), plain.pdf(people) / 400, 1e-5, 1e-12)


def test_a_spreadsheets_sorted_export_gives_the_same_model_file(cli, people):
    header, *rows = Path("people.csv").read_text().replace(",", ";").replace(".", ",").split()
    Path("excel.csv").write_text("\r\n".join(["\ufeffSurvey;", ";", header, *sorted(rows), ";"]))
    cli("fit people.csv -m boundary-kde")
    cli("fit excel.csv -m boundary-kde")
    assert Path("excel.model").read_bytes() == Path("people.model").read_bytes()


def test_points_outside_the_support_get_0(cli, people):
    cli("fit people.csv -m boundary-kde --bounds 0: --bounds Height=130:205")
    Path("new.csv").write_text("height,mass\n205,90\n205.01,90\n170,-0.1\n170,1e300\n170,120\n")
    result = cli("predict people.model new.csv")
    assert (predicted(result)["density"] > 0).tolist() == [True, False, False, False, True]
    assert people[:, 1].max() < 120
    assert "3 row(s) lie outside" in result.stderr


def test_predict_matches_columns_by_name(cli, people):
    cli("fit people.csv -m KDE")
    Path("new.csv").write_text("who;Mass;height\nann;65,5;172\n")
    table = predicted(cli("predict people.model new.csv"))
    assert list(table) == ["height", "mass", "density"]
    assert table["density"][0] == pytest.approx(load_model("people.model").pdf([[172, 65.5]])[0])
    assert table["density"][0] > 0

    Path("new.csv").write_text("mass,heigth\n65,172\n")
    assert "no column 'height'" in cli("predict people.model new.csv", 2).stderr


def test_a_data_column_called_density_keeps_apart_from_the_estimate(cli, people, save):
    save("wine.csv", people, "density,sugar")
    cli("fit wine.csv -m KDE --columns density")
    assert list(predicted(cli("predict wine.model wine.csv"))) == ["density (data)", "density"]


@pytest.mark.parametrize("method", ["lindsey", "KDE", "boundary-kde", "gaussian-mixture"])
def test_rounded_and_tied_rows_give_no_spikes(cli, people, save, method):
    save("tied.csv", people.round(-1))
    result = cli(f"fit tied.csv -m {method}")
    assert "steps of 10" in result.stderr
    assert held_out(result) == pytest.approx(-TRUTH.entropy(), abs=0.4)


def test_an_atom_and_a_wild_outlier_are_pointed_out(cli, people, save):
    people[:100, 0], people[0, 1] = 170, 9999
    save("odd.csv", people)
    notes = cli("fit odd.csv -m KDE").stderr
    assert "100 rows of column 'height' are exactly 170" in notes
    assert "90% of column 'mass' lies in under 5%" in notes


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("constant.csv", "'mass' are constant"),
        ("few.csv", "too few rows: there are 9"),
        ("absent.csv", "absent.csv: No such file"),
        ("people.csv -m lindsay", "did you mean 'lindsey'"),
        ("people.csv -m mine.py:Mine", "not a built-in"),
        ("people.csv -m FD --set regressor=sklearn.svm:SVR", "cannot hold a `regressor`"),
        ("people.csv -m FD --set netwroks=3", "networks"),
        ("people.csv -m KDE --set calibration=fresh", "only in a study"),
        ("people.csv --columns height,mas", "did you mean 'mass'"),
        ("people.csv --bounds mass=60:", r"column 'mass' has .* on line \d+, outside its bounds"),
        ("people.csv --bounds 5:1", "lower bound"),
        ("people.csv --bounds 0-1", "LOW:HIGH"),
        ("people.csv --bounds age=0:1", "no column 'age'"),
        ("people.csv --output people.csv", "exists, and is not a model"),
        ("people.csv --output nowhere/m", "folder does not exist"),
        ("people.csv --plot people.csv", "must end in"),
    ],
)
def test_bad_input_exits_2_and_writes_nothing(cli, people, save, arguments, message):
    save("constant.csv", people * [1, 0] + 3)
    save("few.csv", people[:9])
    before = {path: path.read_bytes() for path in Path().iterdir()}

    assert re.search(message, cli(f"fit {arguments}", 2).stderr)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_the_plot_shows_names_as_text(cli, people, save):
    save("odd.csv", people, r"$\bad{$,mass")
    cli("fit odd.csv -m gaussian-mixture --plot odd.svg")
    assert r"$\bad{$" in Path("odd.svg").read_text()


def test_the_plotted_draws_follow_the_model_and_not_their_start(cli, people):
    cli("fit people.csv -m gaussian-mixture --holdout 0")
    draws = draw_from(load_model("people.model"), people[:1], np.random.default_rng(0))
    assert_allclose(draws.mean(axis=0), people.mean(axis=0), atol=0.5)
    assert_allclose(np.cov(draws.T), np.cov(people.T), rtol=0.1)
