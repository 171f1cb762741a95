"""Resident data, which is loaded onto the device once, and stays there. Each kind is held whole, or not at all."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from typing import Any, Self, TypeVar

import numpy as np
import torch
from torch import Tensor

from models.core.tensors import Tensors
from models.data.augmentation.pictures import Picture, PictureCache
from models.data.dataset import Arrays
from models.engine.device import Device
from models.engine.meter import Meter

T = TypeVar("T")
_ROWS_AT_ONCE = 64


def grouped(values: Iterable[T], size: int) -> Iterator[list[T]]:
    source = iter(values)
    while group := list(islice(source, size)):
        yield group


@dataclass(frozen=True)
class Table:
    """A row for each view: its cached features, or its inputs."""

    rows: dict[Any, int]
    columns: Tensors

    @classmethod
    def if_it_fits(
        cls, keyed: dict[Any, T], load: Callable[[list[T]], Arrays], device: Device, meter: Meter
    ) -> Self | None:
        values = list(keyed.values())
        columns: Tensors = {}
        for start in range(0, len(values), _ROWS_AT_ONCE):
            meter.tick(start, len(values))
            if not columns:
                first = {name: torch.from_numpy(array) for name, array in load(values[:1]).items()}
                if len(values) * sum(row.nbytes for row in first.values()) > device.room():
                    return None
                for name, row in first.items():
                    columns[name] = row.new_empty(len(values), *row.shape[1:], device=device.torch)
            for name, array in load(values[start : start + _ROWS_AT_ONCE]).items():
                columns[name][start : start + len(array)] = torch.from_numpy(array)
        return cls({key: row for row, key in enumerate(keyed)}, columns) if columns else None

    def take(self, rows: Tensor) -> Tensors:
        return {name: column.index_select(0, rows) for name, column in self.columns.items()}


@dataclass(frozen=True)
class Atlas:
    """The pixels of pictures of any sizes, one after another."""

    starts: dict[Picture, int]
    pixels: Tensor

    @classmethod
    def if_it_fits(
        cls, wanted: Callable[[], Iterable[list[Picture]]], cache: PictureCache, device: Device, meter: Meter
    ) -> Self | None:
        """`wanted` gives lists of pictures that are best decoded together."""
        starts: dict[Picture, int] = {}
        length, room = 0, device.room() // 4
        for pictures in wanted():
            for picture in pictures:
                if picture not in starts:
                    starts[picture], length = length, length + picture.pixels
            if length > room:
                return None
        if not starts:
            return None
        pixels = torch.empty(length, dtype=torch.int32, device=device.torch)

        def read(pictures: list[Picture]) -> list[tuple[int, np.ndarray]]:
            return [(starts[picture], cache.read(picture).flatten()) for picture in dict.fromkeys(pictures)]

        # Listed anew, so that whatever a picture's decoder keeps goes once it is done. Decoders release the GIL.
        with ThreadPoolExecutor(device.threads) as pool:
            for lists in grouped(wanted(), 4 * device.threads):
                meter.tick(0, 1)
                for start, values in (each for found in pool.map(read, lists) for each in found):
                    pixels[start : start + len(values)] = torch.from_numpy(values)
        return cls(starts, pixels)
