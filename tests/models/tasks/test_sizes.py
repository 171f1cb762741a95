"""The sizes that the pipelines' listing gives, from which `tuneyard train --max-size` chooses its jobs."""

from dataclasses import replace

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from models.core.config import ModelConfig
from models.core.resolution import complete_spec
from models.data.dataset import Dataset
from models.engine.batches import Feed
from models.engine.device import Device
from models.engine.model_file import build_network
from models.pipeline import load_pipeline
from models.tasks import PIPELINES


class Reads(TorchFunctionMode):
    """Notes the tensors that are used. It skips operators that work in place, since initialising weights is slow."""

    def __init__(self):
        super().__init__()
        self.ids = set()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        self.ids.update(map(id, tree_leaves([args, kwargs])))
        if args and function.__name__.endswith("_") and not function.__name__.endswith("__"):
            return args[0]
        return function(*args, **(kwargs or {}))


def weight_bytes(made, preset, class_copies=1):
    """Of the weights that a prediction reads, which leaves out the parts that only train. Nothing is computed."""
    info, dataset, pipeline = made.entry, Dataset(made.yard.dataset), load_pipeline(made.entry)
    spec = info.spec.model_validate(complete_spec(info, "train", {"preset": preset}).spec)
    config = pipeline.resolve(ModelConfig(info, spec, dataset.manifest.classes), dataset)
    feed, sample = Feed(pipeline.task_dataset(config, dataset), Device("cpu", 1)), dataset.split("train")[0]
    inputs = feed.load([(sample, feed.task_dataset.views(sample)[0])])[0]
    with torch.device("meta"), torch.no_grad():
        with Reads():
            network = build_network(replace(config, classes=config.classes * class_copies), None).to("meta").eval()
        with Reads() as reads:
            network.head(network.encode({name: tensor.to("meta") for name, tensor in inputs.items()}))
    return sum(weight.nbytes for weight in network.parameters() if id(weight) in reads.ids)


@pytest.mark.slow
@pytest.mark.parametrize("name", PIPELINES)
def test_the_listed_sizes_are_those_of_the_networks(tiny, name):
    made = tiny(name)
    measured = {preset: weight_bytes(made, preset) / 1e6 for preset in made.entry.settings.MEGABYTES}
    assert measured == pytest.approx(made.entry.settings.MEGABYTES, rel=0.05, abs=0.01)
    added = weight_bytes(made, "edge", class_copies=2) - 1e6 * measured["edge"]
    assert added / len(made.yard.checked.manifest.classes) == pytest.approx(made.entry.bytes_per_class, abs=2000)
