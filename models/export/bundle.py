"""bundle.zip: the model, with all that it takes to run it and to test a port of it."""

import ast
import importlib
import inspect
import io
import shutil
import sys
import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from models.data.dataset import Arrays
from models.data.manifest import Sample
from models.data.task_dataset import TaskDataset
from models.pipeline import Signature

BUNDLE_FILE = "bundle.zip"
_HEADER = '''"""Runs the model in this folder: python predict.py FILE...

Needs: pip install {}
"""

import os

# Unless this comes before its import, onnxruntime reports to its maker, and leaves a lasting id on the device.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
'''
_README = """\
model.onnx   The model. Its metadata key "tuneyard" holds the classes, the preprocessing and what each tensor means.
labels.txt   The class names, one a line; the first line is index 0.
predict.py   python predict.py FILE... prints one line of JSON for each file.
samples/N/   A sample of the dataset, the input tensors made from it, and the outputs that onnxruntime gave, as NumPy
             files with a batch of one, or of the file's fixed size.
             python predict.py $(cat samples/0/arguments.txt) runs the first.
             Where a device disagrees, compare its input tensor first: a difference there is in decoding or resizing,
             and a difference only in the outputs is in the runtime.
"""


def write_bundle(
    path: Path,
    model: Path,
    labels: list[str],
    signature: Signature,
    task_dataset: TaskDataset,
    samples: list[tuple[Sample, Arrays, Arrays]],
    extras: Mapping[str, tuple[str | bytes, str]],
) -> None:
    """`samples` have their inputs and outputs, and `extras` are further files, each with its line of the README."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as bundle:
        bundle.write(model, model.name, zipfile.ZIP_STORED)  # Weights barely compress, and trying takes seconds.
        bundle.writestr("README.txt", _README + "".join(f"{name}: {about}\n" for name, (_, about) in extras.items()))
        for name, (extra, _) in extras.items():
            bundle.writestr(name, extra)
        bundle.writestr("labels.txt", "".join(" ".join(name.splitlines()) + "\n" for name in labels))
        bundle.writestr("predict.py", predict_script(signature))
        for number, (sample, inputs, outputs) in enumerate(samples):
            files, arguments = task_dataset.demonstrate(sample, f"samples/{number}")
            bundle.writestr(f"samples/{number}/arguments.txt", " ".join(arguments) + "\n")
            for name, file in files.items():
                source = task_dataset.dataset.path(file).open("rb")
                with source, bundle.open(name, "w", force_zip64=True) as target:
                    shutil.copyfileobj(source, target)
            for kind, arrays in (("input", inputs), ("output", outputs)):
                for tensor, values in arrays.items():
                    np.save(written := io.BytesIO(), np.ascontiguousarray(values))
                    bundle.writestr(f"samples/{number}/{kind}_{tensor}.npy", written.getvalue())


def predict_script(signature: Signature) -> str:
    """Join the modules that training itself used, so that the script can't drift from it."""
    imports: dict[str, None] = {}
    bodies: dict[str, str] = {}

    def include(module: str) -> None:
        source = inspect.getsource(importlib.import_module(module))
        head = [node for node in ast.parse(source).body if isinstance(node, ast.Import | ast.ImportFrom)]
        for node in head:
            if isinstance(node, ast.ImportFrom) and node.module and node.module.startswith("models."):
                include(node.module)
            else:
                imports[ast.unparse(node)] = None
        bodies[module] = "\n".join(source.splitlines()[head[-1].end_lineno if head else 0 :]).strip()

    include(signature.postprocess)
    include("models.export.script_main")
    libraries = {line.split()[1].partition(".")[0] for line in imports} - sys.stdlib_module_names
    header = _HEADER.format(" ".join(sorted(name.replace("PIL", "pillow") for name in libraries)))
    parts = [f"{header}\n" + "\n".join(sorted(imports, key=lambda line: (line[0] == "f", line))), *bodies.values()]
    return "\n\n\n".join([*parts, 'if __name__ == "__main__":\n    main(predict, globals().get("options"))\n'])
