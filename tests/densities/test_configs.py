"""The families as users meet them: from YAML, through the runner."""

import re
from pathlib import Path

import pytest
import yaml

import simstudy
from simstudy.densities.truths import BUILTIN

ROOT = Path(__file__).parents[2]
EXAMPLES = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/densities.md").read_text("utf-8"), re.S)
ENTRIES = [entry for example in EXAMPLES for entry in yaml.safe_load(example)]


@pytest.mark.parametrize("entry", ENTRIES, ids=lambda entry: entry["name"])
def test_an_example_of_the_docs_is_a_density(entry):
    options = dict(entry)
    density = simstudy.density(options.pop("name"), dimension=4, **options)

    assert (density.pdf(density.sample(100, 0)) > 0).all()


def test_the_example_config_runs_every_family():
    config = yaml.safe_load((ROOT / "configs/families.yaml").read_text())
    config |= {"sample_sizes": [200], "replicates": 1, "methods": ["boundary-kde"]}

    errors = simstudy.run(config | {"test_size": 2000})

    families = {name for name, path in BUILTIN.items() if not re.search(r"\.(paper|real):", path)}
    assert set(errors.target) == families
    assert (errors.test_error < errors.zero_error).all()
    assert ((errors.mass - 1).abs() < 0.1).all()
