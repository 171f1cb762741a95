"""Clips of videos."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import PurePosixPath

import numpy as np
import torch
from PIL import Image

from models.core.config import ModelConfig
from models.core.contract import Json
from models.core.errors import JobError
from models.core.tensors import Tensors
from models.data.augmentation.collation import Parts
from models.data.augmentation.draws import Pane, View
from models.data.augmentation.patches import SIDE, Patch
from models.data.augmentation.pictures import Picture, packed
from models.data.augmentation.warp import Warp
from models.data.dataset import Arrays, Dataset
from models.data.manifest import File, Sample
from models.data.views import image_preprocess, picture_name, picture_size, whole
from models.tasks.classification.dataset import ClassLabelDataset
from models.tasks.video_classification.decoding import read_frames
from models.tasks.video_classification.formats import frame_count
from models.tasks.video_classification.postprocess import FOLDERS, clip_indices, combined, sliding_windows

_FRAMES_AT_ONCE = 32
_FRAMES_OF_A_PATCH = 8


@dataclass(frozen=True)
class Clip(View):
    span: tuple[int, int] = (0, 0)
    """The part of the video that the clip is sampled from: its first frame, and the one after its last."""
    frames: tuple[tuple[int, ...], ...] = ()
    """The frames of each input, in the order of `clip_lengths`."""


def clip_lengths(config: ModelConfig) -> dict[str, int]:
    """The frames of each input that the model has."""
    lengths = {"rgb": config.spec.data.frames, "flow": config.spec.data.flow_frames}
    return {name: frames for name, frames in lengths.items() if config.spec.model.streams in (name, "joint")}


def video_length(config: ModelConfig, sample: Sample) -> int:
    counts = {name: frame_count(sample, FOLDERS[name][0]) for name in clip_lengths(config)}
    if missing := [name for name, count in counts.items() if not count]:
        message = f"{sample.key} has no frames of {' and '.join(FOLDERS[missing[0]])}, which the model needs."
        raise JobError("missing_stream", f"{message} Add them as folders of those names, or change model.streams.")
    return min(counts.values())


def preprocess(config: ModelConfig) -> Json:
    timing = config.spec.data.model_dump(include={"sampling", "frame_step", "window", "overlap", "max_windows"})
    return image_preprocess(config) | {"frames": clip_lengths(config), **timing}


def pictures(dataset: Dataset, sample: Sample, folder: str, indices: list[int]) -> Iterator[tuple[int, Image.Image]]:
    if "video" in sample.files:
        return read_frames(dataset.path(sample.main), indices, sample.main.frames)
    return ((index, dataset.image(sample.files[f"{folder}/{index}"])) for index in sorted(set(indices)))


class ClipDataset(ClassLabelDataset):
    def views(self, sample: Sample) -> list[Clip]:
        spans = sliding_windows(video_length(self.config, sample), preprocess(self.config))
        return [self._clip(sample, span, None) for span in spans]

    def pick(self, sample: Sample, rng: np.random.Generator) -> Clip:
        data, length = self.config.spec.data, video_length(self.config, sample)
        start = int(rng.integers(max(0, length - data.window) + 1))
        return self._clip(sample, (start, min(length, start + data.window)), rng if data.augment else None)

    def coverage(self, sample: Sample) -> Iterator[Clip]:
        length = video_length(self.config, sample)
        for start in range(0, length, _FRAMES_AT_ONCE):
            frames = tuple(range(start, min(length, start + _FRAMES_AT_ONCE)))
            yield Clip(whole(sample).window, frames=(frames,) * len(clip_lengths(self.config)))

    def inputs(self, sample: Sample, view: Clip) -> Arrays:
        return {
            name: np.concatenate([self._planes(sample, folder, indices) for folder in FOLDERS[name]])
            for name, indices in self._frames(view).items()
        }

    def input_key(self, sample: Sample, view: Clip) -> str:
        chosen = self._frames(view)
        roles = [f"{folder}/{index}" for name in chosen for folder in FOLDERS[name] for index in chosen[name]]
        hashes = [sample.files.get(role, sample.main).sha256 for role in roles]
        return f"{hashes} {chosen} {image_preprocess(self.config)}"

    def source(self, pane: Pane) -> Parts:
        chosen = self._frames(pane.view)
        return {folder: self._pictures(pane, folder, chosen[name]) for name in chosen for folder in FOLDERS[name]}

    def augmented(self, batch: Warp) -> Tensors:
        clips, lengths = {}, clip_lengths(self.config)
        if "rgb" in lengths:
            clips["rgb"] = batch.restyled(batch.images("rgb")).unflatten(0, (-1, lengths["rgb"])).transpose(1, 2)
        if "flow" in lengths:
            across, down = (
                batch.images(folder)[:, 0].unflatten(0, (-1, lengths["flow"])) for folder in FOLDERS["flow"]
            )
            mirrored = batch.matrices[:, 0, 0, None, None, None] < 0
            clips["flow"] = torch.stack([torch.where(mirrored, 255 - across, across), down], 1)
        return clips

    def patches(self, sample: Sample) -> list[Patch]:
        """The middle frame, and the path of whatever moves. Without RGB frames, only the mean horizontal flow."""
        folder = FOLDERS[next(iter(clip_lengths(self.config)))][0]
        indices = np.linspace(0, video_length(self.config, sample) - 1, _FRAMES_OF_A_PATCH).astype(int).tolist()
        decoded = {
            index: image.resize((SIDE, SIDE)) for index, image in pictures(self.dataset, sample, folder, indices)
        }
        frames = np.stack([np.asarray(decoded[index].convert("L"), float) for index in indices])
        if folder != "rgb":
            return [Patch(sample.label["class"], Image.new("L", (1, 1)), (frames.mean((1, 2)) - 127.5).tolist())]
        moving = (frames - np.median(frames, 0)) ** 2 + 1e-6
        path = np.stack([moving.sum(axis) @ np.linspace(-1, 1, SIDE) for axis in (1, 2)]) / moving.sum((1, 2))
        across, down = path - path.mean(1, keepdims=True)
        return [Patch(sample.label["class"], decoded[indices[len(indices) // 2]], across.tolist(), down.tolist())]

    def merge(self, sample: Sample, views: list[Clip], outputs: list[Arrays]) -> Arrays:
        return combined([view.span for view in views], outputs)

    def demonstrate(self, sample: Sample, folder: str) -> tuple[dict[str, File], list[str]]:
        if "video" in sample.files:
            return super().demonstrate(sample, folder)
        files = sample.files.items()
        names = {f"{folder}/clip/{role}{PurePosixPath(file.path).suffix}": file for role, file in files}
        return names, [f"{folder}/clip"]

    def _clip(self, sample: Sample, span: tuple[int, int], rng: np.random.Generator | None) -> Clip:
        """Without `rng`, each frame is the middle one of its part of the span."""
        timing, counts = preprocess(self.config), clip_lengths(self.config).values()
        frames = tuple(tuple(clip_indices(span, count, timing, rng.random(count) if rng else None)) for count in counts)
        return Clip(whole(sample).window, span=span, frames=frames)

    def _frames(self, view: Clip) -> dict[str, list[int]]:
        return dict(zip(clip_lengths(self.config), map(list, view.frames), strict=True))

    def _planes(self, sample: Sample, folder: str, indices: list[int]) -> np.ndarray:
        size, decoded = self.config.spec.data.image_size, pictures(self.dataset, sample, folder, indices)
        frames = {index: self.stretch(image, *size) for index, image in decoded}
        return np.stack([frames[index] for index in indices], 1)[: 3 if folder == "rgb" else 1]

    def _pictures(self, pane: Pane, folder: str, indices: list[int]) -> list[Picture]:
        sample, aliasing = pane.sample, self.aliases(pane.view)
        files = {index: sample.files.get(f"{folder}/{index}", sample.main) for index in indices}
        sizes = {index: picture_size(self.config, pane, file) for index, file in files.items()}

        @cache
        def decoded() -> dict[int, np.ndarray]:
            """All in one pass, since a frame can only be decoded after those before it."""
            images = pictures(self.dataset, sample, folder, indices)
            return {index: packed(image, sizes[index], aliasing) for index, image in images}

        def frame(index: int) -> np.ndarray:
            return decoded()[index]

        window = whole(sample).window
        names = {at: picture_name(self.config, file, aliasing) for at, file in files.items()}
        return [Picture(f"{names[at]} frame {at}", window, sizes[at], partial(frame, at)) for at in indices]
