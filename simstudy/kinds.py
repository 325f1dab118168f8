"""The built-in kinds of study. A new one is a folder with a subclass of `Kind`, and a line here."""

from collections.abc import Iterator
from pkgutil import resolve_name

from simstudy.contracts import Kind

KINDS = {
    "density": "simstudy.densities.kind:DensityTarget",
    "regression": "simstudy.regressions.kind:RegressionTarget",
    "functional": "simstudy.chaos.kind:FunctionalTarget",
    "scenario": "simstudy.scenarios.kind:ScenarioTarget",
}


def built_in(name: str) -> type[Kind]:
    kind: type[Kind] = resolve_name(KINDS[name])
    return kind


def all_kinds() -> Iterator[type[Kind]]:
    return map(built_in, KINDS)
