"""Clips of videos."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

import numpy as np
import torch
from PIL import Image

from models.card import ModelCard
from models.classifying.parts import ClassTargets
from models.contract import Json
from models.data.dataset import Dataset
from models.data.images import load_rgb
from models.data.manifest import Sample
from models.data.video import frame_count
from models.data.video.decoding import read_frames
from models.data.views import View, augmented, cut, image_preprocess, recoloured, whole
from models.errors import JobError
from models.pipeline import Arrays, Tensors
from models.pipelines.action_recognition.answer import FOLDERS, clip_indices, combined, sliding_windows


@dataclass(frozen=True)
class Clip:
    window: tuple[int, int]
    look: View
    """The crop, mirror and colours that all its frames share."""
    seed: int | None = None
    """Chooses the frames. None takes the middle ones."""


def clip_lengths(card: ModelCard) -> dict[str, int]:
    """The frames of each input that the model has."""
    lengths = {"rgb": card.spec.data.frames, "flow": card.spec.data.flow_frames}
    return {name: frames for name, frames in lengths.items() if card.spec.model.streams in (name, "joint")}


def video_length(card: ModelCard, sample: Sample) -> int:
    counts = {name: frame_count(sample, FOLDERS[name][0]) for name in clip_lengths(card)}
    if missing := [name for name, count in counts.items() if not count]:
        message = f"{sample.key} has no frames of {' and '.join(FOLDERS[missing[0]])}, which the model needs."
        raise JobError("missing_stream", f"{message} Add them as folders of those names, or change model.streams.")
    return min(counts.values())


def preprocess(card: ModelCard) -> Json:
    timing = card.spec.data.model_dump(include={"sampling", "frame_step", "window", "overlap", "max_windows"})
    return image_preprocess(card) | {"frames": clip_lengths(card), **timing}


def pictures(dataset: Dataset, sample: Sample, folder: str, indices: list[int]) -> Iterator[tuple[int, Image.Image]]:
    if "video" in sample.files:
        return read_frames(dataset.path(sample.main), indices, sample.main.frames)
    return ((index, load_rgb(dataset.path(sample.files[f"{folder}/{index}"]))) for index in sorted(set(indices)))


class Clips(ClassTargets):
    def views(self, sample: Sample) -> list[Clip]:
        windows = sliding_windows(video_length(self.card, sample), preprocess(self.card))
        return [Clip(window, whole(sample)) for window in windows]

    def random_view(self, sample: Sample, rng: np.random.Generator) -> Clip:
        data, length = self.card.spec.data, video_length(self.card, sample)
        start = int(rng.integers(max(0, length - data.window) + 1))
        seed = int(rng.integers(2**32)) if data.augment else None
        return Clip((start, min(length, start + data.window)), augmented(whole(sample), data.augment, rng), seed)

    def inputs(self, sample: Sample, view: Clip) -> Tensors:
        inputs = {}
        for name, indices in self._indices(view).items():
            clip = np.concatenate([self._planes(sample, folder, indices, view.look) for folder in FOLDERS[name]])
            if name == "flow" and view.look.flip:
                clip[0] = 255 - clip[0]
            inputs[name] = torch.from_numpy(clip)
        return inputs

    def input_key(self, sample: Sample, view: Clip) -> str:
        chosen = self._indices(view)
        roles = [f"{folder}/{index}" for name in chosen for folder in FOLDERS[name] for index in chosen[name]]
        hashes = [sample.files.get(role, sample.main).sha256 for role in roles]
        return f"{hashes} {chosen} {view.look} {image_preprocess(self.card)}"

    def merge(self, sample: Sample, views: list[Clip], outputs: list[Arrays]) -> Arrays:
        return combined([view.window for view in views], outputs)

    def demonstrate(self, sample: Sample, folder: str) -> tuple[dict[str, Path | bytes], list[str]]:
        if "video" in sample.files:
            return super().demonstrate(sample, folder)
        files = sample.files.items()
        names = {f"{folder}/clip/{role}{PurePosixPath(file.path).suffix}": file for role, file in files}
        return {name: self.dataset.path(file) for name, file in names.items()}, [f"{folder}/clip"]

    def _indices(self, view: Clip) -> dict[str, list[int]]:
        rng, timing = np.random.default_rng(view.seed or 0), preprocess(self.card)
        return {
            name: clip_indices(view.window, frames, timing, None if view.seed is None else rng.random(frames))
            for name, frames in clip_lengths(self.card).items()
        }

    def _planes(self, sample: Sample, folder: str, indices: list[int], look: View) -> np.ndarray:
        frames = {}
        for index, image in pictures(self.dataset, sample, folder, indices):
            # Flow is often saved at another size than the pictures.
            scales = [image.width / sample.main.width, image.height / sample.main.height] * 2
            left, top, right, bottom = (round(side * scale) for side, scale in zip(look.window, scales, strict=True))
            window = (left, top, max(right, left + 1), max(bottom, top + 1))
            pixels = self.stretch(cut(image, replace(look, window=window)), *self.card.spec.data.image_size)
            frames[index] = recoloured(pixels, look) if folder == "rgb" else pixels[:1]
        return np.stack([frames[index] for index in indices], 1)
