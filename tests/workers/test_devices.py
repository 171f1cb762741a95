"""Slots and thread budgets. The GPUs here are names only: no test has run on one."""

import os

import pytest

from store.settings import Settings
from workers import devices

HOST = "jobs that use no GPU, up to 4 threads"


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Eight cores with two threads each, and no quota."""
    for cpu in range(16):
        (topology := tmp_path / f"cpu{cpu}" / "topology").mkdir(parents=True)
        (topology / "thread_siblings_list").write_text(f"{cpu % 8},{cpu % 8 + 8}\n")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)), raising=False)
    monkeypatch.setattr(devices, "CPUS", tmp_path)
    monkeypatch.setattr(devices, "CGROUP", tmp_path)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    return tmp_path


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 8),
        ({"cpu.max": "max 100000\n"}, 8),
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 8),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
    ],
)
def test_cores_are_physical_ones_within_the_quota(machine, files, cores):
    (machine / "cpu").mkdir()
    for name, text in files.items():
        (machine / name).write_text(text)
    assert devices.cores() == cores


@pytest.mark.parametrize(
    ("gpus", "settings", "expected"),
    [
        ([], {}, {"cpu:0": "8 threads"}),
        ([], {"cpu_slots": 3}, {"cpu:0": "2 threads", "cpu:1": "2 threads", "cpu:2": "2 threads"}),
        ([], {"threads": 1}, {"cpu:0": "1 thread"}),
        ([], {"cpu_slots": 0}, {}),
        (["A", "B"], {}, {"cuda:0": "A", "cuda:1": "B", "host:0": HOST, "host:1": HOST}),
        (["A"], {"cpu_slots": 1}, {"cuda:0": "A", "cpu:0": "4 threads", "host:0": HOST}),
    ],
)
def test_a_slot_for_each_gpu_or_else_one_for_the_cpu(machine, gpus, settings, expected):
    named = {f"cuda:{index}": name for index, name in enumerate(gpus)}
    slots = devices.find_slots(Settings(light_slots=1, **settings), named)
    assert {slot.name: slot.description for slot in slots} == expected | {"light:0": "dataset checks"}


@pytest.mark.parametrize(("value", "threads"), [("3", 3), ("0", 8), ("4,2", 8)])
def test_a_plain_omp_num_threads_is_the_default_budget(machine, monkeypatch, value, threads):
    monkeypatch.setenv("OMP_NUM_THREADS", value)
    assert devices.threads_of_a_slot(Settings(), 1) == threads


@pytest.mark.parametrize(
    ("gpus", "kind", "busy", "threads"),
    [
        (1, "host", [], 16),
        (1, "host", ["cuda:0"], 8),
        (1, "cuda", ["host:0"], 16),
        (2, "host", ["cuda:0", "light:0"], 16),
        (2, "host", ["cuda:0", "host:0"], 8),
    ],
)
def test_a_host_slot_takes_an_idle_gpus_cores_or_half_of_a_busy_ones(gpus, kind, busy, threads):
    slots = devices.find_slots(Settings(), {f"cuda:{index}": "A" for index in range(gpus)})
    assert devices.threads_of_a_job(16, kind, slots, busy) == threads
