"""report.html: one file that needs nothing else."""

import base64
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from simstudy.report import text
from simstudy.report.analysis import Analysis
from simstudy.report.figures import overall
from simstudy.report.figures.sheet import DPI, WIDTH, Plot
from simstudy.report.findings import all_findings
from simstudy.report.results import Results
from simstudy.report.tables import Table

_SHOWN_ELSEWHERE = ("name", "targets", "methods")
_CELLS = 8000
"""The most cells of one table on the page; its files always have all."""


def render(
    analysis: Analysis, tables: Sequence[Table], plots: Sequence[Plot], omissions: Sequence[str]
) -> str:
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
        "inline": _inline,
    }
    sections: dict[str, list[tuple[int, Plot]]] = {}
    for number, plot in enumerate(plots, 1):
        sections.setdefault(plot.section, []).append((number, plot))
    return environment.get_template("report.html").render(
        name=results.config.get("name") or "Study",
        design=_design(results),
        findings=all_findings(analysis),
        overview=sections.pop(overall.SECTION, []),
        sections=sections,
        full_width=WIDTH * DPI,
        omissions=omissions,
        tables=[(table, max(1, _CELLS // len(table.header))) for table in tables],
        replicated=results.replicates > 1,
        compared=bool(analysis.standings),
        has_networks=not results.networks.empty,
        calibrated=_calibrated(results),
        entries={key: results.config.get(key, []) for key in ("targets", "methods")},
        settings={k: v for k, v in results.config.items() if k not in _SHOWN_ELSEWHERE},
        provenance=dict(_flat({k: v for k, v in results.study.items() if k != "config"})),
    )


def _design(results: Results) -> dict[str, str]:
    status = results.errors["status"].value_counts()
    dimensions = sorted({dimension for _, dimension in results.problems})
    counts = [f"{status[kind]:,} {kind}" for kind in ("ok", "failed", "missing") if kind in status]
    return {
        "Targets": text.listing(results.targets, limit=12),
        "Grid cells N" if results.on_grid else "Dimensions d": text.listing(dimensions, limit=12),
        "Sample sizes n": text.listing(sorted(set(results.sizes)), limit=12),
        "Settings": f"{len(results.settings):,}",
        "Methods": text.listing(results.methods, limit=12),
        "Replicates": f"{results.replicates:,}",
        "Fits": ", ".join(counts),
    }


def _calibrated(results: Results) -> list[str]:
    """The methods that were tuned on extra samples, which all replicates share."""
    methods = results.config.get("methods", [])
    return [m["label"] for m in methods if m.get("options", {}).get("calibration") == "fresh"]


def _inline(value: Any) -> str:
    """A value of the config, much as one would write it there."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key}: {_inline(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_inline, value))}]"
    return value if isinstance(value, str) else json.dumps(value)


def _flat(tree: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        yield from value.items() if isinstance(value, Mapping) else [(key, value)]
