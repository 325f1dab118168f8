"""`simstudy list`: the built-in targets and methods with their options, from their docstrings."""

import inspect
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from simstudy.config import catalog
from simstudy.config.catalog import Kind
from simstudy.config.identity import plain
from simstudy.errors import InputError, suggest

_HEADINGS: dict[Kind, str] = {
    "density": "Densities",
    "functional": "Functionals",
    "method": "Methods",
}


def listing(only: str | None = None) -> str:
    """Describe everything, or only one name or heading."""
    lines, choices = [], [heading.lower() for heading in _HEADINGS.values()]
    for kind, heading in _HEADINGS.items():
        names = list(catalog.built_ins(kind))
        choices += names
        if only and only.lower() != heading.lower():
            names = [name for name in names if name.lower() == only.lower()]
        lines += [heading] if names else []
        for name in names:
            lines += _entry(name, catalog.find(kind, name, Path()).code.load())
    if not lines:
        raise InputError(f"nothing is named '{only}'; {suggest(only, choices)}")
    return "\n".join(lines).rstrip()


def _entry(name: str, factory: Any) -> Iterator[str]:
    yield f"  {name}: {_first_paragraph(inspect.getdoc(factory))}"
    in_study = getattr(factory, "study_defaults", {})
    for option, info in factory.model_fields.items():
        if option == "dimension":
            continue
        default = in_study.get(option, info.get_default(call_default_factory=True))
        shown = "(required)" if info.is_required() else _yaml(plain(default))
        yield f"      {option + ': ' + shown:<27} {_first_paragraph(info.description)}"
    yield ""


def _yaml(value: Any) -> str:
    return json.dumps(value).replace('"', "")


def _first_paragraph(text: str | None) -> str:
    return " ".join((text or "").partition("\n\n")[0].split())
