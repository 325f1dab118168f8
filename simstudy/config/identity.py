"""What a component is, as JSON: in full for keys, and without defaults or source for streams."""

import math
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

import numpy as np
from pydantic import BaseModel

from simstudy.config import catalog
from simstudy.config.catalog import Component
from simstudy.errors import ConfigError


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


def resolved(component: Component, built: Any, dimension: int | None = None) -> dict[str, Any]:
    """All options in force, with each nested component's name, version and options."""

    def inner(part: Component) -> dict[str, Any]:
        options = resolved(part, catalog.build(part, dimension), dimension)
        return {"name": part.name, "version": part.code.version, "options": options}

    own = _dump(component, built) if isinstance(built, BaseModel) else component.options
    return plain(own) | component.map_nested(inner)


def distinctive(component: Component, built: Any, dimension: int) -> list[Any]:
    """The name and the options that differ from their defaults.

    A target's samples depend on these alone, so they survive new options and edits to its source.
    """
    if isinstance(built, BaseModel):
        own = _dump(component, built, exclude_defaults=True)
    else:
        defaults = catalog.parameters(component.code.load()) or {}
        own = {
            option: value
            for option, value in component.options.items()
            if option not in defaults or not _same(value, defaults[option].default)
        }
    parts = component.map_nested(lambda p: distinctive(p, catalog.build(p, dimension), dimension))
    return [component.name, _whole_numbers(plain(own)) | parts]


def _dump(component: Component, built: BaseModel, exclude_defaults: bool = False) -> dict[str, Any]:
    skipped = {*component.nested, *(["dimension"] if component.kind != "method" else [])}
    return built.model_dump(exclude=skipped, exclude_defaults=exclude_defaults)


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
