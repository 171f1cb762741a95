"""Reduced precisions on graphs that are small enough to work out by hand, and on a trained classifier."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from models.core.errors import JobError
from models.core.job_specs import ExportSpec
from models.engine.meter import Meter
from models.export import precision, tensorrt
from models.export.graph import Graph
from models.export.precision import qdq
from models.export.precision.ranges import observe
from models.export.runtime import GraphSession
from tests.support.jobs import Recorder

RNG = np.random.default_rng(0)


def graph_of(nodes, constants, opset=19):
    """From `x` [batch, 16] to `probe/y`."""
    ends = [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", 16]) for name in ("x", "probe/y")]
    made = [helper.make_node(kind, inputs, [output]) for kind, inputs, output in nodes]
    arrays = {name: np.asarray(value, np.float32) for name, value in constants.items()}
    return Graph(made, arrays, ends[:1], ends[1:], [helper.make_opsetid("", opset)])


def reduce(graph, samples, **spec):
    inputs = [{"x": row[None].astype(np.float32)} for row in samples]
    return precision.reduced(graph, ExportSpec(**spec), inputs, inputs, {}, 1, Meter(Recorder(), "", None))


def test_fp8_scales_are_the_largest_magnitude_over_448():
    weight = np.eye(16) * 0.5
    weight[3, 4] = -2.24
    samples = RNG.uniform(-1, 1, (8, 16))
    samples[5, 0] = -8.96
    graph, _ = reduce(graph_of([("MatMul", ["x", "w"], "probe/y")], {"w": weight}), samples, precision="fp8")
    assert (graph.constants["x/scale"], graph.constants["w/scale"]) == pytest.approx((0.02, 0.005))
    assert graph.constants["w/levels"].dtype.name == "float8_e4m3fn"
    assert float(graph.constants["w/levels"][3, 4]) == -448
    got = GraphSession(graph, 1)({"x": samples.astype(np.float32)})["probe/y"]
    # Three bits of mantissa, on each of the two sides.
    np.testing.assert_allclose(got, samples @ weight, atol=0.13 * np.abs(samples @ np.abs(weight)).max())


def test_the_one_layer_that_int8_would_ruin_stays_in_float():
    """The middle layer's input is a small signal on a large offset, which is taken off again behind it."""
    nodes = [
        ("MatMul", ["x", "first"], "a"),
        ("Add", ["a", "offset"], "raised"),
        ("MatMul", ["raised", "middle"], "b"),
        ("Sub", ["b", "offset"], "lowered"),
        ("MatMul", ["lowered", "last"], "probe/y"),
    ]
    constants = {"first": np.eye(16), "middle": np.eye(16), "last": np.eye(16), "offset": 1000}
    samples = RNG.uniform(-1, 1, (16, 16))
    graph, report = reduce(graph_of(nodes, constants), samples, precision="int8")
    assert (report["layers"], report["float_layers"]) == (3, ["b"])
    assert graph.constants["middle/fp16"].dtype == np.float16 and "middle" not in graph.constants
    np.testing.assert_allclose(GraphSession(graph, 1)({"x": samples.astype(np.float32)})["probe/y"], samples, atol=0.03)


def test_the_bias_takes_back_what_rounding_the_weights_adds_on_average():
    """Beside a weight of 63, fifteen of 0.4 round to nothing. With inputs of about 10, that would lose 60."""
    weight = np.full((16, 16), 0.4) + np.eye(16) * 62.6
    graph = graph_of([("Gemm", ["x", "w"], "probe/y")], {"w": weight})
    graph.nodes[0].attribute.append(helper.make_attribute("transB", 1))
    samples = RNG.uniform(9.5, 10.5, (16, 16))
    got = GraphSession(reduce(graph, samples, all_int8=True)[0], 1)({"x": samples.astype(np.float32)})["probe/y"]
    np.testing.assert_allclose(got, samples @ weight, atol=4)


def test_what_would_overflow_fp16_stays_in_float():
    nodes = [
        ("MatMul", ["x", "up"], "huge"),
        ("MatMul", ["huge", "down"], "back"),
        ("MatMul", ["back", "same"], "probe/y"),
    ]
    constants = {"up": np.eye(16) * 1e3, "down": np.eye(16) * 1e-3, "same": np.eye(16)}
    samples = RNG.uniform(100, 300, (4, 16))
    graph, report = reduce(graph_of(nodes, constants), samples, precision="fp16")
    assert report["float_layers"] == ["huge", "back"]
    assert graph.constants["same/fp16"].dtype == np.float16
    np.testing.assert_allclose(GraphSession(graph, 1)({"x": samples.astype(np.float32)})["probe/y"], samples, rtol=1e-3)


def test_tensorrt_refuses_what_it_does_not_document():
    with pytest.raises(JobError, match="the operator Unique"):
        tensorrt.check(graph_of([("Unique", ["x"], "probe/y")], {}))
    plain = graph_of([("MatMul", ["x", "w"], "probe/y")], {"w": np.eye(16)})
    with pytest.raises(JobError, match="zero point"):
        tensorrt.check(reduce(plain, RNG.uniform(-1, 1, (4, 16)), precision="int8")[0])


@pytest.fixture(scope="module")
def yard(tiny):
    return tiny("classification").yard


@pytest.fixture(scope="module")
def trained(tiny):
    return tiny("classification").trained


def test_the_report_sets_int8_beside_fp32(yard, trained):
    exported = yard.run("export", {"precision": "int8"}, parent=trained)
    exact, small = exported.report["comparison"].values()
    assert small["size"] == (exported.output / "model.onnx").stat().st_size < exact["size"] / 3
    assert min(exact["latency_ms"], small["latency_ms"]) > 0
    assert exact["metrics"] == small["metrics"] == exported.report["opencv_resize"]["metrics"] == {"top1": 1.0}
    # Of 24 training pictures, half choose the layers and the others calibrate. None is of val.
    assert [exported.report["reduction"][key] for key in ("layers_chosen_on", "calibrated_on")] == [12, 12]


def test_a_file_that_loses_too_much_is_not_published(yard, trained, monkeypatch):
    monkeypatch.setattr(qdq, "UNSIGNED", qdq.Scheme("no bits", np.dtype(np.uint8), np.dtype(np.int8), 1, 0.4))
    with pytest.raises(JobError, match=r"falls from 1\.0000 to 0\.3333, and max_metric_drop is 0\.02") as failure:
        yard.run("export", {"all_int8": True}, parent=trained)
    assert "train.quantisation_aware" in str(failure.value)
    assert failure.value.code == "export_mismatch"
    assert not list(yard.last_output.iterdir())
    assert yard.run("export", {"all_int8": True, "max_metric_drop": 0.7}, parent=trained).metrics["top1"] == 1 / 3


def test_fp8_covers_attention_and_takes_opset_19(yard):
    spec = {"preset": "tiny", "model": {"backbone": "test_vit"}, "train": {"lr": 1e-3}}
    exported = yard.run("export", {"precision": "fp8", "max_metric_drop": 0.25}, parent=yard.run("train", spec))
    file = onnx.load(exported.output / "model.onnx")
    assert (file.opset_import[0].version, file.ir_version) == (19, 9)
    rounded = {node.output[0] for node in file.graph.node if node.op_type == "DequantizeLinear"}
    products = [node for node in file.graph.node if node.op_type == "MatMul" and rounded.issuperset(node.input)]
    # Six blocks, each with four linear layers and attention's two products.
    assert len(products) + len(exported.report["reduction"]["float_layers"]) >= 36
    assert len(products) >= 18


def test_reduced_precision_needs_a_val_split(yard, trained, tmp_path):
    only_train = yard.with_manifest(
        tmp_path, samples=[each for each in yard.checked.manifest.samples if each.split == "train"]
    )
    with pytest.raises(JobError, match="judged on val"):
        only_train.run("export", {"precision": "fp16"}, parent=trained)


def test_a_kernel_keeps_its_sum_when_it_is_rounded():
    kernel = np.array([0.4, 0.45, 0.3, 2.35, -1.5]).reshape(1, 1, 5)
    assert qdq._evenly_rounded(kernel).ravel().tolist() == [0, 1, 0, 2, -1]


def test_one_samples_peak_does_not_set_the_usual_range():
    inputs = [{"x": np.full((1, 16), value, np.float32)} for value in (*range(1, 21), 1000)]
    (found,) = observe(graph_of([("Relu", ["x"], "probe/y")], {}), ["probe/y"], inputs, 1).values()
    assert (found.usual, found.largest) == ((3, 19), 1000)
