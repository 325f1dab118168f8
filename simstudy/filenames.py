"""Parts of file names for the labels of a study, which may be any text."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence


def stems(labels: Sequence[str]) -> dict[str, str]:
    """For each label, a part of a file name that no other has, even where case is ignored."""
    plain = {label: "-".join(re.findall("[A-Za-z0-9]+", label))[:40] for label in labels}
    uses = Counter(stem.lower() for stem in plain.values())
    return {
        label: stem
        if stem == label and uses[stem.lower()] == 1
        else f"{stem}--{hashlib.sha256(label.encode()).hexdigest()[:8]}"
        for label, stem in plain.items()
    }


def short_stems(labels: Sequence[str], words: Sequence[str]) -> list[str]:
    """Stems that spell these words for each label and have no hash, where that tells them apart."""
    plain = [re.sub(r"(?<=\d)\.(?=\d)", "p", re.sub(r"(?<= )-(?=\d)", "m", w)) for w in words]
    plain = [re.sub("[ ._]+", "-", word) for word in plain]
    uses = Counter(plain)
    names = [
        short if word != label and uses[short] == 1 and stems([short])[short] == short else label
        for label, word, short in zip(labels, words, plain, strict=True)
    ]
    return list(map(stems(names).__getitem__, names))
