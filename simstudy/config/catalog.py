"""Names to classes, and classes with options to objects. Built-ins and plug-ins share this door."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, get_args

from pydantic import BaseModel, ValidationError

from simstudy import scikit
from simstudy.config.schema import explain, remedy
from simstudy.config.yamlfile import entry_title
from simstudy.contracts import Kind as Target
from simstudy.contracts import Nested
from simstudy.errors import ConfigError, suggest, under
from simstudy.plugins import guards
from simstudy.plugins.code import Code, describe, locate

Kind = Literal["density", "functional", "method", "object"]

_TABLES = {
    "density": [("simstudy.densities.truths", "BUILTIN")],
    "functional": [("simstudy.chaos", "FUNCTIONALS")],
    "method": [("simstudy.densities.methods", "BUILTIN"), ("simstudy.chaos", "METHODS")],
    "object": [],
}
_TARGETS = {
    "density": Code("simstudy.densities.kind", "DensityTarget"),
    "functional": Code("simstudy.chaos.kind", "FunctionalTarget"),
}


def built_ins(kind: Kind) -> dict[str, str]:
    """Map the names of one kind to their "module:Class"."""
    tables = (getattr(import_module(module), table) for module, table in _TABLES[kind])
    return {name: reference for table in tables for name, reference in table.items()}


@dataclass(frozen=True)
class Component:
    """A class with its options: a target, a method or a part of one, as data."""

    kind: Kind
    name: str
    """The canonical name, on which random streams depend."""
    code: Code
    options: dict[str, Any] = field(default_factory=dict)
    nested: "dict[str, Component | list[Component]]" = field(default_factory=dict)

    def family(self) -> list["Component"]:
        """This component and all those inside it."""
        groups = (part if isinstance(part, list) else [part] for part in self.nested.values())
        return [self, *(inner for group in groups for part in group for inner in part.family())]

    @property
    def built_in(self) -> bool:
        return all(part.code.built_in for part in self.family())

    def map_nested(self, function: Callable[["Component"], Any]) -> dict[str, Any]:
        def apply(option: str, part: Component) -> Any:
            with under(option, part.name):
                return function(part)

        return {
            option: [apply(option, item) for item in part]
            if isinstance(part, list)
            else apply(option, part)
            for option, part in self.nested.items()
        }


def find(kind: Kind, name: Any, base: Path) -> Component:
    """Look up a built-in name in any letter case, or load a plug-in."""
    if isinstance(name, str) and not set(name) & set(":."):
        known = built_ins(kind)
        for canonical, reference in known.items():
            if canonical.lower() == name.strip().lower():
                return Component(kind, canonical, locate(reference, base))
        own = "name a class as file.py:Class or package.module:Class"
        hint = f"{suggest(name, known)} (or {own})" if known else own
        raise ConfigError(f"unknown {kind} '{name}'; {hint}")
    code = locate(name, base)
    return Component(kind, f"{code.module}:{code.attribute}", code)


def configure(bare: Component, options: Mapping[str, Any], base: Path) -> Component:
    """Give a component its options, and look up those that name other components."""
    marks = _nested_options(bare.code.load())
    plain, nested = {}, dict[str, Any]()
    for option, value in options.items():
        with under(option):
            if option not in marks or not _names_components(value):
                plain[option] = value
            elif isinstance(value, list | tuple):
                nested[option] = [_nested(marks[option], item, base) for item in value]
            else:
                nested[option] = _nested(marks[option], value, base)
    return Component(bare.kind, bare.name, bare.code, plain, nested)


def _names_components(value: Any) -> bool:
    """False for None, and for objects that a caller in Python has built already."""
    items = value if isinstance(value, list | tuple) else [value]
    return all(isinstance(item, str | dict | type) for item in items)


def _nested(mark: Nested, entry: Any, base: Path) -> Component:
    options = dict(entry) if isinstance(entry, dict) else {"name": entry}
    if "name" not in options:
        raise ConfigError("this key is required", "name")
    with under(entry_title(entry)):
        bare = find(mark.kind or "object", options.pop("name"), base)
        clashing = options.pop("options") if isinstance(options.get("options"), dict) else {}
        return configure(bare, options | clashing, base)


def _nested_options(factory: Any) -> dict[str, Nested]:
    def marks(annotation: Any) -> list[Nested]:
        if isinstance(annotation, Nested):
            return [annotation]
        return [mark for part in get_args(annotation) for mark in marks(part)]

    fields = factory.model_fields if is_model(factory) else {}
    return {
        name: mark
        for name, info in fields.items()
        for part in (info.annotation, *info.metadata)
        for mark in marks(part)
    }


def is_model(factory: Any) -> bool:
    return inspect.isclass(factory) and issubclass(factory, BaseModel)


@lru_cache(maxsize=64)
def parameters(factory: Any) -> dict[str, inspect.Parameter] | None:
    """The keywords of a plain class; None if it takes any."""
    try:
        found = dict(inspect.signature(factory).parameters)
    except ValueError:
        return None
    return None if any(p.kind is p.VAR_KEYWORD for p in found.values()) else found


def build(
    component: Component,
    dimension: int | None = None,
    guard: bool = False,
    entry_keys: Sequence[str] = (),
) -> Any:
    """Make the object. With `guard`, a user's target is kept from harming the rest of a study.

    `entry_keys` are offered, beside the options, in place of a misspelt key.
    """
    factory = component.code.load()
    # A class may write to a list that it is given, which the next one built must not see.
    own = deepcopy(component.options) if guard else component.options
    keywords = own | component.map_nested(lambda part: build(part, dimension, guard))
    accepted = factory.model_fields if is_model(factory) else parameters(factory)
    is_target = component.kind in _TARGETS
    if is_target and "dimension" in keywords:
        raise ConfigError("is set by `dimensions`, with an s", "dimension")
    if is_target and (accepted is None or "dimension" in accepted):
        keywords["dimension"] = dimension
    choices = [name for name in accepted or () if not (is_target and name == "dimension")]
    choices += entry_keys
    if accepted is not None and not is_model(factory):
        for option in sorted(keywords.keys() - accepted.keys()):
            raise ConfigError(f"unknown key; {remedy(option, choices)}", option)
    try:
        built = factory(**keywords)
    except ValidationError as error:
        raise explain(error, choices) from None
    except (Exception, SystemExit) as error:
        plain = component.code.built_in and isinstance(error, ValueError | ImportError)
        raise ConfigError(str(error) if plain else describe(error)) from error
    if component.code.built_in:
        return built
    if component.kind == "method" and hasattr(built, "fit") and scikit.is_scikit_learn(built):
        kind = "density" if hasattr(built, "score_samples") else "functional"
        return _TARGETS[kind].load().adapt(built)
    return guards.guarded(built) if guard and is_target else built


def make(kind: Kind, name: str, options: Mapping[str, Any], dimension: int | None = None) -> Any:
    """Look a name up and build it, outside any study."""
    bare = find(kind, name, Path())
    with under(bare.name):
        return build(configure(bare, options, Path()), dimension)


def target_of(kind: Kind, truth: Any, dimension: int) -> Target:
    """Put a built density or functional in the form that the runner works with."""
    target: Target = _TARGETS[kind].load()(truth, dimension)
    return target
