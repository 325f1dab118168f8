"""`write` on whole folders: its files, awkward labels and studies with little to show."""

import html
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from markdown_it import MarkdownIt

from simstudy import label_stems
from simstudy.report import terminal_table, write
from simstudy.storage import report_files as files


def needs(*programs):
    absent = [name for name in programs if not shutil.which(name)]
    return pytest.mark.skipif(bool(absent), reason=f"{' and '.join(absent)} not on PATH")


shares_awkward = pytest.mark.xdist_group("awkward")


def contents(folder):
    return {p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.rglob("*.*")}


def pdf_text(path):
    return subprocess.run(["pdftotext", path, "-"], capture_output=True, check=True).stdout.decode()


def test_equal_tables_give_equal_bytes_at_any_time(tmp_path, save, invent, monkeypatch):
    errors = invent(replicates=2, networks={"FD": 3})
    for name, epoch in (("first", "0"), ("second", "2000000000")):
        monkeypatch.setenv("SOURCE_DATE_EPOCH", epoch)
        write(save(tmp_path / name, errors))

    first = contents(tmp_path / "first")
    assert first == contents(tmp_path / "second")
    kinds = [
        "overall",
        "errors_NBm",
        "convergence_NBm",
        "networks",
        "training_NBm_d4",
        "curves_NBm",
    ]
    assert {f"figures/{x}.{end}" for x in kinds for end in ("pdf", "png")} <= set(first)
    assert not any(b"/Type3" in content for name, content in first.items() if "pdf" in name)


def test_an_earlier_reports_files_go_and_the_users_stay(tmp_path, save, invent, unrendered):
    write(save(tmp_path, invent(targets=["old"], sizes=(200,), replicates=2), facts=False))
    mine = ["figures/errors_mine.pdf", "tables/notes.tex", "tables/comparisons.md"]
    for name in mine:
        (tmp_path / name).write_text("mine")

    write(save(tmp_path, invent(targets=["new"], sizes=(200,)), facts=False))

    after = contents(tmp_path)
    assert [after[name] for name in mine] == [b"mine"] * 3
    assert "figures/errors_new.pdf" in after
    assert not [x for x in after if re.search(r"_old|comparisons\.tex|pairs", x)]


def test_an_edited_file_that_is_in_the_way_is_set_aside(tmp_path):
    files.replace(tmp_path, "a", {"tables/risks.tex": b"old", "tables/slopes.tex": b"old"})
    for name in ("risks", "overall"):
        (tmp_path / f"tables/{name}.tex").write_text("mine")
    new = {f"tables/{name}.tex": b"new" for name in ("risks", "slopes", "overall")}

    aside = files.replace(tmp_path, "b", new)

    assert contents(aside / "tables") == {"risks.tex": b"mine", "overall.tex": b"mine"}
    assert set(contents(tmp_path / "tables").values()) == {b"new"}
    assert files.replace(tmp_path, "c", new) is None


SCRIPT = """
import os, sys, threading, time
from functools import partial
from simstudy.report.parallel import figure_drawer
from simstudy.report.figures.grid import FigureGrid

def figure(caption, mark=None):
    grid = FigureGrid(1, 1)
    grid.panel(0, 1).plot([1, 2])
    if mark:
        open(mark, "w").close()
    return grid.finish("", "", str(os.getpid()), caption)

def work():
    with figure_drawer(1) as drawer:
        drawer.start([partial(figure, "first", sys.argv[1]), partial(figure, "second")])
        while not os.path.exists(sys.argv[1]):
            time.sleep(0.05)
        theirs, _ = plots = drawer.finish()
    with figure_drawer(0) as drawer:
        drawer.start([partial(figure, "alone")])
        (ours,) = drawer.finish()
    same = theirs.pdf + theirs.png == ours.pdf + ours.png
    print([plot.caption for plot in plots], theirs.title != ours.title, same)

thread = threading.Thread(target=work)
thread.start()
thread.join()
"""


def test_a_worker_draws_the_same_bytes_for_a_thread_of_a_script_without_a_main_guard(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, tmp_path / "script.py", tmp_path / "mark"]

    run = subprocess.run(command, capture_output=True, text=True, timeout=300)

    assert run.stdout == "['first', 'second'] True True\n", run.stderr


def test_a_folder_of_format_1_is_read_as_it_was():
    folder = Path(__file__).parents[1] / "runner/data/format1"

    assert "Mean squared error" in terminal_table(folder)


def test_a_record_cannot_name_other_files_for_deletion(tmp_path):
    folder = tmp_path / "study"
    (folder / "figures").mkdir(parents=True)
    files.replace(folder, "a", {"figures/a.pdf": b"data"})
    record = json.loads((folder / files.RECORD).read_text())
    names = ["errors.csv", "../outside.txt", "figures/../../outside.txt"]
    for name in names:
        (folder / name).write_bytes(b"data")
        record["files"][name] = record["files"]["figures/a.pdf"]
    (folder / files.RECORD).write_text(json.dumps(record))

    files.replace(folder, "b", {})

    assert all((folder / name).exists() for name in names)
    assert not (folder / "figures/a.pdf").exists()


def test_a_report_is_written_again_only_if_it_is_damaged_or_out_of_date(
    tmp_path, save, invent, unrendered
):
    write(save(tmp_path, invent(sizes=(200,)), facts=False))
    page, before = tmp_path / "report.html", contents(tmp_path)

    os.utime(page, (0, 0))
    write(tmp_path)
    assert page.stat().st_mtime == 0

    (tmp_path / "figures/errors_NBm.png").unlink()
    write(tmp_path)
    assert contents(tmp_path) == before

    write(save(tmp_path, invent(sizes=(200,), seed=1), facts=False))
    assert page.read_bytes() != before["report.html"]


def test_file_names_are_plain_and_distinct():
    labels = ["NBm", "nbm", "a b", "a-b", "a_b", "../up", "..", "核", "", "x" * 300, "x" * 301, "C"]

    stems = label_stems.stems(labels)

    assert len({stem.lower() for stem in stems.values()}) == len(labels)
    assert all(re.fullmatch("[A-Za-z0-9-]{1,50}", stem) for stem in stems.values())
    assert stems["C"] == "C"
    assert label_stems.short_stems(["T(a=-0.5)", "T(a=0.5)"], ["T -0.5", "T 0.5"]) == [
        "T-m0p5",
        "T-0p5",
    ]


@shares_awkward
def test_awkward_labels_stay_inside_the_folder(awkward):
    assert [path.name for path in awkward.parent.iterdir()] == ["study"]
    assert all(re.fullmatch(r"((figures|tables)/)?[\w-]+\.\w+", x) for x in contents(awkward))


@shares_awkward
def test_awkward_labels_stay_text_in_markdown(awkward, awkward_labels):
    page = MarkdownIt().enable("table").render((awkward / "tables/risks.md").read_text("utf-8"))

    titles = re.findall("<th [^>]*>([^<]*)</th>", page)

    assert [html.unescape(title) for title in titles[3:-2]] == awkward_labels
    kept = MarkdownIt().enable("table").render((awkward / "tables/kept.md").read_text("utf-8"))
    assert html.unescape(re.findall("<td [^>]*>([^<]*)</td>", kept)[-1]) == "; ".join(
        awkward_labels
    )


@needs("pdftotext")
@shares_awkward
def test_awkward_labels_stay_text_in_figures(awkward):
    for path in awkward.glob("figures/[ec][ro][rn]*.pdf"):
        words = pdf_text(path)
        assert "../<b>_&5%$x" in words and "../up" in words and r"\end{x}" in words
    assert len(list(awkward.glob("figures/[ec][ro][rn]*.pdf"))) == 2


@needs("pdflatex", "pdftotext")
@shares_awkward
def test_the_latex_compiles_within_the_page_and_keeps_labels_as_text(awkward, tmp_path):
    shutil.copytree(awkward / "tables", tmp_path, dirs_exist_ok=True)
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "all.tex"]

    for _ in range(2):
        run = subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=120)
        assert run.returncode == 0, run.stdout.decode(errors="replace")

    assert b"Overfull" not in run.stdout and b"undefined" not in run.stdout
    assert "longtable" in (tmp_path / "comparisons.tex").read_text("utf-8")
    words = pdf_text(tmp_path / "all.pdf")
    # LaTeX draws an underscore as a rule, which is no text to pdftotext.
    assert re.search(r"<b>.?&5%\$x", words)
    assert r"[*] \end{x}" in words and "--$β" in words and "(U+6838)" in words


SPARSE = {
    "one method": ({"methods": {"A": (1, -0.3)}, "replicates": 3}, None, "for A"),
    "one size": ({"sizes": (200,), "replicates": 2}, None, "in the one setting"),
    "one row": ({"methods": {"A": (1, 0)}, "sizes": (200,), "noise": 0}, None, "is 1.00 for A"),
    "only zeros": ({"methods": {"A": (0, 0), "B": (0, 0)}, "replicates": 2}, None, "is 0 for A"),
    "only failures": ({"networks": {"FD": 2}}, "failed", "All 8 fits failed."),
    "not begun": ({"replicates": 2}, "missing", "all 12 fits still to run"),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("design", "status", "expected"), SPARSE.values(), ids=SPARSE)
def test_a_study_with_little_to_show(
    tmp_path, save, invent, spoiled, unrendered, design, status, expected
):
    errors = invent(**design)
    write(save(tmp_path, spoiled(errors, errors.index, status) if status else errors))

    page = (tmp_path / "report.html").read_text("utf-8")

    assert expected in page
    assert bool(list(tmp_path.glob("figures/errors_*"))) == (status is None)
    assert "200" in terminal_table(tmp_path)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(4))
def test_any_state_of_a_run_has_a_report(tmp_path, save, invent, spoiled, request, seed):
    if seed != 1:
        request.getfixturevalue("unrendered")
    rng = np.random.default_rng(seed)
    errors = invent(
        dimensions=(2, 4),
        replicates=1 + seed % 3,
        networks={"SD": 1, "FD": 3},
        averaged=["SD"],
        seed=seed,
    )
    errors["test_error"] *= rng.choice([0, 1e-9, 1, 1, 1, 1, 1, 1e30], len(errors))
    errors = spoiled(errors, rng.random(len(errors)) < 0.2)
    errors = spoiled(errors, rng.random(len(errors)) < 0.25 * seed, "missing")
    write(save(tmp_path, errors), figure_limit=1)

    page = (tmp_path / "report.html").read_text("utf-8")

    words = re.sub("<[^>]*>", " ", page[page.index("<body>") : page.index("<script>")])
    assert not re.search(r"\b(nan|inf|None)\b", words)
    assert f"{(errors['status'] == 'ok').sum()} ok" in words


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("errors.csv", lambda x: x.replace("selected", "chosen"), "lacks the columns selected"),
        ("errors.csv", lambda x: x.splitlines()[0], "has no rows"),
        ("errors.csv", lambda x: x.replace(",200,", ",two hundred,"), "column sample_size"),
        ("errors.csv", lambda x: x.replace("KDE", "kde"), "and summary.csv differ"),
        ("errors.csv", lambda x: x.replace("KDE", ""), "empty cell in the column method"),
        ("summary.csv", lambda x: "", "cannot be read"),
        ("study.json", lambda x: x[:20], "not valid JSON"),
    ],
)
def test_a_damaged_table_is_named(tmp_path, save, invent, name, change, message):
    path = save(tmp_path, invent()) / name
    path.write_text(change(path.read_text()))

    with pytest.raises(ValueError, match=f"{name}.*{message}"):
        write(tmp_path)


def test_a_folder_without_tables_is_refused(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"no errors\.csv"):
        write(tmp_path)
    assert not list(tmp_path.iterdir())
