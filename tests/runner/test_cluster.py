"""The same work on a real dask cluster, on loopback, and within a job's machine."""

import os
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from simstudy import machine

LOOPBACK = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
STUDY = {
    "methods": ["toys.py:Level", {"name": "toys.py:Team", "networks": 20, "average": True}],
    "replicates": 4,
}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A scheduler and two workers, in a folder from which no plug-in can be imported."""
    distributed = pytest.importorskip("distributed")
    home = tmp_path_factory.mktemp("dask")
    file, log = home / "scheduler.json", home / "log"
    environment = os.environ | {"TOY_LOG": str(log), "TOY_PAUSE": "0.02"}

    def dask(*arguments):
        command = [sys.executable, "-m", "dask", *arguments, "--scheduler-file", file, *LOOPBACK]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        return subprocess.Popen(command, cwd=home, env=environment, start_new_session=True, **quiet)

    processes = [dask("scheduler", "--port", "0")]
    processes += [dask("worker", "--nthreads", "1", "--local-directory", home) for _ in range(2)]
    try:
        with distributed.Client(scheduler_file=str(file), timeout=120) as client:
            client.wait_for_workers(2, timeout=120)
            address = client.scheduler.address
            yield SimpleNamespace(address=address, file=file, log=log, client=client)
    finally:
        for process in processes:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


@pytest.fixture
def remote(lab, cluster):
    cluster.client.wait_for_workers(2, timeout=120)
    cluster.log.write_text("")
    lab.remote_log = lambda: cluster.log.read_text().splitlines()
    lab.start_remote = lambda: lab.start(
        "run", "study.yaml", "-o", "out", "--no-report", "--scheduler", cluster.address
    )
    return cluster


def test_dask_gives_the_bytes_of_one_job_with_no_shared_files(lab, remote):
    lab.run(output="local", **STUDY)
    process = lab.start_remote()
    lab.wait_for(Path("out/study.json").exists)
    Path("toys.py").unlink()
    listening = psutil.Process(process.pid).net_connections()
    assert not [c for c in listening if c.status == psutil.CONN_LISTEN]
    assert process.wait() == 0
    assert sorted(lab.remote_log()) == sorted(lab.log())
    assert lab.bytes() == lab.bytes("local")


def test_a_dask_worker_killed_mid_run_changes_nothing(lab, remote):
    lab.run(output="local", **STUDY)
    victim = min(remote.client.run(os.getpid).values())
    process = lab.start_remote()
    lab.wait_for(lambda: len(lab.remote_log()) > 10)
    os.kill(victim, signal.SIGKILL)
    assert process.wait() == 0
    assert lab.bytes() == lab.bytes("local")


def test_a_crash_or_a_hang_fails_alone_and_takes_no_dask_worker(lab, remote):
    methods = [{"name": "toys.py:Team", "fault": "segfault", "networks": 5}]
    methods += [{"name": "toys.py:Level", "fault": "hang", "timeout": 1}]
    lab.run(output="local", methods=methods, status=1)
    workers = remote.client.run(os.getpid)
    lab.run("--scheduler", remote.file, jobs=None, status=1)
    assert lab.bytes() == lab.bytes("local")
    assert set(lab.table().query("method == 'Team'").status) == {"ok", "failed"}
    assert remote.client.run(os.getpid) == workers


def test_ctrl_c_stops_the_fits_on_the_cluster(lab, remote):
    lab.config(methods={"name": "toys.py:Level", "fault": "hang"})
    process = lab.start_remote()
    hanging = lab.wait_for(lambda: [line for line in lab.remote_log() if "hanging" in line])
    process.send_signal(signal.SIGINT)
    assert process.wait(30) == 130
    lab.wait_for(lambda: lab.gone(int(hanging[0].split()[1])), 30)


def test_a_fit_that_kills_the_dask_worker_itself_fails_alone(lab, remote):
    methods = [{"name": "toys.py:Level", "fault": "parricide"}, "toys.py:Team"]
    lab.run("--scheduler", remote.address, jobs=None, methods=methods, status=1)
    errors = lab.table()
    assert list(errors.status) == ["failed", "ok", "ok", "ok", "ok"]
    assert "killed every dask worker" in errors.message[0]


def test_a_precision_gives_the_same_rows_on_dask(lab, remote):
    lab.run(output="local", replicates={"precision": 0.2, "least": 4})
    lab.run("--scheduler", remote.address, jobs=None)
    assert (lab.bytes(), len(lab.table()) > 4) == (lab.bytes("local"), True)


def test_a_fit_that_outlasts_every_dask_worker_fails_and_says_why(lab, remote, monkeypatch):
    monkeypatch.setattr("simstudy.execute.cluster.MOST_STARTS", 1)

    ended = threading.Event()

    def retire(dask_worker):  # as --lifetime does
        if dask_worker.state.executing:
            dask_worker.loop.add_callback(dask_worker.close, nanny=False, executor_wait=False)

    def keep_retiring():
        seen = 0
        while not ended.wait(0.5):
            if seen < (seen := sum("hanging" in line for line in lab.remote_log())):
                remote.client.run(retire, on_error="ignore")

    lab.config(methods={"name": "toys.py:Level", "fault": "hang"})
    threading.Thread(target=keep_retiring, daemon=True).start()
    try:
        lab.run("--scheduler", remote.address, jobs=None, status=1)
    finally:
        ended.set()
    assert "give them a longer lifetime" in lab.table().message[0]


def test_an_unreachable_scheduler_is_bad_input(lab, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr("simstudy.execute.cluster.CONNECT_SECONDS", 0.2)
    with socket.socket() as taken:  # bound and not listening: ours, and refuses connections
        taken.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{taken.getsockname()[1]}"
        assert "no dask scheduler answers" in lab.run("--scheduler", address, jobs=None, status=2)
    assert "needs an address" in lab.run("--scheduler", "", jobs=None, status=2)
    assert "no scheduler file" in lab.run("--scheduler", "absent.json", jobs=None, status=2)
    Path("empty.json").touch()
    assert "names no scheduler" in lab.run("--scheduler", "empty.json", jobs=None, status=2)
    assert not Path("out").exists()


GROUPS = {
    "version 2, set on a parent": (
        "0::/job/step",
        {"job/memory.max": "1073741824", "job/step/memory.max": "max"},
    ),
    "version 1": (
        "4:cpu,cpuacct:/job\n3:memory:/job",
        {"memory/job/memory.limit_in_bytes": "1073741824"},
    ),
}


@pytest.mark.parametrize(("membership", "files"), GROUPS.values(), ids=GROUPS)
def test_a_run_keeps_within_its_control_group(lab, monkeypatch, membership, files):
    for name, text in {"membership": membership, **files}.items():
        Path("groups", name).parent.mkdir(parents=True, exist_ok=True)
        Path("groups", name).write_text(text + "\n")
    monkeypatch.setattr(machine, "_MEMBERSHIP", Path("groups/membership"))
    monkeypatch.setattr(machine, "_HIERARCHY", Path("groups"))
    assert machine.memory() == 2**30
    assert "memory allows 2 jobs, not 3" in lab.run("--dry-run", jobs=3, replicates=9)
    assert "this job has 1.0 GiB" in lab.run(sample_sizes=10**8, status=2)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("cpu family\t: 25\nmodel\t\t: 17\nmodel name\t: AMD EPYC\n", "AMD EPYC (25/17)"),
        ("cpu family\t: 26\nmodel\t\t: 2\nmodel name\t: AMD EPYC\n", "AMD EPYC (26/2)"),
        ("CPU implementer\t: 0x41\nCPU part\t: 0xd0c\n", "arm (0x41/0xd0c)"),
        ("", "arm"),
    ],
)
def test_processors_of_one_name_are_told_apart(tmp_path, monkeypatch, text, expected):
    (tmp_path / "cpuinfo").write_text(f"processor\t: 0\n{text}\nprocessor\t: 1\n{text}")
    monkeypatch.setattr(machine, "_CPUINFO", tmp_path / "cpuinfo")
    monkeypatch.setattr(machine.platform, "processor", lambda: "arm")
    assert machine.processor.__wrapped__() == expected


def test_apple_s_chips_are_told_apart(monkeypatch):
    monkeypatch.setattr(machine.sys, "platform", "darwin")
    for chip in ("Apple M1", "Apple M4"):
        answers = {"machdep.cpu.brand_string": f"{chip}\n"}
        monkeypatch.setattr(
            subprocess, "check_output", lambda c, text, answers=answers: answers[c[-1]]
        )
        assert machine.processor.__wrapped__() == chip
