"""OpenCV's DNN module on the CPU, in version 4 or 5."""

from pathlib import Path

import cv2
import numpy as np

from models.export.sessions.session import Batch, Session


class OpencvSession(Session):
    runtime = f"OpenCV DNN {cv2.__version__}, CPU"

    def load(self, model: Path | bytes, threads: int) -> None:
        self._threads = threads or -1  # To OpenCV, -1 is its default, and 0 is no threading.
        content = model.read_bytes() if isinstance(model, Path) else model
        self._net = cv2.dnn.readNetFromONNX(np.frombuffer(content, np.uint8))

    def run(self, inputs: Batch) -> list[np.ndarray]:
        cv2.setNumThreads(self._threads)  # The setting is the whole process's.
        for name, values in inputs.items():
            # A plain array of three axes would be taken for one image with channels.
            self._net.setInput(cv2.Mat(values, wrap_channels=False), name)
        # OpenCV 4 gives every tensor as float32, and with at least two axes.
        outputs = zip(self._net.forward(list(self.outputs)), self.outputs.values(), strict=True)
        return [np.array(values, port.dtype).reshape([size or -1 for size in port.shape]) for values, port in outputs]
