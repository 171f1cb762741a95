"""Graphs that are wrong on purpose. Each must fail the export and leave nothing to publish."""

import shutil

import numpy as np
import onnx
import pytest
import torch
from onnx import helper, numpy_helper

from models.core.errors import JobError
from models.engine.model_file import Model, load_model, save_model
from models.export import proof, tracing
from models.export.graph import Graph
from models.pipeline import Agreement, Signature
from models.tasks import PIPELINES


@pytest.fixture(scope="module")
def yard(tiny):
    return tiny("classification").yard


@pytest.fixture(scope="module")
def trained(tiny):
    return tiny("classification").trained


def nudge_a_weight(graph):
    tensor = next(tensor for tensor in graph.graph.initializer if tensor.name.endswith("linear.bias"))
    tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor) + np.float32([0.1, 0, 0]), tensor.name))


def softmax_over_the_batch(graph):
    next(node for node in graph.graph.node if node.op_type == "Softmax").attribute[0].i = 0


def freeze_the_batch(graph):
    for node in graph.graph.node:
        node.input[:] = ["frozen" if name == "images" else name for name in node.input]
    graph.graph.initializer.append(numpy_helper.from_array(np.array([2, 3, 32, 32]), "shape"))
    graph.graph.node.insert(0, helper.make_node("Reshape", ["images", "shape"], ["frozen"]))


def use_a_vendor_operator(graph):
    node = next(node for node in graph.graph.node if node.op_type == "Relu")
    node.op_type, node.domain = "Gelu", "com.microsoft"
    graph.opset_import.append(helper.make_opsetid("com.microsoft", 1))


def claim_a_vendor_domain(graph):
    graph.opset_import.append(helper.make_opsetid("com.microsoft", 1))


def change_the_opset(graph):
    graph.opset_import[0].version = 19


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (nudge_a_weight, "differ by 0.1 in logits"),
        (softmax_over_the_batch, "reproduces only"),
        (freeze_the_batch, "could not run"),
        (use_a_vendor_operator, "differ by"),
        (claim_a_vendor_domain, "only standard operators"),
        (change_the_opset, "opset 18"),
    ],
)
def test_a_wrong_graph_is_not_published(yard, trained, monkeypatch, spoil, cause):
    trace = tracing.trace

    def spoilt(*arguments):
        spoil(graph := trace(*arguments).to_proto())
        return Graph.of(graph)

    monkeypatch.setattr(tracing, "trace", spoilt)
    with pytest.raises(JobError, match=cause) as failure:
        yard.run("export", parent=trained)
    assert failure.value.code == "export_mismatch"
    assert not list(yard.last_output.iterdir())


def test_a_model_that_lost_its_score_is_not_published(yard, classifier):
    model = load_model(path := classifier.output / "model.safetensors", PIPELINES)
    model.network.linear.weight.data = model.network.linear.weight.data.roll(1, 0)
    save_model(path, Model(model.config, model.network, model.validation))
    with pytest.raises(JobError, match=r"training measured 1\.0000"):
        yard.run("export", parent=classifier)


def test_empty_outputs_prove_nothing():
    signature = Signature({}, {"boxes": ""}, {}, "", match=lambda expected, actual: Agreement(0, 0))
    nothing = [{"boxes": np.zeros((1, 4))}]
    with pytest.raises(JobError, match="predicts nothing"):
        proof.compare_final(signature, nothing, nothing, "onnxruntime")


def test_the_report_is_the_proof(yard, trained):
    exported = yard.run("export", parent=trained)
    report, graph = exported.report, onnx.load(exported.output / "model.onnx")
    assert report["verified_on"].startswith("onnxruntime ")
    # IR version 8 is the one that came with opset 18.
    assert (report["checker"], report["opset"], report["ir_version"], graph.ir_version) == ("passed", 18, 8, 8)
    assert report["parity"]["traced_batch_size"] not in report["parity"]["batch_sizes"]
    assert report["parity"]["continuous"]["logits"]["max_abs_error"] < 1e-4
    assert report["metrics"] == exported.metrics == {"top1": 1.0}
    assert report["inputs"]["images"]["shape"] == ["batch", 3, 32, 32]
    assert [value.name for value in graph.graph.output] == ["probs"]


def test_the_second_tracer_takes_over_when_the_first_fails(yard, trained, monkeypatch):
    def _with_nothing(*arguments):
        raise RuntimeError("unsupported operator")

    monkeypatch.setattr(tracing, "_with_torchscript", _with_nothing)
    shutil.rmtree(yard.cache, ignore_errors=True)
    exported = yard.run("export", parent=trained)
    assert (exported.metrics, exported.report["parity"]["graph_reused"]) == ({"top1": 1.0}, False)
    with pytest.raises(JobError, match="only in opset 18, not 14") as failure:
        monkeypatch.setattr(
            torch.onnx, "export", lambda *a, export=torch.onnx.export, **k: export(*a, **k | {"opset_version": 18})
        )
        yard.run("export", {"opset": 14}, parent=trained)
    assert failure.value.code == "export_failed"


def test_a_traced_graph_serves_other_weights_and_a_stale_one_is_traced_again(yard, trained):
    shutil.rmtree(yard.cache, ignore_errors=True)
    other = yard.run("train", {"preset": "tiny", "seed": 1, "train": {"epochs": 1}})
    reports = [yard.run("export", parent=parent).report for parent in (trained, other)]
    assert [report["parity"]["graph_reused"] for report in reports] == [False, True]
    assert reports[0]["model"]["sha256"] != reports[1]["model"]["sha256"]

    (entry,) = (yard.cache / "graphs").iterdir()
    skeleton = onnx.load_from_string(entry.read_bytes())
    next(node for node in skeleton.graph.node if node.op_type == "Relu").op_type = "Abs"
    entry.write_bytes(skeleton.SerializeToString())
    mended = yard.run("export", parent=other).report
    assert (mended["parity"]["graph_reused"], mended["model"]) == (False, reports[1]["model"])
