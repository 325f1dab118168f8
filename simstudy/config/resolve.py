"""Turns a config into a Study: defaults applied, sweeps expanded, every name looked up."""

import itertools
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from simstudy.config import catalog
from simstudy.config.catalog import Component, Kind
from simstudy.config.overrides import override
from simstudy.config.schema import MAX_ENTRIES, EntryKeys, Settings, training_class, validate
from simstudy.config.yamlfile import MAX_DEPTH, Document, entry_title, read_yaml
from simstudy.errors import ConfigError, InputError, KeyPath, under

Source = str | os.PathLike[str] | Mapping[str, Any]

DEFAULT_CELLS = 32


@dataclass(frozen=True)
class Entry:
    """A target or a method, with the part of the grid that it takes."""

    label: str
    component: Component
    dimensions: list[int]
    sample_sizes: list[int]
    timeout: float | None
    path: KeyPath
    """Where the config names it."""


@dataclass(frozen=True)
class Study:
    name: str | None
    """The stem of the config's file, if it has one."""
    kind: Kind
    settings: Settings
    dimensions: list[int]
    metrics: list[str]
    targets: list[Entry]
    methods: list[Entry]
    document: Document
    notes: list[str]


@contextmanager
def located(document: Document) -> Iterator[None]:
    """Add the file and line to any ConfigError raised inside."""
    try:
        yield
    except ConfigError as error:
        raise InputError(f"{document.place(error.path)}: {error}") from error.__cause__


def load_study(source: Source, overrides: Sequence[str] = ()) -> Study:
    if isinstance(source, Mapping):
        document, name, base = Document(_copied(source)), None, Path()
    else:
        path = Path(source)
        document, name, base = read_yaml(path), path.stem, path.parent
    if not isinstance(document.data, dict):
        raise InputError(
            f"{document.origin}: a config is a list of `key: value` lines; "
            "`simstudy init` writes one to start from"
        )
    for assignment in overrides:
        override(document, assignment)
    with located(document):
        return _Resolver(validate(Settings, document.data), base).study(name, document)


def _copied(value: Any, depth: int = 0) -> Any:
    """Copy a config given in Python into the types that YAML would give."""
    if depth > MAX_DEPTH:
        raise InputError(f"config: nested deeper than the limit of {MAX_DEPTH} levels")
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return {key: _copied(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_copied(item, depth + 1) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


class _Resolver:
    def __init__(self, settings: Settings, base: Path) -> None:
        if (settings.densities is None) == (settings.functionals is None):
            raise ConfigError("give either `densities` or `functionals`: the truths to study")
        if settings.densities and settings.dimensions is None:
            raise ConfigError("this key is required", "dimensions")
        self.settings, self.base = settings, base
        self.dimensions = settings.dimensions or [DEFAULT_CELLS]
        self.notes: list[str] = []

    def study(self, name: str | None, document: Document) -> Study:
        settings = self.settings
        kind: Kind = "density" if settings.densities else "functional"
        if settings.training:
            with under("training"):
                validate(training_class(), settings.training)
        targets = self.entries(kind, "densities" if settings.densities else "functionals")
        methods = self.entries("method", "methods")
        metrics = sorted({metric.strip().lower() for metric in settings.metrics} - {"mse"})
        return Study(
            name, kind, settings, self.dimensions, metrics, targets, methods, document, self.notes
        )

    def entries(self, kind: Kind, key: str) -> list[Entry]:
        entries: dict[str, Entry] = {}
        for item in getattr(self.settings, key):
            path = (key, entry_title(item))
            with under(*path):
                for entry in self.expand(kind, _entry_keys(item), path, len(entries)):
                    if entries.setdefault(entry.label, entry) is not entry:
                        raise ConfigError(
                            f"two entries are labelled '{entry.label}'; give one its own `label`"
                        )
        return list(entries.values())

    def expand(self, kind: Kind, keys: EntryKeys, path: KeyPath, before: int) -> Iterator[Entry]:
        if before + math.prod(map(len, keys.vary.values())) > MAX_ENTRIES:
            raise ConfigError(f"more than the limit of {MAX_ENTRIES:,} entries, sweeps expanded")
        if kind != "method" and keys.timeout is not None:
            raise ConfigError("belongs to a method, or to the whole study", "timeout")
        extra = keys.model_extra or {}
        for option in sorted(extra.keys() & keys.options.keys()):
            raise ConfigError("is given twice, also under `options`; keep one", option)
        own = extra | keys.options
        for option in sorted(own.keys() & keys.vary.keys()):
            raise ConfigError("is both fixed and under `vary`; keep one", option)
        bare = catalog.find(kind, keys.name, self.base)
        own = self.defaults(bare) | own
        stem = keys.label or (bare.name if bare.code.built_in else bare.code.attribute)
        dimensions = self.narrow(keys.dimensions, self.dimensions, (*path, "dimensions"))
        sizes = self.narrow(keys.sample_sizes, self.settings.sample_sizes, (*path, "sample_sizes"))
        for values in itertools.product(*keys.vary.values()):
            swept = dict(zip(keys.vary, values, strict=True))
            shown = ", ".join(f"{option}={_shown(value)}" for option, value in swept.items())
            yield Entry(
                label=f"{stem}({shown})" if swept else stem,
                component=catalog.configure(bare, _swept_into(own, swept), self.base),
                dimensions=dimensions,
                sample_sizes=sizes,
                timeout=keys.timeout or self.settings.timeout,
                path=path,
            )

    def defaults(self, bare: Component) -> dict[str, Any]:
        factory = bare.code.load()
        defaults = dict(getattr(factory, "study_defaults", {}))
        if bare.kind == "method" and bare.code.built_in and catalog.is_model(factory):
            if self.settings.calibration and "calibration" in factory.model_fields:
                defaults["calibration"] = self.settings.calibration
            if self.settings.training and issubclass(factory, training_class()):
                defaults |= self.settings.training
        return defaults

    def narrow(self, own: list[int] | None, whole: list[int], path: KeyPath) -> list[int]:
        if own is None:
            return whole
        outside = sorted(set(own) - set(whole))
        if len(outside) == len(own):
            raise ConfigError(f"can only narrow the study's {whole}; add {own} there", path[-1])
        if outside:
            self.notes.append(f"{'.'.join(path)}: {outside} is not in the study, and is left out")
        return sorted(set(own) & set(whole))


def _entry_keys(item: Any) -> EntryKeys:
    if not isinstance(item, dict):
        if isinstance(item, str) and "," in item:
            raise ConfigError(f"put a list in brackets: [{item}]")
        item = {"name": item}
    if "name" not in item:
        cramped = any(":" in str(key) for key in item)
        hint = ", with a space after each colon" if cramped else ""
        raise ConfigError(f"an entry needs a `name`, as in {{name: FD, networks: 10}}{hint}")
    return validate(EntryKeys, item)


def _swept_into(options: dict[str, Any], swept: dict[str, Any]) -> dict[str, Any]:
    """Set the swept options. A dotted one, such as regressor.max_depth, is a nested entry's."""
    options = dict(options)
    for option, value in swept.items():
        head, _, tail = option.partition(".")
        if tail:
            inner = options.get(head, {})
            value = _swept_into(
                inner if isinstance(inner, dict) else {"name": inner}, {tail: value}
            )
        options[head] = value
    return options


def _shown(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_shown(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_shown, value)) + "]"
    if value is None or isinstance(value, bool):
        return "null" if value is None else str(value).lower()
    return " ".join(entry_title(value).split())
