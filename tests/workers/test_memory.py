"""The memory limit, with real job processes and cgroup files in the kernel's formats."""

from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.support import records
from tests.support.servers import until
from workers import memory
from workers.lease import Interrupted, Lease
from workers.reports import ReportBuffer
from workers.supervision import supervise

MIB = 2**20
V2 = f"anon {500 * MIB}\nfile {1400 * MIB}\nshmem {100 * MIB}\nactive_file {900 * MIB}\npagetables {10 * MIB}\n"
V2 += f"slab_reclaimable {80 * MIB}\nslab_unreclaimable {5 * MIB}\nanon_thp {400 * MIB}\n"
V1 = f"rss {MIB}\nshmem 0\ntotal_cache {1400 * MIB}\ntotal_rss {500 * MIB}\ntotal_shmem {100 * MIB}\n"


@pytest.fixture
def cgroup(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "CGROUP", tmp_path)
    monkeypatch.setattr(memory, "MEMBERSHIP", tmp_path / "membership")

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return write


@pytest.mark.parametrize(
    ("membership", "files", "mebibytes"),
    [
        ("0::/", {"memory.max": 2000 * MIB, "memory.stat": V2}, 1900 - 615),
        ("0::/", {"memory.max": 102_400 * MIB, "memory.stat": V2}, 102_400 - 2048 - 615),
        ("0::/a/b", {"a/b/memory.max": "max", "a/memory.max": 600 * MIB, "a/memory.stat": V2}, 570 - 615),
        ("0::/", {"memory.max": "max", "memory.stat": V2}, None),
        ("4:memory:/docker/1\n0::/", {"memory/memory.limit_in_bytes": 2000 * MIB, "memory/memory.stat": V1}, 1300),
        ("4:memory:/", {"memory/memory.limit_in_bytes": 9223372036854771712, "memory/memory.stat": V1}, None),
    ],
    ids=["v2", "large", "a slice's limit", "v2 without a limit", "v1", "v1 without a limit"],
)
def test_headroom_is_the_limit_less_a_reserve_and_what_cannot_be_reclaimed(cgroup, membership, files, mebibytes):
    assert memory.headroom() is None
    cgroup({"membership": membership, **files})
    assert memory.headroom() == (mebibytes and mebibytes * MIB)


@pytest.mark.parametrize("settings", ["sqlite"], indirect=True)
def test_only_the_job_that_holds_the_most_is_ended(store, project, toy_server, tmp_path, monkeypatch):
    dataset, finish = records.ready_dataset(store, project), tmp_path / "finish"
    # The first has the largest sum of resident sizes, and the second the largest process. The third holds the most.
    shapes = [(40, 0, 5), (60, 0, 0), (0, 30, 3)]
    leases, results = [], []
    with ThreadPoolExecutor() as threads:
        try:
            for shared, private, processes in shapes:
                id = records.submit(store, project, dataset)
                leases.append(lease := Lease(records.claim(store)))
                order = {"shared": shared, "private": private, "processes": processes, "until": str(finish)}
                reports = ReportBuffer(lease.attempt)
                results.append(threads.submit(supervise, toy_server, {"do": "hold", **order}, lease, reports))
                until(lambda id=id: "holding" in records.event_codes(store, project, id), "the job to fill its memory")
            largest = psutil.Process(leases[2].child.pid)
            family = [largest, *largest.children()]
            monkeypatch.setattr(memory, "headroom", lambda: -1 if any(map(psutil.Process.is_running, family)) else MIB)
            memory._guard.wake()
            with pytest.raises(Interrupted) as caught:
                results[2].result(60)
        finally:
            finish.touch()
        assert (caught.value.code, caught.value.out_of_memory) == ("out_of_memory", True)
        assert all("environment" in result.result(60) for result in results[:2])
