"""report.html: one file that needs nothing else."""

import base64
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import count
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from simstudy.columns import MEMBER
from simstudy.report import findings, text, warnings
from simstudy.report.drilldown import page_data
from simstudy.report.figures import overall
from simstudy.report.figures.rendering import DPI, PAGE_WIDTH, RenderedFigure
from simstudy.report.section import Finding, collect
from simstudy.report.table import Table
from simstudy.results.analysis import Analysis
from simstudy.results.reading import Results

_SHOWN_ELSEWHERE = ("name", "targets", "methods")
"""The config's keys that are not listed among its settings."""
_PROVENANCE = ("format", "versions", "hardware")
_MAX_CELLS = 8000
"""The most cells of one table on the page; its files always have all."""


def all_findings(analysis: Analysis) -> list[Finding]:
    """The warnings come first."""
    found = collect("findings", [warnings, findings], analysis.results.sections, analysis)
    return sorted(found, key=lambda finding: not finding.warning)


def prepare(
    analysis: Analysis,
    tables: Sequence[Table],
    omissions: Sequence[str],
    written: Collection[str],
) -> Callable[[Sequence[RenderedFigure]], str]:
    """Return a function that makes the page from its figures.

    All else is rendered now, while other processes draw. `omissions` say what the figures leave
    out, and `written` are the files that the page may link to.
    """
    results, environment = analysis.results, _environment()
    row_limits = [(table, max(1, _MAX_CELLS // len(table.header))) for table in tables]
    table_links = [
        cell.link
        for table, limit in row_limits
        for row in table.rows[:limit]
        for cell in row
        if cell.link is not None
    ]
    html = environment.get_template("tables.html").render(tables=row_limits, written=written)
    template = environment.get_template("report.html")
    values = {
        "name": results.config.get("name") or "Study",
        "design": _design_summary(results),
        "findings": all_findings(analysis),
        "full_width": PAGE_WIDTH * DPI,
        "omissions": omissions,
        "tables": Markup(html),
        "loss": text.sentence(analysis.metric.label),
        "member": MEMBER,
        "notes": list(collect("notes", [findings], results.sections, analysis)),
        "entries": {key: results.config.get(key, []) for key in ("targets", "methods")},
        "settings": {k: v for k, v in results.config.items() if k not in _SHOWN_ELSEWHERE},
        "provenance": _provenance(results.study),
    }

    def render(figures: Sequence[RenderedFigure]) -> str:
        by_heading: dict[str, list[RenderedFigure]] = {overall.HEADING: []}
        for figure in figures:
            by_heading.setdefault(figure.heading, []).append(figure)
        numbers = count(1)
        numbered = {
            heading: [(next(numbers), figure) for figure in group]
            for heading, group in by_heading.items()
        }
        figure_links = [row for figure in figures for _, _, row in figure.links]
        return template.render(
            overview=numbered.pop(overall.HEADING),
            sections=numbered,
            rows=page_data(analysis, [*table_links, *figure_links]),
            **values,
        )

    return render


def _environment() -> Environment:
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
    return environment


def _design_summary(results: Results) -> dict[str, str]:
    counts = results.errors["status"][results.first_row_of_fit].value_counts()
    design = {"Targets": text.listing(list(results.targets), limit=12)}
    if results.has_dimension:
        name = f"{text.sentence(results.dimension_name)}s {results.dimension_symbol}"
        design[name] = text.listing(sorted(set(results.dimensions)), limit=12)
    return design | {
        "Sample sizes n": text.listing(sorted(set(results.sizes)), limit=12),
        "Settings": f"{len(results.settings):,}",
        "Methods": text.listing(results.methods, limit=12),
        "Replicates": text.span(results.planned_replicates, "{:,}".format),
        "Fits": ", ".join(f"{n:,} {status}" for status, n in counts.items() if n),
    }


def _provenance(study: Mapping[str, Any]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in study.items():
        if key in _PROVENANCE:
            found |= value if isinstance(value, Mapping) else {key: value}
    return found
