"""Several ranks on gloo, and the CUDA path where there is a GPU."""

import os
import signal

import psutil
import pytest
import torch
from safetensors.torch import load_file

from models.errors import RankDied, Stopped
from models.validation import merged
from tests.support.jobs import Recorder

ALONE = {
    "preset": "tiny",
    "model": {"backbone": "test_convnext"},
    "data": {"batch_size": 8},
    "train": {"epochs": 8, "optimizer": "sgd", "checkpoint_seconds": 0},
}
TOGETHER = merged(ALONE, {"data": {"batch_size": 4}, "train": {"devices": 2}})


def weights(done):
    return load_file(done.output / "model.safetensors")


def ranks():
    return [child for child in psutil.Process().children() if "spawn_main" in " ".join(child.cmdline())]


class KillsARank(Recorder):
    def checkpoint(self, files):
        super().checkpoint(files)
        if len(self.checkpoints) == 4:
            os.kill(ranks()[1].pid, signal.SIGKILL)


def test_two_ranks_train_as_one_fail_together_and_resume(colours):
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


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
@pytest.mark.parametrize("precision", ["auto", "fp16", "fp32"])
@pytest.mark.parametrize("frozen", [False, True])
def test_a_model_trained_on_a_gpu_learns_and_exports(colours, precision, frozen):
    spec = {"preset": "tiny", "model": {"frozen": frozen}, "train": {"precision": precision}}
    trained = colours.run("train", spec, devices=("cuda:0",), threads=2)
    assert trained.metrics["top1"] > 0.8
    assert colours.run("export", parent=trained).metrics["top1"] > 0.8
