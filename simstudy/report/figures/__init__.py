"""The report's figures.

`overall`, `line_plots`, `box_plots`, `convergence`, `estimates` and `target_curves` each draw one
kind of figure. The other modules hold what they share.
"""

from simstudy.report.figures import (
    box_plots,
    convergence,
    estimates,
    line_plots,
    overall,
    target_curves,
)
from simstudy.report.figures.context import FigureContext
from simstudy.report.figures.rendering import Drawing, report_style
from simstudy.report.section import collect
from simstudy.results.analysis import Analysis


def plan(analysis: Analysis, limit: int) -> tuple[list[Drawing], list[str]]:
    """The figures to draw, and sentences on what they leave out.

    They cover at most `limit` pairs of target and dimension.
    """
    context = FigureContext(analysis, limit)
    generic = (overall, line_plots, box_plots, convergence, estimates, target_curves)
    with report_style():
        drawings = list(collect("figures", generic, analysis.results.sections, context))
    return drawings, context.omissions
