"""The GPUs that the driver shows, and whether PyTorch can use each. The supervisor never imports PyTorch."""

import ctypes
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from store.settings import PREFIX, Settings
from store.states import CUDA

_PROBE_SECONDS = 300.0
# From the driver's cuda.h.
_NO_DEVICE, _CAPABILITY_MAJOR, _CAPABILITY_MINOR = 100, 75, 76


@dataclass(frozen=True)
class Gpus:
    usable: dict[str, str] = field(default_factory=dict)
    """Descriptions, by PyTorch's name for the device."""
    faults: list[str] = field(default_factory=list)
    """Why each of the others is skipped, or why the driver doesn't start."""
    absence: str = ""
    """Why there is no GPU at all. That is normal on a CPU machine, so it is not among the faults."""


def find_gpus() -> Gpus:
    """The driver lists them, so CUDA_VISIBLE_DEVICES gives the same numbering as in PyTorch."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        return Gpus(absence=f"The NVIDIA driver was not found ({error}).")
    count = ctypes.c_int()
    status = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
    if status not in (0, _NO_DEVICE):
        text = ctypes.c_char_p()
        driver.cuGetErrorString(status, ctypes.byref(text))
        return Gpus(faults=[f"The NVIDIA driver doesn't start: {(text.value or b'error').decode()} ({status})."])
    if not count.value:
        return Gpus(absence="The NVIDIA driver shows no GPU.")
    devices = [f"{CUDA}:{index}" for index in range(count.value)]
    with ThreadPoolExecutor(len(devices)) as pool:
        faults = list(pool.map(probe, devices))
    found = Gpus()
    for index, (device, fault) in enumerate(zip(devices, faults, strict=True)):
        description, details = _describe(driver, index)
        if fault:
            found.faults.append(f"{device} ({description}, {details}) is skipped. {fault}")
        else:
            found.usable[device] = description
    return found


def probe(device: str) -> str | None:
    """Why PyTorch can't run kernels on a device, or None. It tries in a subprocess, which may crash or hang."""
    command = [sys.executable, "-P", "-m", "workers.process.probe", device]
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", timeout=_PROBE_SECONDS
        )
    except subprocess.TimeoutExpired:
        return f"A test kernel did not finish in {_PROBE_SECONDS:g} s."
    if done.returncode < 0:
        return f"A test kernel ended its process with signal {-done.returncode}."
    if done.returncode:
        return done.stderr.strip().rpartition("\n")[2] or f"A test kernel ended with exit status {done.returncode}."
    return None


def unmet_need(settings: Settings, gpus: Gpus) -> str | None:
    """What to tell the operator of a worker that is meant to have GPUs, and has none that it can use."""
    if settings.require_gpu is None:
        asked_by = _variable_that_names_gpus()
    else:
        asked_by = f"{PREFIX}REQUIRE_GPU" if settings.require_gpu else None
    if gpus.usable or not asked_by:
        return None
    cause = " ".join(gpus.faults) or gpus.absence
    fix = f"To run on the CPU all the same, set {PREFIX}REQUIRE_GPU=false."
    return f"{asked_by} asks for a GPU, but this worker has none that it can use. {cause} {fix}"


def _variable_that_names_gpus() -> str | None:
    # CUDA's own variable may hide what a container was given. CUDA images say `all`, wherever they run.
    name = "CUDA_VISIBLE_DEVICES" if "CUDA_VISIBLE_DEVICES" in os.environ else "NVIDIA_VISIBLE_DEVICES"
    return name if re.match(r"\s*([0-9]|GPU-|MIG-)", os.environ.get(name, "")) else None


def _describe(driver: ctypes.CDLL, index: int) -> tuple[str, str]:
    """A GPU's name and memory, and the two versions that a build of PyTorch must fit."""
    device, major, minor, cuda = (ctypes.c_int() for _ in range(4))
    name, memory = ctypes.create_string_buffer(256), ctypes.c_size_t()
    driver.cuDeviceGet(ctypes.byref(device), index)
    driver.cuDeviceGetName(name, len(name), device)
    driver.cuDeviceTotalMem_v2(ctypes.byref(memory), device)
    driver.cuDeviceGetAttribute(ctypes.byref(major), _CAPABILITY_MAJOR, device)
    driver.cuDeviceGetAttribute(ctypes.byref(minor), _CAPABILITY_MINOR, device)
    driver.cuDriverGetVersion(ctypes.byref(cuda))
    return (
        f"{name.value.decode(errors='replace')}, {memory.value / 2**30:.0f} GiB",
        f"sm_{major.value}{minor.value}, with a driver for CUDA {cuda.value // 1000}.{cuda.value % 1000 // 10}",
    )
