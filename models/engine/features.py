"""A frozen backbone's features, computed once and kept on disk."""

import hashlib
import logging
import os
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext
from itertools import groupby
from pathlib import Path

import safetensors.numpy
import torch
from torch import Tensor

from models.core.tensors import Tensors
from models.data.augmentation.draws import Augmented
from models.data.dataset import Arrays
from models.data.manifest import Sample
from models.engine.batches import Feed
from models.engine.device import Device
from models.engine.int8_layers import Int8Layers
from models.engine.meter import Meter
from models.engine.plan import Item
from models.engine.process_group import ProcessGroup
from models.engine.resident import grouped
from models.engine.tensor_files import write_tensors
from models.pipeline import Network

log = logging.getLogger(__name__)

_MOST_INT8_ERROR = 0.2
"""Of a sample's features, as a share of their length."""
_VALUES_IN_A_BATCH = 400_000
_BATCHES_QUEUED = 256
_HALF_MAX = torch.finfo(torch.float16).max


def fingerprint(module: torch.nn.Module) -> str:
    """A hash of a module's weights. Checkpoints keep it, so it must not depend on the names of classes."""
    digest = hashlib.sha256()
    for tensor in module.state_dict().values():
        digest.update(tensor.detach().cpu().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()


class FeatureCache:
    """An entry's name covers the sample's files, its view, the preprocessing, the weights and the precision."""

    def __init__(self, folder: Path, network: Network, feed: Feed, device: Device, halvings: int) -> None:
        wanted = feed.examples.config.spec.data.int8_features and not device.is_cuda and device.precision == "fp32"
        self._network = network
        self._feed = feed
        self._device = device
        self._halvings = halvings
        self.weights = fingerprint(network.backbone)
        # Kernels round differently with the device, and a resumed run must see the same bits.
        code = repr(network.backbone), type(network).encode.__qualname__
        recipe = (self.weights, *code, device.precision, device.torch.type)
        self._folder = folder / "features" / _digest(repr((*recipe, str(torch.__version__))))
        self._int8 = self._int8_if_accurate() if wanted else None

    @property
    def in_int8(self) -> bool:
        """Whether the features of training samples come from int8 products."""
        return self._int8 is not None

    def fill(self, items: list[Item], group: ProcessGroup, meter: Meter) -> tuple[int, int]:
        """Compute what this node lacks. The main rank learns how many entries its node computed and reused."""
        distinct = list({self._path(item): item for item in items}.items())
        missing = [item for path, item in distinct[group.local_rank :: group.local_size] if not _touch(path)]
        size = self._batch_size(missing[0][0]) if missing else 1
        kinds = [list(grouped(alike, size)) for _, alike in groupby(sorted(missing, key=self._kind), self._kind)]
        done = 0
        for groups in kinds:
            with closing(self._computed(groups, size)) as batches:
                for _ in batches:
                    meter.tick(done := done + 1, sum(map(len, kinds)))
        computed = sum(group.gather(len(missing))[: group.local_size])
        group.barrier()
        return computed, len(distinct) - computed

    def stored(self, item: Item) -> Arrays | None:
        """None if the worker evicted it, or the machine lost power before it reached the disk."""
        try:
            return safetensors.numpy.load(self._path(item).read_bytes())
        except (FileNotFoundError, safetensors.SafetensorError):
            return None

    def read(self, item: Item) -> Arrays:
        if (entry := self.stored(item)) is None:
            ((entry,),) = self._computed([[item]], self._batch_size(item[0]))
        return entry

    def _computed(self, groups: list[list[Item]], size: int) -> Generator[list[Arrays], None, None]:
        """Store each group's entries. All the items are of one `_kind`."""
        self._network.backbone.eval()

        def padded(group: list[Item]) -> list[Item]:
            """Kernels are chosen by shape. With a fixed one, an entry's bits don't depend on the rest of its batch."""
            return group + group[-1:] * (size - len(group))

        with self._int8.applied() if self._int8 and self._uses_int8(groups[0][0]) else nullcontext():
            if self._device.is_cuda:
                with closing(self._feed):
                    yield from map(self._store, groups, self._feed.batches(map(padded, groups)))
                return
            # Each core takes a batch of its own, from decoding to the file. That is faster than sharing each operator
            # between the cores, and an entry's bits don't depend on their number.
            feed = Feed(self._feed.examples, self._device, threads=1)
            pool = ThreadPoolExecutor(max(1, self._device.threads >> self._halvings))
            torch.set_num_threads(1)
            try:
                for some in grouped(groups, _BATCHES_QUEUED):
                    yield from pool.map(lambda group: self._store(group, feed.load(padded(group))[0]), some)
            finally:
                pool.shutdown(cancel_futures=True)
                torch.set_num_threads(self._device.threads)

    def _int8_if_accurate(self) -> Int8Layers | None:
        """None if the backbone has no large linear layer, this CPU lacks the kernel, or int8 distorts a sample."""
        examples = self._feed.examples
        sample = examples.dataset.split("train")[0]
        inputs = self._feed.load([(sample, examples.views(sample)[0])])[0]
        self._network.backbone.eval()
        try:
            layers = Int8Layers(self._network.backbone)
            if not layers.products:
                return None
            with torch.no_grad():
                exact = self._network.encode(inputs)
                with layers.applied():
                    quantised = self._network.encode(inputs)
        except (RuntimeError, AttributeError) as error:
            log.warning("Features are computed in fp32, since int8 failed: %s", str(error)[:300])
            return None
        errors = [float((quantised[name] - values).norm() / values.norm()) for name, values in exact.items()]
        return layers if all(error <= _MOST_INT8_ERROR for error in errors) else None

    def _uses_int8(self, item: Item) -> bool:
        return self._int8 is not None and item[0].split == "train"

    def _kind(self, item: Item) -> tuple[bool, bool]:
        return self._uses_int8(item), isinstance(item[1], Augmented)

    def _batch_size(self, sample: Sample) -> int:
        examples = self._feed.examples
        values = sum(array.size for array in examples.inputs(sample, examples.views(sample)[0]).values())
        size = min(8, max(1, _VALUES_IN_A_BATCH // values)) * (16 if self._device.is_cuda else 1)
        return max(1, size >> self._halvings)

    def _store(self, items: list[Item], inputs: Tensors) -> list[Arrays]:
        with torch.no_grad(), self._device.autocast():
            features = {name: _compact(batch[: len(items)]) for name, batch in self._network.encode(inputs).items()}
        for row, item in enumerate(items):
            write_tensors(self._path(item), {name: batch[row] for name, batch in features.items()})
        return [{name: batch[row].numpy() for name, batch in features.items()} for row in range(len(items))]

    def _path(self, item: Item) -> Path:
        (sample, view), key = item, self._feed.examples.input_key
        text = key(sample, view.panes[0].view) + view.key if isinstance(view, Augmented) else key(sample, view)
        name = _digest(text + (" int8" if self._uses_int8(item) else ""))
        return self._folder / name[:2] / name


def _compact(features: Tensor) -> Tensor:
    """Maps are kept in half precision, which halves the disk that they take and the time to read them."""
    if features.is_floating_point():
        features = features.float() if features.dim() < 4 else features.float().clamp(-_HALF_MAX, _HALF_MAX).half()
    return features.cpu()


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:40]


def _touch(path: Path) -> bool:
    try:
        os.utime(path)
    except FileNotFoundError:
        return False
    return True
