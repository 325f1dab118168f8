"""The methods that `simstudy fit` offers: the built-in ones, whose estimates have a data form."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import simstudy
from simstudy.densities.methods import BUILTIN
from simstudy.errors import InputError, suggest


@dataclass(frozen=True)
class Choice:
    """A method, with the name and options that it was built from."""

    name: str
    options: dict[str, Any]
    method: Any

    @classmethod
    def named(cls, name: str, options: Mapping[str, Any] | None = None) -> Self:
        options = dict(options or {})
        canonical = {known.lower(): known for known in BUILTIN}.get(name.strip().lower())
        if canonical is None:
            raise InputError(
                f"'{name}' is not a built-in density method, and a model file can hold no other; "
                + suggest(name, BUILTIN)
            )
        if options.get("regressor") is not None:
            raise InputError("a model file holds only data, so it cannot hold a `regressor`")
        return cls(canonical, options, simstudy.estimator(canonical, **options))
