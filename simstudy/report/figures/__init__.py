"""The report's figures. Each module draws one kind, on the sheets of `sheet`."""

from simstudy.report.figures import boxes, convergence, curves, cuts, estimates, overall
from simstudy.report.figures.sheet import Drawing, styled
from simstudy.report.figures.subject import Subject
from simstudy.report.section import gather
from simstudy.results.analysis import Analysis


def plan(analysis: Analysis, limit: int) -> tuple[list[Drawing], list[str]]:
    """The figures to draw, for at most `limit` targets and dimensions, and what is left out."""
    subject = Subject(analysis, limit)
    generic = (overall, cuts, boxes, convergence, estimates, curves)
    with styled():
        drawings = list(gather("figures", generic, analysis.results.sections, subject))
    return drawings, subject.omissions
