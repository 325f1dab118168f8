"""Makes the plan of a study, and on the way refuses whatever could not be carried out."""

import inspect
import os
from dataclasses import dataclass
from itertools import permutations
from typing import Any

from simstudy import kinds, tuning
from simstudy.columns import Layout
from simstudy.config import building, identity
from simstudy.config.catalog import refusals
from simstudy.config.resolve import Entry, Study, located
from simstudy.config.schema import MAX_CELLS, MAX_FITS, EntryKeys
from simstudy.contracts import Demand, Ensemble, Kind, Sized
from simstudy.errors import ConfigError, under
from simstudy.machine import LEAST_WORKER
from simstudy.plan.model import Cell, Cost, Plan, Problem, Scoring
from simstudy.plan.seeds import digest
from simstudy.plugins.code import Code
from simstudy.plugins.imports import top_level_name

_GUESS = Demand(seconds=0.05)
_OVERHEAD = 3e-4  # seconds for the streams, the sample and the record of a small fit
_SAMPLE_COPIES = 3
_FIT_BYTES = 120  # what the driver holds for each fit, at the most
_MOST_BASELINE_POINTS = 10**6  # unless one replicate has more test points
_ENTRY_KEYS = [key for key in EntryKeys.model_fields if key != "name"]


@dataclass(frozen=True)
class _Method:
    """What the plan needs of a method, worked out once for all settings."""

    entry: Entry
    built: Any
    options: dict[str, Any]
    key: str
    members: int
    combination: str | None
    unkeyed: tuple[str, ...]


def make_plan(study: Study, memory: int | None = None) -> Plan:
    """`memory` is the bytes that one worker may use, if that is known."""
    with located(study.document):
        return _Planner(study, memory).plan()


class _Planner:
    def __init__(self, study: Study, memory: int | None) -> None:
        self.study, self.kind, self.memory = study, study.kind, memory
        self.problems: list[Problem] = []
        self.cells: list[Cell] = []
        self.target_options: dict[str, dict[str, Any]] = {}
        self.fits = 0
        further = [m.name for m in study.metrics[1:] if m.name not in study.own_metrics]
        self.scoring = Scoring(
            study.kind_component, study.kind_settings, study.test_size, further, study.own_metrics
        )
        own = {name: [part.name, part.version] for name, part in study.own_metrics.items()}
        self.scorer = [study.kind_component.name, self.kind.version, study.kind_settings]
        self.scoring_key = digest(self.scorer, study.test_size, further, own)[:16]

    def plan(self) -> Plan:
        study = self.study
        _limit_cells(study)
        methods = []
        for entry in study.methods:
            with under(*entry.path), refusals():
                methods.append(self.method(entry))
        for entry in study.targets:
            for dimension in entry.dimensions:
                self.add_problem(entry, dimension, methods)
        used = {cell.method for cell in self.cells}
        for method in methods:
            if method.entry.label not in used:
                problem = "no target has these dimensions and sample sizes; widen one of them"
                raise ConfigError(problem, *method.entry.path)
        return Plan(
            config=self.config({method.entry.label: method.options for method in methods}),
            layout=Layout.of(self.kind, study.kind_component.name, study.metrics),
            scoring=self.scoring,
            precision=study.precision,
            problems=self.problems,
            methods={entry.label: entry.component for entry in study.methods},
            cells=self.cells,
        )

    def method(self, entry: Entry) -> _Method:
        component = entry.component
        built = building.build(component, self.kind, entry_keys=_ENTRY_KEYS)
        _check_contract(built, self.kind)
        options = identity.resolved(component, built, self.kind)
        members = int(built.members) if isinstance(built, Ensemble) else 0
        unkeyed = tuple(sorted(getattr(built, "unkeyed", ()))) if members else ()
        keyed = {option: value for option, value in options.items() if option not in unkeyed}
        key = digest(component.name, component.version, keyed)
        combination = digest(options) if members and built.combines else None
        return _Method(entry, built, options, key, members, combination, unkeyed)

    def add_problem(self, entry: Entry, dimension: int, methods: list[_Method]) -> None:
        component, study, kind = entry.component, self.study, self.kind
        with under(*entry.path), refusals():
            built = building.build(component, kind, dimension, entry_keys=_ENTRY_KEYS)
            target = kind(built, dimension, **study.kind_settings)
            options = identity.resolved(component, built, kind, dimension)
            distinctive = identity.distinctive(component, built, kind, dimension)
            root = digest(study.settings.seed, distinctive, dimension)
            parts = [*map(str, target.parts)]
        with under("metrics"), refusals():
            target.check_metrics(self.scoring.metrics)
        self.target_options.setdefault(entry.label, options)
        own_kind = [] if study.kind_component.built_in else [study.kind_component.version]
        key = digest(root, component.version, options, *own_kind)
        replicates = study.precision.least if study.precision else max(study.replicates.values())
        baseline_size = max(
            study.test_size, min(study.test_size * replicates, _MOST_BASELINE_POINTS)
        )
        problem = Problem(
            label=entry.label,
            dimension=dimension,
            component=component,
            root=root,
            key=digest(key, self.scorer, baseline_size),
            baseline_size=baseline_size,
            parts=parts,
            inputs=tuple(entry.inputs),
        )
        self.problems.append(problem)
        common = [study.kind_component, component, *study.own_metrics.values()]
        common_plugins = [code for part in common for code in part.plugins]
        for method in methods:
            sizes = sorted(set(entry.sample_sizes) & set(method.entry.sample_sizes))
            if sizes and dimension in method.entry.dimensions:
                with under(*method.entry.path), refusals(f"on {entry.label}: "):
                    informed = target.inform(method.built)
                    tuning_key = _tuning_key(key, method, informed)
                    _refuse_name_clashes([*common_plugins, *method.entry.component.plugins])
                for size in sizes:
                    cost = self.cost(method.entry, informed, dimension, size)
                    self.add_cell(key, method, size, tuning_key, cost)

    def add_cell(
        self, target_key: str, method: _Method, size: int, tuning_key: str | None, cost: Cost
    ) -> None:
        cell = Cell(
            problem=len(self.problems) - 1,
            sample_size=size,
            method=method.entry.label,
            replicates=self.study.replicates[size],
            key=digest(target_key, size, method.key, tuning_key),
            scoring=self.scoring_key,
            tuning=tuning_key,
            members=method.members,
            combination=method.combination,
            cost=cost,
            timeout=method.entry.timeout,
            inputs=tuple(sorted({*self.problems[-1].inputs, *method.entry.inputs})),
            unkeyed=method.unkeyed,
        )
        self.cells.append(cell)
        self.fits += cell.replicates * cell.rows
        if self.fits > MAX_FITS:
            raise ConfigError(
                f"the study has more than the limit of {MAX_FITS:,} fits; "
                "lower `replicates`, or split it"
            )
        if self.memory is not None and self.fits * _FIT_BYTES > self.memory:
            raise ConfigError(
                f"the tables of so many fits would not fit in this job's "
                f"{self.memory / 2**30:,.1f} GiB of memory; lower `replicates`, or split the study"
            )

    def cost(self, entry: Entry, method: Any, dimension: int, size: int) -> Cost:
        known = hasattr(method, "demand") and isinstance(method, Sized)
        with under(*entry.path), refusals(f"at dimension {dimension}, size {size}: "):
            demand = method.demand(dimension, size) if known else _GUESS
            memory = int(demand.memory) + _SAMPLE_COPIES * 8 * size * dimension
            needed = memory + LEAST_WORKER
            if self.memory is not None and needed > self.memory:
                raise ValueError(
                    f"one fit needs about {needed / 2**30:,.1f} GiB of memory "
                    f"and this job has {self.memory / 2**30:,.1f} GiB; lower `sample_sizes`"
                )
        score = float(demand.seconds_per_point) * self.study.test_size
        return Cost(float(demand.seconds) + _OVERHEAD, score, memory, known)

    def config(self, method_options: dict[str, dict[str, Any]]) -> dict[str, Any]:
        def shown(entry: Entry, options: dict[str, dict[str, Any]]) -> dict[str, Any]:
            return {
                "label": entry.label,
                "name": entry.component.name,
                "version": entry.component.version,
                "options": options[entry.label],
                "dimensions": entry.dimensions,
                "sample_sizes": entry.sample_sizes,
                "stem": entry.stem,
                "swept": entry.swept,
            }

        study = self.study
        counts = {str(size): count for size, count in study.replicates.items()}
        replicates = counts if len(set(counts.values())) > 1 else max(counts.values())
        own = {name: part.name for name, part in study.own_metrics.items()}
        return {
            "name": study.name,
            "kind": study.kind_component.name,
            "seed": study.settings.seed,
            "dimensions": study.dimensions,
            "sample_sizes": study.settings.sample_sizes,
            "replicates": study.precision.model_dump() if study.precision else replicates,
            **({"test_size": study.test_size} if study.test_size else {}),
            **study.kind_settings,
            "metrics": [own.get(metric.name, metric.name) for metric in study.metrics[1:]],
            "report": study.report.model_dump(),
            "targets": [shown(entry, self.target_options) for entry in study.targets],
            "methods": [shown(entry, method_options) for entry in study.methods],
        }


def _tuning_key(target_key: str, method: _Method, informed: Any) -> str | None:
    if (tuner := tuning.tuner_of(informed)) is None:
        return None
    component = method.entry.component
    name = getattr(tuner, "name", type(tuner).__name__)
    source = component.version if component.code else ""
    version = getattr(tuner, "version", 0)
    return digest(target_key, digest(name, version, source, identity.plain(tuner)))


def _refuse_name_clashes(plugins: list[Code]) -> None:
    """The plug-ins of one fit share their imports, so a name can stand for one module only."""
    for one, other in permutations(plugins, 2):
        if not (one.folder and other.folder) or one.folder == other.folder:
            continue
        for name in sorted(one.imported_names & set(map(top_level_name, other.files))):
            folders = " and ".join(os.path.relpath(code.folder) + "/" for code in (one, other))
            raise ConfigError(
                f"{folders} each have a module named {name}, and one fit would need both; "
                "rename one of them"
            )


def _limit_cells(study: Study) -> None:
    settings = sum(len(entry.dimensions) * len(entry.sample_sizes) for entry in study.targets)
    if settings * len(study.methods) > MAX_CELLS:
        raise ConfigError(
            f"the study has more than the limit of {MAX_CELLS:,} pairs of a setting and a method; "
            "split it"
        )


def _check_contract(method: Any, kind: type[Kind]) -> None:
    own = getattr(method, "kind", None)
    is_stated = isinstance(own, str) and own in kinds.KINDS
    if is_stated and kind.name and not issubclass(kind, home := kinds.built_in(str(own))):
        raise ConfigError(f"this method is for a study of {home.key}, not of {kind.key}")
    arguments = (*kind.arguments, "rng")
    try:
        if not (isinstance(method, Ensemble) and method.members):
            inspect.signature(method.fit).bind(*arguments)
    except (AttributeError, TypeError):
        raise ConfigError(f"a method needs fit(self, {', '.join(arguments)})") from None
