"""What a method is told of the paths' process. The rest it estimates: the paper's Remark 2."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, ValidationError, model_serializer

from simstudy.chaos.covariates import Process, as_process
from simstudy.contracts import Array, Options


class Assumption(Options):
    given: Process
    """It has its defaults in place of what is unknown."""
    unknown: tuple[str, ...]

    @property
    def _known(self) -> dict[str, Any]:
        return {name: value for name, value in self.given if name not in self.unknown}

    @model_serializer
    def _as_written(self) -> dict[str, Any]:
        return {"name": self.given.name, **self._known}

    def __repr__(self) -> str:
        known = ", ".join(f"{name}={value!r}" for name, value in self._known.items())
        return f"{type(self.given).__name__}({known})"

    def admits(self, process: Process) -> bool:
        return type(process) is type(self.given) and self._known.items() <= dict(process).items()

    def estimate(self, x: Array) -> Process:
        """Give the process of checked paths (n, N + 1)."""
        if not self.unknown:
            return self.given
        found = {"start": float(x[0, 0])} | self.given.most_likely(x, self.unknown) | self._known
        try:
            return type(self.given)(**found)
        except ValidationError as error:
            name = str(error.errors()[0]["loc"][0])
            raise ValueError(
                f"the paths do not follow {self.given.name} on [0, 1]: "
                f"its {name} would be {found[name]:g}"
            ) from None


def _as_assumption(value: Any) -> Assumption:
    if isinstance(value, Assumption):
        return value
    given = as_process(value)
    stated = dict(value) if isinstance(value, Mapping | Process) else {}
    return Assumption(given=given, unknown=tuple(name for name, _ in given if name not in stated))


Assumed = Annotated[Assumption, BeforeValidator(_as_assumption)]
"""An option that takes a process, its name, or a mapping of its name and some coefficients."""
