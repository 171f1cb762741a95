"""A frozen backbone's features, computed once and kept on disk."""

import hashlib
import logging
import os
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext
from dataclasses import replace
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from models.engine.batches import Feed, grouped
from models.engine.device import Device
from models.engine.int8_layers import Int8Layers
from models.engine.meter import Meter
from models.engine.plan import Item
from models.engine.team import Team
from models.engine.tensor_files import write_tensors
from models.pipeline import Network, Tensors

log = logging.getLogger(__name__)

_MOST_INT8_ERROR = 0.2
"""Of a sample's features, as a share of their length."""
_VALUES_IN_A_BATCH = 400_000
_BATCHES_QUEUED = 256
_SMALL_ENTRY_BYTES, _HELD_BYTES = 2**13, 2**26
_HALF_MAX = torch.finfo(torch.float16).max


def fingerprint(module: torch.nn.Module) -> str:
    """A hash of a module's layers and weights."""
    digest = hashlib.sha256(repr(module).encode())
    for tensor in module.state_dict().values():
        digest.update(tensor.detach().cpu().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()


class FeatureCache:
    """An entry's name covers the sample's files, its view, the preprocessing, the weights and the precision."""

    def __init__(self, folder: Path, network: Network, feed: Feed, device: Device, halvings: int) -> None:
        wanted = feed.examples.card.spec.data.int8_features and not device.is_cuda and device.precision == "fp32"
        self._network = network
        self._feed = feed
        self._device = device
        self._halvings = halvings
        self._held: dict[tuple[str, str], Tensors] = {}
        self._room = _HELD_BYTES
        self.weights = fingerprint(network.backbone)
        # Kernels round differently with the device, and a resumed run must see the same bits.
        recipe = (self.weights, type(network).encode.__qualname__, device.precision, device.torch.type)
        self._folder = folder / "features" / _digest(repr((*recipe, str(torch.__version__))))
        self._int8 = self._faithful_int8() if wanted else None

    @property
    def in_int8(self) -> bool:
        """Whether the features of training samples come from int8 products."""
        return self._int8 is not None

    def fill(self, items: list[Item], team: Team, meter: Meter) -> tuple[int, int]:
        """Compute what is missing. The leader learns how many entries were computed, and how many were there."""
        distinct = list({self._path(item): item for item in items}.items())
        missing = [item for path, item in distinct[team.rank :: team.size] if not _touch(path)]
        size = self._batch_size(missing[0]) if missing else 1
        kinds = [
            list(grouped((item for item in missing if self._is_rough(item) == rough), size)) for rough in (True, False)
        ]
        done = 0
        for groups in filter(None, kinds):
            with closing(self._computed(groups, size)) as batches:
                for _ in batches:
                    meter.tick(done := done + 1, sum(map(len, kinds)))
        computed = sum(team.gather(len(missing)))
        team.wait()
        return computed, len(distinct) - computed

    def read(self, item: Item) -> Tensors:
        """Small entries stay in memory while there is room: opening their files would take longer than the step."""
        key = item[0].key, repr(item[1])
        if (entry := self._held.get(key)) is None:
            entry = self._load(item)
            size = sum(tensor.nbytes for tensor in entry.values())
            if size <= _SMALL_ENTRY_BYTES and self._room >= _SMALL_ENTRY_BYTES:
                self._held[key], self._room = entry, self._room - max(size, 1024)
        return entry

    def _load(self, item: Item) -> Tensors:
        path = self._path(item)
        try:
            return safetensors.torch.load(path.read_bytes())
        except (FileNotFoundError, safetensors.SafetensorError):
            # The worker evicted it, or the machine lost power before it reached the disk.
            ((entry,),) = self._computed([[item]], self._batch_size(item))
            return entry

    def _computed(self, groups: list[list[Item]], size: int) -> Generator[list[Tensors], None, None]:
        """Store each group's entries. All the items are of one kind: exact, or rough."""
        self._network.backbone.eval()
        with self._int8.applied() if self._int8 and self._is_rough(groups[0][0]) else nullcontext():
            if self._device.is_cuda:
                for group, (inputs, _) in zip(groups, self._feed.batches(groups), strict=True):
                    yield self._store(group, inputs, size)
                return
            # Each core takes a batch of its own, from decoding to the file. None waits for another, as all would after
            # every operator, and an entry's bits don't depend on how many there are.
            feed, pool = (
                replace(self._feed, threaded=False),
                ThreadPoolExecutor(max(1, self._device.threads >> self._halvings)),
            )
            torch.set_num_threads(1)
            try:
                for some in grouped(groups, _BATCHES_QUEUED):
                    yield from pool.map(lambda group: self._store(group, feed.load(group, False)[0], size), some)
            finally:
                pool.shutdown(cancel_futures=True)
                torch.set_num_threads(self._device.threads)

    def _faithful_int8(self) -> Int8Layers | None:
        """None if the backbone has no large linear layer, this CPU lacks the kernel, or a trial sample suffers."""
        examples = self._feed.examples
        sample = examples.dataset.split("train")[0]
        inputs = self._device.inputs(self._feed.load([(sample, examples.views(sample)[0])], with_targets=False)[0])
        self._network.backbone.eval()
        try:
            layers = Int8Layers(self._network.backbone)
            if not layers.products:
                return None
            with torch.no_grad():
                exact = self._network.encode(inputs)
                with layers.applied():
                    rough = self._network.encode(inputs)
        except (RuntimeError, AttributeError) as error:
            log.warning("Features are computed in fp32, since int8 failed: %s", str(error)[:300])
            return None
        errors = [float((rough[name] - values).norm() / values.norm()) for name, values in exact.items()]
        return layers if all(error <= _MOST_INT8_ERROR for error in errors) else None

    def _is_rough(self, item: Item) -> bool:
        return self._int8 is not None and item[0].split == "train"

    def _batch_size(self, item: Item) -> int:
        values = sum(tensor.numel() for tensor in self._feed.examples.inputs(*item).values())
        size = min(8, max(1, _VALUES_IN_A_BATCH // values)) * (16 if self._device.is_cuda else 1)
        return max(1, size >> self._halvings)

    def _store(self, items: list[Item], inputs: Tensors, size: int) -> list[Tensors]:
        # Kernels are chosen by shape, so a short batch is padded: an entry's bits then don't depend on its company.
        rows = torch.arange(size, device=self._device.torch).clamp(max=len(items) - 1)
        with torch.no_grad(), self._device.autocast():
            features = self._network.encode(self._device.inputs({name: batch[rows] for name, batch in inputs.items()}))
        entries = [{name: _compact(batch[row]) for name, batch in features.items()} for row in range(len(items))]
        for item, entry in zip(items, entries, strict=True):
            path = self._path(item)
            path.parent.mkdir(parents=True, exist_ok=True)
            write_tensors(path, entry)
        return entries

    def _path(self, item: Item) -> Path:
        name = _digest(self._feed.examples.input_key(*item) + (" int8" if self._is_rough(item) else ""))
        return self._folder / name[:2] / name


def _compact(feature: Tensor) -> Tensor:
    """Maps are kept in half precision, which halves the disk that they take and the time to read them."""
    if feature.is_floating_point():
        feature = feature.float() if feature.dim() < 3 else feature.float().clamp(-_HALF_MAX, _HALF_MAX).half()
    return feature.cpu()


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:40]


def _touch(path: Path) -> bool:
    try:
        os.utime(path)
    except FileNotFoundError:
        return False
    return True
