"""How a job's ranks find each other, on one machine or on several."""

import os
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
import torch.distributed as dist

from models.core.contract import Node, Reporter
from models.engine.process_group import ProcessGroup

# Ranks wait for each other while a node fetches its dataset, or the main one stores a checkpoint.
_PATIENCE = timedelta(hours=2)
# A node is told the port only once the first one listens, so a connection that fails for this long never will succeed.
_CONNECTING = timedelta(seconds=20)
_GLOO_AT_ADDRESS = "gloo_at_address"


@dataclass(frozen=True)
class Rendezvous:
    address: str
    """The only one that this node's ranks listen on."""
    interface: str
    store: Path | tuple[str, int]
    """A file, or the host and port of c10d's store."""

    def join(self, group: ProcessGroup, device: torch.device) -> None:
        if isinstance(self.store, Path):
            store: dist.Store = dist.FileStore(str(self.store), group.size)
        else:
            store = dist.TCPStore(*self.store, timeout=_CONNECTING)
        store.set_timeout(_PATIENCE)
        if device.type == "cuda":
            torch.cuda.set_device(device)
            os.environ.setdefault("NCCL_SOCKET_IFNAME", f"={self.interface}")
        else:
            dist.Backend.register_backend(_GLOO_AT_ADDRESS, self._gloo, devices=["cpu"])
        backend = "nccl" if device.type == "cuda" else _GLOO_AT_ADDRESS
        dist.init_process_group(backend, timeout=_PATIENCE, world_size=group.size, rank=group.rank, store=store)

    def _gloo(self, store: dist.Store, rank: int, size: int, timeout: timedelta) -> dist.ProcessGroupGloo:
        """PyTorch's own `gloo` can be given only an interface, and listens on whichever of its addresses is first."""
        options = dist.ProcessGroupGloo._Options()  # type: ignore[attr-defined]
        options._devices = [dist.ProcessGroupGloo.create_device(hostname=self.address)]
        options._timeout = timeout
        return dist.ProcessGroupGloo(store, rank, size, options)


@contextmanager
def open_rendezvous(node: Node | None, reporter: Reporter) -> Iterator[Rendezvous]:
    if node is None:  # All ranks are on this machine, so their ports need not be open to any other.
        with TemporaryDirectory() as folder:
            yield Rendezvous("127.0.0.1", "lo0" if sys.platform == "darwin" else "lo", Path(folder, "ranks"))
    elif node.rank > 0:
        yield Rendezvous(node.address, node.interface, (node.host, node.port))
    else:
        # Left to itself, the store would listen on every address of the machine.
        family = socket.AF_INET6 if ":" in node.address else socket.AF_INET
        listener = socket.create_server((node.address, 0), family=family)
        place = node.address, listener.getsockname()[1]
        server = dist.TCPStore(*place, is_master=True, wait_for_workers=False, master_listen_fd=listener.detach())
        reporter.listening(server.port)
        yield Rendezvous(node.address, node.interface, place)


def is_connection_error(error: BaseException) -> bool:
    """gloo raises a plain RuntimeError, which names its source file."""
    return isinstance(error, dist.DistError) or (isinstance(error, RuntimeError) and "gloo" in str(error).lower())
