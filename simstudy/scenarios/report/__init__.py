"""The report's section on scenarios: the performance measures as findings, tables and figures."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from simstudy.report.section import Exhibit, Finding
from simstudy.results.analysis import Analysis
from simstudy.results.rates import Rate
from simstudy.results.reading import Results
from simstudy.scenarios.report import exhibits, guarded_rates, verdicts
from simstudy.scenarios.report.performance import Performance

if TYPE_CHECKING:
    from simstudy.report.figures.sheet import Drawing
    from simstudy.report.figures.subject import Subject

LEADS = True
COLUMNS = ("truth", "estimate", "lower", "upper")
OMITS = ("simstudy.report.figures.boxes", "simstudy.report.figures.convergence")


def findings(analysis: Analysis) -> Iterator[Finding]:
    return verdicts.findings(Performance.of(analysis))


def rates(results: Results) -> Iterator[Rate]:
    return guarded_rates.rates(results)


def terminal(analysis: Analysis) -> Iterator[Exhibit]:
    return exhibits.by_group(Performance.of(analysis))


def tables(analysis: Analysis) -> Iterator[Exhibit]:
    yield from terminal(analysis)
    yield exhibits.differences(Performance.of(analysis))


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


def figures(subject: "Subject") -> Iterator["Drawing"]:
    from simstudy.scenarios.report import loops, panels, zips

    performance = Performance.of(subject.analysis)
    for module in (panels, loops, zips):
        yield from module.figures(subject, performance)
