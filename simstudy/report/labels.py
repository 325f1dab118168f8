"""What the report calls a study's settings and methods."""

from collections.abc import Sequence
from typing import Any

from simstudy.report import text
from simstudy.results.design import StudyDesign, TargetOrMethod


def setting_name(design: StudyDesign, key: Sequence[Any]) -> str:
    """A target and dimension, and perhaps a sample size, as in `NBs, d = 4, n = 200`."""
    target, dimension, *size = key
    words = [target]
    if design.has_dimension:
        words.append(f"{design.dimension_symbol} = {dimension}")
    if size:
        words.append(f"n = {size[0]}")
    return ", ".join(words)


def short_label(entry: TargetOrMethod) -> str:
    """The label without the names of swept options: `T 0.5` for `T(sd=0.5)`."""
    words = [entry.stem, *map(text.inline, entry.swept.values()), entry.part]
    return " ".join(filter(None, words))


def method_headers(design: StudyDesign) -> tuple[list[str], str]:
    """A short header for each method, and the sentences that a caption needs to explain them."""
    headers = [short_label(method) for method in design.method_entries]
    if len(set(headers)) < len(headers):
        return design.methods, ""
    sentences = [
        f" {method.stem} is followed by its {text.listing(list(method.swept))}."
        for method in design.method_entries
        if method.swept
    ]
    return headers, "".join(text.distinct(sentences))
