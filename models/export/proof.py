"""The checks that an ONNX file has to pass before it is published. Each returns its part of the report."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx

from models.core.contract import Json
from models.core.errors import JobError, Stopped
from models.data.dataset import Arrays
from models.engine.device import is_out_of_memory
from models.engine.scoring import split_rows
from models.export.tracing import PROBE
from models.pipeline import Signature

RELATIVE_TOLERANCE = 1e-3
"""Of a tensor's largest magnitude. Reordered float32 arithmetic drifts by about a hundredth of this."""
SCORE_TOLERANCE = 0.02


def mismatch(what: str) -> JobError:
    return JobError("export_mismatch", f"{what} No model was published.")


@contextmanager
def failures_as_mismatch(what: str) -> Iterator[None]:
    """The checker and the runtimes raise many types of their own, and each means that the graph is wrong."""
    try:
        yield
    except Exception as error:
        if is_out_of_memory(error) or isinstance(error, JobError | Stopped | OSError):
            raise
        raise mismatch(f"{what}: {str(error).strip()[:500]}.") from error


def check_file(path: Path, opset: int) -> Json:
    with failures_as_mismatch("The ONNX checker refused the graph"):
        onnx.checker.check_model(path, full_check=True)
    model = onnx.load(path)
    opsets = {entry.domain or "ai.onnx": entry.version for entry in model.opset_import}
    if opsets != {"ai.onnx": opset}:
        raise mismatch(f"The file should use only standard operators of opset {opset}, but it uses {opsets}.")
    operators = sorted({node.op_type for node in model.graph.node})
    return {"checker": "passed", "opset": opsets["ai.onnx"], "ir_version": model.ir_version, "operators": operators}


def compare_continuous(expected: list[Arrays], actual: list[Arrays], runtime: str) -> Json:
    """Each list has an entry for each batch."""
    report = {}
    for name in [name for name in expected[0] if name.startswith(PROBE)]:
        label = name.removeprefix(PROBE)
        _same_shapes(name, expected, actual)
        wanted, got = (
            np.concatenate([batch[name].ravel() for batch in side]).astype(np.float64) for side in (expected, actual)
        )
        if not (np.isfinite(wanted).all() and np.isfinite(got).all()):
            raise mismatch(f"The tensor {label} has values that are not finite.")
        error, tolerance = float(np.abs(wanted - got).max()), RELATIVE_TOLERANCE * float(np.abs(wanted).max()) + 1e-6
        if error > tolerance:
            raise mismatch(f"{runtime} and PyTorch differ by {error:.3g} in {label}; {tolerance:.3g} is allowed.")
        report[label] = {"max_abs_error": error, "tolerance": tolerance}
    return report


def compare_final(signature: Signature, expected: list[Arrays], actual: list[Arrays], runtime: str) -> Json:
    for name in signature.outputs:
        _same_shapes(name, expected, actual)
    wanted, got = (
        [row for batch in side for row in split_rows({name: batch[name] for name in signature.outputs})]
        for side in (expected, actual)
    )
    agreements = [signature.match(*pair) for pair in zip(wanted, got, strict=True)]
    matched, total = sum(each.matched for each in agreements), sum(each.total for each in agreements)
    if total == 0:
        raise mismatch("The model predicts nothing for the samples tried, so the graph can't be proven. Train longer.")
    if matched < signature.min_agreement * total:
        raise mismatch(f"{runtime} reproduces only {matched} of PyTorch's {total} final predictions.")
    return {"matched": matched, "total": total, "required_share": signature.min_agreement}


def check_reduced(signature: Signature, expected: list[Arrays], actual: list[Arrays]) -> None:
    """A reduced precision must run at every batch size, and give numbers. Its score says how good they are."""
    for name in signature.outputs:
        _same_shapes(name, expected, actual)
        if not all(np.isfinite(batch[name]).all() for batch in actual):
            raise mismatch(f"The output {name} has values that are not finite.")


def metric_drop(metric: str, precision: str, exact: float | None, got: float | None) -> float:
    if exact is None or got is None:
        raise mismatch(f"The {metric} is undefined on the val split, so what {precision} costs can't be told.")
    return exact - got


def compare_precisions(
    metric: str, precision: str, exact: float, got: float, allowed: float, fine_tuned: bool = False
) -> Json:
    if exact - got > allowed + 1e-9:
        lost = f"In {precision} the {metric} falls from {exact:.4f} to {got:.4f}, and max_metric_drop is {allowed}."
        advice = "Allow more, raise calibration_samples, or choose a higher precision."
        if precision == "int8" and fine_tuned:
            advice = "That includes what fine-tuning for int8 cost. Allow more, fine-tune for longer, or choose fp16."
        elif precision == "int8":
            advice += " Or fine-tune the model first, in a child train job with train.quantisation_aware set to true."
        raise mismatch(f"{lost} {advice}")
    return {"metric": metric, "drop": exact - got, "allowed": allowed}


def compare_scores(metric: str, trained: float | None, exported: float | None, samples: int) -> Json:
    """Catches a network that was rebuilt wrongly, on which both runtimes would agree."""
    tolerance = max(SCORE_TOLERANCE, 1.5 / max(1, samples))  # One near tie may fall the other way.
    if trained is not None and (exported is None or abs(exported - trained) > tolerance):
        raise mismatch(f"The file's {metric} is {exported}, but training measured {trained:.4f} on the same samples.")
    return {"metric": metric, "trained": trained, "exported": exported, "tolerance": tolerance}


def _same_shapes(name: str, expected: list[Arrays], actual: list[Arrays]) -> None:
    for wanted, got in zip(expected, actual, strict=True):
        if wanted[name].shape != got[name].shape:
            shapes = f"{got[name].shape} in the graph and {wanted[name].shape} in PyTorch"
            raise mismatch(f"The shape of {name.removeprefix(PROBE)} is {shapes}.")
