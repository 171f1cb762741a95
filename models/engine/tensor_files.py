"""Named tensors and one JSON document in a safetensors file."""

import errno
import json
import os
from collections.abc import Mapping
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from models.core.contract import Json
from models.core.files import atomic_write

# One key only: safetensors writes several in a random order, and equal models should be equal files.
_KEY = "tuneyard"


def write_tensors(path: Path, tensors: Mapping[str, Tensor], document: Json | None = None) -> None:
    """The file appears whole or not at all."""
    plain = {
        name: tensor.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
        for name, tensor in tensors.items()
    }
    try:
        with atomic_write(path) as temporary:
            safetensors.torch.save_file(plain, temporary, None if document is None else {_KEY: json.dumps(document)})
    except safetensors.SafetensorError as error:
        if any(os.strerror(code) in str(error) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path)) from error
        raise


def read_tensors(path: Path) -> dict[str, Tensor]:
    return safetensors.torch.load_file(path)


def read_document(path: Path) -> Json:
    with safetensors.safe_open(path, "pt") as file:
        return json.loads(file.metadata()[_KEY])
