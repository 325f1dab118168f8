"""The report's section on scenarios: the performance measures as findings, tables and figures."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from simstudy.report.section import Finding
from simstudy.report.table import Table
from simstudy.results.analysis import Analysis
from simstudy.results.event_rates import Rate
from simstudy.results.reading import Results
from simstudy.scenarios.report import guarded_rates, measure_tables, verdicts
from simstudy.scenarios.report.performance import Performance

if TYPE_CHECKING:
    from simstudy.report.figures.context import FigureContext
    from simstudy.report.figures.rendering import Drawing

LEADS = True
COLUMNS = ("truth", "estimate", "lower", "upper")
OMITS = ("simstudy.report.figures.box_plots", "simstudy.report.figures.convergence")


def findings(analysis: Analysis) -> Iterator[Finding]:
    return verdicts.findings(Performance.of(analysis))


def rates(results: Results) -> Iterator[Rate]:
    return guarded_rates.rates(results)


def terminal(analysis: Analysis) -> Iterator[Table]:
    return measure_tables.by_group(Performance.of(analysis))


def tables(analysis: Analysis) -> Iterator[Table]:
    yield from terminal(analysis)
    yield measure_tables.differences(Performance.of(analysis))


def notes(analysis: Analysis) -> Iterator[str]:
    yield (
        "The performance measures are those of Morris, White and Crowther (2019), over the fits "
        "that did not fail. A rejection rate is a type I error where the estimand's true value is "
        "its null, and power elsewhere."
    )
    yield (
        "Bias, too little coverage and too high a type I error are tested in every setting, and "
        "Holm's method keeps the chance of any false finding among them all to 5%."
    )


def figures(context: "FigureContext") -> Iterator["Drawing"]:
    from simstudy.scenarios.report import measure_plots, nested_loop_plots, zip_plots

    performance = Performance.of(context.analysis)
    for module in (measure_plots, nested_loop_plots, zip_plots):
        yield from module.figures(context, performance)
