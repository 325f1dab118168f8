"""`simstudy list`: the built-in truths and methods with their options, from their docstrings."""

import inspect
import json
from collections.abc import Iterator
from pkgutil import resolve_name
from typing import Any

from simstudy import kinds
from simstudy.config.identity import plain
from simstudy.errors import InputError, suggest


def listing(only: str | None = None) -> str:
    """Describe everything, or only one name, one kind's key, or all methods."""
    lines, choices = [], ["methods"]
    for kind in kinds.all_kinds():
        groups = {
            kind.key.capitalize(): (kind.truths, {kind.key}),
            f"Methods for {kind.key}": (kind.methods, {kind.key, "methods"}),
        }
        for heading, (table, words) in groups.items():
            choices += [kind.key, *table]
            names = [name for name in table if not only or only.lower() in {name.lower(), *words}]
            lines += [heading] if names else []
            for name in names:
                lines += _entry(name, resolve_name(table[name]))
        if only and only.lower() == kind.key and not lines:
            return f"No {kind.key} are built in; a study names its own, as file.py:Class."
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
