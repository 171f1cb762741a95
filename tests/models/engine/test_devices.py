"""Several ranks on gloo, and what a device makes of errors."""

import copy
import multiprocessing
import os
import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import load_file

from models.core.errors import RankDied, Stopped
from models.core.validation import merged
from models.engine.device import Device, is_out_of_memory
from tests.support.datasets import generated
from tests.support.jobs import Recorder, Yard

ALONE = {
    "preset": "tiny",
    "model": {"backbone": "test_convnext"},
    "data": {"batch_size": 8},
    "train": {"epochs": 8, "optimizer": "sgd", "checkpoint_seconds": 0},
}
TOGETHER = merged(ALONE, {"data": {"batch_size": 4}, "train": {"devices": 2}})
FIRST_KERNEL = "backbone.body.net.layer{}.0.conv1.weight"


def weights(done):
    return load_file(done.output / "model.safetensors")


def ranks():
    return multiprocessing.active_children()


@pytest.fixture
def quick_ranks(monkeypatch):
    """Forks ranks from one process that has imported PyTorch. That saves 5 s a rank. tests/workers starts them anew."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["models.actions.train", "torch._dynamo"])
    monkeypatch.setattr("models.engine.ranks.multiprocessing", SimpleNamespace(get_context=lambda _: context))


class KillsARank(Recorder):
    def checkpoint(self, files):
        super().checkpoint(files)
        if len(self.checkpoints) == 4:
            os.kill(max(rank.pid for rank in ranks()), signal.SIGKILL)


@pytest.mark.slow
def test_two_ranks_train_as_one_fail_together_and_resume(colours, quick_ranks):
    unbroken = colours.run("train", TOGETHER)
    # Nine validation samples don't divide between two ranks, and each must count once.
    assert [scores["support"] for scores in unbroken.report["per_class"].values()] == [3, 3, 3]
    torch.testing.assert_close(weights(unbroken), weights(colours.run("train", ALONE)), atol=1e-5, rtol=1e-4)

    checkpoints = colours.folder("checkpoints")
    with pytest.raises(RankDied, match="exit status -9"):
        colours.run("train", TOGETHER, heard=KillsARank(), checkpoints=checkpoints)
    assert not ranks()
    with pytest.raises(Stopped):
        colours.run("train", TOGETHER, heard=Recorder(stop_at_step=7), checkpoints=checkpoints)
    resumed = colours.run("train", TOGETHER, checkpoints=checkpoints)
    assert "resumed" in dict(resumed.heard.events)
    torch.testing.assert_close(weights(resumed), weights(unbroken), rtol=0, atol=0)


@pytest.mark.slow
def test_two_ranks_distil_as_one(colours, classifier, quick_ranks):
    """The ranks must also share the gradients of the projection onto the teacher's features."""
    alone, together = (colours.run("distill", spec, parent=classifier) for spec in (ALONE, TOGETHER))
    torch.testing.assert_close(weights(together), weights(alone), atol=1e-5, rtol=1e-4)


def test_ranks_train_a_network_whose_last_stage_is_never_read(tmp_path, quick_ranks):
    """DistributedDataParallel would wait for that stage's gradients. The ranks also start loaders of their own."""
    yard = Yard(tmp_path / "yard", generated("mal", tmp_path / "data"), "detection")
    spec = {"preset": "tiny", "data": {"batch_size": 4, "workers": 1}, "train": {"epochs": 2, "devices": 2}}
    untrained = yard.run("train", merged(spec, {"train": {"epochs": 1, "devices": 1, "lr": 1e-30}}), pipeline="mal")
    before, after = weights(untrained), weights(yard.run("train", spec, pipeline="mal"))
    moved = {stage: not before[name].equal(after[name]) for stage in "14" for name in [FIRST_KERNEL.format(stage)]}
    assert moved == {"1": True, "4": False}


@pytest.mark.parametrize(
    ("message", "short"),
    [
        ("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`", True),
        ("cuDNN error: CUDNN_STATUS_ALLOC_FAILED", True),
        ("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED", True),
        ("Triton Error [CUDA]: out of memory", True),
        ("CUDA error: out of memory", True),
        ("CUDA driver error: CUDA_ERROR_OUT_OF_MEMORY", True),
        ("CUDA error: an illegal memory access was encountered", False),
        ("CUDA error: CUBLAS_STATUS_NOT_SUPPORTED", False),
    ],
)
def test_every_gpu_library_is_understood_when_it_runs_out_of_memory(message, short):
    assert is_out_of_memory(RuntimeError(message)) == short


SLIM_SHORTCUTS = """
import torch
from models.engine.device import Device

device = Device("cpu", 2)
for channels, stride in ((8, (2, 1)), (3, (2, 2)), (15, (2, 2)), (16, (2, 2))):
    layer = torch.nn.Conv2d(channels, 16, 1, stride).to(memory_format=torch.channels_last)
    device.adopt(layer)
    for batch in (8, 7, 3, 8, 7):
        images = device.inputs({"images": torch.randn(batch, channels, 32, 20)})["images"]
        layer.zero_grad()
        (output := layer(images)).sum().backward()
        sums = images[:, :, :: stride[0], :: stride[1]].sum((0, 2, 3))
        assert torch.allclose(layer.weight.grad.flatten(1), sums, atol=0.01)
    print(output.is_contiguous(memory_format=torch.channels_last))
"""


def test_slim_strided_layers_avoid_the_kernel_that_corrupts_the_heap_and_others_stay_channels_last():
    """In a process of its own, which that kernel would kill on a CPU with AVX-512."""
    done = subprocess.run([sys.executable, "-c", SLIM_SHORTCUTS], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout.split()) == (0, ["False", "False", "False", "True"]), done.stderr


@pytest.mark.parametrize(
    ("precision", "has_bf16", "chosen"), [("mixed", True, "bf16"), ("mixed", False, "fp32"), ("auto", True, "fp32")]
)
def test_a_cpu_takes_bf16_only_if_it_has_it_and_the_spec_allows_it(precision, has_bf16, chosen, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": has_bf16})
    assert Device("cpu", 1, precision).precision == chosen


def test_in_bf16_a_cpu_keeps_grouped_convolutions_in_float32_and_a_copy_uses_its_own_weights():
    device, network = Device("cpu", 1, "bf16"), torch.nn.Conv2d(2, 2, 1, groups=2, bias=False)
    device.adopt(network)
    other = copy.deepcopy(network)
    torch.nn.init.constant_(other.weight, 1 + 2**-12)  # bf16 would round this to 1.
    with device.autocast():
        assert other(torch.ones(1, 2, 1, 1)).flatten().tolist() == [1 + 2**-12] * 2
