"""The tables of any study: risks, comparisons, slopes and times."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from simstudy import filenames
from simstudy.report import text
from simstudy.report.section import Entry, Exhibit
from simstudy.results.analysis import MAX_METHODS, Analysis, Risks
from simstudy.results.design import Design
from simstudy.results.inference import Interval
from simstudy.results.reading import Results

INTERVAL = "95% interval"
HEAVY = "heavy tail"


def tables(analysis: Analysis) -> Iterator[Exhibit]:
    results = analysis.results
    yield overall_table(analysis)
    yield risk_table(analysis, analysis.risks)
    yield _comparisons(analysis)
    yield _slopes(analysis)
    for metric in results.metrics.values():
        if metric != analysis.metric:
            yield risk_table(analysis, Risks(results, metric))
    yield _timings(results)


def entry(x: Any, form: Callable[[Any], str] = text.number) -> Entry:
    return Entry(form(x), float(x))


def whole(x: Any) -> Entry:
    return entry(x, lambda value: text.decimal(value, 0))


def bounds(interval: Interval, *place: int) -> Entry:
    low, high = interval.low[place], interval.high[place]
    return Entry(text.bounds(low, high), float(low))


def key_header(design: Design) -> list[str]:
    return ["Target", *[design.dimension_symbol] * design.has_dimension, "n"]


def key_entries(design: Design, key: Sequence[Any]) -> list[Entry]:
    """The entries of a target and dimension, and perhaps a sample size."""
    return [Entry(key[0]), *map(whole, key[1 if design.has_dimension else 2 :])]


def by_setting(
    design: Design, name: str, title: str, caption: str, header: list[str], rows: list[list[Entry]]
) -> Exhibit:
    """An exhibit whose rows start with `key_entries`; `header` names the other columns."""
    keys = key_header(design)
    return Exhibit(name, title, caption, [*keys, *header], rows, len(keys), len(keys) - 1)


def overall_table(analysis: Analysis) -> Exhibit:
    reference = analysis.results.methods[analysis.reference]
    intervals = analysis.results.replicates > 1
    rows = [
        [
            Entry(row.method),
            entry(row.mean.value),
            *[bounds(row.mean)] * intervals,
            entry(row.ratios.min()),
            entry(row.ratios.max()),
            whole((row.ratios < 1).sum()),
            whole(len(row.ratios)),
        ]
        for row in analysis.standings
    ]
    header = ["Method", "Geometric mean", *[INTERVAL] * intervals]
    header += ["Least", "Greatest", "Below 1", "Settings"]
    side = "below" if analysis.risks.sign > 0 else "above"
    caption = (
        f"Each method's {analysis.metric.label} divided by that of {reference}, over the settings "
        f"and replicates that both completed. A ratio {side} 1 favours the method of the row."
    )
    return Exhibit("overall", f"Methods against {reference}", caption, header, rows, keys=1)


def _risk_entry(risks: Risks, place: tuple[int, int], row: int) -> Entry:
    if not risks.results.runs[place]:
        return Entry("", np.nan)
    words = HEAVY if risks.heavy[place] else text.with_error(risks.value[place], risks.se[place])
    if risks.done[place] < risks.planned[place]:
        words += f" [{risks.done[place]:.0f} of {risks.planned[place]:.0f}]"
    link = int(row) if row >= 0 else None
    return Entry(words, float(risks.value[place]), bool(risks.winners[place]), link)


def risk_table(analysis: Analysis, risks: Risks) -> Exhibit:
    results, metric = analysis.results, risks.metric
    leads = metric == analysis.metric
    links = analysis.typical if leads else np.full(results.shape, -1)
    baselines = {name: results.baseline(name.lower(), metric) for name in ("Constant", "Zero")}
    baselines = {name: x for name, x in baselines.items() if np.isfinite(x).any()}
    uneven = bool(np.ptp(results.planned))
    rows = [
        [
            *key_entries(results, key),
            *[whole(results.planned[s])] * uneven,
            *(_risk_entry(risks, (s, m), links[s, m]) for m in range(len(results.methods))),
            *(entry(errors[s]) for errors in baselines.values()),
        ]
        for s, key in enumerate(results.setting_keys)
    ]
    if results.replicates == 1:
        caption = "One replicate, for which no standard error exists."
    else:
        caption = (
            f"The mean over {'the' if uneven else f'{results.replicates:,}'} replicates, with its "
            "Monte Carlo standard error in parentheses."
        )
        if len(results.methods) > 1 and risks.sign:
            side = "below" if risks.sign > 0 else "above"
            caption += f" Bold: {side} every other method of the row by paired tests at 5%."
    if (risks.done < risks.planned).any():
        caption += " In brackets: how many replicates have a result, where some have none."
    if risks.heavy.any():
        caption += f" {text.sentence(HEAVY)}: a few test points rule the loss."
    if baselines:
        caption += " Constant and Zero are the errors of the best constant and the zero function."
    methods, key = results.headers
    name = "risks" if leads else f"risks_{filenames.stems(list(results.metrics))[metric.name]}"
    header = [*["Replicates"] * uneven, *methods, *baselines]
    return by_setting(results, name, text.sentence(metric.label), caption + key, header, rows)


def _comparisons(analysis: Analysis) -> Exhibit:
    results, risks = analysis.results, analysis.risks
    if analysis.chosen_reference is None:
        paired, rivals, rival = risks.against_best, risks.best, "the best of its setting"
    else:
        paired, rivals = analysis.against_reference, np.full_like(risks.best, analysis.reference)
        rival = results.methods[analysis.reference]
    difference, ratio = paired.difference(), paired.ratio()
    rows = [
        [
            *key_entries(results, results.setting_keys[s]),
            Entry(results.methods[m]),
            Entry(results.methods[rivals[s]]),
            whole(paired.pairs[s, m]),
            entry(difference.value[s, m]),
            bounds(difference, s, m),
            entry(ratio.value[s, m]),
            bounds(ratio, s, m),
        ]
        for s, m in np.argwhere(paired.pairs > 1)
        if m != rivals[s] and risks.sign
    ]
    keys = [*key_header(results), "Method", "Against", "Pairs"]
    header = [*keys, "Difference", INTERVAL, "Ratio", INTERVAL]
    caption = (
        f"Each method's {analysis.metric.label} against that of {rival}, on the replicates that "
        "both completed (Pairs). No interval is adjusted for multiplicity."
    )
    title = "Paired comparisons"
    return Exhibit("comparisons", title, caption, header, rows, len(keys), len(keys) - 4)


def _interval_columns(name: str, interval: Interval, *place: Any) -> dict[str, Any]:
    ends = zip(("", "_low", "_high"), interval, strict=True)
    return {name + suffix: part[place] for suffix, part in ends}


def _cells(results: Results, settings: Any, methods: Any) -> pd.DataFrame:
    """The columns that name some pairs of setting and method in the folder's other tables."""
    keys = results.settings.to_frame(index=False)
    targets = [results.targets[label] for label in keys["target"]]
    keys["target"] = [target.name for target in targets]
    if any(target.part for target in targets):
        keys[results.part] = [target.part for target in targets]
    return keys.iloc[settings].assign(method=np.array(results.methods, object)[methods])


def all_risks(analysis: Analysis) -> pd.DataFrame:
    """Every risk with its interval."""
    s, m = np.nonzero(analysis.results.runs)
    risks = _interval_columns("risk", analysis.risks.interval, s, m)
    return _cells(analysis.results, s, m).assign(metric=analysis.metric.name, **risks)


def all_pairs(analysis: Analysis) -> pd.DataFrame:
    """Every pair of methods in every setting."""
    results, frames = analysis.results, []
    for rival, name in enumerate(results.methods[:MAX_METHODS]):
        paired = analysis.risks.against(rival, range(rival + 1, len(results.methods)))
        m, s = np.nonzero(paired.pairs.T)
        frames.append(
            _cells(results, s, m).assign(
                against=name,
                pairs=paired.pairs[s, m].astype(int),
                **_interval_columns("difference", paired.difference(), s, m),
                **_interval_columns("ratio", paired.ratio(), s, m),
                metric=analysis.metric.name,
            )
        )
    return pd.concat(frames).sort_index(kind="stable")


def _slopes(analysis: Analysis) -> Exhibit:
    results, exponents = analysis.results, analysis.exponents
    labels = list(dict.fromkeys(label for p in analysis.slopes for label, _ in exponents[p]))
    shown = np.isfinite([slopes.value for slopes in analysis.slopes.values()]).any(axis=0)

    def fitted(slopes: Interval, m: int) -> Entry:
        value, low, high = (part[m] for part in slopes)
        interval = "" if np.isnan(low) else f" {text.bounds(low, high, 2)}"
        return Entry(text.decimal(value, 2) + interval, float(value))

    def theory(problem: tuple[str, int]) -> list[Entry]:
        known = dict(exponents[problem])
        return [entry(known.get(x, np.nan), lambda e: text.decimal(e, 2)) for x in labels]

    methods = np.flatnonzero(shown).tolist()
    rows = [
        [*key_entries(results, problem), *(fitted(slopes, m) for m in methods), *theory(problem)]
        for problem, slopes in analysis.slopes.items()
    ]
    (names, key), keys = results.headers, key_header(results)[:-1]
    header = [*keys, *(names[m] for m in methods), *(f"Theory: {label}" for label in labels)]
    caption = f"Least-squares slope of the {analysis.metric.label} against n on log scales" + (
        ", with a 95% interval for its Monte Carlo error."
        if results.replicates > 1
        else ". One replicate gives no interval."
    )
    if labels:
        caption += " The theoretical exponents are asymptotic, and leave out logarithmic factors."
    return Exhibit("slopes", "Convergence slopes", caption + key, header, rows, len(keys))


def _timings(results: Results) -> Exhibit:
    seconds = results.seconds()
    rows = [
        key_entries(results, ("", *key))[1:]
        + [
            entry(seconds.get((*key, method), np.nan), lambda s: text.number(s, 2))
            for method in results.methods
        ]
        for key in sorted({key[:2] for key in seconds})
    ]
    (names, key), keys = results.headers, key_header(results)[1:]
    networks = ", with all its networks where a method has them" * bool(results.with_networks)
    caption = f"Seconds to fit one sample{networks}: the median over targets and replicates.{key}"
    return Exhibit("timings", "Time to fit", caption, [*keys, *names], rows, len(keys))
