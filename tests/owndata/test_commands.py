import io
import re
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import kstest, multivariate_normal

from simstudy.owndata.model import load_model

TRUTH = multivariate_normal([170, 70], [[100, 60], [60, 144]])
QUICK = {name: "--set networks=3 --set epochs=60 --set budget=1e4" for name in ("SD", "FD")}


def predicted(result):
    return pd.read_csv(io.StringIO(result.stdout))


def held_out(result):
    return float(re.search(r"Held-out log-likelihood: (\S+) per row", result.stdout)[1])


def test_every_method_gives_a_density_in_the_datas_units(cli, people, save, method):
    cli(f"fit people.csv --method {method.lower()} --output m --holdout 0 {QUICK.get(method, '')}")
    grid = np.stack(np.meshgrid(np.arange(90, 250), np.arange(-20, 160)), axis=-1).reshape(-1, 2)
    save("grid.csv", grid)

    density, logs = predicted(cli("predict m grid.csv")).to_numpy()[:, 2:].T
    draws = predicted(cli("sample m -n 4000"))

    assert density.min() > 0
    assert_allclose(np.log(density), logs, 1e-9)
    assert list(draws) == ["height", "mass"]
    for j, name in enumerate(draws):
        cells = np.unique(grid[:, j])
        cdf = np.bincount(grid[:, j] - cells[0], density).cumsum()
        assert kstest(draws[name], partial(np.interp, xp=cells + 0.5, fp=cdf)).pvalue > 1e-3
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
    assert held_out(result) < -TRUTH.entropy() - 5
    assert load_model("people.model").log_pdf(people).min() > 0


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
    assert np.isfinite(predicted(result)["log_density"]).tolist() == [1, 0, 0, 1, 1]
    assert "2 row(s) lie outside" in result.stderr
    assert "1 row(s) is beyond the range of a float" in result.stderr


def test_predict_matches_columns_by_name(cli, people):
    cli("fit people.csv -m KDE")
    Path("new.csv").write_text("who;Mass;height\nann;65,5;172\n")
    table = predicted(cli("predict people.model new.csv"))
    assert list(table) == ["height", "mass", "density", "log_density"]
    assert table["density"][0] == pytest.approx(load_model("people.model").pdf([[172, 65.5]])[0])
    assert table["density"][0] > 0

    Path("new.csv").write_text("mass,heigth\n65,172\n")
    assert "no column 'height'" in cli("predict people.model new.csv", 2).stderr


def test_a_data_column_called_density_keeps_apart_from_the_estimate(cli, people, save):
    save("wine.csv", people, "density,sugar")
    cli("fit wine.csv -m KDE --columns density")
    assert list(predicted(cli("predict wine.model wine.csv")))[:2] == ["density (data)", "density"]


@pytest.mark.parametrize("method", ["lindsey", "KDE", "boundary-kde", "gaussian-mixture"])
def test_rounded_and_tied_rows_give_no_spikes(cli, people, save, method):
    save("tied.csv", people.round(-1))
    result = cli(f"fit tied.csv -m {method}")
    assert "steps of 10" in result.stderr
    assert held_out(result) == pytest.approx(-TRUTH.entropy(), abs=0.4)


def test_an_atom_is_pointed_out(cli, people, save):
    people[:100, 0] = 170
    save("odd.csv", people)
    notes = cli("fit odd.csv -m KDE").stderr
    assert "100 rows of column 'height' are exactly 170" in notes


def test_methods_are_compared_on_the_same_rows_and_the_best_is_kept(cli, people):
    result = cli("fit people.csv -m KDE -m gaussian-mixture --set bandwidth=0.06")
    kept, other = (re.findall(r"-?\d+\.\d+", line) for line in result.stdout.splitlines()[4:6])
    (best, error), (worse, _, gap, gap_error) = map(float, kept), map(float, other)

    assert "400 rows:\n  gaussian-mixture" in result.stdout
    assert best == pytest.approx(-TRUTH.entropy(), abs=3 * error)
    assert gap == pytest.approx(best - worse, abs=2e-4)
    assert gap > 3 * gap_error
    cli("fit people.csv -m gaussian-mixture -o alone.model")
    assert Path("people.model").read_bytes() == Path("alone.model").read_bytes()


def test_draws_follow_the_seed(cli, people):
    cli("fit people.csv -m KDE")
    first, again, other = (cli(f"sample people.model -n 3 --seed {s}").stdout for s in (1, 1, 2))
    assert first == again != other
    assert len(first.splitlines()) == 4
    assert cli("sample people.model -n 0").stdout == "height,mass\n"


def test_missing_drop_fits_the_complete_rows(cli, people):
    Path("gaps.csv").write_text(Path("people.csv").read_text() + "170,\nNA,60\n")
    assert "--missing drop" in cli("fit gaps.csv -m KDE", 2).stderr
    assert "2 of 402 row(s)" in cli("fit gaps.csv -m KDE --missing drop").stderr
    cli("fit people.csv -m KDE")
    assert Path("gaps.model").read_bytes() == Path("people.model").read_bytes()


EXTRA = {
    "a running number": ("n", lambda x: np.random.default_rng(0).permutation(len(x)) + 1001),
    "an ID": ("patient_id", lambda x: np.random.default_rng(0).integers(10**6, size=len(x))),
    "other units": ("feet", lambda x: x[:, 0] / 30.48),
    "other units, rounded": ("pounds", lambda x: (x[:, 1] * 2.2046 + 32).round()),
    "a total": ("total", lambda x: x.sum(axis=1).round(2)),
    "a logarithm": ("log", lambda x: np.log(x[:, 1]).round(3)),
}


@pytest.mark.parametrize("kind", EXTRA)
def test_a_column_that_adds_nothing_is_left_out_unless_it_is_asked_for(cli, people, save, kind):
    name, column = EXTRA[kind]
    save("more.csv", np.column_stack([people, column(people)]), f"height,mass,{name}")
    assert f"left out column '{name}'" in cli("fit more.csv -m KDE --holdout 0").stderr
    cli("fit people.csv -m KDE --holdout 0")
    assert Path("more.model").read_bytes() == Path("people.model").read_bytes()
    cli(f"fit more.csv -m KDE --holdout 0 --columns height,{name}")
    assert load_model("more.model").columns == ["height", name]


def test_close_relatives_and_sorted_whole_numbers_stay(cli, people, save):
    rng = np.random.default_rng(1)
    prices = np.sort(rng.choice(10**5, 400, replace=False))
    again = people[:, 0] + rng.normal(0, 0.1, 400)
    save("close.csv", np.column_stack([people, again, prices]), "height,mass,again,paid")
    assert "left out" not in cli("fit close.csv -m KDE --holdout 0").stderr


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
        ("people.csv --plot thesis.pdf", "thesis.pdf exists"),
        ("people.csv -m KDE -m FD --holdout 0", "cannot be 0"),
        ("people.csv -m KDE -m FD --set bandwith=1", "bandwidth"),
    ],
)
def test_bad_input_exits_2_and_writes_nothing(cli, people, save, arguments, message):
    save("constant.csv", people * [1, 0] + 3)
    save("few.csv", people[:9])
    Path("thesis.pdf").write_text("%PDF-1.7")
    before = {path: path.read_bytes() for path in Path().iterdir()}

    assert re.search(message, cli(f"fit {arguments}", 2).stderr)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_the_plot_shows_names_as_text(cli, people, save):
    save("odd.csv", people, r"$\bad{$,mass")
    cli("fit odd.csv -m gaussian-mixture --plot odd.svg")
    assert r"$\bad{$" in Path("odd.svg").read_text()


def test_a_plot_replaces_an_earlier_one_but_not_an_edited_one(cli, people):
    line = "fit people.csv -m KDE --holdout 0 --columns mass --plot p.svg"
    cli(line)
    cli(line)
    ElementTree.parse("p.svg")
    Path("p.svg").write_text(edited := Path("p.svg").read_text().replace("mass", "Mass (kg)"))
    cli(line, 2)
    assert Path("p.svg").read_text() == edited
