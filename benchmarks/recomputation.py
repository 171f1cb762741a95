"""What `train.activation_memory` saves and costs on a transformer: python -m benchmarks.recomputation [--compile]

The classifier's default backbone is trained as a whole on one batch. Plain and checkpointed steps take turns, and a
time is the median of the rounds.
"""

import argparse
import copy
import json
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import torch

from benchmarks.targets import Verdicts, at_most, left_at_defaults
from models.engine.device import Device
from models.engine.fusion import Fused
from models.engine.model_file import build_network
from models.engine.recompute import Recomputed
from models.pipeline import Network
from tests.support.boxes import config_of

ROUNDING = {"cpu": 1e-4, "cuda": 2e-3}
"""How far the same gradients may lie apart. A GPU multiplies in TF32, which keeps 10 bits, and sums in any order."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--share", type=float, default=0.3)
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--batch", type=int, default=4)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--compile", action="store_true", help="use the compiler's budget, not checkpoints")
    arguments = parser.parse_args()
    device = Device("cuda:0" if torch.cuda.is_available() else "cpu", torch.get_num_threads())
    settings = {"model": {"weights": None}, "data": {"image_size": arguments.size}, "train": {"head_epochs": 0}}
    plain = build_network(config_of("classification", ["a", "b"], "accurate", **settings), None)
    device.adopt(plain)
    networks = {"plain": plain, "checkpointed": copy.deepcopy(plain)}
    images = 255 * torch.rand(arguments.batch, 3, arguments.size, arguments.size, device=device.torch)
    inputs = {"images": images.contiguous(memory_format=torch.channels_last)}
    labels = torch.arange(arguments.batch, device=device.torch) % 2
    classes = torch.nn.functional.one_hot(labels, 2).float()
    targets = {"classes": classes, "labelled": torch.ones_like(labels, dtype=torch.bool)}

    def loss(network: Network) -> torch.Tensor:
        return network.losses(network.encode(inputs), targets)["cross_entropy"]

    with tempfile.TemporaryDirectory() as cache:
        checkpointed = networks["checkpointed"]
        if arguments.compile:
            Fused(checkpointed, Path(cache), arguments.share, print)
        else:
            Recomputed(checkpointed, partial(loss, checkpointed), arguments.share)
        saved = {name: kept_bytes(network, partial(loss, network)) for name, network in networks.items()}
        seconds: dict[str, list[float]] = {name: [] for name in networks}
        optimisers = {
            name: torch.optim.AdamW(network.parameters(), 0, fused=True) for name, network in networks.items()
        }
        for _ in range(arguments.rounds + 1):
            for name, network in networks.items():
                started = time.perf_counter()
                optimisers[name].zero_grad()
                loss(network).backward()
                optimisers[name].step()
                network.linear.bias.sum().item()
                seconds[name].append(time.perf_counter() - started)
    wanted, got = (torch.cat([each.grad.flatten() for each in network.parameters()]) for network in networks.values())
    medians = {name: statistics.median(times[1:]) for name, times in seconds.items()}
    ratios = {"saved": saved["checkpointed"] / saved["plain"], "step_time": medians["checkpointed"] / medians["plain"]}
    error = float((got - wanted).norm() / wanted.norm())
    print(json.dumps({"bytes": saved, "seconds": medians, **ratios, "gradient_error": error}))
    verdicts, at_the_share = Verdicts(), left_at_defaults(parser, arguments, "share")
    verdicts.check("share of the activations saved", ratios["saved"], at_most(0.4), at_the_share)
    verdicts.check("step time over the plain step's", ratios["step_time"], at_most(1.3), at_the_share)
    verdicts.check("relative error of the gradients", error, at_most(ROUNDING[device.torch.type]))
    verdicts.conclude()


def kept_bytes(network: Network, forward: partial[torch.Tensor]) -> int:
    """Counted here, and not by the code that is being measured."""
    storages = {}

    def keep(tensor: torch.Tensor) -> torch.Tensor:
        storages[tensor.untyped_storage().data_ptr()] = tensor
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        forward()
    weights = {tensor.untyped_storage().data_ptr() for tensor in network.state_dict().values()}
    return sum(tensor.untyped_storage().nbytes() for address, tensor in storages.items() if address not in weights)


if __name__ == "__main__":
    main()
