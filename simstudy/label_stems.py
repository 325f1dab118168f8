"""Parts of file names for the labels of a study, which may be any text."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence


def stems(labels: Sequence[str]) -> dict[str, str]:
    """For each label, a part of a file name that no other has, even where case is ignored.

    A label of letters, digits and single hyphens stays as it is. Any other gets a short hash.
    """
    plain = {label: _plain(label) for label in labels}
    uses = Counter(stem.lower() for stem in plain.values())
    found = {}
    for label, stem in plain.items():
        if stem != label or uses[stem.lower()] > 1:
            stem += f"--{hashlib.sha256(label.encode()).hexdigest()[:8]}"
        found[label] = stem
    return found


def short_stems(labels: Sequence[str], short_labels: Sequence[str]) -> list[str]:
    """Like `stems`, but without a hash where the short form of a label can be spelt out instead."""
    spellings = [_spell(short) for short in short_labels]
    uses = Counter(spellings)
    names = []
    for label, short, spelling in zip(labels, short_labels, spellings, strict=True):
        is_usable = short != label and uses[spelling] == 1 and _plain(spelling) == spelling
        names.append(spelling if is_usable else label)
    unique = stems(names)
    return [unique[name] for name in names]


def _plain(label: str) -> str:
    return "-".join(re.findall("[A-Za-z0-9]+", label))[:40]


def _spell(label: str) -> str:
    """`T-m0p5` for `T -0.5`: p is the decimal point, and m the minus sign."""
    label = re.sub(r"(?<= )-(?=\d)", "m", label)
    label = re.sub(r"(?<=\d)\.(?=\d)", "p", label)
    return re.sub("[ ._]+", "-", label)
