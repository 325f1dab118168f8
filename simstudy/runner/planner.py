"""Makes the plan of a study, and on the way refuses whatever could not be carried out."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from simstudy.config import catalog, identity
from simstudy.config.resolve import Entry, Study, located
from simstudy.config.schema import MAX_CELLS, MAX_FITS, EntryKeys
from simstudy.contracts import Calibrated, Demand, Ensemble, Sized
from simstudy.errors import ConfigError, under
from simstudy.plugins.code import describe
from simstudy.runner.plan import Cell, Cost, Plan, Truth
from simstudy.runner.seeds import digest

_GUESS = Demand(seconds=0.05)
_OVERHEAD = 3e-4  # seconds for the streams, the sample and the record of the smallest fit
_SAMPLE_COPIES = 3
_LEAST_WORKER = 150 * 2**20  # bytes, with the libraries and nothing else
_ROW_BYTES = 2500  # what the driver holds for each fit
_ENTRY_KEYS = [key for key in EntryKeys.model_fields if key != "name"]


@dataclass(frozen=True)
class _Method:
    """What the plan needs of a method, worked out once for all settings."""

    entry: Entry
    built: Any
    options: dict[str, Any]
    key: str
    calibration: str | None
    members: int
    combination: str | None


def make_plan(study: Study, memory: int | None = None) -> Plan:
    """`memory` is the bytes that one worker may use, if that is known."""
    with located(study.document):
        return _Planner(study, memory).plan()


@contextmanager
def _refusals(context: str = "") -> Iterator[None]:
    """A ValueError from a target or a method is its reason to refuse the config."""
    try:
        yield
    except ConfigError:
        raise
    except Exception as error:
        reason = str(error) if isinstance(error, ValueError) else describe(error)
        raise ConfigError(context + reason) from error


class _Planner:
    def __init__(self, study: Study, memory: int | None) -> None:
        self.study, self.settings, self.memory = study, study.settings, memory
        self.truths: list[Truth] = []
        self.cells: list[Cell] = []
        self.target_options: dict[str, dict[str, Any]] = {}
        self.demands: dict[tuple[str, int, int], Cost] = {}
        self.fits = 0

    def plan(self) -> Plan:
        study = self.study
        _limit_cells(study)
        methods = []
        for entry in study.methods:
            with under(*entry.path), _refusals():
                methods.append(self.method(entry))
        for entry in study.targets:
            for dimension in entry.dimensions:
                self.add_target(entry, dimension, methods)
        used = {cell.method for cell in self.cells}
        for method in methods:
            if method.entry.label not in used:
                problem = "no target has these dimensions and sample sizes; widen one of them"
                raise ConfigError(problem, *method.entry.path)
        return Plan(
            config=self.config({method.entry.label: method.options for method in methods}),
            replicates=self.settings.replicates,
            test_size=self.settings.test_size,
            metrics=study.metrics,
            truths=self.truths,
            methods={entry.label: entry.component for entry in study.methods},
            cells=self.cells,
        )

    def method(self, entry: Entry) -> _Method:
        component = entry.component
        built = catalog.build(component, entry_keys=_ENTRY_KEYS)
        _check_contract(built, self.study.kind)
        options = identity.resolved(component, built)
        members = int(built.members) if isinstance(built, Ensemble) else 0
        unkeyed = getattr(built, "unkeyed", ()) if members else ()
        keyed = {option: value for option, value in options.items() if option not in unkeyed}
        calibration = None
        if isinstance(built, Calibrated) and (calibrator := built.calibrator()) is not None:
            version = getattr(calibrator, "version", 0)
            source = "" if component.code.built_in else component.code.version
            calibration = digest(
                type(calibrator).__name__, version, source, identity.plain(calibrator)
            )
        key = digest(component.name, component.code.version, keyed)
        combination = digest(options) if members and built.combines else None
        return _Method(entry, built, options, key, calibration, members, combination)

    def add_target(self, entry: Entry, dimension: int, methods: list[_Method]) -> None:
        component, settings = entry.component, self.settings
        with under(*entry.path), _refusals():
            built = catalog.build(component, dimension, entry_keys=_ENTRY_KEYS)
            target = catalog.target_of(component.kind, built, dimension)
            options = identity.resolved(component, built, dimension)
            root = digest(
                settings.seed, identity.distinctive(component, built, dimension), dimension
            )
        with under("metrics"), _refusals():
            target.check_metrics(self.study.metrics)
        self.target_options.setdefault(entry.label, options)
        key = digest(root, component.code.version, options)
        scorer = [settings.test_size, getattr(target, "version", 0)]
        scoring = digest(scorer, self.study.metrics)[:16]
        self.truths.append(Truth(entry.label, dimension, component, root, digest(key, scorer)))
        for method in methods:
            if dimension in method.entry.dimensions:
                for size in sorted(set(entry.sample_sizes) & set(method.entry.sample_sizes)):
                    self.add_cell(key, scoring, method, dimension, size)

    def add_cell(
        self, truth: str, scoring: str, method: _Method, dimension: int, size: int
    ) -> None:
        calibration = digest(truth, method.calibration) if method.calibration else None
        cell = Cell(
            truth=len(self.truths) - 1,
            sample_size=size,
            method=method.entry.label,
            key=digest(truth, size, method.key, calibration),
            scoring=scoring,
            calibration_key=calibration,
            members=method.members,
            combination=method.combination,
            cost=self.cost(method, dimension, size),
            timeout=method.entry.timeout,
        )
        self.cells.append(cell)
        self.fits += self.settings.replicates * (max(1, method.members) + bool(method.combination))
        if self.fits > MAX_FITS:
            raise ConfigError(
                f"the study has more than the limit of {MAX_FITS:,} fits; "
                "lower `replicates` or `networks`, or split it"
            )
        if self.memory is not None and self.fits * _ROW_BYTES > self.memory:
            raise ConfigError(
                f"the tables of so many fits would not fit in this job's "
                f"{self.memory / 2**30:,.1f} GiB of memory; lower `replicates`, or split the study"
            )

    def cost(self, method: _Method, dimension: int, size: int) -> Cost:
        setting = method.entry.label, dimension, size
        if setting not in self.demands:
            known = isinstance(method.built, Sized)
            with under(*method.entry.path), _refusals(f"at dimension {dimension}, size {size}: "):
                demand = method.built.demand(dimension, size) if known else _GUESS
                memory = int(demand.memory) + _SAMPLE_COPIES * 8 * size * dimension
                needed = memory + _LEAST_WORKER
                if self.memory is not None and needed > self.memory:
                    raise ValueError(
                        f"one fit needs about {needed / 2**30:,.1f} GiB of memory "
                        f"and this job has {self.memory / 2**30:,.1f} GiB; lower `sample_sizes`"
                    )
            score = float(demand.seconds_per_point) * self.settings.test_size
            self.demands[setting] = Cost(float(demand.seconds) + _OVERHEAD, score, memory, known)
        return self.demands[setting]

    def config(self, method_options: dict[str, dict[str, Any]]) -> dict[str, Any]:
        def shown(entry: Entry, options: dict[str, dict[str, Any]]) -> dict[str, Any]:
            return {
                "label": entry.label,
                "name": entry.component.name,
                "version": entry.component.code.version,
                "options": options[entry.label],
                "dimensions": entry.dimensions,
                "sample_sizes": entry.sample_sizes,
            }

        study, settings = self.study, self.settings
        return {
            "name": study.name,
            "kind": study.kind,
            "seed": settings.seed,
            "dimensions": study.dimensions,
            "sample_sizes": settings.sample_sizes,
            "replicates": settings.replicates,
            "test_size": settings.test_size,
            "metrics": study.metrics,
            "targets": [shown(entry, self.target_options) for entry in study.targets],
            "methods": [shown(entry, method_options) for entry in study.methods],
        }


def _limit_cells(study: Study) -> None:
    settings = sum(len(entry.dimensions) * len(entry.sample_sizes) for entry in study.targets)
    if settings * len(study.methods) > MAX_CELLS:
        raise ConfigError(
            f"the study has more than the limit of {MAX_CELLS:,} pairs of a setting and a method; "
            "split it"
        )


def _check_contract(method: Any, kind: str) -> None:
    if (own := getattr(method, "kind", kind)) != kind and own in ("density", "functional"):
        raise ConfigError(f"this method estimates a {own}, but the study's targets are not")
    arguments = ("x", "rng") if kind == "density" else ("paths", "y", "rng")
    try:
        if not (isinstance(method, Ensemble) and method.members):
            inspect.signature(method.fit).bind(*arguments)
    except (AttributeError, TypeError):
        raise ConfigError(f"a method needs fit(self, {', '.join(arguments)})") from None
