"""Looks up the classes that a config names, built-in or plug-in, and builds them."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pkgutil import resolve_name
from typing import Any, Literal, get_args

from pydantic import BaseModel, ValidationError

from simstudy import kinds
from simstudy.config.schema import explain, remedy
from simstudy.config.yamlfile import entry_title
from simstudy.contracts import Kind, Nested
from simstudy.errors import ConfigError, InputError, suggest, under
from simstudy.plugins import guards
from simstudy.plugins.code import Code, Project, describe, locate
from simstudy.scikit import is_scikit_learn

Role = Literal["kind", "truth", "method", "object"]
Place = list[str | int]
"""The keys and positions that lead to a value inside a component's options."""


@dataclass(frozen=True)
class Component:
    """A class with its options, as data: a kind, a truth, a method or a part of one."""

    role: Role
    name: str
    """The canonical name, on which random streams depend."""
    version: str
    kind: str = ""
    """The built-in kind in whose tables a built-in name stands."""
    code: Code | None = None
    """None for a built-in, which is found by its name wherever its class has moved."""
    options: dict[str, Any] = field(default_factory=dict)
    parts: "list[tuple[Place, Component]]" = field(default_factory=list)
    """The components inside the options, which hold None in their places."""

    def load(self) -> Any:
        if self.code:
            return self.code.load()
        kind = kinds.built_in(self.kind)
        return kind if self.role == "kind" else resolve_name(table(kind, self.role)[self.name])

    def installed_version(self) -> str:
        """The version of this code as this process finds it."""
        if self.code:  # a plug-in's source is among the dependencies of each result
            return self.version
        return "" if self.role == "kind" else str(getattr(self.load(), "version", 0))

    def family(self) -> list["Component"]:
        """This component and all those inside it."""
        return [self, *(inner for _, part in self.parts for inner in part.family())]

    @property
    def plugins(self) -> list[Code]:
        """The code of this component and of those inside it that are not built in."""
        return [part.code for part in self.family() if part.code]

    @property
    def built_in(self) -> bool:
        return not self.plugins

    def filled(self, function: Callable[["Component"], Any]) -> dict[str, Any]:
        """The options, with `function` of each part in its place."""
        options = deepcopy(self.options) if self.parts else dict(self.options)
        for (*way, last), part in self.parts:
            node: Any = options
            for step in way:
                node = node[step]
            with under(*(step for step in (*way, last) if isinstance(step, str)), part.name):
                node[last] = function(part)
        return options


@contextmanager
def refusals(context: str = "") -> Iterator[None]:
    """A ValueError from a kind, a truth or a method is its reason to refuse the config."""
    try:
        yield
    except ConfigError:
        raise
    except Exception as error:
        reason = str(error) if isinstance(error, ValueError) else describe(error)
        raise ConfigError(context + reason) from error


def table(kind: type[Kind], role: Role) -> Mapping[str, str]:
    return {"truth": kind.truths, "method": kind.methods}.get(role, {})


def find_kind(name: Any, project: Project) -> Component:
    if isinstance(name, str) and not _is_reference(name):
        if name.lower() not in kinds.KINDS:
            hint = f"{suggest(name, kinds.KINDS)} (or name a class as file.py:Class)"
            raise ConfigError(f"unknown kind '{name}'; {hint}")
        return Component("kind", name.lower(), "", name.lower())
    found = find("kind", name, project)
    if not (inspect.isclass(loaded := found.load()) and issubclass(loaded, Kind)):
        raise ConfigError("a kind is a subclass of simstudy.scoring.PointKind or contracts.Kind")
    return found


def find(role: Role, name: Any, project: Project, kind: type[Kind] = Kind) -> Component:
    """Look a name up in the kind's table, in any letter case, or load a plug-in."""
    if not isinstance(name, str) or _is_reference(name):
        if project.refusal:
            raise InputError(project.refusal.replace("{name}", str(name)))
        code = locate(name, project)
        return Component(role, f"{code.module}:{code.attribute}", code.version, code=code)
    known = table(kind, role)
    canonical = _among(name, known)
    if canonical is None:
        raise ConfigError(_unknown(role, name, kind))
    for home in filter(kinds.KINDS.get, [kind.name]):
        if table(kinds.built_in(home), role).get(canonical) == known[canonical]:
            found = Component(role, canonical, "", home)
            return replace(found, version=found.installed_version())
    return replace(find(role, known[canonical], project), name=canonical)


def _is_reference(name: str) -> bool:
    return bool(set(name) & set(":."))


def _among(name: str, known: Mapping[str, str]) -> str | None:
    return {canonical.lower(): canonical for canonical in known}.get(name.strip().lower())


def _unknown(role: Role, name: str, kind: type[Kind]) -> str:
    known = table(kind, role)
    if homes := [other.key for other in kinds.all_kinds() if _among(name, table(other, role))]:
        return f"'{name}' is for a study of {' or '.join(homes)}, not of {kind.key}"
    own = "name a class as file.py:Class or package.module:Class"
    noun = (kind.name or "target") if role == "truth" else role
    return f"unknown {noun} '{name}'; " + (f"{suggest(name, known)} (or {own})" if known else own)


def configure(bare: Component, options: Mapping[str, Any], project: Project) -> Component:
    """Give a component its options, and look up those that name other components.

    They are the options marked `Nested`, and entries anywhere inside those of an estimator.
    """
    factory = bare.load()
    parts: list[Any] = []

    def take(value: Any, place: Place, mark: Nested | None) -> Any:
        name = value.get("name") if isinstance(value, dict) else None
        if isinstance(value, list | tuple):
            items = [take(item, [*place, i], mark) for i, item in enumerate(value)]
            return items if parts and parts[-1][0][: len(place)] == place else value
        if isinstance(value, str | dict | type) if mark else _names_class(name):
            parts.append((place, _nested(mark, value, project)))
            return None
        if isinstance(value, dict):
            return {key: take(item, [*place, key], None) for key, item in value.items()}
        return value

    marks, own = _nested_options(factory), dict(options)
    for option in options if hasattr(factory, "get_params") else marks.keys() & options.keys():
        with under(option):
            own[option] = take(options[option], [option], marks.get(option))
    return replace(bare, options=own, parts=sorted(parts, key=lambda part: str(part[0])))


def _names_class(name: Any) -> bool:
    return inspect.isclass(name) or (isinstance(name, str) and _is_reference(name))


def _nested(mark: Nested | None, entry: Any, project: Project) -> Component:
    options = dict(entry) if isinstance(entry, dict) else {"name": entry}
    if "name" not in options:
        raise ConfigError("this key is required", "name")
    with under(entry_title(entry)):
        if mark and mark.kind:
            found = find("truth", options.pop("name"), project, kinds.built_in(mark.kind))
            bare = replace(found, kind=mark.kind)
        else:
            bare = find("object", options.pop("name"), project)
        clashing = options.pop("options") if isinstance(options.get("options"), dict) else {}
        return configure(bare, options | clashing, project)


def _nested_options(factory: Any) -> dict[str, Nested]:
    def marks(annotation: Any) -> list[Nested]:
        if isinstance(annotation, Nested):
            return [annotation]
        return [mark for part in get_args(annotation) for mark in marks(part)]

    return {
        name: mark
        for name, info in fields(factory).items()
        for part in (info.annotation, *info.metadata)
        for mark in marks(part)
    }


def fields(factory: Any) -> dict[str, Any]:
    """The declared options of a pydantic model, such as any built-in; otherwise empty."""
    is_model = inspect.isclass(factory) and issubclass(factory, BaseModel)
    return factory.model_fields if is_model else {}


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
        if free and free[0] is rest[0] and free[0].kind is not free[0].KEYWORD_ONLY:
            by_position = free[0].name == "rng" or free[0].default is free[0].empty
        else:
            by_position = False
        for lacking in free[by_position:]:
            if lacking.default is lacking.empty and lacking.name != "rng":
                raise ValueError(f"{function.__name__} needs the option '{lacking.name}'")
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
    if not (takes_any or fields(factory)):
        for option in sorted(keywords.keys() - declared.keys()):
            raise ConfigError(f"unknown key; {remedy(option, choices)}", option)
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
    """A quick way to a method that no earlier fit has touched."""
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
    """Look a name up and build it, outside any study: in this kind, or the first that has it."""
    faults = []
    candidates = [kinds.built_in(find_kind(kind, Project()).kind)] if kind else kinds.all_kinds()
    if isinstance(name, str) and not _is_reference(name) and not kind:
        candidates = list(candidates)
        known = {key: "" for candidate in candidates for key in table(candidate, role)}
        if not _among(name, known):
            raise ConfigError(f"unknown {role} '{name}'; {suggest(name, known)}")
        candidates = [c for c in candidates if _among(name, table(c, role))][:1]
    for candidate in candidates:
        try:
            bare = find(role, name, Project(), candidate)
            with under(bare.name):
                return build(configure(bare, options, Project()), candidate, dimension)
        except ConfigError as error:
            faults.append(error)
    raise faults[0]
