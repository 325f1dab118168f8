"""`simstudy compare`: the rows of two folders, paired, and what changed as Markdown."""

from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from simstudy.contracts import Array
from simstudy.errors import InputError
from simstudy.report import markdown, text
from simstudy.report.changes import FAILS, UNJUDGED, VERDICTS, WORSE, Change, Losses, judge
from simstudy.report.section import Entry, Exhibit
from simstudy.report.tables import HEAVY, entry, key_entries, key_header, whole
from simstudy.results.analysis import Risks
from simstudy.results.reading import Results

_ROWS = 20
"""The most settings that are listed."""


class _Cell(NamedTuple):
    key: tuple[Any, ...]
    method: str
    losses: Losses
    heavy: tuple[bool, bool]
    unfinished: bool


def compare(base: Path, new: Path, tolerance: float, metric: str | None = None) -> tuple[str, int]:
    """The comparison as Markdown, and the exit status."""
    before, after = _risks(Results(base), Results(new), metric)
    cells = list(_shared(before, after))
    methods: dict[Hashable, list[_Cell]] = {}
    for cell in cells:
        if len(cell.losses.base):
            # The parts of one fit are not independent, so each has its own test over all settings.
            part = after.results.targets[cell.key[0]].part
            methods.setdefault(f"{cell.method}: {part}" if part else cell.method, []).append(cell)
    if not methods:
        raise InputError(
            f"{base} and {new} share no finished fit: none has the same target, dimension, sample "
            "size, replicate and method"
        )
    losses = {label: [cell.losses for cell in some] for label, some in methods.items()}
    judged = judge(losses, after.sign, tolerance)
    claims, status = _claims({str(k): whole.verdict for k, (whole, _) in judged.items()}, cells)
    singles = [pair for k in methods for pair in zip(methods[k], judged[k][1], strict=True)]
    tables = [_overall(after, methods, judged, tolerance), _by_setting(after, singles)]
    parts = [f"**{markdown.escape(claims)}**\n", *(markdown.render(t) for t in tables if t.rows)]
    parts += [f"{markdown.escape(note)}\n" for note in _notes(before.results, after.results, cells)]
    return "\n".join(parts).replace(text.MINUS, "-"), status


def _risks(base: Results, new: Results, name: str | None) -> tuple[Risks, Risks]:
    kinds = [results.study["kind"]["name"] for results in (base, new)]
    if kinds[0] != kinds[1]:
        raise InputError(
            f"{base.folder} holds a {kinds[0]} study, and {new.folder} a {kinds[1]} one"
        )
    metric = new.metric(name)
    if metric.better is None:
        raise InputError(f"{metric.name} ranks no method; choose another with --metric")
    if metric.name not in base.metrics:
        raise InputError(f"{base.folder} has no {metric.name}; choose another with --metric")
    return Risks(base, base.metrics[metric.name]), Risks(new, metric)


def _places(results: Results) -> dict[tuple[Any, str], tuple[int, int]]:
    cells = np.argwhere(results.runs).tolist()
    return {(results.setting_keys[s], results.methods[m]): (s, m) for s, m in cells}


def _answers(risks: Risks, place: tuple[int, int]) -> tuple[Array, Array, bool]:
    """The finished replicates, their losses (NaN unless finite), and whether any is unfinished."""
    rows = risks.results.errors.iloc[risks.results.rows_of(*place)]
    replicates, number = np.unique(rows["replicate"], return_inverse=True)
    chosen = rows["selected"].to_numpy() & np.isfinite(risks.losses[rows.index])
    losses = np.full(len(replicates), np.nan)
    losses[number[chosen]] = risks.losses[rows.index[chosen]]
    finished = ~np.isin(replicates, rows["replicate"][rows["status"] == "missing"])
    return replicates[finished], losses[finished], not finished.all()


def _shared(before: Risks, after: Risks) -> Iterator[_Cell]:
    old = _places(before.results)
    for key, place in _places(after.results).items():
        if key in old:
            (first, base, _), (second, new, unfinished) = (
                _answers(before, old[key]),
                _answers(after, place),
            )
            _, i, j = np.intersect1d(first, second, assume_unique=True, return_indices=True)
            heavy = before.heavy[old[key]], after.heavy[place]
            yield _Cell(*key, Losses(base[i], new[j]), heavy, unfinished)


def _claims(verdicts: dict[str, str], cells: list[_Cell]) -> tuple[str, int]:
    failing, worse, unjudged = (
        text.listing([label for label, found in verdicts.items() if found == verdict])
        for verdict in (FAILS, WORSE, UNJUDGED)
    )
    faults = [f"Now failing: {failing}."] * bool(failing) + [f"Worse: {worse}."] * bool(worse)
    doubts = ["The new study is unfinished."] * any(cell.unfinished for cell in cells)
    if unjudged:
        doubts.append(
            f"One replicate cannot tell the loss of {unjudged} from chance; run two or more."
        )
    return " ".join(faults + doubts) or "No method got worse.", 1 if faults else 2 * bool(doubts)


def _outcome(change: Change) -> list[Entry]:
    words = f"{change.share:+z.1%}" if np.isfinite(change.share) else text.NONE
    words += f" ({change.se:.1%})" * bool(change.se > 0 and np.isfinite(change.share))
    verdict = Entry(change.verdict, bold=change.verdict in (FAILS, WORSE, UNJUDGED))
    return [whole(change.pairs), Entry(words, change.share), whole(change.broken), verdict]


_OUTCOME = ["Pairs", "Change", "Newly failed", "Verdict"]


def _overall(
    risks: Risks,
    methods: dict[Hashable, list[_Cell]],
    judged: dict[Hashable, tuple[Change, list[Change]]],
    tolerance: float,
) -> Exhibit:
    rows = []
    for label, (change, _) in judged.items():
        outcome = _outcome(change)
        if any(any(cell.heavy) for cell in methods[label]) and change.verdict != "identical":
            outcome[1] = Entry(HEAVY, np.nan)
        rows.append([Entry(str(label)), whole(len(methods[label])), *outcome])
    caption = (
        "Its change from the baseline over all settings, with the standard error in parentheses. "
        f"The tolerance is {100 * tolerance:g}%."
    )
    header = ["Method", "Settings", *_OUTCOME]
    return Exhibit("methods", text.sentence(risks.metric.label), caption, header, rows, keys=1)


def _by_setting(risks: Risks, singles: list[tuple[_Cell, Change]]) -> Exhibit:
    changed = [pair for pair in singles if pair[1].verdict != "identical"]
    changed.sort(key=lambda pair: (VERDICTS.index(pair[1].verdict), -abs(pair[1].share)))
    rows = []
    for cell, change in changed[:_ROWS]:
        ends = zip((change.base, change.new), cell.heavy, strict=True)
        risk = [Entry(HEAVY, np.nan) if heavy else entry(value) for value, heavy in ends]
        outcome = _outcome(change)
        outcome[1] = Entry(text.NONE, np.nan) if any(cell.heavy) else outcome[1]
        rows.append([*key_entries(risks.results, cell.key), Entry(cell.method), *risk, *outcome])
    keys = [*key_header(risks.results), "Method"]
    caption = f"The {risks.metric.label} on the paired replicates, the gravest first."
    caption += f" {len(changed) - _ROWS:,} more are left out." * (len(changed) > _ROWS)
    header = [*keys, "Baseline", "New", *_OUTCOME]
    return Exhibit("settings", "Settings that changed", caption, header, rows, len(keys))


def _notes(base: Results, new: Results, cells: list[_Cell]) -> Iterator[str]:
    shared = {cell[:2] for cell in cells}
    for results, name in ((base, "the baseline"), (new, "the new study")):
        if alone := [key for key in _places(results) if key not in shared]:
            methods = text.listing(list(dict.fromkeys(method for _, method in alone)))
            settings = text.count(len({setting for setting, _ in alone}), "setting")
            yield f"Only in {name}, and so not compared: {methods} in {settings}."
    if base.config.get("seed") != new.config.get("seed"):
        yield "The seeds differ. With the same seed, a smaller change would show."
