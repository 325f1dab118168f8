"""Carries out one task in a worker, and answers for each of its units whatever goes wrong."""

import gc
from dataclasses import replace
from functools import cache

from simstudy.execute.cache import WorkerCache, load
from simstudy.execute.fitter import FAULTS
from simstudy.execute.messages import Send, StepStarted, TaskOutput
from simstudy.execute.outbox import Outbox
from simstudy.execute.tasks.base import Task, unfinished
from simstudy.plugins import generators, libraries
from simstudy.plugins.code import describe
from simstudy.plugins.scopes import Scopes


class _LateImport(BaseException):
    """A plug-in has imported a library with a global generator, which was therefore not seeded."""


def perform(task: Task, send: Send) -> None:
    """Send records until each unit has one, unless the worker dies."""
    worker = _this_worker()
    while len(task.units):
        task = replace(task, units=unfinished(task.units, worker.attempt(task, send).finished))


class _Worker:
    def __init__(self) -> None:
        self.cache, self.scopes = WorkerCache(), Scopes()
        gc.freeze()  # the collector need not look through the libraries again and again

    def attempt(self, task: Task, send: Send) -> Outbox:
        """Run a task, but stop at a late import and send nothing of the fits that it touched."""
        seeded: list[str] | None = None

        def send_with_dependencies(message: TaskOutput | StepStarted) -> None:
            if isinstance(message, TaskOutput):
                if seeded is not None and seeded != generators.imported_libraries():
                    raise _LateImport
                file_lists = self.scopes.active.file_lists()
                message = message._replace(file_lists=file_lists, versions=libraries.loaded())
            send(message)

        name = task.components[-1].name
        outbox = Outbox(task, send_with_dependencies, cold=name not in self.cache.warm_methods)
        self.cache.warm_methods.add(name)
        try:
            try:
                self._load(task)
                seeded = generators.imported_libraries() if task.plugins else None
                task.run(self.cache, outbox)
            except FAULTS as error:
                outbox.flush()
                if len(left := unfinished(task.units, outbox.finished)):
                    outbox.records.append(task.failure(left, describe(error)))
            finally:
                outbox.flush()
        except _LateImport:
            self.cache.forget()
        return outbox

    def _load(self, task: Task) -> None:
        fitting, scoring = (
            [code for component in components for code in component.plugins]
            for components in (task.components, task.metrics)
        )
        self.scopes.activate(fitting, scoring, task.import_anew)
        self.cache.scope = self.scopes.active.key
        for component in task.components:
            load(component)


@cache
def _this_worker() -> _Worker:
    return _Worker()
