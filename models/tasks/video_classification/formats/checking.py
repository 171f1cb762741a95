"""Decodes a video file from end to end, to find what is wrong with it."""

from dataclasses import replace
from pathlib import Path

import av

from models.data.manifest import File
from models.data.scan import Scan
from models.tasks.video_classification.decoding import as_image, opened


def checked_video(scan: Scan, name: str) -> File | None:
    if known := scan.unchanged(name):
        return known
    try:
        frames, size = _measured(scan.path(name), scan.limits.image_pixels)
    except ValueError as error:
        scan.reject("corrupt_video", name, f"The video is damaged or cut off ({error}). Replace or remove it.")
        return None
    return replace(scan.file(name, size), frames=frames)


def _measured(path: Path, most_pixels: int) -> tuple[int, tuple[int, int]]:
    frames, size, end = 0, (0, 0), 0.0
    with opened(path) as (movie, stream):
        stream.codec_context.options = {"max_pixels": str(min(most_pixels, 2**31 - 1))}
        # Sound may go on after the last picture, and counts towards the length that the header declares.
        for packet in movie.demux():
            if (time := packet.dts if packet.pts is None else packet.pts) is not None:
                end = max(end, float((time + (packet.duration or 0)) * packet.time_base))
            if packet.stream.index != stream.index:
                continue
            if packet.is_corrupt:
                raise ValueError(f"its data ends or breaks near frame {frames}")
            for frame in packet.decode():
                size = size if frames else as_image(frame).size
                frames += 1
        rate = float(stream.average_rate or 25)
        declared = stream.frames / rate if movie.format.name == "avi" else (movie.duration or 0) / av.time_base
    if not frames:
        raise ValueError("it has no frames")
    if end < declared - max(3 / rate, 0.25):
        raise ValueError(f"it ends after {end:.1f} of {declared:.1f} seconds")
    return frames, size
