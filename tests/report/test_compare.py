"""`simstudy compare`: its verdicts, how often they are wrong, and the recipe of docs/ci.md."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from markdown_it import MarkdownIt
from scipy import stats

from simstudy.cli import main
from simstudy.report.changes import WORSE, Losses, judge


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


def test_labels_stay_text_and_unshared_methods_are_named(compare, invent, awkward_labels):
    base = invent(dict.fromkeys(awkward_labels, (1, 0)), replicates=2)

    result = compare(base, scaled(base[base["method"] != "NA"], 2, "replicate >= 0"))

    page = MarkdownIt().enable("table").render(result.stdout)
    assert set(re.findall(r"<(\w+)", page)) <= {
        *("p", "strong", "table", "thead", "tbody", "tr", "th", "td")
    }
    assert "Only in the baseline, and so not compared: NA in 2 settings." in page


def test_one_setting_of_signed_losses_gets_the_paired_t_test():
    for rng in map(np.random.default_rng, range(40)):
        base, new = rng.normal([[-1], [-0.7]], 0.4, (2, 10))
        test = stats.ttest_1samp(new - base, 0.05 * abs(base.mean()), alternative="greater")

        (change, _) = judge({"A": [Losses(base, new)]}, 1, 0.05)["A"]

        assert (change.verdict == WORSE) == (test.pvalue < 0.04)


@pytest.mark.parametrize(("factor", "least", "most"), [(1, 0, 0.05), (1.2, 0.9, 1)])
def test_equal_methods_seldom_raise_an_alarm_and_a_fifth_more_does(factor, least, most):
    studies = np.random.default_rng(0).lognormal(0, 0.2, (100, 4, 2, 20))

    found = [judge({"A": [Losses(a, factor * b) for a, b in x]}, 1, 0.05)["A"][0] for x in studies]

    assert least <= np.mean([change.verdict == WORSE for change in found]) <= most


def test_the_recipe_passes_as_it_is_and_fails_on_a_worse_method(tmp_path):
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
    same = run("ci/check.sh")
    (tmp_path / "mine.py").write_text(files["mine.py"].replace("share=0.1", "share=0.4"))
    worse = run("ci/check.sh")

    assert (same.returncode, worse.returncode) == (0, 1)
    assert worse.stdout.startswith("**Worse: trimmed.**")
