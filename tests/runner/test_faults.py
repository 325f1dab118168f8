"""Signals, full disks, damaged files and other people's folders."""

import errno
import json
import os
import random
import resource
import shutil
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest

import simstudy
from simstudy import files
from simstudy.storage.records import Record, count_of, decode_state, encode_state
from simstudy.storage.store import Store

TEAM = {"name": "toys.py:Team", "networks": 50}


def start(lab, *arguments, pause=0.0, **options):
    environment = os.environ | {"TOY_PAUSE": str(pause)}
    command = ["run", "study.yaml", "--output", "out", "--no-report", *arguments]
    return lab.start(*command, env=environment, **options)


def done():
    """The networks whose scores are on disk."""
    packs = Store(Path("out/store/packs"))
    blocks = (
        record.values
        for keys in packs._by_owner.values()
        for found in keys.values()
        for record in found
    )
    return sum(count_of(values) for values in blocks if "names" in values)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_killed_run_keeps_its_work_and_the_rerun_does_the_rest(lab, unchecked, number):
    lab.run(output="whole", methods=TEAM)
    process = start(lab, "--jobs", 1, pause=0.15)
    lab.wait_for(lambda: done() >= 7)
    workers = psutil.Process(process.pid).children()
    process.send_signal(number)
    assert process.wait() == (128 + number if number == signal.SIGTERM else -number)
    lab.wait_for(lambda: all(lab.gone(worker.pid) for worker in workers))
    kept = done()
    assert 7 <= kept < 50
    assert f"{kept} of 50 fits done, 0 failed, {50 - kept} missing" in lab.cli("status", "out")
    lab.forget()
    lab.run()
    assert len(lab.log("train")) <= 50 - kept
    assert lab.bytes() == lab.bytes("whole")


def test_signals_at_random_moments_lose_nothing(lab):
    lab.run(output="whole", methods=[TEAM | {"average": True}, "toys.py:Level"], replicates=16)
    chance, kept = random.Random(0), 0
    for turn in range(9):
        lab.forget()
        process = start(lab, "--jobs", 1, pause=0.01)
        # The first strikes while the folder is being made, the others among the fits.
        lab.wait_for(lab.log if turn else Path("out").exists)
        time.sleep(chance.uniform(0, 0.7 if turn else 0.01))
        process.send_signal([signal.SIGKILL, signal.SIGINT, signal.SIGTERM][turn % 3])
        assert "Traceback" not in process.communicate()[1]
        assert done() >= kept
        kept = done()
    assert kept > 0
    assert "damaged" not in lab.run()
    assert lab.bytes() == lab.bytes("whole")


def test_ctrl_c_ends_a_fit_that_would_never_end_and_leaves_no_process(lab):
    lab.config(methods={"name": "toys.py:Level", "fault": "hang"})
    process = start(lab, start_new_session=True)
    worker = int(lab.wait_for(lambda: lab.log("hanging"))[0].split()[1])
    os.killpg(process.pid, signal.SIGINT)
    assert process.wait(30) == 130
    assert lab.gone(worker)
    assert "Interrupted" in process.stderr.read()


def test_a_killed_driver_leaves_no_worker_even_in_a_fit_that_never_yields(lab):
    lab.config(methods={"name": "toys.py:Level", "fault": "hang"})
    process = start(lab)
    worker = int(lab.wait_for(lambda: lab.log("hanging"))[0].split()[1])
    process.kill()
    lab.wait_for(lambda: lab.gone(worker), 30)


def test_a_worker_killed_from_outside_spoils_no_row(lab):
    lab.run(output="whole", methods=TEAM)
    lab.forget()
    process = start(lab, "--jobs", 1, pause=0.03)
    lab.wait_for(lambda: len(lab.log()) > 5)
    psutil.Process(process.pid).children()[0].kill()
    assert process.wait() == 0
    assert lab.bytes() == lab.bytes("whole")


def test_a_full_disk_stops_the_run_and_damages_nothing(lab, monkeypatch):
    lab.run(output="whole", methods=TEAM)
    lab.run(methods=TEAM | {"networks": 10})
    sync = os.fsync

    def full_after_some_work(descriptor):
        if lab.log():
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        sync(descriptor)

    lab.forget()
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full_after_some_work)
        assert "Error: No space left on device" in lab.run(methods=TEAM, status=1)
    assert not list(Path("out").rglob("*.part"))
    assert "10 stored" in lab.run()
    assert lab.bytes() == lab.bytes("whole")


def test_a_write_that_the_system_cuts_short_leaves_the_old_table_whole(lab):
    lab.run(output="whole", methods=TEAM, replicates=8)
    lab.run("--shard", "1/8")
    lab.cli("merge", "out", "out", "--no-report", status=1)
    before = lab.bytes()
    shutil.copytree("whole/store/packs", "out/store/packs", dirs_exist_ok=True)
    limit = (len(before) + len(lab.bytes("whole"))) // 2
    process = start(lab, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit,) * 2))
    assert "Error: File too large" in process.communicate()[1]
    assert lab.bytes() == before
    assert "0 to run" in lab.run()
    assert lab.bytes() == lab.bytes("whole")


DAMAGE = {
    "emptied": lambda content: b"",
    "truncated": lambda content: content[: len(content) // 2],
    "one bit": lambda content: content[:-1] + bytes([content[-1] ^ 1]),
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_pack_is_named_and_computed_again(lab, damage):
    lab.run(methods=TEAM)
    before = lab.bytes()
    pack = max(Path("out/store/packs").iterdir(), key=lambda path: path.stat().st_size)
    pack.write_bytes(damage(pack.read_bytes()))
    assert f"{pack} is damaged" in lab.cli("status", "out")
    assert f"{pack} is damaged" in lab.run()
    assert lab.bytes() == before
    assert "damaged" not in lab.run()


@pytest.mark.parametrize("name", ["store/plan.json", "store/format.json", "study.json"])
def test_damaged_bookkeeping_is_written_again(lab, name):
    lab.run()
    before = lab.snapshot("out")
    Path("out", name).write_text('{"for')
    assert "1 of 1 fit done" in lab.cli("status", "out")
    assert "0 to run" in lab.run()
    assert lab.snapshot("out") == before


def test_a_second_run_may_join_the_same_study_but_not_bring_another(lab):
    lab.run(output="whole", methods=TEAM)
    lab.forget()
    first = start(lab, "--jobs", 1, pause=0.05)
    lab.wait_for(lab.log)
    first.send_signal(signal.SIGSTOP)
    described = Path("out/study.json").read_bytes()
    assert "in use by a run of another config" in lab.run("--set", "seed=1", status=2)
    assert Path("out/study.json").read_bytes() == described
    second = start(lab, "--jobs", 1, pause=0.02)
    first.send_signal(signal.SIGCONT)
    assert (first.wait(), second.wait()) == (0, 0)
    assert lab.bytes() == lab.bytes("whole")


def test_shards_that_start_together_share_a_new_folder(lab):
    lab.run(output="whole", methods=TEAM)
    shards = [start(lab, "--jobs", 1, "--shard", f"{number}/3") for number in (1, 2, 3)]
    assert [shard.wait() for shard in shards] == [0, 0, 0]
    assert "0 to run" in lab.run()
    assert lab.bytes() == lab.bytes("whole")


@pytest.mark.parametrize("name", ["thesis.tex", "errors.csv", "study.json", "store/goods.txt"])
def test_a_folder_with_other_files_is_refused_untouched(lab, name):
    Path("out", name).parent.mkdir(parents=True)
    Path("out", name).write_text("{}")
    assert "holds other files" in lab.run(status=2)
    assert lab.snapshot("out") == {Path("out", name): b"{}"}


def test_a_folder_that_cannot_be_written_is_refused(lab, monkeypatch):
    assert "is a file" in lab.run(output="toys.py/out", status=2)
    Path("locked").mkdir(0o500)
    if os.access("locked", os.W_OK):  # root may write anywhere
        monkeypatch.setattr(os, "access", lambda path, mode: not mode & os.W_OK)
    assert "cannot be written" in lab.run(output="locked/out", status=2)
    assert lab.log() == []


def test_a_newer_format_is_refused_untouched(lab):
    lab.run()
    path = Path("out/study.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 4}))
    before = lab.snapshot("out")
    assert "upgrade simstudy" in lab.run(status=2)
    for command in (["status"], ["report"], ["export"], ["merge", "new"]):
        assert "upgrade simstudy" in lab.cli(*command, "out", status=2)
    with pytest.raises(ValueError, match="format 4"):
        simstudy.load("out")
    assert lab.snapshot("out") == before


@pytest.mark.parametrize("loss", ["store", "store/packs"])
def test_tables_that_the_store_cannot_rebuild_are_moved_aside(lab, loss):
    lab.run(replicates=3)
    before = lab.bytes()
    shutil.rmtree(Path("out", loss))
    assert "out/previous/1" in lab.run(replicates=1)
    assert (lab.bytes("out/previous/1"), len(lab.table())) == (before, 1)


def test_a_state_comes_back_bit_for_bit_and_holds_no_object(tmp_path):
    state = {
        "matrix": np.random.default_rng(0).random((3, 4)).astype(np.float32).T,
        "empty": np.empty((0, 2), np.uint16),
        "text": np.array("two\nlines"),
        "flag": np.array(True),
    }
    Store(tmp_path).add([Record("a", {}, b"first"), Record("b", {}, encode_state(state))])
    restored = decode_state(Store(tmp_path).records("b")[0].read())
    for name, array in state.items():
        np.testing.assert_array_equal(restored[name], array, strict=True)
    with pytest.raises(TypeError, match="not an array of numbers"):
        encode_state({"model": np.array([object()])})


POOLED = """
import multiprocessing, os, signal, time
from concurrent.futures import ProcessPoolExecutor
from toys import Level, log

def idle():
    log("child", os.getpid())
    time.sleep(600)

class Pooled(Level):
    def fit(self, x, rng):
        before = os.path.getsize("log")
        ProcessPoolExecutor(1, multiprocessing.get_context("fork")).submit(idle)
        while os.path.getsize("log") == before:
            time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGKILL)
"""


def test_a_worker_that_dies_beside_its_own_processes_fails_its_row_and_leaves_none(lab):
    Path("pooled.py").write_text(POOLED)
    Path("log").touch()
    lab.run(methods="pooled.py:Pooled", status=1)
    assert "killed by signal 9" in lab.table().message[0]
    children = [int(line.split()[1]) for line in lab.log("child")]
    assert children
    lab.wait_for(lambda: all(map(lab.gone, children)), 30)


LEAKY = """
import resource, psutil
from toys import Level
kept = []

class Leaky(Level):
    def fit(self, x, rng):
        if not kept:
            room = psutil.Process().memory_info().vms + 500 * 2**20
            resource.setrlimit(resource.RLIMIT_AS, (room, room))
        kept.append(bytearray(40 * 2**20))
        return super().fit(x, rng)
"""


def test_a_plug_in_that_leaks_memory_gets_a_fresh_worker(lab):
    Path("leaky.py").write_text(LEAKY)
    lab.run(methods="leaky.py:Leaky", replicates=25)
    assert list(lab.table().status) == ["ok"] * 25


def test_only_the_fit_is_timed_and_not_the_truth(lab, unchecked):
    Path("slow.py").write_text(
        "import time, toys\n"
        "class Slow(toys.Flat):\n"
        "    def sample(self, n, rng):\n"
        "        time.sleep(1.5 * (n == 50))\n"
        "        return super().sample(n, rng)\n"
    )
    lab.run(densities="slow.py:Slow", timeout=1)
    assert list(lab.table().status) == ["ok"]


def test_a_worker_does_not_inherit_the_setting_that_slows_large_arrays(lab, monkeypatch):
    Path("own.py").write_text(
        "import os, toys\n"
        "class Own(toys.Level):\n"
        "    def fit(self, x, rng):\n"
        "        assert 'MALLOC_TRIM_THRESHOLD_' not in os.environ\n"
        "        return super().fit(x, rng)\n"
    )
    monkeypatch.setenv("MALLOC_TRIM_THRESHOLD_", "65536")
    lab.run(methods="own.py:Own")
    assert list(lab.table().status) == ["ok"]


def test_fits_that_fail_alike_are_shown_once_with_their_count(lab):
    printed = lab.run(methods={"name": "toys.py:Level", "fault": "raise"}, replicates=40, status=1)
    assert printed.count("Failed: ") == 1
    assert "Level failed 40 times with: ValueError: no good" in printed


def test_a_method_whose_first_fits_all_fail_alike_stops_early_however_it_is_run(lab):
    broken = {"name": "toys.py:Level", "fault": "raise"}
    methods = [broken, broken | {"label": "Seldom", "below": 0.9}]
    keys = {"methods": methods, "sample_sizes": [10, 20, 30], "replicates": 200}
    assert "stopped early, since its first 51 fits all failed" in lab.run(**keys, status=1)
    errors = lab.table()
    not_run = errors[errors.message.str.startswith("not run", na=False)]
    assert (set(not_run.method), len(not_run), not_run.replicate.min()) == ({"Level"}, 549, 17)
    assert len(lab.log("fit")) < 600 + 60
    assert (errors.query("method == 'Seldom'").status == "ok").sum() > 40
    lab.run(output="again", jobs=2, status=1)
    assert lab.bytes() == lab.bytes("again")


def test_warnings_are_a_column_that_status_counts(lab):
    keys = {"densities": None, "dimensions": None, "test_size": None, "sample_sizes": 1}
    lab.run(scenarios="draws.py:Shifted", methods="draws.py:shaky", replicates=50, **keys, status=1)
    rows = lab.table().query("status == 'ok'")
    assert list(rows.warnings.notna()) == list(rows.estimate > 1)
    line = f"shaky, {rows.warnings.count()} fits warned: UserWarning: did not converge"
    assert line in lab.cli("status", "out")
    shutil.rmtree("out/store")
    assert line in lab.cli("status", "out")


@pytest.mark.parametrize("change", [{}, {"seed": 1}])
def test_an_edited_table_is_moved_aside_and_never_overwritten(lab, change):
    lab.run()
    Path("out/summary.csv").write_text("my notes")
    assert "out/previous/1" in lab.run(**change)
    assert Path("out/previous/1/summary.csv").read_text() == "my notes"
    assert len(lab.table(name="summary")) == 1


def test_exports_of_other_settings_do_not_stay_beside_the_new_tables(lab):
    lab.run()
    (path,) = lab.cli("export", "out", "--samples", "--trust-code").split()
    sample = Path(path).read_bytes()
    lab.run()
    assert Path(path).exists()
    lab.run(seed=1)
    assert not Path("out/export").exists()
    assert Path("out/previous/1/export", Path(path).name).read_bytes() == sample


def test_shards_without_locks_move_the_old_tables_to_one_place(tmp_path):
    names = [f"{number}.csv" for number in range(30)]
    for name in names:
        (tmp_path / name).write_text(name)
    together = threading.Barrier(8)

    def move(_):
        together.wait()
        return files.set_aside(tmp_path, names)

    with ThreadPoolExecutor(8) as threads:
        assert set(threads.map(move, range(8))) - {None} == {tmp_path / "previous/1"}
    assert [path.name for path in (tmp_path / "previous").iterdir()] == ["1"]
    assert {path.name for path in (tmp_path / "previous/1").glob("*.csv")} == set(names)
