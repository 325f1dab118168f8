"""The findings and tables of small studies whose answers can be worked out by hand."""

import re

import numpy as np
import pandas as pd
import pytest

from simstudy.report import terminal_table, text
from simstudy.report.csv_tables import all_pairs
from simstudy.report.document import all_tables
from simstudy.report.page import all_findings
from simstudy.results.analysis import Analysis
from simstudy.results.reading import Results


@pytest.fixture
def study(tmp_path, save):
    """Analyse a table of errors, or {(method, size): [error by replicate]} with None a failure."""

    def analyse(errors, metric=None, reference=None, **options):
        if isinstance(errors, dict):
            errors = pd.DataFrame(
                {"target": "T", "dimension": 4, "sample_size": size, "replicate": replicate}
                | {"method": method, "network": None, "status": "failed" if x is None else "ok"}
                | {"selected": x is not None, "test_error": x, "message": "no" * (x is None)}
                for (method, size), values in errors.items()
                for replicate, x in enumerate(values)
            )
        return Analysis(Results(save(tmp_path, errors, **options)), metric, reference)

    return analyse


def prose(analysis):
    return " ".join(f"{finding.claim} {finding.detail}" for finding in all_findings(analysis))


def table(analysis, name):
    (found,) = (table for table in all_tables(analysis) if table.name == name)
    return [dict(zip(found.header, row, strict=True)) for row in found.rows]


def bold(analysis, name="risks"):
    return [[title for title, cell in row.items() if cell.bold] for row in table(analysis, name)]


def test_a_failure_is_counted_beside_the_risk(study):
    analysis = study({("A", 100): [1, 2, 3, None]})

    assert table(analysis, "risks")[0]["A"].text == "2.00 (0.58) [3 of 4]"
    assert all_findings(analysis)[0].claim == "1 of 4 fits failed."
    assert table(analysis, "failures")[0]["Message"].text == "no"


def test_the_geometric_mean_is_over_shared_settings(study):
    analysis = study(
        {("A", 100): [2], ("A", 200): [8], ("B", 100): [1], ("B", 200): [1], ("C", 200): [3]}
    )

    assert "B has the lowest mean squared error by geometric mean over 2 settings." in prose(
        analysis
    )
    assert "is 3.00 for C and 4.00 for A. Compared on fewer settings: C (1)." in prose(analysis)


def test_a_method_that_ran_only_the_easy_setting_does_not_lead(study):
    analysis = study({("easy", 200): [0.2], ("all", 100): [9], ("all", 200): [0.1]})

    assert prose(analysis).startswith(
        "all has the lowest mean squared error in the one setting with"
    )


def test_a_better_method_with_fewer_settings_is_said_to_be_better(study):
    errors = {(method, size): [x] for method, x in (("A", 2), ("B", 3)) for size in (100, 200)}

    assert prose(study(errors | {("C", 100): [1]})).startswith(
        "C has a lower mean squared error than A,"
    )


def test_methods_of_separate_settings_are_ranked_where_they_meet(study):
    words = prose(study({("A", 100): [2], ("B", 100): [1], ("C", 200): [0.1]}))

    assert words.startswith("B has the lowest")
    assert "of the methods that can be compared" in words
    assert "There is no ratio for C." in words


def test_an_exact_method_is_not_passed_over_in_silence(study):
    words = prose(study({("A", 100): [2], ("B", 100): [1], ("oracle", 100): [0.0]}))

    assert "with errors of exactly 0 left out" in words


def test_equal_methods_share_the_lead(study):
    analysis = study({("A", 100): [1, 2, 4], ("B", 100): [1, 2, 4]})

    assert prose(analysis).startswith("A and B share the lowest mean squared error")
    assert bold(analysis) == [[]]


def test_only_a_paired_winner_is_bold(study):
    analysis = study(
        # A's lead is small beside the spread but steady at n = 100, and unsteady at n = 200.
        {("A", 100): [1, 5, 9], ("B", 100): [1.1, 5.11, 9.1]}
        | {("A", 200): [1, 5, 3], ("B", 200): [9, 2, 7]}
    )

    assert bold(analysis) == [["A"], []]
    assert "a clear winner in 1 of 2 settings" in prose(analysis)
    assert "but the replicates do not tell A from B" in prose(analysis)


def test_a_rival_without_results_leaves_no_winner(study):
    errors = {("A", 100): [1, 1.1, 1.2], ("B", 100): [5, 5.2, 5.2]}

    assert bold(study(errors)) == [["A"]]
    assert bold(study(errors | {("C", 100): [None] * 3})) == [[]]


def test_networks_of_one_replicate_give_no_standard_error(study, invent):
    analysis = study(invent(networks={"SD": 30, "FD": 30}))

    assert "With one replicate, no standard error exists." in prose(analysis)
    assert not any("(" in cell.text for row in table(analysis, "risks") for cell in row.values())
    assert bold(analysis) == [[], []]
    assert np.isnan(analysis.slopes["NBm", 4].low).all()


def test_the_best_constant_is_set_against_the_methods(study):
    errors = {("A", 100): [3], ("A", 200): [2], ("B", 100): [2], ("B", 200): [1]}

    words = prose(study(errors, constant=1.5))

    assert "than every method in 1 of 2 settings (that with n = 100)" in words
    assert "ahead of A in 2 of 2 and B in 1 of 2" in words
    assert "No method's mean squared error is worse" in prose(study(errors, constant=4))


def test_slopes_stand_beside_the_theory(study, invent):
    errors = invent({"A": (1, -0.4), "B": (1, 0.1)}, sizes=(100, 400, 900), noise=0)

    analysis = study(errors)

    (row,) = table(analysis, "slopes")
    assert [row[x].value for x in ("A", "B", "Theory: kernel step")] == pytest.approx(
        [-0.4, 0.1, -0.25]
    )
    assert "falls with n in 1 of 2 fitted lines" in prose(analysis)


def test_collapse_and_sparsity_are_counted_over_trained_networks(study, invent, spoiled):
    errors = invent({"FD": (1, -0.3)}, sizes=(200,), networks={"FD": 5})
    errors["selected"] = [True, False, False, False, False]
    errors["collapsed"] = [False, True, False, False, True]
    errors["nonzero_weights"], errors["weight_budget"] = [300, 50, 200, 400, 900], 100

    analysis = study(spoiled(errors, errors["network"] == 4))

    assert "1 of 4 networks (25%) collapsed" in prose(analysis)
    assert "3 of 4 networks kept more nonzero weights" in prose(analysis)
    assert table(analysis, "networks")[0]["Ratio"].value == 2.5


def test_an_average_of_networks_is_the_answer(study, invent):
    errors = invent(sizes=(200,), replicates=3, networks={"FD": 4}, averaged=["FD"])
    errors.loc[(errors["method"] == "FD") & errors["network"].isna(), "test_error"] = 0.01
    errors.loc[errors["method"] == "KDE", "test_error"] = 0.05

    analysis = study(errors)

    assert analysis.overall_ratios[0].mean.value == pytest.approx(5)
    assert table(analysis, "networks")[0]["Networks"].value == 12


def test_each_metric_has_a_table_and_mass_has_no_winner(study, invent):
    errors = invent(sizes=(200,), replicates=10)
    errors["l1"], errors["mass"] = 1 / errors["test_error"], errors["test_error"]

    analysis = study(errors, metrics=["l1", "mass"])

    assert [bold(analysis, x) for x in ("risks", "risks_l1", "risks_mass")] == [
        [["FD"]],
        [["SD"]],
        [[]],
    ]


def test_an_infinite_loss_is_shown_and_never_wins(study, invent):
    errors = invent(sizes=(200,), replicates=10)
    errors["kl"] = errors["test_error"].where(errors["replicate"] > 0, np.inf)
    errors.loc[errors["method"] == "KDE", "kl"] /= 100

    analysis = study(errors, metrics=["kl"])

    assert table(analysis, "risks_kl")[0]["KDE"].text == "∞"
    assert bold(analysis, "risks_kl") == [[]]


def test_all_pairs_are_listed_once_with_their_counts(study):
    errors = {("A", 100): [1, 2, 3], ("B", 100): [2, None, 8], ("C", 100): [4, 4, 4]}

    pairs = all_pairs(study(errors))[["method", "against", "pairs", "difference", "ratio"]]

    assert pairs.to_numpy().tolist() == [
        ["B", "A", 2, 3, 2.5],
        ["C", "A", 3, 2, 2],
        ["C", "B", 2, -1, 0.8],
    ]


def test_the_time_of_a_method_is_that_of_all_its_networks(study, invent):
    (row,) = table(study(invent(sizes=(200,), replicates=2, networks={"FD": 5})), "timings")

    assert [row["KDE"].value, row["FD"].value] == pytest.approx([0.2, 1.0])


@pytest.mark.parametrize("targets", [1, 30])
@pytest.mark.parametrize("methods", [1, 3, 30])
def test_the_terminal_table_fits_a_screen(tmp_path, save, invent, methods, targets):
    levels = {f"method-{m}": (1 + m, -0.3) for m in range(methods)}
    save(tmp_path, invent(levels, [f"T{t}" for t in range(targets)], replicates=2))

    lines = terminal_table(tmp_path).splitlines()

    assert len(lines) <= 24
    assert max(map(len, lines)) <= 100
    assert any("method-0" in line for line in lines)


@pytest.mark.parametrize(
    ("value", "se", "expected"),
    [
        (0.5, np.nan, "0.500"),
        (0.99996, np.nan, "1.00"),
        (0.0123456, 0.00042, "0.0123 (0.0004)"),
        (39.321, 0.004, "39.321 (0.004)"),
        (1234.5, 67.8, "1234 (68)"),
        (2.5e-7, 3e-8, "2.50e-7 (3.0e-8)"),
        (2.0, 0.0, "2.00 (0)"),
        (-0.25, 0.01, "-0.250 (0.010)"),
        (np.inf, np.nan, "∞"),
    ],
)
def test_a_standard_error_never_rounds_to_nothing(value, se, expected):
    assert text.with_error(value, se) == expected.replace("-", text.MINUS)


def test_a_heavy_tailed_risk_is_no_number_and_has_no_winner_ratio_or_slope(study, invent):
    errors = invent(replicates=10).assign(l1=lambda x: x["test_error"])
    heavy = "metric == 'mse' and method == 'SD' and sample_size == 200"

    analysis = study(errors, heavy=heavy)

    assert table(analysis, "risks")[0]["SD"].text == "heavy tail"
    assert bold(analysis) == [[], ["FD"]]
    assert [row["Method"].text for row in table(analysis, "comparisons")] == ["KDE", "KDE", "SD"]
    assert "SD" not in table(analysis, "slopes")[0]
    assert [len(row.ratios) for row in analysis.overall_ratios] == [2, 1]
    assert "in 1 of 6 cases; add l1 or hellinger to the config's metrics" in prose(analysis)
    assert "--metric l1 leads with it" in prose(study(errors, heavy=heavy, metrics=["l1"]))
    assert "a larger test_size" in prose(study(errors, heavy="method == 'SD'", metrics=["l1"]))


def test_the_chosen_metric_and_reference_lead(study, invent):
    errors = invent(replicates=10).assign(l1=lambda x: 1 / x["test_error"])
    options = {"metrics": ["l1"], "config": {"report": {"metric": "l1", "reference": "KDE"}}}

    analysis = study(errors, **options)

    assert prose(analysis).startswith("SD has a lower L1 distance than KDE")
    assert "squared" not in prose(analysis) and "constant" not in prose(analysis)
    assert [bold(analysis, x)[0] for x in ("risks", "risks_mse")] == [["SD"], ["FD"]]
    assert {row["Against"].text for row in table(analysis, "comparisons")} == {"KDE"}
    assert prose(study(errors, "MSE", "fd", **options)).startswith("FD has the lowest mean squared")
    with pytest.raises(ValueError, match="no method 'KD'; did you mean 'KDE'"):
        study(errors, reference="KD")


def test_where_higher_is_better_the_highest_wins(study, invent):
    errors = invent(replicates=10).assign(accuracy=lambda x: x["test_error"] / 3)

    analysis = study(errors, "accuracy", metrics=["accuracy"])

    assert prose(analysis).startswith("SD has the highest accuracy")
    assert bold(analysis) == [["SD"], ["SD"]]
    assert [row.method for row in analysis.overall_ratios] == ["KDE", "FD"]


def test_a_users_kind_has_its_parts_as_targets_and_no_lone_dimension(study, invent, spoiled):
    errors = invent({"1": (1, 0), "2.0": (2, 0)}, dimensions=(1,), sizes=(50,), replicates=3)
    errors = spoiled(errors, errors.index == 0).assign(warnings=["", "slow", "", "slow", "", ""])
    errors = pd.concat([errors.assign(side="left"), errors[::2].assign(side="right")])

    analysis = study(errors, kind="absent.py:Kind", part="side")

    left, right = table(analysis, "risks")
    assert list(left)[:4] == ["Target", "n", "1", "2.0"]
    assert [x.text for x in (left["Target"], right["Target"], right["2.0"])] == [
        "NBm: left",
        "NBm: right",
        "",
    ]
    assert "1 of 6 fits failed." in prose(analysis)
    assert "2 of 6 fits gave a warning. By method: 2 of 3 for 2.0." in prose(analysis)
    assert table(analysis, "warnings")[0]["Message"].text == "slow"


def test_kept_rows_are_summed_up_in_a_warning_and_listed_in_a_table(study, invent, tmp_path):
    cell = {"target": "NBm", "dimension": 4, "sample_size": 200, "method": "KDE"}
    kept = [
        cell | {"fits": 3, "replicates": [[0, 2], [3, 4]], "changes": ["mine.py", "numpy 1 to 2"]},
        cell | {"method": "FD", "fits": 4, "replicates": [[0, 4]], "changes": ["mine.py"]},
        cell | {"sample_size": 1000, "fits": 1, "replicates": [[2, 3]], "changes": []},
    ]

    analysis = study(invent(replicates=4), kept=kept)

    first = all_findings(analysis)[0]
    assert first.warning and first.claim == (
        "8 fits of KDE and FD in 2 settings were kept with --keep, and not made again after these "
        "changes: mine.py and numpy 1 to 2."
    )
    assert first.claim in " ".join(terminal_table(tmp_path).split())
    assert [[cell.text for cell in row.values()][2:] for row in table(analysis, "kept")] == [
        ["200", "KDE", "3", "0 to 1, 3", "mine.py; numpy 1 to 2"],
        ["200", "FD", "4", "0 to 3", "mine.py"],
        ["1000", "KDE", "1", "2", text.NONE],
    ]


def test_a_method_that_is_not_reproducible_is_named_with_its_columns(study, invent, tmp_path):
    columns = {"KDE": ["test_error", "x"], "SD": ["seconds"], "FD": ["test_error", "x"]}
    entries = [{"method": method, "columns": names} for method, names in columns.items()]

    loss, timing = all_findings(study(invent(), not_reproducible=entries))[:2]

    assert loss.claim == "KDE and FD are not reproducible." and "test_error and x" in loss.detail
    assert timing.claim == "SD is not reproducible in seconds only."
    assert loss.warning and timing.warning
    assert terminal_table(tmp_path).endswith(f"{loss.claim}\n{timing.claim}")


@pytest.mark.parametrize("spelling", [str.upper, str.capitalize])
def test_booleans_are_read_in_either_spelling_and_with_gaps(tmp_path, save, invent, spelling):
    errors = invent(replicates=2, networks={"FD": 9})
    save(tmp_path, errors, heavy="method == 'SD'", facts=False)
    summary = pd.read_csv(tmp_path / "summary.csv")
    summary["heavy_tail"] = summary["heavy_tail"].astype(object).where(summary.index > 0)
    summary.to_csv(tmp_path / "summary.csv", index=False)
    for path in tmp_path.glob("*.csv"):
        path.write_text(re.sub("True|False", lambda x: spelling(x[0]), path.read_text()))

    analysis = Analysis(Results(tmp_path))

    read = analysis.results.errors
    assert read["selected"].tolist() == errors["selected"].tolist()
    assert np.array_equal(read["collapsed"], errors["collapsed"].astype(float), equal_nan=True)
    assert analysis.risks.heavy.tolist() == [[False, True, False]] * 2


def test_settings_may_differ_in_their_replicates(study, monkeypatch):
    monkeypatch.setattr("simstudy.results.csv_blocks._BLOCK_ROWS", 3)
    errors = {("A", 100): [1, 2, 3, 6], ("B", 100): [3, 4, 5, 8]}
    errors |= {("A", 200): [1, 2], ("B", 200): [2, 7]}
    short = {"target": "T", "dimension": 4, "sample_size": 100, "precision": 0.36}

    analysis = study(errors, imprecise=[short])

    assert [row["Replicates"].value for row in table(analysis, "risks")] == [4, 2]
    assert all_pairs(analysis)[["pairs", "difference"]].to_numpy().tolist() == [[4, 2], [2, 3]]
    assert "T, d = 4, n = 100 (36%)" in prose(analysis)
