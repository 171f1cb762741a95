"""The processes that train one job together."""

import hmac
import pickle
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from models.core.errors import PeerLost

_SIGNATURE_BYTES = 32


@dataclass(frozen=True)
class ProcessGroup:
    """One rank's handle on all ranks. Rank 0 is the main one: it alone reports, scores and saves.

    Ranks are numbered node by node, and only those of one node share a disk.
    """

    rank: int = 0
    size: int = 1
    nodes: int = 1
    secret: bytes = field(default=b"", repr=False)
    """Signs the objects that ranks exchange. PyTorch's own collectives would unpickle whatever reached their port."""

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    @property
    def local_size(self) -> int:
        return self.size // self.nodes

    @property
    def local_rank(self) -> int:
        return self.rank % self.local_size

    def gather(self, value: Any) -> list[Any]:
        """Every rank's value, in rank order, for the main rank; nothing for the others."""
        if self.size == 1:
            return [value]
        mine, lengths = self._signed(value)
        received = [torch.empty_like(mine) for _ in lengths] if self.is_main else None
        dist.gather(mine, received)
        return list(map(self._verified, received or (), lengths))

    def broadcast_object(self, value: Any) -> Any:
        """The main rank's value, for everyone."""
        if self.size == 1:
            return value
        data, lengths = self._signed(value if self.is_main else None)
        dist.broadcast(data, 0)
        return self._verified(data, lengths[0])

    def broadcast(self, tensors: Iterable[Tensor]) -> None:
        """Overwrite these tensors with the main rank's."""
        if self.size > 1:
            for tensor in tensors:
                dist.broadcast(tensor, 0)

    def barrier(self) -> None:
        if self.size > 1:
            dist.barrier()

    def _signed(self, value: Any) -> tuple[Tensor, list[int]]:
        """The value's bytes, padded to the longest of all ranks, and each rank's true length."""
        device = "cuda" if dist.get_backend() == "nccl" else "cpu"
        body = pickle.dumps(value)
        data = bytearray(hmac.digest(self.secret, body, "sha256") + body)
        counts = torch.zeros(self.size, dtype=torch.int64, device=device)
        counts[self.rank] = len(data)
        dist.all_reduce(counts)
        lengths = counts.tolist()
        return torch.frombuffer(data.ljust(max(lengths)), dtype=torch.uint8).to(device), lengths

    def _verified(self, padded: Tensor, length: int) -> Any:
        data = padded[:length].cpu().numpy().tobytes()
        signature, body = data[:_SIGNATURE_BYTES], data[_SIGNATURE_BYTES:]
        if not hmac.compare_digest(signature, hmac.digest(self.secret, body, "sha256")):
            raise PeerLost("A message came from a process that is not part of this job.")
        return pickle.loads(body)
