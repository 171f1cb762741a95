"""Messages between a supervisor and its processes: JSON arrays, one a line, each a kind and then its arguments."""

import json
import socket
from pathlib import Path
from typing import Any

Message = list[Any]

RENEWED = b"r"
"""To a watchdog: the lease has been renewed."""
STOP = b"w"
"""To a watchdog: have the job save its work and end."""


def send(connection: socket.socket, *message: object) -> None:
    # Paths, and NumPy and PyTorch scalars, are the only values that JSON doesn't know.
    text = json.dumps(message, default=lambda value: str(value) if isinstance(value, Path) else float(value))
    connection.sendall(text.encode() + b"\n")


class Decoder:
    """Turns the pieces of a stream into messages. An unfinished line from a killed sender is dropped."""

    def __init__(self) -> None:
        self._rest = bytearray()

    def feed(self, data: bytes) -> list[Message]:
        self._rest += data
        if b"\n" not in data:
            return []
        *lines, self._rest = self._rest.split(b"\n")
        return [json.loads(line) for line in lines]
