"""The one video decoder. This is copied into every bundle's predict.py."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import av
from PIL import Image

# FFmpeg also knows playlists, which would make it open other files and URLs.
_CONTAINERS = "mov,mp4,matroska,webm,avi,mpegts,mpeg,flv,asf,ogg"


def in_order(name: str) -> list[tuple[int, str]]:
    """A sort key that puts frame 2 before frame 10."""
    return [(int(digits or 0), text) for digits, text in re.findall(r"([0-9]*)([^0-9]*)", name.lower())]


@contextmanager
def opened(path: Path) -> Iterator[tuple[Any, Any]]:
    """A container and its video stream. Whatever is wrong with them is a ValueError."""
    try:
        with (
            path.open("rb") as file,
            av.open(file, "r", container_options={"format_whitelist": _CONTAINERS}, metadata_errors="ignore") as movie,
        ):
            stream = movie.streams.best("video")
            if stream is None or stream.codec_context is None:
                raise ValueError("it has no video stream of a known codec")
            yield movie, stream
    except av.FFmpegError as error:
        raise ValueError(error.strerror) from None


def as_image(frame: Any) -> Image.Image:
    """Turned upright, as a phone's video says that it should be."""
    # With threads, the converter leaves a pool behind that deadlocks any process forked later.
    return frame.to_image(threads=1).rotate(frame.rotation, expand=True)


def count_frames(path: Path) -> int:
    with opened(path) as (movie, stream):
        return sum(1 for _ in movie.decode(stream))


def read_frames(path: Path, indices: list[int], count: int) -> Iterator[tuple[int, Image.Image]]:
    """Each of these frames once, in order, from a video of `count` frames."""
    wanted = sorted(set(indices))
    with opened(path) as (movie, stream):
        for index, frame in _by_seeking(movie, stream, wanted.copy(), *_timetable(path, count)):
            yield index, as_image(frame)
            wanted.remove(index)
    if wanted:
        with opened(path) as (movie, stream):
            for index, frame in zip(range(wanted[-1] + 1), movie.decode(stream), strict=False):
                if index in wanted:
                    yield index, as_image(frame)


@lru_cache(4)
def _timetable(path: Path, count: int) -> tuple[list[int], list[int]]:
    """The times of all frames, and of the key frames. Both are empty where times don't identify frames."""
    with opened(path) as (movie, stream):
        packets = [(packet.pts, packet.is_keyframe) for packet in movie.demux(stream) if packet.size]
        # AVI stores the order of decoding, which may not be that of display.
        reordered = movie.format.name == "avi" and stream.codec_context.has_b_frames
    times = {time for time, _ in packets if time is not None}
    if len(times) != count or len(packets) != count or reordered:
        return [], []
    return sorted(times), sorted(time for time, is_key in packets if is_key)


def _by_seeking(
    movie: Any, stream: Any, wanted: list[int], times: list[int], keys: list[int]
) -> Iterator[tuple[int, Any]]:
    """Skips to the key frame before each frame, for as long as that works."""
    frames: Iterator[Any] = iter(())
    reached = None
    for index in wanted if times else ():
        key = keys[max(0, bisect_right(keys, times[index]) - 1)] if keys else times[0]
        try:
            if reached is None or key > reached:
                movie.seek(key, stream=stream)
                frames = movie.decode(stream)
            frame = next((frame for frame in frames if frame.pts is None or frame.pts >= times[index]), None)
        except av.FFmpegError:
            return
        if frame is None or frame.pts != times[index]:
            return
        reached = frame.pts
        yield index, frame
