"""A worker's part in a job that several run together: its address, and finding the first of them."""

import socket
import time
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

import psutil

from models.core.contract import Node
from store.errors import Misconfigured
from store.settings import Settings
from workers.context import AttemptContext

_LOOPBACK = "127.0.0.1"
_POLL_SECONDS = 0.1


def own_address(settings: Settings) -> str:
    """TUNEYARD_WORKER_ADDRESS, or else the address from which this machine reaches the broker or the database."""
    if settings.worker_address:
        if not _interface_of(address := str(settings.worker_address)):
            raise Misconfigured(f"TUNEYARD_WORKER_ADDRESS: no network interface of this machine has {address}.")
        return address
    for url in filter(None, (settings.broker_url, settings.database_url)):
        with suppress(OSError, ValueError):
            family, *_, peer = socket.getaddrinfo(urlsplit(url).hostname, 1, type=socket.SOCK_DGRAM)[0]
            with socket.socket(family, socket.SOCK_DGRAM) as route:
                route.connect(peer)  # This only looks up the route. Nothing is sent.
                if not ip_address(address := route.getsockname()[0]).is_loopback:
                    return address
    return _LOOPBACK


def find_node(context: AttemptContext) -> Node | None:
    """None for a job on one worker. A worker other than the first waits until that one listens."""
    job, rank = context.lease.job, context.lease.attempt.rank
    if job.nodes == 1:
        return None
    meeting = job.rendezvous
    while rank and "port" not in meeting:
        time.sleep(_POLL_SECONDS)
        if (now := context.job(job.id)).attempt == job.attempt:
            meeting = now.rendezvous or meeting
    return Node(rank, job.nodes, context.address, _interface_of(context.address) or "", **meeting)


def _interface_of(address: str) -> str | None:
    listed = _LOOPBACK if address.startswith("127.") else address  # The loopback interface has all of 127.0.0.0/8.
    return next((name for name, own in psutil.net_if_addrs().items() if listed in [one.address for one in own]), None)
