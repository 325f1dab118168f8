"""The methods that a model can hold: the built-in ones, whose estimates have a data form."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, Self

from simstudy.config import building
from simstudy.densities.methods import BUILTIN
from simstudy.errors import InputError, suggest


@dataclass(frozen=True)
class NamedMethod:
    """A method, with the name and options that it was built from."""

    name: str
    options: dict[str, Any]
    method: Any

    @classmethod
    def build(cls, name: str, options: Mapping[str, Any] | None = None) -> Self:
        name, options = _canonical(name), dict(options or {})
        return cls(name, options, building.make("method", name, options, None))

    @classmethod
    def build_all(cls, names: Sequence[str], options: Mapping[str, Any]) -> list[Self]:
        """An option goes to each method that has it. The first refuses one that none has."""
        fields = {name: resolve_name(BUILTIN[name]).model_fields for name in map(_canonical, names)}
        unknown = options.keys() - set().union(*fields.values())
        return [
            cls.build(name, {key: options[key] for key in options if key in {*own, *unknown}})
            for name, own in fields.items()
        ]


def _canonical(name: str) -> str:
    for known in BUILTIN:
        if known.lower() == str(name).strip().lower():
            return known
    raise InputError(
        f"'{name}' is not a built-in density method, and a model can hold no other; "
        + suggest(name, BUILTIN)
    )
