"""Looks up the classes that a config names, built-in or plug-in, and gives them their options."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field, replace
from pkgutil import resolve_name
from typing import Any, Literal, get_args

from pydantic import BaseModel

from simstudy import kinds
from simstudy.config.yamlfile import entry_title
from simstudy.contracts import Kind, Nested
from simstudy.errors import ConfigError, InputError, suggest, under
from simstudy.plugins.code import Code, Project, describe, locate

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
        return Component(role, code.name, code.version, code=code)
    known = table(kind, role)
    canonical = _among(name, known)
    if canonical is None:
        raise ConfigError(_unknown(role, name, kind))
    # A user's kind may inherit a built-in kind's table, or list classes of its own in it.
    inherited = table(kinds.built_in(kind.name), role) if kind.name in kinds.KINDS else {}
    if inherited.get(canonical) == known[canonical]:
        found = Component(role, canonical, "", kind.name)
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
        """The value, with None in the place of each component, which goes into `parts`."""
        if isinstance(value, list | tuple):
            items = [take(item, [*place, i], mark) for i, item in enumerate(value)]
            holds_a_part = parts and parts[-1][0][: len(place)] == place
            return items if holds_a_part else value
        if mark:
            is_component = isinstance(value, str | dict | type)
        else:
            is_component = isinstance(value, dict) and _names_class(value.get("name"))
        if is_component:
            parts.append((place, _nested(mark, value, project)))
            return None
        if isinstance(value, dict):
            return {key: take(item, [*place, key], None) for key, item in value.items()}
        return value

    marks, own = _nested_options(factory), dict(options)
    is_estimator = hasattr(factory, "get_params")
    for option in options if is_estimator else marks.keys() & options.keys():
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


def kinds_to_try(role: Role, name: Any, kind: str | None) -> list[type[Kind]]:
    """Outside a study: the kind that is named, or the first that has a built-in name, or all."""
    if kind:
        return [kinds.built_in(find_kind(kind, Project()).kind)]
    candidates = list(kinds.all_kinds())
    if not isinstance(name, str) or _is_reference(name):
        return candidates
    if homes := [other for other in candidates if _among(name, table(other, role))]:
        return homes[:1]
    known = [key for other in candidates for key in table(other, role)]
    raise ConfigError(f"unknown {role} '{name}'; {suggest(name, known)}")
