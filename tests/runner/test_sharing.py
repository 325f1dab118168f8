"""A folder shares nothing by itself, and an archive lists what it holds and runs elsewhere."""

import os
import re
import shutil
import subprocess
import sys
import zlib
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest

SECRETS = {
    "project/credentials.json": '{"token": "hunter2-secret"}',
    "restricted/patients.csv": "1234.5678\n",
    "project/helper.py": "PRIVATE_HELPER = 1",
    "project/script_only.py": "ONLY_UNDER_MAIN = 1",
    "far/far_away/__init__.py": "FAR_AWAY_LEVEL = 2",
    "project/declared/part.bin": "declared-content",
}
MINE = """
import json, pathlib, far_away, helper
HERE = pathlib.Path(__file__).parent
json.loads((HERE / "credentials.json").read_text())
def mine(x):
    ages = float(open("restricted/patients.csv").read())
    return x.mean() + ages / 1000 + helper.PRIVATE_HELPER + far_away.FAR_AWAY_LEVEL
if __name__ == "__main__":
    import script_only
"""


@pytest.fixture
def study(lab, monkeypatch):
    lab.write(SECRETS | {"project/mine.py": MINE})
    for name in ("draws.py", "toys.py"):
        shutil.move(name, "project")
    monkeypatch.syspath_prepend(lab.path / "far")
    monkeypatch.setenv("API_KEY", "key-in-a-variable")
    keys = {"methods": "mine.py:mine", "inputs": ["declared", "$API_KEY"], "replicates": 3}
    lab.scenario(file="project/study.yaml", **keys)
    lab.cli("run", "project/study.yaml", "-o", "out", "--no-report", "-j", 1)


def everything_in(folder):
    """The bytes of all files, with the packs' indexes unpacked."""
    contents = [path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()]
    indexes = (
        zlib.decompressobj().decompress(x[24:]) for x in contents if x.startswith(b"simstudy p")
    )
    return b"".join([*contents, *indexes])


def test_no_data_and_no_further_module_is_anywhere_in_the_folder(lab, study):
    found = everything_in("out")
    assert b"patients.csv" in found
    for secret in [*SECRETS.values(), "key-in-a-variable", "1234.5678"]:
        assert secret.encode() not in found
    assert np.float64(1234.5678).tobytes() not in found
    assert sorted(path.name for path in Path("out/source").iterdir()) == [
        *("draws.py", "mine.py", "study.yaml")
    ]


def test_replay_and_verify_use_the_files_where_they_lie_or_name_the_one_that_changed(
    lab, study, monkeypatch
):
    shutil.rmtree("out/store")
    monkeypatch.chdir("far")
    replay = "replay", "../out", "--replicate", 1, "--trust-code"
    lab.edit("../project/mine.py", "ages / 1000", "ages")
    assert "errors.csv has" not in lab.cli(*replay)
    lab.cli("verify", "../out", "--trust-code")
    assert "(errors.csv has" in lab.cli(*replay, "--current")
    lab.write({"../restricted/patients.csv": 1})
    for command in (replay, ("verify", "../out", "--trust-code"), ("archive", "../out", "-oa.zip")):
        assert "../restricted/patients.csv changed" in lab.cli(*command, status=1)


def test_an_archive_takes_data_only_when_asked_and_lists_what_it_takes(lab, study):
    printed = lab.cli("archive", "out", "--output", "study.zip")
    with ZipFile("study.zip") as archive:
        archive.extractall("unpacked")
        assert all(name in printed for name in archive.namelist() if not name.endswith("/"))
    found = everything_in("unpacked")
    assert [secret.encode() in found for secret in SECRETS.values()] == [0, 0, 1, 0, 1, 0]
    assert "Left out: ../restricted/patients.csv" in printed
    assert Path("unpacked/results/report.html").exists()
    assert f"numpy=={np.__version__}\n" in Path("unpacked/requirements.txt").read_text()
    assert "$API_KEY" in Path("unpacked/README.md").read_text()
    assert "exists already" in lab.cli("archive", "out", "--output", "study.zip", status=2)


def test_an_archive_with_data_runs_again_elsewhere_as_its_readme_says(lab, study):
    Path("out/report.html").touch()
    lab.cli("archive", "out", "--output", "study.zip", "--with-data")
    shutil.unpack_archive("study.zip", "else where")
    for name in ("project", "restricted", "far"):
        shutil.rmtree(name)
    readme = Path("else where/README.md").read_text()
    *_, install, rest = re.search(
        r"```sh\n(.*?)(pip install \S+)[^\n]*\n(.*?)```", readme, re.S
    ).groups()
    verify = re.search(r"`(simstudy verify.*?)`", readme)[1]
    # The libraries are this environment's, and only simstudy is installed from the archive.
    script = f"""set -e
        {sys.executable} -m {install} --quiet --no-deps --no-index --no-compile --target site
        site=$PWD/site
        simstudy() {{ PYTHONPATH=$site:$PYTHONPATH {sys.executable} "$site/bin/simstudy" "$@"; }}
        {rest.rstrip()} --no-report --jobs 1
        {verify}"""
    environment = os.environ | {"PYTHONPATH": ""}
    subprocess.run(["bash", "-c", script], cwd="else where", env=environment, check=True)
    assert lab.bytes("else where/again") == lab.bytes()
