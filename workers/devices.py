"""A worker's slots, and their shares of its cores."""

import math
import os
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from store.fleet import Slot
from store.settings import Settings
from store.states import CPU, CUDA, HOST, LIGHT

CGROUP = Path("/sys/fs/cgroup")
CPUS = Path("/sys/devices/system/cpu")


def find_slots(settings: Settings, gpus: Mapping[str, str]) -> list[Slot]:
    """A slot and a host slot for each GPU, or else one CPU slot, and the light ones for dataset checks."""
    cpus = settings.cpu_slots if settings.cpu_slots is not None else 0 if gpus else 1
    threads = threads_of_a_slot(settings, len(gpus) + cpus)
    share = f"{threads} thread{'s' * (threads > 1)}"
    return [
        *(Slot(name, description) for name, description in gpus.items()),
        *(Slot(f"{CPU}:{index}", share) for index in range(cpus)),
        *(Slot(f"{HOST}:{index}", f"jobs that use no GPU, up to {share}") for index in range(len(gpus))),
        *(Slot(f"{LIGHT}:{index}", "dataset checks") for index in range(settings.light_slots)),
    ]


def threads_of_a_job(share: int, kind: str, slots: Sequence[Slot], busy: Collection[str]) -> int:
    """The threads for each slot of a job that starts while the slots `busy` are taken. `share` is a slot's usual.

    A host slot has no cores of its own. It takes the share of an idle GPU, or else half of a busy one's, which leaves
    the rest to that GPU's loader processes.
    """
    idle = Counter(slot.kind for slot in slots if slot.name not in busy)
    borrowed = sum(slot.kind == HOST and slot.name in busy for slot in slots)
    return max(1, share // 2) if kind == HOST and idle[CUDA] <= borrowed else share


def threads_of_a_slot(settings: Settings, slots: int) -> int:
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return settings.threads or (asked.isdecimal() and int(asked)) or max(1, cores() // max(1, slots))


def cores() -> int:
    """The cores that this process may use, within its container's quota."""
    allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))
    count = len(allowed)
    with suppress(OSError):
        # Two threads on one core gain little, so they are worth it only when there is no other core.
        physical = {(CPUS / f"cpu{cpu}/topology/thread_siblings_list").read_text() for cpu in allowed}
        count = max(len(physical), min(count, 2))
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):
            quota, period = (int(word) for file in files for word in (CGROUP / file).read_text().split())
            if quota > 0:
                count = min(count, math.ceil(quota / period))
    return count
