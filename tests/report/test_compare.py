"""`simstudy compare`: its verdicts, how often they are wrong, and the recipe of docs/ci.md."""

import json
import os
import re
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from markdown_it import MarkdownIt
from scipy import stats
from statsmodels.stats.contingency_tables import mcnemar

from simstudy.cli import main
from simstudy.results.changes import WORSE, LossTest, PairedValues, RateTest, judge
from simstudy.results.event_rates import RateRule

pytestmark = pytest.mark.xdist_group("compare")  # One process runs the study of variants.


@pytest.fixture
def compare(tmp_path, save):
    def run(base, new, *options, **study):
        folders = [
            save(tmp_path / k, x, facts=False, **study) for k, x in (("a", base), ("b", new))
        ]
        return CliRunner().invoke(main, ["compare", *map(str, folders), *options])

    return run


def scaled(errors, factor, where="method == 'SD'", column="test_error"):
    return errors.assign(**{column: errors[column] * np.where(errors.eval(where), factor, 1)})


def verdicts(result):
    first = result.stdout.split("\n\n")[2].splitlines()[2:]
    return {cells[0]: cells[-1].strip("*") for cells in (x[2:-2].split(" | ") for x in first)}


@pytest.mark.parametrize(
    ("factor", "options", "status", "verdict"),
    [
        (1, [], 0, "identical"),
        (1.04, [], 0, "no clear change"),
        (1.06, [], 1, "worse"),
        (0.8, [], 0, "better"),
        (1.2, ["--tolerance", "0.25"], 0, "no clear change"),
        (1.3, ["--tolerance", "25%"], 1, "worse"),
    ],
)
def test_a_loss_counts_beyond_the_tolerance(compare, invent, factor, options, status, verdict):
    base = invent(replicates=5)

    result = compare(base, scaled(base, factor).sample(frac=1, random_state=0), *options)

    assert result.exit_code == status
    assert verdicts(result) == {"KDE": "identical", "SD": verdict, "FD": "identical"}
    assert f"| {factor - 1:+.1%}" in result.stdout


def test_a_loss_in_one_setting_of_many_is_found_and_listed_first(compare, invent):
    base, new = (invent(targets="ABCDEFGH", replicates=20, seed=seed) for seed in (0, 1))

    result = compare(base, scaled(new, 2, "method == 'FD' and target == 'G' and sample_size > 200"))

    assert result.exit_code == 1 and result.stdout.startswith("**Worse: FD.**")
    assert result.stdout.split("\n\n")[4].splitlines()[2].startswith("| G | 4 | 1000 | FD |")
    assert "28 more are left out" in result.stdout


def test_a_few_exploded_replicates_are_a_loss(compare, invent):
    base = invent(sizes=(200,), replicates=20)
    new = base.assign(test_error=base["test_error"] * np.exp(base["replicate"]))

    assert compare(base, new).exit_code == 1


def test_where_higher_is_better_a_fall_is_a_loss(compare, invent):
    base = invent(replicates=5).assign(accuracy=lambda x: -x["test_error"])
    options = ["--metric", "accuracy"]

    fall, rise = (scaled(base, factor, column="accuracy") for factor in (1.5, 0.5))

    assert verdicts(compare(base, fall, *options, metrics=["accuracy"]))["SD"] == "worse"
    assert verdicts(compare(base, rise, *options, metrics=["accuracy"]))["SD"] == "better"


def test_a_new_failure_fails_the_build_and_an_old_one_does_not(compare, invent, spoiled):
    sound = invent(replicates=3)
    one = sound.index == 1
    failing, infinite = spoiled(sound, one), sound.assign(test_error=np.where(one, np.inf, 1))

    assert verdicts(compare(sound, failing))["SD"] == "now fails"
    assert verdicts(compare(sound.assign(test_error=1), infinite))["SD"] == "now fails"
    assert [compare(failing, new).exit_code for new in (failing, sound)] == [0, 0]
    assert compare(failing, spoiled(sound, sound.index == 4)).exit_code == 0


def test_each_part_is_judged_alone(compare, invent):
    base = pd.concat([invent(replicates=4).assign(estimand=x) for x in ("mean", "sd")])
    new = scaled(base, 1.3, "method == 'SD' and estimand == 'sd'")

    found = verdicts(compare(base, new, kind="mine.py:Kind", part="estimand"))

    assert [label for label, verdict in found.items() if verdict != "identical"] == ["SD: sd"]


def test_what_cannot_be_compared_does_not_pass(compare, invent, spoiled):
    base, once = invent(replicates=3), invent()

    for result, words in [
        (compare(base, invent(targets=["other"])), "share no finished fit"),
        (compare(once, scaled(once, 2.6)), "run two or more"),
        (compare(base, spoiled(base, base.index == 0, "missing")), "unfinished"),
        (compare(base, base, "--metric", "l1"), "no metric 'l1'"),
        (compare(base, base, "--tolerance", "5"), "a share below 1"),
        (CliRunner().invoke(main, ["compare", "nowhere", "else"]), "nowhere has no errors.csv"),
    ]:
        assert result.exit_code == 2 and words in result.output


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda x: x.replace({"SD": "renamed"}), "not compared: SD in 4 settings"),
        (lambda x: x.replace({"B": "renamed"}), "KDE, SD and FD in 2 settings (B, d = 4"),
        (lambda x: x.query("method != 'FD'"), "not compared: FD in 4 settings"),
        (lambda x: x.query("method != 'FD' or sample_size > 200"), "FD in 2 settings"),
    ],
)
def test_what_only_the_baseline_has_does_not_pass_and_an_addition_does(
    compare, invent, change, words
):
    base = invent(targets="AB", replicates=3)
    new = change(base)

    result, added = compare(base, new), compare(base.merge(new), base)

    assert result.exit_code == 2 and words in result.stdout.splitlines()[0]
    assert added.exit_code == 0 and "Only in the new study" in added.stdout


@pytest.mark.parametrize("where", ["method == 'SD'", "method == 'SD' and sample_size == 200"])
def test_a_method_without_results_in_both_does_not_pass(compare, invent, spoiled, where):
    sound = invent(replicates=3)
    failing, unfinished = (spoiled(sound, sound.eval(where), x) for x in ("failed", "missing"))

    for base, new in [(failing, failing), (failing, scaled(failing, 0.9)), (unfinished, sound)]:
        result = compare(base, new)
        assert (result.exit_code, verdicts(result)["SD"]) == (2, "cannot be judged")
    assert compare(failing, sound).exit_code == 0
    assert compare(sound[~sound.eval(where)], failing).exit_code == 0


SCENARIO = """
from math import erfc

class Normal:
    def __init__(self, names=("zero", "half")):
        self.estimands = {name: {"zero": 0.0, "half": 0.5}[name] for name in names}

    def sample(self, n, rng):
        return {"zero": rng.normal(0, 1, n), "half": rng.normal(0.5, 1, n)}

def wald(data, rng, se=1, zero_z=1, half_z=1, without="", share=1, names=("zero", "half")):
    if data["zero"][1] > 2:
        raise ValueError("now and then")
    found = {}
    for name in names:
        x, error = data[name], len(data[name]) ** -0.5
        z = {"zero": zero_z, "half": half_z}[name] * x.mean() / error
        found[name] = {"estimate": x.mean(), "se": se * error, "p_value": erfc(abs(z) / 2**0.5)}
    if abs(data["zero"][0]) < 5 * share:
        found.pop(without, None)
        for fields in found.values():
            fields.pop(without, None)
    return found
"""
VARIANTS = {
    "right": {},
    "narrow": {"se": 0.01},
    "wide": {"se": 100},
    "liberal": {"zero_z": 3},
    "conservative": {"zero_z": 0.1},
    "powerful": {"half_z": 3},
    "no-se": {"without": "se"},
    "fewer-se": {"without": "se", "share": 0.02},
    "no-p": {"without": "p_value"},
    "no-half": {"without": "half"},
    "fewer-half": {"without": "half", "share": 0.02},
}


@pytest.fixture(scope="module")
def variants(tmp_path_factory):
    """A real study of all variants of one method."""
    folder = tmp_path_factory.mktemp("variants")
    (folder / "variants.py").write_text(SCENARIO)
    method = {"name": f"{folder}/variants.py:wald"}
    config = {
        "scenarios": f"{folder}/variants.py:Normal",
        "sample_sizes": 10,
        "methods": [method | {"label": label} | options for label, options in VARIANTS.items()],
        "replicates": 300,
    }
    (folder / "study.yaml").write_text(json.dumps(config))
    command = [sys.executable, "-m", "simstudy", "run", "study.yaml", "-oout", "-j1", "--no-report"]
    run = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)
    assert run.returncode == 1, run.stderr  # Some fits fail on purpose.
    return folder / "out"


@pytest.fixture(scope="module")
def compare_variants(variants, tmp_path_factory):
    """Compare baseline folders of two variants, as two versions of the method `wald`."""
    tables = {name: pd.read_csv(variants / name) for name in ("errors.csv", "summary.csv")}

    @cache
    def baseline(label, estimands):
        folder = tmp_path_factory.mktemp(label)
        shutil.copy(variants / "study.json", folder)
        for name, table in tables.items():
            rows = table[(table["method"] == label) & table["estimand"].isin(estimands)]
            rows.assign(method="wald").to_csv(folder / name, index=False)
        return str(folder)

    def run(base, new, base_estimands=("zero", "half")):
        folders = baseline(base, base_estimands), baseline(new, ("zero", "half"))
        return CliRunner().invoke(main, ["compare", *folders])

    return run


@pytest.mark.parametrize(
    ("base", "new", "headline"),
    [
        ("right", "narrow", "Worse: wald: zero (coverage) and wald: half (coverage)."),
        ("right", "wide", "wald: half (coverage)."),
        ("right", "liberal", "Worse: wald: zero (type I error)."),
        ("right", "no-se", "Now failing: wald: zero (fits with an interval)"),
        ("right", "fewer-se", "Now failing: wald: zero (fits with an interval)"),
        ("right", "no-p", "Now failing: wald: zero (fits with a p-value) and wald: half"),
        ("right", "no-half", "Now failing: wald: half."),
        ("right", "fewer-half", "Now failing: wald: half."),
    ],
)
def test_worse_intervals_tests_and_answers_fail_and_their_repair_passes(
    compare_variants, base, new, headline
):
    worse, repaired = compare_variants(base, new), compare_variants(new, base)

    assert worse.exit_code == 1 and headline in worse.stdout.splitlines()[0]
    assert repaired.exit_code == 0


@pytest.mark.parametrize(
    ("base", "new", "found"),
    [
        ("right", "right", {"wald: zero": "identical", "wald: half": "identical"}),
        ("no-half", "no-half", {"wald: zero": "identical"}),
        ("right", "powerful", {"wald: zero": "identical", "wald: half": "changed, not tested"}),
        ("right", "conservative", {"wald: zero": "no clear change", "wald: half": "identical"}),
        ("narrow", "wide", {"wald: zero": "better", "wald: half": "better"}),
    ],
)
def test_changes_that_are_no_fault_pass(compare_variants, base, new, found):
    result = compare_variants(base, new)

    assert (result.exit_code, verdicts(result)) == (0, found)


def test_the_rates_shown_are_those_of_the_performance_table(compare_variants, variants):
    table = pd.read_csv(variants / "performance.csv").query("estimand == 'zero'")
    value = table.set_index(["measure", "method"])["value"]

    for new, measure, name in [
        ("narrow", "coverage", "coverage"),
        ("liberal", "rejection", "type I error"),
    ]:
        shown = f"| {name} | {value[measure, 'right']:.1%} | {value[measure, new]:.1%} |"
        assert shown in compare_variants("right", new).stdout


def test_a_second_estimand_may_be_added(compare_variants):
    result = compare_variants("right", "right", base_estimands=("zero",))

    assert (result.exit_code, verdicts(result)) == (0, {"wald: zero": "identical"})


def rate_verdict(settings, rule=RateRule.NEAR_NOMINAL, nominal=0.95, tolerance=0.05):
    test = RateTest([PairedValues(*pair) for pair in settings], rule, nominal)
    return judge({"A": test}, tolerance)["A"].overall.verdict


def test_a_rate_above_nominal_gets_mcnemars_test_and_the_binomial_test():
    agreed = []
    for rng in map(np.random.default_rng, range(150)):
        base, new = rng.random((2, 60)) < rng.uniform(0.05, 0.3, (2, 1))
        if new.sum() > base.sum() >= 3:
            paired = mcnemar(pd.crosstab(base, new)).pvalue / 2
            nominal = stats.binomtest(new.sum(), 60, 0.05, "greater").pvalue
            verdict = rate_verdict([(base, new)], RateRule.AT_MOST_NOMINAL, 0.05, tolerance=0)
            assert (verdict == WORSE) == (max(paired, nominal) < 0.04)
            agreed.append(verdict)
    assert set(agreed) == {WORSE, "perhaps worse"}


@pytest.mark.parametrize(
    ("before", "after", "least", "most"),
    [
        ([0.95] * 4, [0.95] * 4, 0, 0.04),
        ([0.7] * 4, [0.7] * 4, 0, 0.04),
        ([1, 1, 1, 0.7], [0.95, 0.95, 0.95, 0.7], 0, 0.04),
        ([0.95] * 8, [0.9] * 8, 0.9, 1),
        ([0.95] * 8, [1] * 8, 1, 1),
    ],
)
def test_coverage_seldom_raises_an_alarm_unless_it_left_nominal(before, after, least, most):
    uniforms = np.random.default_rng(0).random((100, len(before), 2, 200))
    studies = uniforms < np.transpose([before, after])[..., None]

    assert least <= np.mean([rate_verdict(study) == WORSE for study in studies]) <= most


def test_the_tolerance_applies_to_the_share_of_misses():
    base, new = np.arange(10_000) >= [[1000], [1300]]

    assert [rate_verdict([(base, new)], tolerance=x) for x in (0.1, 0.4)] == [
        WORSE,
        "no clear change",
    ]


@pytest.mark.parametrize("replicates", range(1, 12))
def test_coverage_that_is_lost_altogether_never_passes(replicates):
    covers = np.ones(replicates, bool)

    assert rate_verdict([(covers, ~covers)]) in (WORSE, "cannot be judged")


def test_rows_kept_in_the_new_study_are_noted(compare, invent):
    base = invent(replicates=2)

    result = compare(base, base, kept=[{"method": "SD"}])

    assert "rows of SD that were kept with --keep" in result.stdout


def test_labels_stay_text_and_unshared_methods_are_named(compare, invent, awkward_labels):
    base = invent(dict.fromkeys(awkward_labels, (1, 0)), replicates=2)

    result = compare(base, scaled(base[base["method"] != "NA"], 2, "replicate >= 0"))

    page = MarkdownIt().enable("table").render(result.stdout)
    assert set(re.findall(r"<(\w+)", page)) <= {
        *("p", "strong", "table", "thead", "tbody", "tr", "th", "td")
    }
    assert "Only in the baseline, and so not compared: NA in 2 settings" in page


def test_one_setting_of_signed_losses_gets_the_paired_t_test():
    for rng in map(np.random.default_rng, range(40)):
        base, new = rng.normal([[-1], [-0.7]], 0.4, (2, 10))
        test = stats.ttest_1samp(new - base, 0.05 * abs(base.mean()), alternative="greater")

        (change, _) = judge({"A": LossTest([PairedValues(base, new)])}, 0.05)["A"]

        assert (change.verdict == WORSE) == (test.pvalue < 0.04)


@pytest.mark.parametrize(("factor", "least", "most"), [(1, 0, 0.05), (1.2, 0.9, 1)])
def test_equal_methods_seldom_raise_an_alarm_and_a_fifth_more_does(factor, least, most):
    studies = np.random.default_rng(0).lognormal(0, 0.2, (100, 4, 2, 20))

    tests = [LossTest([PairedValues(a, factor * b) for a, b in study]) for study in studies]

    found = [judge({"A": test}, 0.05)["A"].overall for test in tests]

    assert least <= np.mean([change.verdict == WORSE for change in found]) <= most


def test_the_recipe_fails_on_a_worse_method_and_prints_what_the_page_quotes(tmp_path):
    page = (Path(__file__).parents[2] / "docs/ci.md").read_text("utf-8")
    files = dict(re.findall(r"```\w+\n# ([\w/.]+)\n(.*?)```", page, re.DOTALL))
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(content)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    def run(script):
        options = {"cwd": tmp_path, "env": os.environ | {"PATH": path}, "timeout": 300}
        return subprocess.run(["sh", script], capture_output=True, text=True, **options)

    assert run("ci/baseline.sh").returncode == 0
    same = CliRunner().invoke(main, ["compare", *[str(tmp_path / "ci/baseline")] * 2])
    (tmp_path / "mine.py").write_text(files["mine.py"].replace("share=0.1", "share=0.4"))
    worse = run("ci/check.sh")

    assert (same.exit_code, worse.returncode) == (0, 1)
    quoted = [line[2:] for line in page.splitlines() if line.startswith(">")]
    assert worse.stdout.splitlines() == quoted
