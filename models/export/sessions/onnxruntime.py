"""onnxruntime on the CPU."""

import os
from pathlib import Path

import numpy as np

from models.export.sessions.session import Batch, Session

# Unless this comes before its import, onnxruntime reports to its maker, and leaves a lasting id on the device.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime


class OnnxruntimeSession(Session):
    runtime = f"onnxruntime {onnxruntime.__version__}, CPUExecutionProvider"

    def load(self, model: Path | bytes, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        # Spinning threads would take the cores from the decoding that happens between runs.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])

    def run(self, inputs: Batch) -> list[np.ndarray]:
        return self._session.run(None, inputs)
