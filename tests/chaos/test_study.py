"""Functionals, covariates and the manual's plug-ins, through the runner."""

import re
from pathlib import Path

import simstudy

MANUAL = Path(__file__).parents[2] / "docs" / "chaos.md"

CONFIG = """
functionals:
  - energy
  - {name: energy, label: ou, covariate: {name: ou, theta: 2}}
  - mine.py:Maximum
  - {name: "mine.py:Call", covariate: gbm}
dimensions: 8
sample_sizes: 1000
test_size: 2000
metrics: l4
methods: [chaos, {name: chaos, label: brownian-only, covariate: brownian}, "mine.py:Endpoint"]
"""


def test_a_study_follows_each_covariate_and_fails_a_method_that_assumes_another(tmp_path):
    examples = re.findall(r"```python\n(.*?)```", MANUAL.read_text(encoding="utf-8"), re.DOTALL)
    (tmp_path / "mine.py").write_text(examples[-1], encoding="utf-8")
    (tmp_path / "study.yaml").write_text(CONFIG)

    errors = simstudy.run(tmp_path / "study.yaml", tmp_path / "out", jobs=1, report=False)

    failed, ok = errors[errors.status != "ok"], errors[errors.status == "ok"]
    assert set(failed.method) == {"brownian-only"}
    assert set(failed.target) == {"ou", "Call"}
    assert failed.message.str.contains("but the method assumes Brownian").all()
    assert (ok.test_error / ok.zero_error)[ok.method == "chaos"].max() < 0.1
    assert (ok.l4 > ok.test_error**2).all()
    assert set(ok[ok.exact_loss.astype(bool)].target) == {"energy"}
