"""Named tensors and one JSON document in a safetensors file."""

import errno
import json
import os
import threading
from collections.abc import Mapping
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from models.core.contract import Json

# One key only: safetensors writes several in a random order, and equal models should be equal files.
_KEY = "tuneyard"


def write_tensors(path: Path, tensors: Mapping[str, Tensor], document: Json | None = None) -> None:
    """The file appears whole or not at all."""
    plain = {
        name: tensor.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
        for name, tensor in tensors.items()
    }
    partial = path.with_name(f".{path.name}.{os.getpid()}.{threading.get_ident()}")
    try:
        safetensors.torch.save_file(plain, partial, None if document is None else {_KEY: json.dumps(document)})
        partial.replace(path)
    except safetensors.SafetensorError as error:
        if any(os.strerror(code) in str(error) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path)) from error
        raise
    finally:
        partial.unlink(missing_ok=True)


def read_tensors(path: Path) -> dict[str, Tensor]:
    return safetensors.torch.load_file(path)


def read_document(path: Path) -> Json:
    with safetensors.safe_open(path, "pt") as file:
        return json.loads(file.metadata()[_KEY])
