"""Graphs and exported models, run by onnxruntime."""

import base64
import json
import statistics
import time
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnxruntime
from torch import Tensor

from models.core.contract import Json
from models.data.dataset import Arrays
from models.export.graph import Graph

METADATA_KEY = "tuneyard"
ADAPTER_KEYS = {"before": "tuneyard.before", "after": "tuneyard.after"}
"""Small ONNX graphs in base64, between the usual tensors and those of a file with another layout."""
ADAPTED = "given_"
"""The prefix of those graphs' inputs."""
RUNTIME = f"onnxruntime {onnxruntime.__version__}, CPUExecutionProvider"
LARGEST_BATCH = 8
_TIMED_RUNS, _TIMED_SECONDS = 15, 0.25

Inputs = Mapping[str, Tensor | np.ndarray]


class Session:
    """Runs a graph just as it is."""

    def __init__(self, model: Path | bytes | Graph, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = max(1, threads)
        options.log_severity_level = 3
        # Spinning threads would take the cores from the decoding that happens between runs.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        source = model.to_proto().SerializeToString() if isinstance(model, Graph) else model
        self._session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
        self.inputs = [value.name for value in self._session.get_inputs()]
        self._outputs = [output.name for output in self._session.get_outputs()]
        first = next((value.shape[0] for value in self._session.get_inputs() if value.shape), None)
        self.fixed_batch = first if isinstance(first, int) else None
        self.properties: dict[str, str] = self._session.get_modelmeta().custom_metadata_map

    def __call__(self, inputs: Inputs) -> Arrays:
        arrays = {name: np.ascontiguousarray(values) for name, values in inputs.items()}
        return dict(zip(self._outputs, self._session.run(None, arrays), strict=True))


class OnnxModel:
    """Takes and gives a pipeline's usual tensors at any batch size, whatever the file's layout and batch."""

    def __init__(self, model: Path | bytes, threads: int) -> None:
        self.file = Session(model, threads)
        stored = {side: self.file.properties.get(key) for side, key in ADAPTER_KEYS.items()}
        self._adapters = {side: Session(base64.b64decode(text), threads) for side, text in stored.items() if text}

    @property
    def metadata(self) -> Json:
        return json.loads(self.file.properties[METADATA_KEY])

    def __call__(self, inputs: Inputs) -> Arrays:
        count = len(next(iter(inputs.values())))
        size = self.file.fixed_batch or count
        parts = [
            {name: values[start : start + size] for name, values in inputs.items()} for start in range(0, count, size)
        ]
        results = [self.file(self.fed(part)) for part in parts]
        outputs = {name: np.concatenate([result[name] for result in results])[:count] for name in results[0]}
        return self._adapted("after", outputs)

    def fed(self, inputs: Inputs) -> Arrays:
        """What the file itself takes for these inputs. The last sample fills up a fixed batch."""
        arrays = self._adapted("before", {name: np.asarray(values) for name, values in inputs.items()})
        count = len(next(iter(arrays.values())))
        if self.file.fixed_batch in (None, count):
            return arrays
        rows = np.arange(self.file.fixed_batch or count).clip(max=count - 1)
        return {name: values[rows] for name, values in arrays.items()}

    def _adapted(self, side: str, arrays: Arrays) -> Arrays:
        adapter = self._adapters.get(side)
        return adapter({name: arrays[name.removeprefix(ADAPTED)] for name in adapter.inputs}) if adapter else arrays

    def latency_ms(self, inputs: Inputs) -> float:
        """The median time of the file's own run, after one to warm up."""
        arrays, seconds = self.fed(inputs), list[float]()
        self.file(arrays)
        while len(seconds) < 3 or (len(seconds) < _TIMED_RUNS and sum(seconds) < _TIMED_SECONDS):
            started = time.perf_counter()
            self.file(arrays)
            seconds.append(time.perf_counter() - started)
        return round(1000 * statistics.median(seconds), 3)
