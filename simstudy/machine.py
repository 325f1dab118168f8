"""The processors and memory that this job was given, which may be less than the machine has."""

import os
import platform
import resource
import subprocess
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

LEAST_WORKER = 150 * 2**20
"""The bytes of a worker with the libraries and nothing else."""

_MEMBERSHIP = Path("/proc/self/cgroup")
_HIERARCHY = Path("/sys/fs/cgroup")
_CPUINFO = Path("/proc/cpuinfo")
_MODEL_FIELDS = ("cpu family", "model", "CPU implementer", "CPU part")  # x86, then Arm


def cpus() -> int:
    """Those that affinity and the control group's quota allow."""
    from joblib import cpu_count

    return int(cpu_count())


def memory() -> int:
    """Bytes for all workers together."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for group in _groups():
        limits += _numbers(group / "memory.max") + _numbers(group / "memory.limit_in_bytes")
    return min(limits)


def worker_bytes(has_test_points: bool) -> int:
    """What a worker holds beside its fit. One with test points has compiled code and those too."""
    return 500 * 2**20 if has_test_points else LEAST_WORKER


def process_memory() -> int:
    """Bytes for any one worker, which `ulimit -v` may lower."""
    cap = resource.getrlimit(resource.RLIMIT_AS)[0]
    return memory() if cap == resource.RLIM_INFINITY else min(memory(), cap)


def _groups() -> Iterator[Path]:
    """This process's control groups, of either version, and those above: each may set a limit."""
    for line in _text(_MEMBERSHIP).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            group = Path(path.lstrip("/"))
            yield from (_HIERARCHY / controllers / part for part in (group, *group.parents))


def _numbers(path: Path) -> list[int]:
    """The limits in a control file. "max" and -1 mean that there is none."""
    return [int(word) for word in _text(path).split() if word.isdigit()]


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""


@cache
def processor() -> str:
    """Its name and model numbers: a virtual machine may give several generations one name."""
    if sys.platform == "darwin":  # where `platform` calls all of Apple's chips "arm"
        command = ["/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string"]
        return subprocess.check_output(command, text=True).strip()
    lines = (line.partition(":") for line in _text(_CPUINFO).split("\n\n")[0].splitlines())
    fields = {key.strip(): value.strip() for key, _, value in lines}
    name = fields.get("model name") or platform.processor() or platform.machine()
    numbers = "/".join(fields[key] for key in _MODEL_FIELDS if key in fields)
    return f"{name} ({numbers})" if numbers else name
