"""report.html: one file that needs nothing else."""

import base64
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import count
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from simstudy.report import findings, rows, text, troubles
from simstudy.report.figures import overall
from simstudy.report.figures.sheet import DPI, WIDTH, Plot
from simstudy.report.section import Exhibit, Finding, gather
from simstudy.results.analysis import Analysis
from simstudy.results.reading import Results

_SHOWN_ELSEWHERE = ("name", "targets", "methods")
_PROVENANCE = ("format", "versions", "hardware")
_ENTRIES = 8000
"""The most of one table on the page; its files always have all."""


def all_findings(analysis: Analysis) -> list[Finding]:
    found = gather("findings", [troubles, findings], analysis.results.sections, analysis)
    return sorted(found, key=lambda finding: not finding.warning)


def prepare(
    analysis: Analysis,
    tables: Sequence[Exhibit],
    omissions: Sequence[str],
    written: Collection[str],
) -> Callable[[Sequence[Plot]], str]:
    """Do what needs no figure, while those are drawn, and return what does the rest."""
    results = analysis.results
    environment = Environment(
        loader=PackageLoader("simstudy.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "base64": lambda data: base64.b64encode(data).decode(),
        "inline": text.inline,
    }
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    limits = [(table, max(1, _ENTRIES // len(table.header))) for table in tables]
    links = [
        e.row for t, limit in limits for row in t.rows[:limit] for e in row if e.row is not None
    ]
    html = environment.get_template("tables.html").render(tables=limits, written=written)
    template = environment.get_template("report.html")
    values = {
        "name": results.config.get("name") or "Study",
        "design": _design(results),
        "findings": all_findings(analysis),
        "full_width": WIDTH * DPI,
        "omissions": omissions,
        "tables": Markup(html),
        "loss": text.sentence(analysis.metric.label),
        "notes": list(gather("notes", [findings], results.sections, analysis)),
        "entries": {key: results.config.get(key, []) for key in ("targets", "methods")},
        "settings": {k: v for k, v in results.config.items() if k not in _SHOWN_ELSEWHERE},
        "provenance": dict(_flat({k: v for k, v in results.study.items() if k in _PROVENANCE})),
    }

    def render(plots: Sequence[Plot]) -> str:
        sections: dict[str, list[Plot]] = {overall.SECTION: []}
        for plot in plots:
            sections.setdefault(plot.section, []).append(plot)
        numbers = count(1)
        numbered = {name: [(next(numbers), p) for p in some] for name, some in sections.items()}
        linked = [*links, *(row for plot in plots for *_, row in plot.spots)]
        return template.render(
            overview=numbered.pop(overall.SECTION),
            sections=numbered,
            rows=rows.for_page(analysis, linked),
            **values,
        )

    return render


def _design(results: Results) -> dict[str, str]:
    counts = results.errors["status"][results.is_fit].value_counts()
    design = {"Targets": text.listing(list(results.targets), limit=12)}
    if results.has_dimension:
        name = f"{text.sentence(results.dimension_name)}s {results.dimension_symbol}"
        design[name] = text.listing(sorted(set(results.dimensions)), limit=12)
    return design | {
        "Sample sizes n": text.listing(sorted(set(results.sizes)), limit=12),
        "Settings": f"{len(results.settings):,}",
        "Methods": text.listing(results.methods, limit=12),
        "Replicates": text.span(results.planned, "{:,}".format),
        "Fits": ", ".join(f"{n:,} {name}" for name, n in counts.items() if n),
    }


def _flat(tree: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        yield from value.items() if isinstance(value, Mapping) else [(key, value)]
