import numpy as np
import onnx
import pytest
import torch
from torch import nn

from models.core.errors import JobError
from models.core.job_specs import PruneSpec
from models.engine.model_file import load_model
from models.pruning.choice import channels_to_remove
from models.pruning.groups import find_groups
from models.pruning.surgery import remove, safe_cuts
from models.tasks import PIPELINES

RAMP = np.arange(1.0, 17)


@pytest.mark.parametrize(
    ("spec", "removed"),
    [
        ({"amount": 0.25, "granularity": 1}, [4, 4]),
        ({"amount": 0.3, "granularity": 4}, [4, 4]),
        ({"amount": 0.99, "granularity": 8}, [8, 8]),
        ({"amount": 0.05, "granularity": 12}, [0, 0]),
        # Half of the ramp's top is 8. The other layer has fourteen scores of 1 and two of 100.
        ({"threshold": 0.5, "granularity": 1}, [8, 14]),
        ({"mode": "global", "amount": 0.5, "granularity": 1}, [2, 14]),
    ],
)
def test_how_many_channels_go(spec, removed):
    spiky = np.array([100.0, 100, *[1] * 14]) + RAMP * 1e-3
    gone = channels_to_remove([RAMP, spiky], [1, 1], PruneSpec(**spec))
    assert [len(each) for each in gone] == removed
    assert gone[0].tolist() == list(range(removed[0]))
    assert not {0, 1} & set(gone[1])


def test_a_group_norm_loses_whole_groups():
    (gone,) = channels_to_remove([np.array([3.0, 1, 2])], [8], PruneSpec(amount=0.34, granularity=4))
    assert gone.tolist() == list(range(8, 16))


class Branches(nn.Module):
    """`left` and `right` are joined. `shuffled` is read in another order, which a tracer doesn't see."""

    def __init__(self):
        super().__init__()
        self.left, self.right, self.shuffled = (nn.Conv2d(3, 4, 1) for _ in range(3))
        self.joined, self.other = nn.Conv2d(8, 2, 1), nn.Conv2d(4, 2, 1)

    def forward(self, images):
        joined = self.joined(torch.cat([self.left(images), self.right(images)], 1).relu())
        return joined + self.other(self.shuffled(images).flip(1))


def test_cuts_follow_a_concatenation_and_spare_what_they_would_scramble():
    torch.manual_seed(0)
    network, images = Branches(), torch.randn(2, 3, 4, 4)
    weight = network.joined.weight.detach().clone()
    groups = find_groups(network, lambda: network(images))
    assert [group.name for group in groups] == ["left", "right", "shuffled"]
    cuts = safe_cuts(network, [(group, np.array([1])) for group in groups], lambda one: [one(images)])
    assert remove(network, cuts) == {"left": {"out": 3}, "right": {"out": 3}, "joined": {"in": 6}}
    torch.testing.assert_close(network.joined.weight, weight[:, [0, 2, 3, 4, 6, 7]])


@pytest.mark.parametrize("name", ["classification", "fcos", "ocdnet", "ocrnet", "pointpillars"])
def test_a_pruned_model_is_stored_retrained_with_a_new_class_and_exported(name, tiny):
    made = tiny(name)
    yard, trained = made.yard, made.trained
    pruned = yard.run("prune", {"amount": 0.5, "granularity": 4}, parent=trained)
    again = yard.run("prune", {"amount": 0.3, "granularity": 2}, parent=pruned)
    counts = [parameters(done) for done in (trained, pruned, again)]
    assert list(pruned.report["pruning"]["parameters"].values()) == counts[:2]
    assert counts[2] < counts[1] < 0.55 * counts[0]
    assert {each["after"] % 4 for each in pruned.report["pruning"]["channels"].values()} == {0}
    grown = yard.with_manifest(yard.folder("grown"), classes=[*trained.report["classes"], *["¤"] * (name != "ocdnet")])
    retrained = grown.run("train", {"train": {"epochs": 2}}, parent=again)
    assert retrained.report["changes"]["weights"]["new"] == []
    assert counts[2] <= parameters(retrained) < counts[1]
    graph = onnx.load(yard.run("export", parent=retrained).output / "model.onnx").graph
    kernels = {node.input[1] for node in graph.node if node.op_type == "Conv"}
    assert 0 < sum(np.prod(each.dims) for each in graph.initializer if each.name in kernels) < counts[1]


def parameters(done):
    return sum(
        weight.numel() for weight in load_model(done.output / "model.safetensors", PIPELINES).network.parameters()
    )


def test_a_frozen_transformer_loses_hidden_units_and_is_thawed_for_retraining(colours):
    trained = colours.run("train", {"preset": "tiny", "model": {"backbone": "test_vit", "frozen": True}})
    pruned = colours.run("prune", {"amount": 0.5}, parent=trained)
    assert sorted(pruned.report["pruning"]["channels"]) == [f"backbone.body.net.blocks.{n}.mlp.fc1" for n in range(6)]
    retrained = colours.run("train", parent=pruned)
    assert (retrained.report["spec"]["model"]["frozen"], retrained.metrics["top1"]) == (False, 1.0)


def test_settings_that_remove_nothing_say_so(colours, classifier):
    with pytest.raises(JobError, match="lower the granularity"):
        colours.run("prune", {"amount": 0.01, "granularity": 64}, parent=classifier)
