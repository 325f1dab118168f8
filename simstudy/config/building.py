"""Builds the object that a component stands for."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from functools import lru_cache, partial
from typing import Any

from pydantic import ValidationError

from simstudy import kinds
from simstudy.config.catalog import Component, Role, configure, fields, find, kinds_to_try, refusals
from simstudy.config.schema import explain, remedy
from simstudy.contracts import Kind
from simstudy.errors import ConfigError, under
from simstudy.plugins import guards
from simstudy.plugins.code import Project, describe
from simstudy.scikit import is_scikit_learn


@lru_cache(maxsize=64)
def parameters(factory: Any) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(factory).parameters
    except ValueError:
        return {"keywords": inspect.Parameter("keywords", inspect.Parameter.VAR_KEYWORD)}


class FunctionMethod:
    """A function of the sample, and of `rng` if it takes that, as a method."""

    def __init__(self, function: Callable[..., Any], arguments: int, /, **options: Any) -> None:
        rest = list(parameters(function).values())[arguments:]
        try:
            inspect.signature(function).bind_partial(*range(arguments), **options)
        except TypeError as error:
            raise ValueError(f"{function.__name__} cannot take the sample: {error}") from None
        free = [p for p in rest if p.name not in options and p.kind is not p.VAR_KEYWORD]
        # The first parameter after the sample takes `rng`, unless it is an option with a default.
        by_position = False
        if free and free[0] is rest[0] and free[0].kind is not free[0].KEYWORD_ONLY:
            by_position = free[0].name == "rng" or free[0].default is free[0].empty
        for parameter in free[1:] if by_position else free:
            if parameter.default is parameter.empty and parameter.name != "rng":
                raise ValueError(f"{function.__name__} needs the option '{parameter.name}'")
        self.fit: Callable[..., Any] = partial(function, **options)
        if not by_position and any(parameter.name == "rng" for parameter in free):
            self.fit = lambda *values: function(*values[:-1], rng=values[-1], **options)
        elif not by_position:
            self.fit = lambda *values: function(*values[:-1], **options)


def _is_fit(loaded: Any, options: Mapping[str, Any]) -> bool:
    """A function that needs more than its options is a fit; any other makes a method."""
    first = None if inspect.isclass(loaded) else next(iter(parameters(loaded).values()), None)
    if first is None or first.kind in (first.VAR_KEYWORD, first.VAR_POSITIONAL):
        return False
    return first.default is first.empty and first.name not in options


def build(
    component: Component,
    kind: type[Kind],
    dimension: int | None = None,
    guard: bool = False,
    entry_keys: Sequence[str] = (),
) -> Any:
    """Make the object. With `guard`, a user's truth is kept from harming the test points.

    `entry_keys` are offered, beside the options, in place of a misspelt key.
    """
    factory, is_truth = component.load(), component.role == "truth"
    if is_truth:
        factory = truth_class(component, kind)
    keywords = component.filled(lambda part: build(part, kind, dimension, guard))
    if guard and not component.parts:  # a class may write to a list that it is given
        keywords = deepcopy(keywords)
    if is_truth and "dimension" in keywords:
        raise ConfigError("is set by `dimensions`, with an s", "dimension")
    declared = fields(factory) or parameters(factory)
    takes_any = not fields(factory) and any(p.kind is p.VAR_KEYWORD for p in declared.values())
    choices = [name for name in declared if not (is_truth and name == "dimension")]
    if is_truth and (takes_any or "dimension" in declared):
        keywords["dimension"] = dimension
    if component.role == "method" and _is_fit(factory, keywords):
        choices = [name for name in choices[len(kind.arguments) :] if name != "rng"]
        factory = partial(FunctionMethod, factory, len(kind.arguments))
    choices += entry_keys
    unknown = keywords.keys() - declared.keys()
    if unknown and not (takes_any or fields(factory)):  # pydantic refuses them by itself
        raise ConfigError(f"unknown key; {remedy(min(unknown), choices)}", min(unknown))
    if hasattr(factory, "get_params"):  # YAML has no tuples, and scikit-learn may insist on one
        for option in keywords.keys() & declared.keys():
            if isinstance(declared[option].default, tuple) and isinstance(keywords[option], list):
                keywords[option] = tuple(keywords[option])
    try:
        built = factory(**keywords)
    except ValidationError as error:
        raise explain(error, choices) from None
    except (Exception, SystemExit) as error:
        ours = component.code is None or isinstance(factory, partial)
        plain_words = ours and isinstance(error, ValueError | ImportError)
        raise ConfigError(str(error) if plain_words else describe(error)) from error
    if component.code is None:
        return built
    if component.role == "method" and hasattr(built, "fit") and is_scikit_learn(built):
        with refusals():
            return kind.adapt(built)
    return guards.guarded(built) if guard and is_truth and kind.has_test_points() else built


def truth_class(component: Component, kind: type[Kind]) -> Callable[..., Any]:
    """A truth inside another may be of another kind than the study."""
    with refusals():
        own = kinds.built_in(component.kind) if component.kind else kind
        return own.truth_class(component.load())


def builder(component: Component, kind: type[Kind]) -> Callable[[], Any]:
    """A function that quickly returns the method, untouched by any earlier fit."""
    first = build(component, kind, guard=True)
    simple = not component.parts and all(
        value is None or isinstance(value, int | float | str)
        for value in component.options.values()
    )
    if component.built_in or (simple and isinstance(first, FunctionMethod)):
        return lambda: first
    if simple and type(first) is component.load():
        return partial(first.__class__, **component.options)
    return partial(build, component, kind, guard=True)


def make(
    role: Role,
    name: Any,
    options: Mapping[str, Any],
    kind: str | None,
    dimension: int | None = None,
) -> Any:
    """Look a name up and build it, outside any study."""
    faults = []
    for candidate in kinds_to_try(role, name, kind):
        try:
            bare = find(role, name, Project(), candidate)
            with under(bare.name):
                return build(configure(bare, options, Project()), candidate, dimension)
        except ConfigError as error:
            faults.append(error)
    raise faults[0]
