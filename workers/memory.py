"""The kernel's count of out-of-memory kills, which tells such a kill from any other SIGKILL."""

import re
from contextlib import suppress
from pathlib import Path

# The container's own count where it has one (cgroup v2, then v1), and otherwise the whole machine's.
COUNTERS = (
    Path("/sys/fs/cgroup/memory.events"),
    Path("/sys/fs/cgroup/memory/memory.oom_control"),
    Path("/proc/vmstat"),
)


def kills() -> int:
    """A number that rises with each kill. It stays 0 where the system keeps no count."""
    for counter in COUNTERS:
        # A v1 hierarchy's root has the file too, but doesn't count the kills in the groups below it.
        if (counter.parent / "release_agent").exists():
            continue
        with suppress(OSError):
            if found := re.search(r"^oom_kill (\d+)$", counter.read_text(), re.MULTILINE):
                return int(found[1])
    return 0
