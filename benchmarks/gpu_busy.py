"""The share of the steps' time that kernels fill, in each pipeline's `auto` preset.

python -m benchmarks.gpu_busy DATA [PIPELINE ...]

Each job runs in this process on its public dataset, and is stopped once its steps have been profiled. Copies and fills
of memory don't count as kernels. On a CPU, PyTorch's operators stand in for kernels.
"""

import json
import math
import os
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from torch.profiler import ProfilerActivity, profile

from benchmarks.datasets import Trial, trial_of, unpacked
from benchmarks.gpu import WHOLE_NETWORK, gpu_parser, gpu_verdicts
from benchmarks.harness import Json, weight_policy
from benchmarks.targets import at_least
from models.core.contract import Progress
from models.core.errors import Stopped
from models.core.validation import merged
from models.engine.device import release_memory
from models.tasks import PIPELINES
from tests.support.jobs import Recorder, Yard


def covered(intervals: Iterable[tuple[float, float]]) -> float:
    """The length of their union, since kernels on different streams overlap."""
    total, reached = 0.0, -math.inf
    for start, end in sorted(intervals):
        total += max(0, end - max(start, reached))
        reached = max(reached, end)
    return total


class StepProfiler(Recorder):
    """Profiles the `steps` that follow the warm-up, and then stops the job."""

    def __init__(self, on_gpu: bool, warm_up: int, steps: int) -> None:
        super().__init__(stop_at_step=warm_up + steps)
        self._on_gpu, self._warm_up, self._steps = on_gpu, warm_up, steps
        # Recording the host's operators as well would slow the launches that are being measured.
        self._profile = profile(activities=[ProfilerActivity.CUDA if on_gpu else ProfilerActivity.CPU])
        self._started: float | None = None
        self._seconds: float | None = None

    def progress(self, progress: Progress) -> None:
        super().progress(progress)
        if progress.step == self._warm_up:
            self._now()
            self._profile.start()
            self._started = self._now()
        elif progress.step == self.stop_at_step:
            self._seconds = self._now() - self._started
            self.close()

    def curve(self, step: int, epoch: int, values: Mapping[str, float | None]) -> None:
        if self._started is not None and any(name.startswith("val_") for name in values):
            raise RuntimeError(f"The job was validated at step {step}, among the profiled steps.")

    def close(self) -> None:
        if self._started is not None:
            self._started = None
            self._profile.stop()

    def figures(self, scratch: Path) -> Json:
        if self._seconds is None:
            raise RuntimeError(f"The job ended before step {self.stop_at_step}. Lower --warm-up or --steps.")
        # The trace tells kernels from the annotations that span them, idle gaps included.
        self._profile.export_chrome_trace(str(trace := scratch / "trace.json"))
        category = "kernel" if self._on_gpu else "cpu_op"
        kernels = [event for event in json.loads(trace.read_bytes())["traceEvents"] if event.get("cat") == category]
        if not kernels:
            raise RuntimeError("The profiler recorded no kernel. CUPTI may be missing, or barred on this machine.")
        busy_seconds = covered((event["ts"], event["ts"] + event["dur"]) for event in kernels) / 1e6
        return {
            "share": busy_seconds / self._seconds,
            "ms_per_step": round(1000 * self._seconds / self._steps, 2),
            "kernels_per_step": round(len(kernels) / self._steps),
            "batch_size": self.spec["data"]["batch_size"],
            "events": [code for code, _ in self.events],
        }

    def _now(self) -> float:
        """The time at which the device has done all that it was given."""
        if self._on_gpu:
            torch.cuda.synchronize()
        return time.perf_counter()


def profiled(trial: Trial, data: Path, spec: Json, device: str, profiler: StepProfiler) -> Json:
    threads = int(os.environ.get("TUNEYARD_THREADS") or len(os.sched_getaffinity(0)))
    request = {"devices": ("cuda:0" if device == "cuda" else "cpu",), "threads": threads, "weights": weight_policy()}
    with TemporaryDirectory() as scratch:
        yard = Yard(Path(scratch, "yard"), unpacked(data, trial.dataset, Path(scratch)), trial.task)
        try:
            with suppress(Stopped):
                yard.run("train", spec, pipeline=trial.pipeline, heard=profiler, **request)
        finally:
            profiler.close()
        return profiler.figures(Path(scratch))


def main() -> None:
    parser = gpu_parser(__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("pipelines", nargs="*", metavar="PIPELINE", help="by default all")
    parser.add_argument("--spec", type=json.loads, default={}, help="JSON to lay over the preset")
    parser.add_argument("--warm-up", type=int, default=20, help="steps before the profiled ones")
    parser.add_argument("--steps", type=int, default=30)
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.pipelines) - set(PIPELINES):
        parser.error(f"No pipeline is called {min(unknown)}.")
    if min(arguments.warm_up, arguments.steps) < 1:
        parser.error("--warm-up and --steps must be at least 1.")
    verdicts = gpu_verdicts(parser, arguments, "spec")
    spec = merged(WHOLE_NETWORK | {"preset": arguments.preset}, arguments.spec)
    for trial in map(trial_of, arguments.pipelines or PIPELINES):
        with verdicts.trial(trial.name):
            profiler = StepProfiler(arguments.device == "cuda", arguments.warm_up, arguments.steps)
            figures = profiled(trial, arguments.data, spec, arguments.device, profiler)
            print(json.dumps({"trial": trial.name, **figures}), flush=True)
            verdicts.check(f"{trial.name}: share of the time in kernels", figures["share"], at_least(0.8))
        release_memory()  # The next job fits its batch to what is free.
    verdicts.conclude()


if __name__ == "__main__":
    main()
