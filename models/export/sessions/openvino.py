"""OpenVINO on the CPU."""

import sys
from pathlib import Path

import numpy as np

from models.export.sessions.session import Batch, Session

# OpenVINO reports each import to its maker, and leaves a lasting id on the device, unless it can't import this library.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
import openvino  # noqa: E402


class OpenvinoSession(Session):
    runtime = f"OpenVINO {openvino.__version__.partition('-')[0]}, CPU, f32"

    def load(self, model: Path | bytes, threads: int) -> None:
        settings = {
            # By default it computes in bf16 or f16 wherever the processor has them, which changes the answers.
            "INFERENCE_PRECISION_HINT": "f32",
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_CPU_PINNING": False,  # Jobs that run side by side would all be pinned to the same cores.
        }
        core = openvino.Core()
        self._request = core.compile_model(core.read_model(model), "CPU", settings).create_infer_request()

    def run(self, inputs: Batch) -> list[np.ndarray]:
        return list(self._request.infer(inputs).to_tuple())
