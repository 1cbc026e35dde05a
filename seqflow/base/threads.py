"""How many threads the libraries start, and how long those spin while they wait. They read it as they are imported."""

import math
import os
from contextlib import suppress
from pathlib import Path

CGROUP = Path("/sys/fs/cgroup")


def usable_cores() -> int:
    """A container sees all the host's cores, and is stopped whenever it has used its quota of them."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # cgroups 2, and 1
        with suppress(OSError, ValueError):
            quota, period = map(int, " ".join((CGROUP / name).read_text(encoding="ascii") for name in files).split())
            cores = min(cores, math.ceil(quota / period)) if quota > 0 else cores
    return cores


def share_the_machine() -> None:
    """A thread that spins for a partner which has been set aside only keeps it waiting. What the user has set wins."""
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "2000")
        os.environ.setdefault("KMP_BLOCKTIME", "0")
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "18")  # 2 to this power, in cycles
    if (cores := usable_cores()) < (os.cpu_count() or 1):
        os.environ.setdefault("OMP_NUM_THREADS", str(cores))
