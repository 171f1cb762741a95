"""Views of skeleton sequences."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from models.core.config import ModelConfig
from models.core.contract import Json
from models.core.errors import JobError
from models.core.tensors import Tensors
from models.data.augmentation.collation import Parts
from models.data.augmentation.draws import Pane, Recipe, View
from models.data.augmentation.warp import Warp, moved
from models.data.dataset import Arrays, Dataset
from models.data.manifest import File, Sample
from models.tasks.classification.dataset import ClassLabelDataset
from models.tasks.skeleton.postprocess import fitted


@dataclass(frozen=True)
class Frames(View):
    start: int = 0
    stop: int = 0


def preprocess(config: ModelConfig) -> Json:
    data = config.spec.data
    return {"frames": data.frames, "fit": data.fit, "people": data.people, "missing_joint": 0}


def drifted(sequences: Tensor, first: Tensor, last: Tensor) -> Tensor:
    """Move sequences [N,C,T,V,M] by matrices [N,2,3] that go from `first` to `last`. Missing joints stay missing.

    The matrices act on a square around each sequence's middle, as large as the space that it covers.
    """
    seen = (sequences != 0).any(1)[..., None]
    points, axes = sequences[:, :2].movedim(1, -1), (1, 2, 3)
    middle = (points * seen).sum(axes, keepdim=True) / seen.sum(axes, keepdim=True).clamp(min=1)
    known = torch.where(seen, points, middle)
    size = (known.amax(axes, keepdim=True) - known.amin(axes, keepdim=True)).amax(-1, keepdim=True).clamp(min=1e-6)
    times = torch.linspace(0, 1, sequences.shape[2], device=sequences.device)[:, None]
    turn, scale, right, up = torch.lerp(_polar(first)[:, None], _polar(last)[:, None], times).unbind(2)
    cos, sin = scale * turn.cos(), scale * turn.sin()
    matrices = torch.stack([cos, -sin, right, sin, cos, up], 2).unflatten(2, (1, 1, 2, 3))
    points = (middle + size * moved((points - middle) / size, matrices)) * seen
    return torch.cat([points.movedim(-1, 1), sequences[:, 2:]], 1)


def _polar(matrices: Tensor) -> Tensor:
    """The angle, the scale, and how far the square's centre moves. Unlike matrices, these can be interpolated."""
    cos, sin = matrices[:, :, :1].unbind(1)
    shifts = moved(torch.full_like(matrices[..., 0], 0.5), matrices) - 0.5
    return torch.cat([torch.atan2(sin, cos), torch.hypot(sin, cos), shifts], 1)


class SkeletonDataset(ClassLabelDataset):
    def __init__(self, config: ModelConfig, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        for key in ("joints", "coordinates"):
            if (has := dataset.manifest.details[key]) != config.details[key]:
                message = f"The model takes {config.details[key]} {key}, but the dataset has {has}."
                raise JobError("wrong_skeleton", f"{message} Use data of the skeleton that it was trained on.")

    @cached_property
    def recipe(self) -> Recipe:
        augment = self.config.spec.data.augment
        return replace(Recipe.of(augment), drift=augment is not None)

    def views(self, sample: Sample) -> list[Frames]:
        return [Frames(stop=sample.main.frames)]

    def pick(self, sample: Sample, rng: np.random.Generator) -> Frames:
        data, frames = self.config.spec.data, sample.main.frames
        if data.augment is None:
            return Frames(stop=frames)
        length = max(1, round(frames * rng.uniform(data.augment.min_length, 1)))
        length = min(length, data.frames) if data.fit == "pad" else length
        start = int(rng.integers(frames - length + 1))
        return Frames(start=start, stop=start + length)

    def inputs(self, sample: Sample, view: Frames) -> Arrays:
        sequence = np.load(self.dataset.path(sample.main))[:, view.start : view.stop]
        return {"skeletons": fitted(sequence, preprocess(self.config))}

    def source(self, pane: Pane) -> Parts:
        return self.inputs(pane.sample, pane.view)

    def augmented(self, batch: Warp) -> Tensors:
        if not self.recipe.drift:
            return batch.sources
        return {"skeletons": drifted(batch.sources["skeletons"], batch.matrices, batch.geometry["end_matrices"])}

    def input_key(self, sample: Sample, view: View) -> str:
        return f"{sample.main.sha256} {view} {preprocess(self.config)}"

    def demonstrate(self, sample: Sample, folder: str) -> tuple[dict[str, File], list[str]]:
        return {f"{folder}/sample.npy": sample.main}, [f"{folder}/sample.npy"]

    def edge_cases(self, sample: Sample) -> dict[str, Arrays]:
        return {"nobody": {"skeletons": 0 * self.inputs(sample, self.views(sample)[0])["skeletons"]}}
