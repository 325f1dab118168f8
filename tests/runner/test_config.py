"""What a config means, and how a bad one is refused."""

import os
import resource
from pathlib import Path

import numpy as np
import pytest

from simstudy.config.resolve import load_study
from simstudy.config.yamlfile import parse_yaml
from simstudy.plan.planner import make_plan

GOOD = "densities: NBs\ndimensions: 4\nsample_sizes: 200\nmethods: KDE\n"


def plan_of(text, *overrides):
    Path("study.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return make_plan(load_study("study.yaml", overrides))


def options(plan):
    return {entry["label"]: entry["options"] for entry in plan.config["methods"]}


def with_methods(methods):
    return GOOD.replace("KDE", methods)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1e6", 1_000_000),
        ("2.5e4", 25_000),
        ("25_000", 25_000),
        ("0200", 200),
        ("1e-4", 0.0001),
        ("-.5", -0.5),
        ("2.0", 2.0),
        ("[50,100,200]", [50, 100, 200]),
        ("1:30", "1:30"),
        ("2024-01-01", "2024-01-01"),
        ("'1e6'", "1e6"),
    ],
)
def test_scalars_are_read_as_people_mean_them(text, value):
    read = parse_yaml(text, "config").data
    assert (read, type(read)) == (value, type(value))


@pytest.mark.parametrize(
    "respell",
    [
        lambda text: text.replace("200", "[2e2]") + "test_size: 1e6\nseed: 0\n",
        lambda text: text.replace("NBs", "[nbs]").replace("KDE", "[{name: kde}]"),
        lambda text: text.replace("NBs", "{name: NBs, path_seed: 15_252}"),
        lambda text: "\ufeff# caf\u00e9\n---\n" + text.replace("\n", "\r\n"),
        lambda text: text.encode("utf-16"),
        lambda text: text + "metrics: MSE\ntraining:\n",
    ],
)
def test_other_spellings_give_the_same_stored_work(lab, respell):
    assert plan_of(respell(GOOD)).identity == plan_of(GOOD).identity


BAD = {
    "unknown key": (
        GOOD + "replicate: 3",
        "line 5: replicate: unknown key; did you mean 'replicates'",
    ),
    "misspelt required key": (GOOD.replace("methods", "method"), "did you mean 'methods'"),
    "missing key": (GOOD.replace("dimensions: 4\n", ""), "dimensions: this key is required"),
    "no targets": (GOOD.replace("densities: NBs\n", ""), "give the truths to study, as one of"),
    "both targets": (GOOD + "functionals: sine", "a study has one kind of target"),
    "unknown density": (GOOD.replace("NBs", "copla"), "line 1: densities.copla: unknown density"),
    "copula in the plane": (GOOD.replace("NBs", "copula").replace("4", "2"), "at least 3"),
    "too small to split": (with_methods("SD").replace("200", "3"), "too small to split"),
    "one label twice": (with_methods("[KDE, {name: FD, label: KDE}]"), "two entries are labelled"),
    "formula as label": (with_methods("{name: KDE, label: '=A1'}"), "a spreadsheet would run it"),
    "label read as false": (with_methods("{name: KDE, label: no}"), "put it in quotes"),
    "too large for memory": (GOOD.replace("200", "1e10"), "GiB of memory"),
    "duplicate key": (
        GOOD + "methods: SD",
        "line 5: the key 'methods' was already given on line 4",
    ),
    "unknown option": (
        with_methods("\n  - KDE\n  - name: FD\n    epoch: 3"),
        "line 7: methods.FD.epoch: unknown key; did you mean 'epochs'",
    ),
    "misspelt label": (with_methods("{name: FD, lable: x}"), "did you mean 'label'"),
    "bad option": (with_methods("{name: FD, pruning: all}"), "methods.FD.pruning: should be"),
    "bad training": (GOOD + "training: {epocs: 3}", "training.epocs: unknown key; did you mean"),
    "plain list never sweeps": (with_methods("{name: FD, epochs: [1, 2]}"), "vary: {epochs: "),
    "either of two types": (
        with_methods("{name: KDE, bandwidth: -1}"),
        "KDE.bandwidth: should be 'calibrated' or should be greater than 0",
    ),
    "option of a part": (
        GOOD.replace("NBs", "{name: independent, margins: {name: beta, a: 0, b: 1e4}}"),
        "independent.margins.beta.a: should be greater than or equal to 1; got 0",
    ),
    "option of a component": (
        GOOD.replace(
            "NBs",
            "\n  - name: mixture\n    components:\n    - NBs\n    - {name: d-vine, trees: 2}",
        ),
        "line 5: densities.mixture.components.d-vine.trees.fgm.theta: should be less than",
    ),
    "training option at the top": (GOOD + "epochs: 3", "as training.epochs"),
    "training in an entry": (with_methods("{name: FD, training: {epochs: 3}}"), "directly"),
    "study key in an entry": (with_methods("{name: 'toys.py:Level', seed: 3}"), "the top level"),
    "no space after a colon": (with_methods("{name:FD}"), "a space after each colon"),
    "fixed and swept": (with_methods("{name: FD, epochs: 1, vary: {epochs: [2]}}"), "both fixed"),
    "narrowed to nothing": (with_methods("{name: KDE, sample_sizes: 7}"), "can only narrow"),
    "wrong kind of method": (with_methods("knn"), "is for a study of regressions or functionals"),
    "unknown metric": (GOOD + "metrics: [l7]", "line 5: metrics: "),
    "thousands separator": (GOOD.replace("200", "[25,000]"), "write 25,000 as 25000"),
    "grouped digits": (GOOD.replace("200", "[200, 1,500]"), "write 1,500 as 1500, or as 1, 500"),
    "grouped digits alone": (GOOD.replace("200", "[2,500]"), "write 2,500 as 2500"),
    "a size without a count": (GOOD + "replicates: {100: 3}", "200 has none"),
    "no such precision": (GOOD + "replicates: {precision: 2}", "precision: should be less than 1"),
    "misspelt precision": (GOOD + "replicates: {precison: 0.1}", "did you mean 'precision'"),
    "least above most": (GOOD + "replicates: {precision: 0.1, most: 5}", "`least` is above"),
    "lead of no method": (GOOD + "report: {reference: KDF}", "did you mean 'KDE'"),
    "lead of no metric": (GOOD + "report: {metric: ise}", "the study has no 'ise'"),
    "misspelt kind key": (GOOD.replace("densities", "densitys"), "did you mean 'densities'"),
    "list without brackets": (with_methods("KDE, SD"), "put a list in brackets"),
    "fraction": (GOOD.replace("200", "200.5"), "sample_sizes: should be a valid integer"),
    "true as a count": (GOOD + "replicates: yes", "should be a number"),
    "no replicates": (GOOD + "replicates: 0", "greater than or equal to 1"),
    "empty list": (with_methods("[]"), "methods: "),
    "entry without name": (with_methods("[{FD: {epochs: 3}}]"), "FD: an entry needs a `name`"),
    "tab": (GOOD + "training:\n\tepochs: 3", "indent with spaces"),
    "no-break space": (GOOD.replace("methods: ", "methods:\xa0"), "line 4 has a no-break space"),
    "no value": (GOOD + "test_size:", "line 5: test_size: has no value"),
    "unclosed": (with_methods("[KDE"), "study.yaml, line 5: "),
    "python tag": (GOOD + "seed: !!python/name:os.getcwd", "is not accepted"),
    "empty": ("", "simstudy init"),
    "no plug-in file": (with_methods("absent.py:X"), "there is no file absent.py"),
    "no plug-in class": (with_methods("toys.py:Levle"), "did you mean 'Level'"),
    "class left out": (with_methods("toys.py"), "toys.py:MyClass"),
    "no such module": (with_methods("absent.module:X"), "No module named 'absent'"),
    "plug-in option": (with_methods("{name: 'toys.py:Level', shfit: 1}"), "did you mean 'shift'"),
    "not a method": (
        with_methods("{name: 'toys.py:Flat', dimension: 1}"),
        "needs fit(self, x, rng)",
    ),
    "not a density": (GOOD.replace("NBs", "toys.py:Level"), "sample(n, rng)"),
}


@pytest.mark.parametrize(("text", "message"), BAD.values(), ids=BAD)
def test_a_bad_config_exits_2_and_writes_nothing(lab, text, message):
    Path("study.yaml").write_text(text)
    output = lab.run(status=2)
    assert output.startswith("Error: study.yaml")
    assert message in output
    assert not Path("out").exists()


def test_a_config_that_cannot_be_read_is_named(lab):
    assert "absent.yaml: cannot be read" in lab.cli("run", "absent.yaml", status=2)
    Path("study.yaml").write_bytes(b"# caf\xe9\n" + GOOD.encode())
    assert "save it as UTF-8" in lab.run(status=2)


def _bomb(merge):
    uses = (", ".join([f"*a{level}"] * 9) for level in range(30))
    shape = "a{0}: &a{0} {{<<: [{1}]}}" if merge else "a{0}: &a{0} [{1}]"
    return "\n".join(["a0: &a0 {k: 1}", *(shape.format(i + 1, use) for i, use in enumerate(uses))])


HUGE = {
    "bytes": GOOD + "#" * 2_000_000,
    "nesting": GOOD + "seed: " + "[" * 50_000 + "]" * 50_000,
    "cycle": GOOD + "seed: &a [*a]",
    "aliases": GOOD + "seed: [&a 1" + ", *a" * 2000 + "]",
    "expansion": _bomb(merge=False),
    "merges": _bomb(merge=True),
    "fits": GOOD + "replicates: 1e12",
    "networks": with_methods("{name: 'toys.py:Team', networks: 1e12}"),
    "sweep": with_methods(str({"name": "KDE", "vary": {f"k{i}": [1, 2] for i in range(60)}})),
    "grid": GOOD.replace("4", "{0}").replace("200", "{0}").format([*range(1, 1001)]),
}


@pytest.mark.parametrize("text", HUGE.values(), ids=HUGE)
def test_input_past_a_limit_is_refused_under_caps_on_memory_and_time(lab, text):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    Path("study.yaml").write_text(text)
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    process = lab.start("run", "study.yaml", preexec_fn=cap, env=environment)
    message = process.communicate()[1]
    assert (process.returncode, "the limit of" in message) == (2, True), message


def test_own_options_beat_training_which_beats_the_defaults(lab):
    text = with_methods("[KDE, SD, {name: FD, epochs: 7, calibration: fresh}]")
    found = options(plan_of(text + "training: {epochs: 3}\ncalibration: sample"))
    assert [found["SD"]["epochs"], found["FD"]["epochs"], found["SD"]["networks"]] == [3, 7, 50]
    assert [found[label]["calibration"] for label in found] == ["sample", "sample", "fresh"]
    assert options(plan_of(GOOD))["KDE"]["calibration"] == "fresh"


def test_vary_makes_an_entry_for_each_combination(lab):
    entry = "{name: 'toys.py:Level', vary: {shift: [5, 0.5], fault: [null, nan]}}"
    assert options(plan_of(with_methods(entry))) == {
        "Level(shift=5, fault=null)": {"shift": 5, "fault": None},
        "Level(shift=5, fault=nan)": {"shift": 5, "fault": "nan"},
        "Level(shift=0.5, fault=null)": {"shift": 0.5, "fault": None},
        "Level(shift=0.5, fault=nan)": {"shift": 0.5, "fault": "nan"},
    }


def test_vary_reaches_into_a_nested_entry_whose_options_are_in_the_key(lab):
    entry = (
        "{name: FD, regressor: 'sklearn.tree:DecisionTreeRegressor',"
        " vary: {regressor.max_depth: [2, 3]}}"
    )
    plan = plan_of(with_methods(entry))
    depths = [found["regressor"]["options"]["max_depth"] for found in options(plan).values()]
    assert depths == [2, 3]
    assert len({cell.key for cell in plan.cells}) == 2


def test_entries_narrow_the_grid(lab):
    plan = plan_of(
        "densities: [NBs, {name: copula, dimensions: 4}]\ndimensions: [2, 4]\n"
        "sample_sizes: [50, 99]\nmethods: [KDE, {name: SD, sample_sizes: 99, dimensions: 2}]"
    )
    truths = [(problem.label, problem.dimension) for problem in plan.problems]
    cells = {(*truths[cell.problem], cell.sample_size, cell.method) for cell in plan.cells}
    kde = {
        (*truth, n, "KDE") for truth in [("NBs", 2), ("NBs", 4), ("copula", 4)] for n in (50, 99)
    }
    assert cells == kde | {("NBs", 2, 99, "SD")}


def test_a_clashing_argument_goes_under_options(lab):
    Path("own.py").write_text(
        "class Own:\n  def __init__(self, label): pass\n  def fit(self, x, rng): pass"
    )
    plan = plan_of(with_methods("{name: 'own.py:Own', label: A, options: {label: B}}"))
    assert options(plan) == {"A": {"label": "B"}}


def test_set_reaches_keys_entries_and_one_alias_only(lab):
    text = with_methods(
        "[SD, &a {name: FD, epochs: 9}, {<<: *a, label: v1.2}, {name: KDE, label: K(a=1)},"
        " 'toys.py:Level']"
    )
    plan = plan_of(
        text,
        "training.epochs=5",
        "methods.fd.epochs=1e1",
        "methods.v1.2.networks=2",
        "methods.K(a=1).bandwidth=0.5",
        "methods.Level.shift=3",
        "sample_sizes=[30, 40]",
    )
    found = options(plan)
    assert [found[label]["epochs"] for label in ("SD", "FD", "v1.2")] == [5, 10, 9]
    assert [found["v1.2"]["networks"], found["K(a=1)"]["bandwidth"]] == [2, 0.5]
    assert (found["Level"], plan.config["sample_sizes"]) == ({"shift": 3}, [30, 40])


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("epochs", "write KEY=VALUE"),
        ("methods.KDF.order=1", "did you mean 'KDE'"),
        ("methods.KDE=1", "KDE.OPTION=VALUE"),
        ("dimensions.x=1", "inside the single value"),
        ("dimensions=x", "study.yaml with --set: dimensions: "),
    ],
)
def test_a_bad_set_is_refused(lab, assignment, message):
    Path("study.yaml").write_text(GOOD)
    assert message in lab.run("--set", assignment, status=2)


def test_a_dict_may_hold_numpy_values_tuples_and_ranges(lab):
    config = {
        "densities": ("NBs",),
        "dimensions": range(4, 5),
        "sample_sizes": np.array([200]),
        "methods": "KDE",
        "seed": np.int64(0),
    }
    assert make_plan(load_study(config)).identity == plan_of(GOOD).identity


def test_every_shipped_config_is_valid(repository):
    paths = [*repository.glob("configs/**/*.yaml"), *repository.glob("simstudy/templates/*.yaml")]
    fits = {path: make_plan(load_study(path)).fits for path in paths}
    assert fits[repository / "configs/paper.yaml"] == 40 * 101


@pytest.mark.parametrize("terms", ["", "terms: [{coordinates: [1, 2], theta: 1}], "])
def test_vary_reaches_into_the_items_of_a_list_and_of_a_default(lab, terms):
    plan = plan_of(GOOD.replace("NBs", f"{{name: fgm, {terms}vary: {{terms.theta: [0.1, 0.2]}}}}"))
    assert [t["options"]["terms"][0]["theta"] for t in plan.config["targets"]] == [0.1, 0.2]


def test_a_no_break_space_in_a_label_is_a_space(lab):
    assert list(plan_of(with_methods("{name: KDE, label: 'my\xa0KDE'}")).methods) == ["my KDE"]


@pytest.mark.parametrize("base", ["KDE", "FD"])
def test_a_subclass_of_a_built_in_gets_the_studys_defaults(lab, base):
    Path("own.py").write_text(f"from simstudy.densities import {base}\nclass Mine({base}): pass")
    text = with_methods("own.py:Mine") + "calibration: sample\ntraining: {epochs: 3}"
    found = options(plan_of(text))["Mine"]
    assert (found["calibration"], found.get("epochs", 3)) == ("sample", 3)
