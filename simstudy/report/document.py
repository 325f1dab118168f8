"""Assembles a report: all of its files, as bytes."""

from simstudy.report import figures, latex, markdown, page, risk_tables, warnings
from simstudy.report.csv_tables import csv_files
from simstudy.report.parallel import FigureDrawer
from simstudy.report.section import collect
from simstudy.report.table import Table
from simstudy.results.analysis import Analysis


def all_tables(analysis: Analysis) -> list[Table]:
    tables = collect("tables", [risk_tables, warnings], analysis.results.sections, analysis)
    return [table for table in tables if table.rows]


def files_of(analysis: Analysis, figure_limit: int, drawer: FigureDrawer) -> dict[str, bytes]:
    """Map each path within the output folder to its content."""
    drawings, omissions = figures.plan(analysis, figure_limit)
    drawer.start(drawings)
    tables = all_tables(analysis)
    texts = {"tables/all.tex": latex.document(tables)}
    for table in tables:
        texts[f"tables/{table.name}.tex"] = latex.render(table)
        texts[f"tables/{table.name}.md"] = markdown.render(table)
    for name, content in csv_files(analysis).items():
        texts[f"tables/{name}"] = content
    render_page = page.prepare(analysis, tables, omissions, list(texts))
    rendered = drawer.finish()
    texts["report.html"] = render_page(rendered)

    files = {}
    for figure in rendered:
        files[f"figures/{figure.name}.pdf"] = figure.pdf
        files[f"figures/{figure.name}.png"] = figure.png
    return files | {name: content.encode() for name, content in texts.items()}
