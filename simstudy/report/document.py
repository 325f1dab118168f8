"""Everything that a report consists of, as the contents of its files."""

from simstudy.report import figures, latex, markdown, page, tables, troubles
from simstudy.report.crew import Crew
from simstudy.report.section import Exhibit, gather
from simstudy.results.analysis import Analysis


def exhibits(analysis: Analysis) -> list[Exhibit]:
    found = gather("tables", [tables, troubles], analysis.results.sections, analysis)
    return [exhibit for exhibit in found if exhibit.rows]


def files_of(analysis: Analysis, figure_limit: int, crew: Crew) -> dict[str, bytes]:
    """Map each path within the output folder to its content."""
    drawings, omissions = figures.plan(analysis, figure_limit)
    crew.start(drawings)
    shown = exhibits(analysis)
    texts = {"tables/all.tex": latex.document(shown)}
    for exhibit in shown:
        texts[f"tables/{exhibit.name}.tex"] = latex.render(exhibit)
        texts[f"tables/{exhibit.name}.md"] = markdown.render(exhibit)
    if analysis.results.replicates > 1:
        for name, frame in (
            ("risks", tables.all_risks(analysis)),
            ("pairs", tables.all_pairs(analysis)),
        ):
            if len(frame):
                texts[f"tables/{name}.csv"] = frame.to_csv(
                    index=False, float_format="%.6g", lineterminator="\n"
                )
    render = page.prepare(analysis, shown, omissions, list(texts))
    plots = crew.finish()
    texts["report.html"] = render(plots)

    files = {}
    for plot in plots:
        files[f"figures/{plot.name}.pdf"] = plot.pdf
        files[f"figures/{plot.name}.png"] = plot.png
    return files | {name: content.encode() for name, content in texts.items()}
