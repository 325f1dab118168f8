"""What a component is, as JSON: in full for keys, and without defaults for streams."""

import math
from collections.abc import Callable, Mapping
from pathlib import PurePath
from typing import Any

import numpy as np
from pydantic import BaseModel

from simstudy.config.building import build, parameters, truth_class
from simstudy.config.catalog import Component
from simstudy.contracts import Kind
from simstudy.errors import ConfigError


def resolved(
    component: Component, built: Any, kind: type[Kind], dimension: int | None = None
) -> dict[str, Any]:
    """All options in force, as JSON, with each part's name, version and options."""

    def inner(part: Component) -> dict[str, Any]:
        options = resolved(part, build(part, kind, dimension), kind, dimension)
        return {"name": part.name, "version": part.version, "options": options}

    return plain(_with_parts(component, built, inner, exclude_defaults=False))


def distinctive(component: Component, built: Any, kind: type[Kind], dimension: int) -> list[Any]:
    """The name and the options that differ from their defaults.

    A target's samples depend on these alone, so they survive new options and edits to its source.
    """

    def inner(part: Component) -> list[Any]:
        return distinctive(part, build(part, kind, dimension), kind, dimension)

    own = _with_parts(component, built, inner, exclude_defaults=True)
    if not isinstance(built, BaseModel):
        defaults = parameters(truth_class(component, kind))
        own = {
            option: value
            for option, value in own.items()
            if option not in defaults or not _same(value, defaults[option].default)
        }
    return [component.name, _whole_numbers(plain(own))]


def _with_parts(
    component: Component, built: Any, inner: Callable[[Component], Any], exclude_defaults: bool
) -> dict[str, Any]:
    options = component.filled(inner)
    if not isinstance(built, BaseModel):
        return options
    nested = {str(place[0]) for place, _ in component.parts}
    skipped = nested | ({"dimension"} if component.role != "method" else set())
    own = built.model_dump(exclude=skipped, exclude_defaults=exclude_defaults)
    return own | {option: options[option] for option in nested}


def plain(value: Any) -> Any:
    """Reduce an option's value to JSON types."""
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, BaseModel):
        return plain(value.model_dump())
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(plain, value))
    if isinstance(value, PurePath):
        return str(value)
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if value is None or isinstance(value, bool | int | float | str):
        return value
    raise ConfigError(
        f"a {type(value).__name__} cannot be an option in a study, which must record it; "
        "give numbers, text, lists, or a class by its name with its options"
    )


def _same(value: Any, default: Any) -> bool:
    try:
        return bool(plain(value) == plain(default))
    except ConfigError:
        return False


def _whole_numbers(value: Any) -> Any:
    """Write 2.0 as 2, since the two spellings name one target."""
    if isinstance(value, dict):
        return {key: _whole_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_whole_numbers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
