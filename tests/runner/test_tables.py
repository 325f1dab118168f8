import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from simstudy.config.resolve import load_study
from simstudy.plan.model import NO_MEMBER
from simstudy.plan.planner import make_plan
from simstudy.storage.index import ResultIndex
from simstudy.storage.records import Record, encode_columns, runs_of
from simstudy.storage.store import Store
from simstudy.storage.tables import Tables


def tables_of(lab, outcomes, **keys):
    """Write the tables of records given by (replicate, member): columns, or a failure's message."""
    plan = make_plan(load_study(lab.config(**keys)))
    store, records = Store(Path("packs")), []
    for (replicate, member), outcome in outcomes.items():
        values = {"units": runs_of([(replicate, NO_MEMBER if member is None else member)])}
        if isinstance(outcome, str):
            records.append(Record(plan.cells[0].score_key, values | {"failure": outcome}))
        else:
            block = encode_columns({name: [value] for name, value in outcome.items()})
            records.append(Record(plan.cells[0].score_key, values | {"names": [*outcome]}, block))
    store.add(records)
    for name, pieces in Tables(ResultIndex(plan, store)).files():
        Path(f"{name}.csv").write_text("".join(pieces))
    return lab.table("."), lab.table(".", "summary").iloc[0]


def test_a_failure_is_counted_and_not_averaged(lab):
    outcomes = {(r, None): {"test_error": r + 1.0} for r in range(3)} | {(3, None): "broke"}
    errors, summary = tables_of(lab, outcomes, replicates=4)
    assert list(errors.status) == ["ok", "ok", "ok", "failed"]
    assert (summary.risk, summary.replicates_ok, summary.replicates) == (2, 3, 4)
    assert summary.risk_se == pytest.approx(0.577, abs=5e-4)


def test_an_infinite_loss_has_quartiles_and_no_standard_error(lab):
    losses = [1.0, 2.0, 3.0, np.inf, np.inf]
    outcomes = {(r, None): {"test_error": 1.0, "kl": loss} for r, loss in enumerate(losses)}
    tables_of(lab, outcomes, replicates=5, metrics="kl")
    row = lab.table(".", "summary").set_index("metric").loc["kl"]
    assert list(row[["risk", "q25", "q50", "q75"]]) == [np.inf, 2, 3, np.inf]
    assert np.isnan(row.risk_se)


def test_floats_come_back_from_a_table_to_the_last_bit(lab):
    rng = np.random.default_rng(0)
    values = (rng.random(300) * 10.0 ** rng.integers(-20, 20, 300)).tolist()
    outcomes = {(r, None): {"test_error": value} for r, value in enumerate(values)}
    errors, _ = tables_of(lab, outcomes, replicates=len(values))
    assert list(errors.test_error) == values


def test_the_least_training_error_is_selected_once_no_network_is_missing(lab):
    def network(train, test):
        return {"train_error": train, "test_error": test}

    outcomes = {(0, 0): network(2, 1.0), (0, 1): network(1, 5.0), (0, 2): "broke"}
    outcomes |= {(1, 0): network(1, 9.0)}
    methods = {"name": "toys.py:Team", "networks": 3}
    errors, summary = tables_of(lab, outcomes, replicates=2, methods=methods)
    assert list(errors.selected) == [False, True, False, False, False, False]
    assert list(errors.status[3:]) == ["ok", "missing", "missing"]
    assert (summary.risk, summary.networks_ok, summary.networks) == (5, 3, 6)
    assert list(summary[["q25", "q50", "q75"]]) == [3, 5, 7]
    assert np.isnan(summary.risk_se)


def test_errors_and_risks_match_their_definitions(lab):
    methods = ["toys.py:Level", {"name": "toys.py:Team", "average": True}]
    lab.run(methods=methods, replicates=5, metrics="l1")
    errors, summary = lab.table(), lab.table(name="summary").set_index(["method", "metric"])
    assert ",".join(errors.columns) == (
        "target,dimension,sample_size,replicate,method,network,status,selected,test_error,"
        "test_error_se,train_error,zero_error,collapsed,first,level,optimisation_error,l1,l1_se,message"
    )
    # Every estimate is a constant, and the truth is 1.
    np.testing.assert_allclose(errors.test_error, (errors.level - 1) ** 2)
    assert set(errors.zero_error) == {1}
    team = errors.query("method == 'Team'")
    answers = team[team.network.isna()]
    assert list(team.selected) == list(team.network.isna())
    np.testing.assert_allclose(
        answers.level, team[~team.selected].groupby("replicate")["level"].mean()
    )
    for metric, column in [("mse", "test_error"), ("l1", "l1")]:
        row = summary.loc["Team", metric]
        expected = answers[column].mean(), stats.sem(answers[column])
        assert (row.risk, row.risk_se) == pytest.approx(expected)
    timings = lab.table(name="timings")
    assert timings.iloc[:, :6].equals(errors.iloc[:, :6])
    assert (timings.fit_seconds > 0).all()


def test_study_json_keeps_the_order_of_the_config_and_no_local_path(lab):
    lab.run(methods=["toys.py:Team", "toys.py:Level"])
    text = Path("out/study.json").read_text()
    study = json.loads(text)
    assert (study["format"], study["versions"]["numpy"]) == (3, np.__version__)
    assert [entry["label"] for entry in study["config"]["methods"]] == ["Team", "Level"]
    assert str(lab.path) not in text
