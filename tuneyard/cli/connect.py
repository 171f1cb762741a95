"""Connects a command to the service at TUNEYARD_URL, or else starts one for as long as the command runs."""

import os
from contextlib import AbstractContextManager

from tuneyard.cli import full_install
from tuneyard.client import Client


def is_remote() -> bool:
    return bool(os.environ.get("TUNEYARD_URL"))


def connected(worker: bool = False) -> AbstractContextManager[Client]:
    """Give `worker` if the command waits for a job, so that a service that it starts also runs jobs."""
    if is_remote():
        return Client()
    return full_install.load("runtime:embedded", "Set TUNEYARD_URL to a service's address. Working without one")(worker)
