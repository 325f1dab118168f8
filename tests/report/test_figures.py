"""What the figures draw, read back from matplotlib's artists."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from matplotlib.cbook import boxplot_stats
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import to_hex
from numpy.testing import assert_allclose
from scipy import stats

from simstudy.cli import main
from simstudy.report.figures import plan, rendering
from simstudy.report.figures.grid import FigureGrid
from simstudy.results.analysis import Analysis
from simstudy.results.reading import Results

EIGHT = {f"a-long-method-label-{m}": (0.6**m, -0.2 - m / 20) for m in range(8)}


@pytest.fixture
def draw(tmp_path, save, monkeypatch, unrendered):
    """Draw a study's figures, and return them by name with the notes of what is left out."""
    figures = {}
    finish = FigureGrid.finish

    def keep(self, section, name, *words):
        plot = finish(self, section, name, *words)
        figures[name] = self.figure
        return plot

    def figures_of(errors, limit=24, metric=None, **options):
        analysis = Analysis(Results(save(tmp_path, errors, **options)), metric)
        drawings, omissions = plan(analysis, limit)
        for drawing in drawings:
            rendering.draw(drawing)
        return figures, omissions

    monkeypatch.setattr(FigureGrid, "finish", keep)
    return figures_of


def segments(axes):
    lines = [c for c in axes.collections if isinstance(c, LineCollection)]
    return [(to_hex(c.get_color()[0]), s) for c in lines for s in c.get_segments()]


def test_the_papers_box_plot_and_scatter_plot(draw, invent):
    errors = invent(sizes=(200,), networks={"SD": 50, "FD": 50})
    fd = errors[errors["method"] == "FD"]
    (expected,) = boxplot_stats(fd["test_error"].to_numpy())

    figures, _ = draw(errors)

    (axes,) = figures["errors_NBm"].axes
    blue, red = (c for c in axes.collections if isinstance(c, PolyCollection))
    assert [np.argmax(c.get_edgecolor()[0][:3]) for c in (blue, red)] == [2, 0]
    assert blue.get_hatch() != red.get_hatch()
    assert_allclose(np.unique(red.get_paths()[0].vertices[:, 1]), [expected["q1"], expected["q3"]])
    colour = to_hex(red.get_edgecolor()[0])
    heights = np.unique([s[:, 1] for c, s in segments(axes) if c == colour])
    assert_allclose(heights, [expected[key] for key in ("whislo", "q1", "med", "q3", "whishi")])
    marks = {x.get_marker(): x.get_ydata() for x in axes.lines if x.get_color() == colour}
    assert len(expected["fliers"]) > 0
    assert_allclose(marks["."], np.sort(expected["fliers"]))
    assert_allclose(marks["s"], fd["test_error"][fd["train_error"].idxmin()])
    (bar,) = (s for c, s in segments(axes) if c == "#000000")
    assert_allclose(bar[:, 1], errors["test_error"][0])
    assert [x.get_ydata()[0] for x in axes.lines if x.is_dashed()] == [2.3, 0.8]

    line = figures["training_NBm_d4"].axes[1].lines[-1]
    fit = stats.linregress(fd["train_error"], fd["test_error"])
    assert_allclose(line.get_ydata(), fit.intercept + fit.slope * line.get_xdata())


def test_a_distant_baseline_is_named_and_leaves_the_axis_to_the_errors(draw, invent):
    figures, _ = draw(invent({"A": (2.2, -0.01)}, noise=0.01), constant=0.8)

    (axes,) = figures["errors_NBm"].axes
    assert [note.get_text() for note in axes.texts] == ["↓ best constant 0.800"]
    assert 2 < axes.get_ylim()[0] < 2.3 < axes.get_ylim()[1]


def test_convergence_names_each_slope_and_exponent(draw, invent):
    figures, _ = draw(invent({"A": (1, -0.4)}, noise=0, replicates=2))

    left, right = figures["convergence_NBm"].axes
    assert (left.get_xscale(), left.get_yscale()) == ("log", "log")
    assert [x.get_text().replace("\N{MINUS SIGN}", "-") for x in right.get_yticklabels()] == [
        "-0.40  A",
        "-0.50  structure (formula 3.4)",
        "-0.25  kernel step",
    ]


@pytest.mark.parametrize("scale", [1e-7, 3e-3, 3e5])
def test_with_eight_methods_nothing_is_cut_off_or_crowded_and_shapes_differ(draw, invent, scale):
    errors = invent(EIGHT, sizes=(200, 1000, 25000), replicates=2, networks={next(iter(EIGHT)): 3})
    errors[["test_error", "train_error"]] *= scale

    figures, _ = draw(errors)

    for name, figure in figures.items():
        ink, page = figure.get_tightbbox(), figure.bbox_inches
        assert page.contains(*ink.p0) and page.contains(*ink.p1), name
        for axes in figure.axes:
            labels = [x.get_window_extent() for x in axes.get_xticklabels() if x.get_text()]
            assert not any(a.overlaps(b) for a, b in pairwise(labels)), name
    markers = {line.get_marker() for line in figures["convergence_NBm"].axes[0].lines}
    assert len(markers - {"None"}) == 8


def test_a_large_study_says_what_its_figures_leave_out(draw, invent):
    methods = {f"M{m}": (1, -0.3) for m in range(15)}

    figures, omissions = draw(invent(methods, "ABCDE", sizes=(200,)), limit=2, facts=False)

    assert sorted(figures) == ["errors_A", "errors_B", "overall"]
    assert omissions == [
        "Figures show the first 2 of 5 pairs of target and dimension.",
        "Figures show the first 12 of 15 methods.",
    ]


SWEPT = {"KDE(h=0.1)": (2, 0), "KDE(h=0.2)": (1, 0), "KDE(h=0.4)": (3, 0), "plain": (1.5, 0)}


def test_a_sweep_is_drawn_against_its_option_in_place_of_boxes(draw, invent):
    errors = invent(SWEPT, ["T(sd=0.5)", "T(sd=2)"], sizes=(200,), replicates=5)
    errors["l1"] = errors["test_error"] / 10
    risks = errors[errors["target"] == "T(sd=2)"].groupby("method")["l1"].mean()

    figures, _ = draw(errors, metric="l1", metrics=["l1"], facts=False)

    assert sorted(figures) == ["overall", "risk_T_by_h", "risk_T_by_sd"]
    axes = figures["risk_T_by_h"].axes[1]
    line, level, _ = axes.lines
    assert (axes.get_title("left"), axes.get_xlabel(), axes.get_ylabel()) == (
        "T, sd=2",
        "h",
        "L1 distance",
    )
    assert_allclose(line.get_xdata(), [0.1, 0.2, 0.4], rtol=0.02)
    assert_allclose([*line.get_ydata(), level.get_ydata()[0]], risks)


def test_plot_draws_a_figure_and_overwrites_only_its_own_file(tmp_path, save, invent):
    save(tmp_path, invent(SWEPT, replicates=2), facts=False)
    output = tmp_path / "cut.pdf"

    def plot(*options):
        return CliRunner().invoke(main, ["plot", str(tmp_path), "-o", str(output), *options])

    assert plot("--x", "method.h", "--panels", "sample_size").exit_code == 0
    first = output.read_bytes()
    assert plot("--x", "sample_size").exit_code == 0
    assert first.startswith(b"%PDF") and first != output.read_bytes()
    assert "did you mean 'method.h'" in plot("--x", "method.j").output
    output.write_bytes(first + b"a remark")
    assert plot("--x", "sample_size").exit_code == 2
    assert output.read_bytes().endswith(b"a remark")


def test_estimates_are_curves_or_contours_at_the_truths_levels(draw, invent, tmp_path):
    x = np.linspace(0, 1, 11)
    u, v = (axis.ravel() for axis in np.meshgrid(x, x))
    truth = pd.concat(
        [
            pd.DataFrame({"dimension": 1, "panel": "line", "x": x, "value": x**2}),
            pd.DataFrame({"dimension": 2, "panel": "grid", "x": u, "y": v, "value": u}),
        ]
    ).assign(target="NBm")
    fit = truth.assign(method="A", sample_size=200, replicate=0, value=truth["value"] + 0.1)
    pd.concat([truth, fit]).to_csv(tmp_path / "estimates.csv", index=False)

    figures, _ = draw(invent({"A": (1, 0)}, dimensions=(1, 2), sizes=(200,)), facts=False)

    curves, surface = figures["estimates_NBm"].axes
    assert_allclose([line.get_ydata() for line in curves.lines], [x**2, x**2 + 0.1])
    for contours, shift in zip(surface.collections, (0, 0.1), strict=True):
        places = [path.vertices[:, 0].mean() for path in contours.get_paths()]
        assert_allclose(places, surface.collections[0].levels - shift)
