"""The runtimes that an export can be written for."""

from dataclasses import dataclass
from importlib.util import find_spec


@dataclass(frozen=True)
class Target:
    title: str
    extra: str
    """The extra that installs it. Every worker has onnxruntime, which therefore has none."""
    modules: tuple[str, ...]
    """What its session imports."""
    advice: str = ""
    """What a program must do to get the answers that the proof got. The file's metadata and its bundle have this."""
    needs_gpu: bool = False
    """Its file is still written on a worker that lacks the GPU or the runtime, and is then proven in onnxruntime."""

    def missing(self) -> str | None:
        """How to install it, if this machine lacks it."""
        if all(map(find_spec, self.modules)):
            return None
        command = f"pip install 'tuneyard[{self.extra}]'"
        return f"{self.title}'s libraries are not installed. Run `{command}` in the environment that runs the jobs."


TARGETS = {
    "onnxruntime": Target("onnxruntime", extra="", modules=()),
    "openvino": Target(
        "OpenVINO",
        "openvino",
        ("openvino",),
        'Compile with {"INFERENCE_PRECISION_HINT": "f32"}. By default OpenVINO computes in bf16 or f16 wherever the '
        "device has them, which changes the answers.",
    ),
    "opencv": Target(
        "OpenCV",
        "opencv",
        ("cv2",),
        "Load with cv2.dnn.readNetFromONNX, and ask forward() for the outputs by name. Every shape is fixed. OpenCV 4 "
        "gives integer outputs as float32.",
    ),
    "tensorrt": Target(
        "TensorRT",
        "tensorrt",
        ("tensorrt", "cuda", "cuda.bindings"),  # Looking for a module fails unless its package has been found.
        "Build the engine strongly typed and without TF32: trtexec --onnx=model.onnx --stronglyTyped --noTF32",
        needs_gpu=True,
    ),
}
