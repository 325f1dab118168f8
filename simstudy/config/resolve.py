"""Turns a config into a Study: defaults applied, sweeps expanded, every name looked up."""

import inspect
import itertools
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np

from simstudy import kinds
from simstudy.columns import RESERVED
from simstudy.config import catalog, schema
from simstudy.config.catalog import Component, Role
from simstudy.config.identity import plain
from simstudy.config.overrides import override
from simstudy.config.schema import EntryKeys, Precision, ReportSettings, Settings, validate
from simstudy.config.yamlfile import MAX_DEPTH, Document, entry_title, read_yaml
from simstudy.contracts import Kind, Metric, Options, Scalar
from simstudy.errors import ConfigError, InputError, KeyPath, suggest, under
from simstudy.plugins.code import Project

ConfigSource = str | os.PathLike[str] | Mapping[str, Any]


@dataclass(frozen=True)
class Entry:
    """A truth or a method, with the part of the grid that it takes."""

    label: str
    stem: str
    """The label without the swept options."""
    swept: dict[str, Scalar]
    component: Component
    dimensions: list[int]
    sample_sizes: list[int]
    timeout: float | None
    inputs: list[str]
    """Its own and the study's."""
    path: KeyPath
    """Where the config names it."""


@contextmanager
def located(document: Document) -> Iterator[None]:
    """Add the file and line to any ConfigError raised inside."""
    try:
        yield
    except ConfigError as error:
        raise InputError(f"{document.place(error.path)}: {error}") from error.__cause__


def load_study(
    source: ConfigSource,
    overrides: Sequence[str] = (),
    project: Project | None = None,
    only: Sequence[int] | None = None,
) -> "Study":
    """Read and check a config. Its paths start at its own folder, unless a `project` is given.

    `only` has the positions of one target and one method; other entries are not loaded.
    """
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
        override(document, assignment, ["methods", "targets", *(k.key for k in kinds.all_kinds())])
    with located(document):
        return Study(name, project or Project(base.resolve()), document, only)


def _copied(value: Any, depth: int = 0) -> Any:
    """Copy a config given in Python into the types that YAML would give."""
    if depth > MAX_DEPTH:
        raise InputError(f"config: nested deeper than the limit of {MAX_DEPTH} levels")
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        copy = {key: _copied(item, depth + 1) for key, item in value.items()}
        return copy | copy["name"] if _is_estimator(value.get("name")) else copy
    if isinstance(value, list | tuple | range):
        return [_copied(item, depth + 1) for item in value]
    if _is_estimator(value):
        defaults = inspect.signature(type(value)).parameters
        changed = {
            option: item
            for option, item in value.get_params(deep=False).items()
            if option not in defaults or item is not defaults[option].default
        }
        return {"name": type(value), "options": _copied(changed, depth + 1)}
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _is_estimator(value: Any) -> bool:
    return hasattr(value, "get_params") and not inspect.isclass(value)


class Study:
    """A checked config. Making one loads the code that it names, and builds nothing."""

    def __init__(
        self, name: str | None, project: Project, document: Document, only: Sequence[int] | None
    ) -> None:
        """`name` is the stem of the config's file."""
        self.name, self.project, self.document = name, project, document
        self.notes: list[str] = []
        data = dict(document.data)
        self.kind_component, key = _kind_of(data, project)
        self.kind: type[Kind] = self.kind_component.load()
        self._shared = self._take_shared(data)
        own = {name: data.pop(name) for name in self.kind.Settings.model_fields if name in data}
        self.kind_settings: dict[str, Any] = plain(validate(self.kind.Settings, own))
        self.settings = settings = self._settings(data, key)
        self.dimensions = settings.dimensions or list(self.kind.dimensions)
        if not self.dimensions:
            raise ConfigError("this key is required", "dimensions")
        if settings.test_size and not self.kind.has_test_points():
            raise ConfigError(f"a study of {key} has no test points; remove the key", "test_size")
        self.test_size = settings.test_size or self.kind.test_size or 0
        # The replicates are by sample size. With a precision, they are the most allowed.
        self.precision, self.replicates = self._replicates()
        if only:
            settings.targets = _item_at(settings.targets, only[0])
            settings.methods = _item_at(settings.methods, only[1])
            settings.report = {}
        self.targets = self._entries("truth", key, settings.targets)
        self.methods = self._entries("method", "methods", settings.methods)
        with under("metrics"):
            self.metrics, self.own_metrics = self._metrics()
        with under("report"):
            self.report = self._report_settings()

    def _take_shared(self, data: dict[str, Any]) -> list[tuple[type[Options], dict[str, Any]]]:
        """Remove the keys that hold defaults for methods, and give each with its base class."""
        shared = []
        for key, reference in self.kind.shared.items():
            if (value := data.pop(key, None)) is None:
                continue
            base = resolve_name(reference)
            if key in base.model_fields:  # the key is an option itself, and no group of options
                options, path = {key: value}, []
            else:
                options, path = value, [key]
            with under(*path):
                validate(base, options)
            shared.append((base, options))
        return shared

    def _settings(self, data: dict[str, Any], key: str) -> Settings:
        """Whatever its key, the list of truths is checked as `targets`."""
        known = [key, *self.kind.shared, *self.kind.Settings.model_fields]
        known += [name for name in Settings.model_fields if name != "targets"]
        if strays := [name for name in data if name not in known]:
            raise ConfigError(self._misplaced(strays[0], known), str(strays[0]))
        try:
            return validate(Settings, {"targets" if k == key else k: v for k, v in data.items()})
        except ConfigError as error:
            path = [key if step == "targets" else step for step in error.path]
            raise ConfigError(error.problem, *path) from None

    def _misplaced(self, stray: Any, known: list[str]) -> str:
        if any(stray == kind.key for kind in kinds.all_kinds()):
            return f"a study has one kind of target, and this one has `{known[0]}`"
        for key, reference in self.kind.shared.items():
            if stray in resolve_name(reference).model_fields:
                return f"unknown key; it belongs under `{key}`, as {key}.{stray}"
        return f"unknown key; {suggest(stray, known)}"

    def _replicates(self) -> tuple[Precision | None, dict[int, int]]:
        given, sizes = self.settings.replicates, self.settings.sample_sizes
        if isinstance(given, dict) and not all(str(key).isdecimal() for key in given):
            with under("replicates"):
                precision = validate(Precision, given)
            return precision, dict.fromkeys(sizes, precision.most)
        by_size = given if isinstance(given, dict) else dict.fromkeys(sizes, given)
        counts = validate(schema.Counts, {"replicates": by_size}).replicates
        if lacking := set(sizes) - set(counts):
            problem = f"give a count for each sample size; {min(lacking)} has none"
            raise ConfigError(problem, "replicates")
        return None, {size: counts[size] for size in sizes}

    def _metrics(self) -> tuple[list[Metric], dict[str, Component]]:
        """The kind's loss, then its further metrics and the user's own, by the alphabet."""
        found: dict[str, Metric] = {}
        own: dict[str, Component] = {}
        taken = {self.kind.loss.name, self.kind.part, *self.kind.columns, *RESERVED}
        for item in self.settings.metrics:
            if not isinstance(item, str) or ":" in item or item.endswith(".py"):
                with under(entry_title(item)):
                    component = catalog.find("object", item, self.project)
                    metric = _own_metric(component)
                    if metric.name in taken or metric.name in found:
                        raise ConfigError(f"'{metric.name}' names another column; rename it")
                found[metric.name], own[metric.name] = metric, component
            elif (name := item.strip().lower()) in own:
                raise ConfigError(f"'{name}' is also the name of your function; rename that")
            elif name != self.kind.loss.name:
                with catalog.refusals():
                    found[name] = self.kind.metric(name)
        return [self.kind.loss, *(found[name] for name in sorted(found))], own

    def _report_settings(self) -> ReportSettings:
        lead = validate(ReportSettings, self.settings.report)
        choices = {
            "metric": [metric.name for metric in self.metrics],
            "reference": [entry.label for entry in self.methods],
        }
        for key, names in choices.items():
            if (given := getattr(lead, key)) is not None and given not in names:
                like = [name for name in names if name.lower() == given.lower()]
                if not like:
                    raise ConfigError(f"the study has no '{given}'; {suggest(given, names)}", key)
                setattr(lead, key, like[0])
        return lead

    def _entries(self, role: Role, key: str, items: list[Any]) -> list[Entry]:
        entries: dict[str, Entry] = {}
        for item in items:
            path = (key, entry_title(item))
            with under(*path):
                for entry in self._expand(role, _entry_keys(item), path, len(entries)):
                    if entries.setdefault(entry.label, entry) is not entry:
                        raise ConfigError(
                            f"two entries are labelled '{entry.label}'; give one its own `label`"
                        )
        return list(entries.values())

    def _expand(self, role: Role, keys: EntryKeys, path: KeyPath, before: int) -> Iterator[Entry]:
        if before + math.prod(map(len, keys.vary.values())) > schema.MAX_ENTRIES:
            limit = f"{schema.MAX_ENTRIES:,}"
            raise ConfigError(f"more than the limit of {limit} entries, sweeps expanded")
        if role != "method" and keys.timeout is not None:
            raise ConfigError("belongs to a method, or to the whole study", "timeout")
        extra = keys.model_extra or {}
        if twice := extra.keys() & keys.options.keys():
            raise ConfigError("is given twice, also under `options`; keep one", min(twice))
        own = extra | keys.options
        if twice := own.keys() & keys.vary.keys():
            raise ConfigError("is both fixed and under `vary`; keep one", min(twice))
        bare = catalog.find(role, keys.name, self.project, self.kind)
        own = self._defaults(bare, keys.vary) | own
        stem = keys.label or bare.name.rpartition(":")[2]
        settings = self.settings
        dimensions = self._narrow(keys.dimensions, self.dimensions, (*path, "dimensions"))
        sizes = self._narrow(keys.sample_sizes, settings.sample_sizes, (*path, "sample_sizes"))
        for values in itertools.product(*keys.vary.values()):
            swept = dict(zip(keys.vary, values, strict=True))
            shown = ", ".join(f"{option}={_shown(value)}" for option, value in swept.items())
            yield Entry(
                label=f"{stem}({shown})" if swept else stem,
                stem=stem,
                swept={option: _cell(value) for option, value in swept.items()},
                component=catalog.configure(bare, _swept_into(own, swept), self.project),
                dimensions=dimensions,
                sample_sizes=sizes,
                timeout=keys.timeout or settings.timeout,
                inputs=[*settings.inputs, *keys.inputs],
                path=path,
            )

    def _defaults(self, bare: Component, vary: Mapping[str, Any]) -> dict[str, Any]:
        factory = bare.load()
        declared = catalog.fields(factory)
        # A sweep inside an option changes that option's default, unless the entry gives it.
        heads = {option.partition(".")[0] for option in vary if "." in option} & declared.keys()
        defaults = {
            head: plain(declared[head].get_default(call_default_factory=True))
            for head in heads
            if not declared[head].is_required()
        }
        defaults |= getattr(factory, "study_defaults", {})
        if bare.role == "method" and declared:
            for base, options in self._shared:
                if base.model_fields.keys() <= declared.keys():
                    defaults |= options
        return defaults

    def _narrow(self, own: list[int] | None, whole: list[int], path: KeyPath) -> list[int]:
        if own is None:
            return whole
        outside = sorted(set(own) - set(whole))
        if len(outside) == len(own):
            raise ConfigError(f"can only narrow the study's {whole}; add {own} there", path[-1])
        if outside:
            self.notes.append(f"{'.'.join(path)}: {outside} is not in the study, and is left out")
        return sorted(set(own) & set(whole))


def _kind_of(data: Mapping[str, Any], project: Project) -> tuple[Component, str]:
    """The kind of study, and the key that holds its truths."""
    if data.get("kind") is not None:
        with under("kind"):
            component = catalog.find_kind(data["kind"], project)
        return component, key if (key := component.load().key) in data else "targets"
    for kind in kinds.all_kinds():
        if kind.key in data:
            return catalog.find_kind(kind.name, project), kind.key
    keys = [kind.key for kind in kinds.all_kinds()]
    for stray in (key for key in data if suggest(key, keys).startswith("did you mean")):
        if stray not in Settings.model_fields:
            raise ConfigError(f"unknown key; {suggest(stray, keys)}", str(stray))
    listed = ", ".join(f"`{key}`" for key in keys)
    raise ConfigError(f"give the truths to study, as one of {listed}, or as `targets` of a `kind`")


def _own_metric(component: Component) -> Metric:
    function, name = component.load(), component.name.rpartition(":")[2].rpartition(".")[2]
    try:
        inspect.signature(function).bind("estimate", "truth", "rng")
    except TypeError:
        raise ConfigError(f"a metric is a function {name}(estimate, truth, rng)") from None
    better: Any = getattr(function, "better", "lower")
    if not any(better == word for word in ("lower", "higher", None)) or not name.isidentifier():
        raise ConfigError("a metric has a name, and its `better` is 'lower', 'higher' or None")
    return Metric(name, str(getattr(function, "label", name.replace("_", " "))), better)


def _item_at(items: list[Any], place: int) -> list[Any]:
    """The one item of a list that has the entry at this place once sweeps are expanded."""
    for item in items:
        place -= math.prod(map(len, _entry_keys(item).vary.values()))
        if place < 0:
            return [item]
    return items


def _entry_keys(item: Any) -> EntryKeys:
    if not isinstance(item, dict):
        if isinstance(item, str) and "," in item:
            raise ConfigError(f"put a list in brackets: [{item}]")
        item = {"name": item}
    if "name" not in item:
        cramped = any(":" in str(key) for key in item)
        hint = ", with a space after each colon" if cramped else ""
        raise ConfigError(f"an entry needs a `name`, as in {{name: NAME, OPTION: 10}}{hint}")
    return validate(EntryKeys, item)


def _swept_into(node: Any, swept: dict[str, Any]) -> Any:
    """Set the swept options. A dotted one lies inside another, or inside each item of a list."""
    if isinstance(node, list):
        return [_swept_into(item, swept) for item in node]
    options = dict(node) if isinstance(node, dict) else {} if node is None else {"name": node}
    for option, value in swept.items():
        head, _, tail = option.partition(".")
        options[head] = _swept_into(options.get(head), {tail: value}) if tail else value
    return options


def _cell(value: Any) -> Scalar:
    is_number = isinstance(value, int | float) and math.isfinite(value)
    return value if is_number else _shown(value)


def _shown(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_shown(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_shown, value)) + "]"
    if value is None or isinstance(value, bool):
        return "null" if value is None else str(value).lower()
    return " ".join(entry_title(value).split())
