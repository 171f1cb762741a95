"""How a step is run is chosen by timing it. Here the times are scripted, and a CPU stands in for a GPU."""

import pytest
import torch
from safetensors.torch import load_file

from models.engine import compile_policy as policy
from models.engine import fusion
from models.engine.device import Device
from models.engine.trial import Trial

pytestmark = pytest.mark.usefixtures("confusions_found_once")

SPEC = {"preset": "tiny", "data": {"batch_size": 12}, "train": {"epochs": 5, "validate_every": 5}}


@pytest.fixture(autouse=True)
def _fresh_compiler(monkeypatch):
    torch.compiler.reset()
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", "")


@pytest.fixture
def timed(monkeypatch):
    """`timed(a, b)` makes the first timing of a job give a seconds, and the second b."""
    monkeypatch.setattr(policy, "_STEPS_WORTH_TIMING", 10)
    monkeypatch.setattr(Device, "launches_kernels", True)
    monkeypatch.setattr(torch, "compile", lambda forward, **_: forward)
    real = Trial.seconds

    def script(*seconds):
        remaining = iter(seconds)
        monkeypatch.setattr(Trial, "seconds", lambda self: real(self) and next(remaining))

    return script


def run(yard, **train):
    return yard.run("train", SPEC | {"train": SPEC["train"] | train})


@pytest.mark.parametrize(
    ("seconds", "compiled", "why"),
    [
        ((29,), False, "about 290 seconds of steps would not repay compiling"),
        ((31, 20), True, None),
        ((31, 30.5), False, "the compiled step was no faster"),
    ],
)
def test_a_run_is_compiled_if_it_is_long_enough_and_gets_faster(colours, timed, seconds, compiled, why):
    timed(*seconds)
    training = run(colours, cuda_graphs=False).report["training"]
    assert (training["compiled"], training["eager_because"]) == (compiled, why)
    assert tuple(training["trial_seconds"].values()) == seconds


def doubled(network, inputs, device):
    return lambda given: {name: 2 * features for name, features in network.encode(given).items()}


@pytest.mark.parametrize(
    ("capture", "seconds", "kept", "warning"),
    [
        (lambda network, inputs, device: network.encode, (1, 0.5), True, None),
        (lambda network, inputs, device: network.encode, (1, 0.99), False, None),
        (doubled, (1,), False, "loss differs"),
        (policy.graphed_encode, (1,), False, "without CUDA graphs"),
    ],
)
def test_graphs_are_kept_if_they_agree_and_are_faster_and_trials_leave_no_trace(
    colours, timed, monkeypatch, capture, seconds, kept, warning
):
    if capture is policy.graphed_encode and torch.cuda.is_available():
        pytest.skip("the capture is meant to fail")
    untimed = run(colours, compile=False, cuda_graphs=False)
    timed(*seconds)
    monkeypatch.setattr(policy, "graphed_encode", capture)
    done = run(colours, compile=False)
    assert done.report["training"]["cuda_graphs"] == kept
    events = dict(done.heard.events)
    assert warning in events["capture_failed"] if warning else "capture_failed" not in events
    torch.testing.assert_close(
        *(load_file(each.output / "model.safetensors") for each in (done, untimed)), rtol=0, atol=0
    )


def test_a_part_that_is_compiled_too_often_is_reported_as_eager(tmp_path, monkeypatch):
    monkeypatch.setattr(fusion, "_MOST_COMPILATIONS", 2)
    real, failures = torch.compile, []
    monkeypatch.setattr(torch, "compile", lambda forward, **options: real(forward, backend="eager", **options))
    network = torch.nn.ModuleDict({"part": torch.nn.Linear(3, 3)})
    fused = fusion.Fused(network, tmp_path, 1.0, failures.append)
    for rows, active in ((2, True), (3, True), (4, False)):
        assert network["part"](torch.ones(rows, 3)).shape == (rows, 3)
        assert fused.active == active
    assert "RecompileLimit" in failures[0]


@pytest.mark.slow
def test_a_transformer_trained_in_fp8_exports_like_any_other(colours):
    spec = {"preset": "tiny", "model": {"backbone": "test_vit"}, "train": {"precision": "fp8", "lr": 1e-3}}
    trained = colours.run("train", spec)
    training = trained.report["training"]
    assert training["precision"] == "fp8" and training["fp8_layers"] == 4 * 6  # Four in each of its six blocks.
    exact = colours.run("train", spec | {"train": {"epochs": 1}})
    first, wanted = (done.heard.curves["loss"][1] for done in (trained, exact))
    assert first != wanted and first == pytest.approx(wanted, rel=0.05)
    assert trained.metrics == colours.run("export", parent=trained).metrics == {"top1": 1.0}


def test_fp8_without_a_transformer_says_that_it_does_nothing(colours):
    done = colours.run("train", {"preset": "tiny", "train": {"precision": "fp8", "epochs": 1}})
    assert "nothing runs in fp8" in dict(done.heard.events)["no_fp8_layers"]
