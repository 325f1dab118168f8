"""Builds a plan's targets and methods again, in another process or at a later time."""

from typing import Any

from simstudy.config import catalog
from simstudy.config.catalog import Component
from simstudy.contracts import Kind as Target
from simstudy.plugins import guards
from simstudy.runner.plan import Truth

_verified: set[tuple[str, str, str]] = set()


class StaleCodeError(RuntimeError):
    """The code on this machine is not the code that the study was planned with."""


def build_here(component: Component, dimension: int | None = None) -> Any:
    """Build a component, provided that this machine has the code for which the keys were made."""
    for part in component.family():
        code = part.code
        if (code.module, code.attribute, code.version) in _verified:
            continue
        _settle(part)
        if (found := code.installed_version()) != code.version:
            raise StaleCodeError(
                f"{part.name} is at version {found} here, but at {code.version} in the study"
            )
        _verified.add((code.module, code.attribute, code.version))
    _settle(component)
    return catalog.build(component, dimension, guard=True)


def _settle(component: Component) -> None:
    """A plug-in may draw its parameters on import or in `__init__`; all workers must draw alike."""
    if not component.built_in:
        guards.seed_globals(bytes(16))


def build_target(truth: Truth) -> Target:
    built = build_here(truth.component, truth.dimension)
    return catalog.target_of(truth.component.kind, built, truth.dimension)
