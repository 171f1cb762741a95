"""OpenVINO on the CPU."""

import sys
from pathlib import Path

import numpy as np

from models.export.sessions.session import Batch, Session

# OpenVINO reports each import to its maker, and leaves a lasting id on the device, unless it can't import this library.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
import openvino  # noqa: E402

# Each Core swaps the process's signal stack. Two that end out of order leave a freed one, and the next signal crashes.
_CORE = openvino.Core()


class OpenvinoSession(Session):
    runtime = f"OpenVINO {openvino.__version__.partition('-')[0]}, CPU, f32"

    def load(self, model: Path | bytes, threads: int) -> None:
        settings = {
            # By default it computes in bf16 or f16 wherever the processor has them, which changes the answers.
            "INFERENCE_PRECISION_HINT": "f32",
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_CPU_PINNING": False,  # Jobs that run side by side would all be pinned to the same cores.
        }
        self._request = _CORE.compile_model(_CORE.read_model(model), "CPU", settings).create_infer_request()

    def run(self, inputs: Batch) -> list[np.ndarray]:
        return list(self._request.infer(inputs).to_tuple())
