"""What an ONNX file says about itself."""

import base64
import json
from collections.abc import Iterable

import onnx

from models.core.config import ModelConfig
from models.core.contract import Json
from models.core.job_specs import ExportSpec
from models.core.targets import TARGETS
from models.export.layout import Layout
from models.export.sessions.session import ADAPTER_KEYS, METADATA_KEY
from models.pipeline import Signature


def describe(
    file: onnx.ModelProto,
    config: ModelConfig,
    signature: Signature,
    layout: Layout,
    spec: ExportSpec,
    adapters: dict[str, bytes],
) -> Json:
    """Write the config and the meaning of every tensor into the file, and return them."""
    frames = layout.frames
    metadata = config.to_json() | {
        "preprocess": signature.preprocess | (frames.preprocess if frames else layout.normalisation),
        "export": {key: getattr(spec, key) for key in ("precision", "layout", "target", "postprocess")},
        "inputs": _tensors(file.graph.input, dict.fromkeys(layout.inputs, frames.meaning) if frames else layout.inputs),
        "outputs": _tensors(file.graph.output, layout.outputs),
    }
    if advice := TARGETS[spec.target].advice:
        metadata["export"]["advice"] = advice
    packed = {ADAPTER_KEYS[side]: base64.b64encode(graph).decode() for side, graph in adapters.items()}
    onnx.helper.set_model_props(file, {METADATA_KEY: json.dumps(metadata), **packed})
    return metadata


def _tensors(values: Iterable[onnx.ValueInfoProto], meanings: dict[str, str]) -> Json:
    return {
        value.name: {
            "dtype": onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type).name,
            "shape": [axis.dim_param or axis.dim_value for axis in value.type.tensor_type.shape.dim],
            "meaning": meanings[value.name],
        }
        for value in values
    }
