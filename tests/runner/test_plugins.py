"""Users' own code: how it is found, and how its faults stay its own."""

import importlib
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import simstudy
from simstudy.chaos import Functional
from simstudy.config.resolve import load_study
from simstudy.plan.planner import make_plan
from simstudy.plugins import notebooks

FAULTS = {
    "raise": "ValueError: no good: <object object at 0x...> (toys.py, line ",
    "exit": "SystemExit: 3",
    "none": "fit returned None",
    "nan": "NaN",
    "shape": "shape (50, 2)",
    "quit": "the worker exited with status 7",
    "segfault": "the worker was killed by signal 11",
    "pdf-quit": "the worker exited with status 7",
}


def level(**options):
    return {"name": "toys.py:Level", **options}


def second_least(values):
    return float(np.sort(values)[1])


def test_a_faulty_fit_fails_alone_and_is_tried_again(lab, monkeypatch):
    lab.run(output="clean", replicates=12)
    clean = lab.table("clean")
    unlucky = clean["first"].idxmin()
    faulty = [level(label=f, fault=f, below=second_least(clean["first"])) for f in FAULTS]
    printed = lab.run(methods=faulty, replicates=12, status=1)
    assert printed.count("Failed: ") == len(FAULTS)
    for fault, rows in lab.table().groupby("method"):
        rows = rows.set_index("replicate")
        assert list(rows.index[rows.status == "failed"]) == [unlucky], fault
        assert FAULTS[fault] in rows.message[unlucky]
        assert list(rows.test_error.drop(unlucky)) == list(clean.test_error.drop(unlucky))
    assert "88 of 96 fits done, 8 failed, 0 missing" in lab.cli("status", "out")

    lab.forget()
    monkeypatch.setenv("TOY_MENDED", "1")
    lab.run(status=1)
    assert lab.log("fit").count(lab.log("fit")[0]) == len(FAULTS)  # any others are for figures
    assert set(lab.table().query("status == 'failed'").method) == {"none", "nan", "shape"}


@pytest.mark.parametrize("fault", ["hang", "pdf-hang"])
def test_a_fit_past_its_timeout_fails_alone(lab, fault):
    lab.run(output="clean", replicates=6)
    below = second_least(lab.table("clean")["first"])
    lab.run(methods=level(fault=fault, below=below, timeout=1.5), replicates=6, status=1)
    assert list(lab.table().message.dropna()) == ["it took longer than the timeout of 1.5 s"]
    assert lab.gone(int(lab.log("hanging")[0].split()[1]))


@pytest.mark.parametrize("fault", ["raise", "segfault"])
def test_a_faulty_member_fails_alone_and_later_joins_the_average(lab, monkeypatch, fault):
    team = {"name": "toys.py:Team", "networks": 12, "average": True}
    lab.run(output="clean", methods=team)
    clean = lab.table("clean")[:-1]
    below = second_least(clean.train_error)
    lab.run(methods=team | {"fault": fault, "below": below}, status=1)
    errors = lab.table()
    assert list(errors.status[:-1] == "failed") == list(clean.train_error < below)
    assert errors.level.iloc[-1] == pytest.approx(clean.level[clean.train_error >= below].mean())
    monkeypatch.setenv("TOY_MENDED", "1")
    lab.run()
    assert lab.bytes() == lab.bytes("clean")


def test_failures_show_while_the_run_goes_on(lab):
    methods = [level(label="A", fault="raise"), level(label="B", fault="exit"), level(fault="hang")]
    process = lab.start("run", lab.config(methods=methods), "--jobs", 2)
    shown = (line for line in process.stderr if line.startswith("Failed: "))
    assert {next(shown)[8], next(shown)[8]} == {"A", "B"}
    assert process.poll() is None
    process.terminate()
    process.wait()


def test_a_density_that_kills_its_worker_spoils_no_other(lab):
    printed = lab.run(densities=["toys.py:Flat", "toys.py:Deadly"], status=1)
    assert "the baselines of Deadly" in printed
    assert list(lab.table().status) == ["failed", "ok"]


def test_a_failed_calibration_fails_the_rows_that_need_it(lab):
    Path("picky.py").write_text(
        "from simstudy.densities import KDE\n"
        "class Refusing(type(KDE(calibration='fresh').calibrator())):\n"
        "    def __call__(self, samples): raise ValueError('no optimum')\n"
        "class Picky(KDE):\n"
        "    def calibrator(self): return Refusing()\n"
    )
    lab.run(methods=["picky.py:Picky", "toys.py:Level"], status=1)
    errors = lab.table()
    assert list(errors.status) == ["ok", "failed"]
    assert errors.message[1].startswith("the calibration failed: ValueError: no optimum")


def test_mutation_and_global_seeds_harm_nothing(lab):
    densities = [{"name": "toys.py:Flat", "tilt": 1}, "toys.py:Careless"]
    lab.run(output="alone", densities=densities, replicates=4)
    lab.run(densities=densities, replicates=4, methods=["toys.py:Vandal", "toys.py:Level"])
    lab.run(output="again", jobs=2)
    alone, errors = lab.table("alone"), lab.table()
    beside = errors.query("method == 'Level'").reset_index()[alone.columns]
    pd.testing.assert_frame_equal(beside, alone)
    assert (errors["first"].nunique(), errors.noise.nunique()) == (8, 8)
    assert lab.bytes() == lab.bytes("again")


def test_a_density_with_random_parameters_is_one_truth_in_every_worker(lab):
    Path("drawn.py").write_text(
        "import numpy as np, toys\n"
        "BASE = np.random.random()\n"
        "class Drawn(toys.Flat):\n"
        "    def __init__(self, dimension): super().__init__(dimension, BASE + np.random.random())"
    )
    keys = {"densities": "drawn.py:Drawn", "methods": "toys.py:Level"}
    lab.run(dimensions=[1, 2], **keys)
    lab.run(output="part", dimensions=2, **keys)
    pd.testing.assert_series_equal(
        lab.table().iloc[1], lab.table("part").iloc[0], check_names=False
    )


def test_workers_have_one_thread_and_diagnostics_stay_text(lab, monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    lab.run(methods="toys.py:Spy")
    row = lab.table().iloc[0]
    assert (row.threads, row.polars, row.status, row.diagnostic_status) == (1, 1, "ok", "'=1+1")


CONSTANT = """
from {} import LEVEL
class Constant:
    def fit(self, x, rng): return self
    def pdf(self, x): return x[:, 0] * 0 + LEVEL
"""


@pytest.mark.parametrize(
    ("name", "main", "helper", "imported"),
    [
        ("code/random.py:Constant", "code/random.py", "code/levels.py", "levels"),
        ("mine:Constant", "mine.py", "tools/levels.py", "tools.levels"),
        ("pack.mine:Constant", "pack/mine.py", "pack/levels.py", ".levels"),
    ],
)
def test_an_edit_to_an_imported_file_counts(lab, name, main, helper, imported):
    Path(helper).parent.mkdir()
    Path(main).write_text(CONSTANT.format(imported))
    for value in (3, 4):
        Path(helper).write_text(f"LEVEL = {value}")
        lab.run(methods=name)
        assert lab.table().test_error[0] == (value - 1) ** 2


def test_an_edit_to_a_package_on_the_path_counts(lab, monkeypatch):
    package = Path("elsewhere/own_package")
    package.mkdir(parents=True)
    (package / "__init__.py").write_text("__version__ = '1'" + CONSTANT.format(".levels"))
    monkeypatch.syspath_prepend(lab.path / "elsewhere")
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    for value in (3, 40):
        (package / "levels.py").write_text(f"LEVEL = {value}")
        lab.run(methods="own_package:Constant")
        assert lab.table().test_error[0] == (value - 1) ** 2


def test_a_notebook_keeps_its_own_import_and_a_run_sees_the_file(lab, monkeypatch):
    Path("notebook_levels.py").write_text("LEVEL = 3")
    Path("notebook_own.py").write_text(CONSTANT.format("notebook_levels"))
    monkeypatch.syspath_prepend(lab.path)
    own = importlib.import_module("notebook_levels")
    Path("notebook_levels.py").write_text("LEVEL = 11")
    lab.run(methods="notebook_own.py:Constant")
    assert (lab.table().test_error[0], own.LEVEL) == (100, 3)
    Path("notebook_levels.py").write_text("LEVEL = 222")
    assert importlib.reload(own).LEVEL == 222


def test_a_plug_in_may_use_dataclasses_pickle_late_imports_and_a_compiler_cache(lab):
    Path("late.py").write_text("LEVEL = 3")
    Path("usual.py").write_text(
        textwrap.dedent("""
        from __future__ import annotations
        import dataclasses, pickle, numba

        @numba.njit(cache=True)
        def scale(x, level): return x[:, 0] * 0 + level

        @dataclasses.dataclass
        class Usual:
            seen: list
            def fit(self, x, rng):
                self.seen.append(1)
                return pickle.loads(pickle.dumps(self))
            def pdf(self, x):
                import late
                return scale(x, late.LEVEL * len(self.seen))
        """)
    )
    for value in (3, 4):
        Path("late.py").write_text(f"LEVEL = {value}")
        lab.run(methods={"name": "usual.py:Usual", "seen": []}, replicates=30)
        assert set(lab.table().test_error) == {(value - 1) ** 2}


def test_plug_ins_are_found_beside_the_config_and_a_move_changes_nothing(lab):
    here = make_plan(load_study(lab.config()))
    Path("moved").mkdir()
    for name in ("study.yaml", "toys.py"):
        shutil.move(name, "moved")
    assert make_plan(load_study("moved/study.yaml")).identity == here.identity


@pytest.mark.parametrize(
    ("source", "message"),
    [("class A(:", "SyntaxError"), ("\n1 / 0", "division by zero (bad.py, line 2)")],
)
def test_a_file_that_cannot_be_imported_is_bad_input(lab, source, message):
    Path("bad.py").write_text(source)
    assert message in lab.run(methods="bad.py:A", status=2)


def test_scikit_learn_estimators_work_unwrapped_and_repeat(lab):
    from sklearn.neighbors import KernelDensity

    options = {"bandwidth": 0.3, "kernel": "epanechnikov"}
    methods = [
        {"name": "sklearn.neighbors:KernelDensity", **options},
        {"name": "sklearn.mixture.GaussianMixture", "n_components": 5},
        {"name": "KDE", "bandwidth": 0.3},
    ]
    lab.run(methods=methods, sample_sizes=60)
    lab.run(output="again")
    errors = lab.table().set_index("method").test_error
    assert errors["KernelDensity"] == pytest.approx(errors["KDE"], rel=1e-5)
    assert lab.bytes() == lab.bytes("again")
    x = np.random.default_rng(0).random((30, 2))
    fitted = simstudy.estimator(methods[0]["name"], **options).fit(x, np.random.default_rng(0))
    assert list(fitted.pdf(x)) == list(np.exp(KernelDensity(**options).fit(x).score_samples(x)))


def test_own_functionals_and_regressors_go_through_the_same_runner(lab):
    methods = ["sklearn.linear_model:LinearRegression", "chaos"]
    keys = {"densities": None, "dimensions": 8, "sample_sizes": 2000, "test_size": 500}
    lab.run(functionals="toys.py:Endpoint", methods=methods, **keys)
    errors = lab.table()
    assert (errors.test_error < 0.05 * errors.zero_error).all()


def test_a_plug_in_can_be_part_of_a_mixture(lab):
    parts = [{"name": "toys.py:Flat", "tilt": 1}, "toys.py:Careless"]
    lab.run(densities={"name": "mixture", "components": parts}, test_size=20000)
    # f = x + 1/2, so E f(X)^2 is the integral of its cube.
    assert lab.table().zero_error[0] == pytest.approx(1.25, rel=0.02)


def test_a_class_from_a_notebook_runs_and_a_dict_keeps_no_files(lab):
    height = 3

    class Local:
        def fit(self, x, rng):
            return self

        def pdf(self, x):
            return np.full(len(x), height)

    config = {"densities": "toys.py:Flat", "dimensions": 1, "sample_sizes": 5, "test_size": 9}
    before = set(lab.path.iterdir())
    errors = simstudy.run(config | {"methods": [{"name": Local, "label": "NA"}]}, jobs=1)
    assert (errors.method[0], errors.test_error[0]) == ("NA", 4)
    assert set(lab.path.iterdir()) == before


def test_a_model_class_and_compiled_code_keep_their_fingerprint():
    import numba

    def define(default):
        scale = numba.njit(lambda x: 2 * x)

        class Call(Functional):
            strike: float = default

            def value(self, x):
                return scale(x[:, -1]) - self.strike

        return Call

    used = define(1.0)
    used(dimension=4)
    prints = [notebooks.fingerprint(cls) for cls in (define(1.0), used, define(2.0))]
    assert prints[0] == prints[1] != prints[2]


SCRIPT = """
import dataclasses, simstudy, script_levels

@dataclasses.dataclass
class Base:
    word: str = "a"

class Constant(Base):
    def fit(self, x, rng): return self
    def pdf(self, x):
        assert self.word in {"a", "b", "c", "d"} and super().__repr__()
        return x[:, 0] * 0 + height + script_levels.LEVEL

config = {"densities": "toys.py:Flat", "dimensions": 1, "sample_sizes": 5, "test_size": 9}
for height in (2, 3):
    errors = simstudy.run(config | {"methods": Constant}, "out", jobs=1, report=False)
    print(errors.test_error[0])
"""


def test_a_script_resumes_and_sees_changes_to_its_globals_and_modules(lab):
    def run(script, level, hash_seed):
        Path("script.py").write_text(script)
        Path("script_levels.py").write_text(f"LEVEL = {level}")
        environment = os.environ | {"PYTHONHASHSEED": hash_seed}
        command = [sys.executable, "script.py"]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
        return [*map(float, done.stdout.split())], done.stderr.count("1 to run")

    assert run(SCRIPT, 0, "1") == ([1, 4], 2)
    assert run("# moved down a line\n" + SCRIPT, 0, "2") == ([1, 4], 0)
    assert run(SCRIPT, 10, "1") == ([121, 144], 2)
    assert run(SCRIPT.replace("+ height", "- height"), 10, "1") == ([49, 36], 2)


@pytest.mark.parametrize(
    ("density", "status", "message"),
    [
        ("Flat", 0, ": ok"),
        ("Heavy", 1, "mass"),
        ("Skewed", 1, "sample"),
        ("Headstrong", 1, "rng"),
        ("Fickle", 1, "built twice"),
    ],
)
def test_check_catches_a_planted_error(lab, density, status, message):
    config = lab.config(densities=f"toys.py:{density}")
    assert message in lab.cli("check", config, status=status).splitlines()[1]


AMBIENT = """
import numpy as np
RNG = np.random.default_rng(0)
class Own:
    def __init__(self): self.rng, self.estimands = np.random.default_rng(0), {"mean": RNG.random()}
    def sample(self, n, rng): return self.rng.random(n)
def mine(data): return {"estimate": data[0], "se": RNG.random()}
"""


def test_generators_of_modules_and_targets_give_the_same_distinct_replicates(lab):
    lab.write({"own.py": AMBIENT})
    lab.scenario(scenarios="own.py:Own", methods=["own.py:mine", "draws.py:mean"])
    lab.run()
    lab.run("--set", "replicates=40")
    assert list(lab.table().query("method == 'mine'")[["estimate", "se", "truth"]].nunique()) == [
        40,
        40,
        1,
    ]
    lab.run("--set", "replicates=40", output="fresh", jobs=2)
    assert lab.bytes() == lab.bytes("fresh")


LATE_KERAS = """
def initialiser(x):
    import keras
    return float(keras.initializers.RandomNormal()((1,))[0] + keras.random.normal(()))
def generator(x):
    import tensorflow
    return float(tensorflow.random.normal(()))
"""


def test_keras_and_tensorflow_are_seeded_though_a_fit_imports_them(lab):
    """The first fit imports them. The spot check would name a method whose rows depend on that."""
    lab.write({"own.py": LATE_KERAS})
    lab.scenario(methods=["own.py:initialiser", "own.py:generator"], replicates=3)
    assert "reproducible" not in lab.run("--shard", "2/2")
    printed = lab.run()
    assert "Checked 3 of 3 stored fits by making them again: 3 gave the same row" in printed
    assert lab.table().estimate.nunique() == 6


SAMPLING = """
import pickle, numpy as np
DRAWN, SAVED = np.random.default_rng().random(), pickle.dumps(np.random.RandomState(0))
class Own:
    estimands = {{"mean": 0.0}}
    def __init__(self): self.drawn = np.random.default_rng().random()
    def sample(self, n, rng): return {}
"""


@pytest.mark.parametrize(
    ("sample", "message"),
    [
        ("np.random.seed(42) or np.random.normal(size=n)", "all streams gave the same sample"),
        ("pickle.loads(SAVED).normal(size=n)", "all streams gave the same sample"),
        ("np.random.default_rng().normal(size=n), lambda: 1", "methods would not be paired"),
        ("rng.normal(size=n) + self.drawn", "two different targets"),
        ("rng.normal(size=n) + DRAWN", "two different targets"),
    ],
)
def test_a_target_that_does_not_draw_from_its_stream_is_refused_before_any_work(
    lab, sample, message
):
    lab.write({"own.py": SAMPLING.format(sample)})
    lab.scenario(scenarios="own.py:Own", methods="draws.py:mean", replicates=5)
    assert message in lab.run(status=2)
    assert not (lab.log() or Path("out").exists())


def test_a_target_whose_event_is_too_rare_to_show_is_not_refused(lab):
    lab.write({"own.py": SAMPLING.format("rng.random(n) < 1e-9")})
    lab.scenario(scenarios="own.py:Own", methods="draws.py:mean", replicates=5)
    assert "5 of 5 fits done" in lab.run()


FIXED_DESIGN = """
import dataclasses, numpy as np, pandas as pd
@dataclasses.dataclass
class Data:
    x: np.ndarray
class Own:
    estimands = {"mean": 0.0}
    def __init__(self):
        self.parts = np.ones(3), [np.ones(3)], Data(np.ones(3)), pd.DataFrame({"x": [1.0]})
        self.parts[3].note = 1
    def sample(self, n, rng): return {"design": self.parts, "y": rng.random()}
def vandal(data):
    plain, (listed,), held, frame = data["design"]
    total = plain[0] + listed[0] + held.x[0] + frame.x[0] * frame.note
    plain[:], listed[:], held.x[:], frame["x"] = 0, 0, 0, 0
    return total
"""


def test_a_method_that_writes_to_a_fixed_design_harms_no_other_fit(lab):
    lab.write({"own.py": FIXED_DESIGN})
    lab.scenario(scenarios="own.py:Own", methods="own.py:vandal", replicates=100)
    lab.run()
    assert set(lab.table().estimate) == {4}
