"""The manual's examples work as they are printed, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest
import yaml

from simstudy import kinds
from simstudy.cli import main
from simstudy.config.resolve import load_study
from simstudy.plan.planner import make_plan

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]}


def blocks(page, language):
    """Those of one language, but for any under a comment that says what it needs."""
    text = PAGES[page].read_text("utf-8")
    return re.findall(rf"(?<!-->\n)```{language}\n(.*?)```", text, re.S)


def pages_with(language):
    return pytest.mark.parametrize(
        "page", [page for page in sorted(PAGES) if blocks(page, language)]
    )


@pages_with("python")
def test_the_python_of_a_page_runs_from_top_to_bottom(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for block in blocks(page, "python"):
        exec(compile(block, page, "exec"), namespace)
    assert len(namespace) > 2  # beside __name__ and __builtins__


@pages_with("yaml")
def test_the_configs_of_a_page_are_valid(page, tmp_path, monkeypatch):
    """A page's Python is its mine.py. What a part of a config leaves out is filled in."""
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    definitions = [b for b in blocks(page, "python") if "simstudy.run(" not in b]
    if page == "plugins.md":
        definitions += blocks("losses.md", "python")
    for path in (Path("mine.py"), Path("../mine.py")):
        path.write_text("\n".join(definitions))
    for block in blocks(page, "yaml"):
        config = yaml.safe_load(block)
        if isinstance(config, list):
            if "run" in config[0] or page == "densities.md":  # each has a test of its own
                continue
            config = {"methods": config}
        if not {"kind", *(kind.key for kind in kinds.all_kinds())} & config.keys():
            is_regression = "GridSearchCV" in block
            config |= {"regressions": "friedman1"} if is_regression else {"densities": "NBs"}
            config |= {"dimensions": 5}
        filled = {"dimensions": 2, "sample_sizes": 200, "methods": "sklearn.svm:SVC"} | config
        assert make_plan(load_study(config if "sample_sizes" in config else filled)).fits


@pages_with("sh")
def test_the_commands_of_a_page_parse_and_name_files_that_exist(page):
    text = "\n".join(blocks(page, "sh")).replace("\\\n", " ")
    for line in re.findall(r"^(?:.*&& )?simstudy (.*?)(?: [>|].*)?$", text, re.M):
        name, *arguments = shlex.split(line, comments=True)
        main.commands[name].make_context(name, arguments)
    for path in re.findall(r"\b(?:configs/[\w.-]+|results/paper)", text):
        assert (ROOT / path).exists()
    for target in re.findall(r"^make (\w+)", text, re.M):
        assert re.search(rf"^[\w -]*\b{target}\b[\w -]*:", (ROOT / "Makefile").read_text(), re.M)


@pytest.mark.parametrize("page", sorted(PAGES))
def test_the_links_of_a_page_lead_to_a_file_and_a_heading(page):
    for file, anchor in re.findall(
        r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page].read_text("utf-8")
    ):
        path = PAGES[page].parent / file if file else PAGES[page]
        assert path.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
            slugs = [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
            assert anchor in slugs, f"{file}#{anchor}"
