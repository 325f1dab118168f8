"""Everything that a report consists of, as the contents of its files."""

from simstudy.report import latex, markdown, page
from simstudy.report.analysis import Analysis
from simstudy.report.figures import all_figures
from simstudy.report.tables import all_pairs, all_tables


def files_of(analysis: Analysis, figure_limit: int) -> dict[str, bytes]:
    """Map each path within the output folder to its content."""
    tables = all_tables(analysis)
    texts = {"tables/all.tex": latex.document(tables)}
    for table in tables:
        texts[f"tables/{table.name}.tex"] = latex.render(table)
        texts[f"tables/{table.name}.md"] = markdown.render(table)
    if analysis.results.replicates > 1 and analysis.standings:
        texts["tables/pairs.csv"] = all_pairs(analysis).to_csv(
            index=False, float_format="%.6g", lineterminator="\n"
        )
    plots, omissions = all_figures(analysis, figure_limit)
    texts["report.html"] = page.render(analysis, tables, plots, omissions)

    files = {}
    for plot in plots:
        files[f"figures/{plot.name}.pdf"] = plot.pdf
        files[f"figures/{plot.name}.png"] = plot.png
    return files | {name: content.encode() for name, content in texts.items()}
