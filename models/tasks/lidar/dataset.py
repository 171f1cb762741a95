"""Views of point clouds, with objects pasted in from other frames."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from models.core.config import ModelConfig
from models.core.contract import Json
from models.core.tensors import Tensors
from models.data.augmentation.collation import Parts
from models.data.augmentation.draws import Pane, View
from models.data.augmentation.patches import SIDE, Patch
from models.data.augmentation.warp import Warp, moved
from models.data.dataset import Arrays
from models.data.manifest import Sample
from models.data.task_dataset import TaskDataset
from models.tasks.lidar.boxes import bev_nms, inside, overlaps, rotated
from models.tasks.lidar.clouds import in_range, in_view, packed, padded_cloud, read_cloud
from models.tasks.lidar.postprocess import nms

_FEWEST_POINTS_TO_PASTE = 5
Pasted = tuple[int, int]
"""A training frame's index, and that of an object in it."""


@dataclass(frozen=True)
class Scene(View):
    pasted: tuple[Pasted, ...] = ()


def transformed(positions: Tensor, matrices: Tensor) -> Tensor:
    """Flip, rotate and scale x, y and z [N,P,3]. The matrices flip their first axis, so x and y are swapped around."""
    linear = torch.nn.functional.pad(matrices[:, None, :, :2], (0, 1))
    return torch.cat([moved(positions[..., :2].flip(2), linear).flip(2), positions[..., 2:] * _scales(matrices)], 2)


def _scales(matrices: Tensor) -> Tensor:
    return torch.hypot(matrices[:, :1, :1], matrices[:, 1:, :1])


def preprocess(config: ModelConfig) -> Json:
    return {"range": config.spec.data.range, "max_points": config.spec.data.max_points, "view": config.details["view"]}


@lru_cache(4096)
def _points_in(cloud: Path, box: tuple[float, ...]) -> np.ndarray:
    points = read_cloud(cloud)
    return points[inside(points, np.array(box))]


class PointCloudDataset(TaskDataset):
    @cached_property
    def _frames(self) -> list[Sample]:
        return self.dataset.split("train")

    @cached_property
    def _paste_database(self) -> dict[str, list[Pasted]]:
        bank = defaultdict(list)
        for frame, sample in enumerate(self._frames):
            for index, item in enumerate(sample.label["objects"]):
                if item["points"] >= _FEWEST_POINTS_TO_PASTE:
                    bank[item["class"]].append((frame, index))
        return bank

    def views(self, sample: Sample) -> list[Scene]:
        return [Scene()]

    def pick(self, sample: Sample, rng: np.random.Generator) -> Scene:
        if (augment := self.config.spec.data.augment) is None:
            return Scene()
        own = sample.label["objects"]
        present, drawn = Counter(item["class"] for item in own), []
        for name, stored in self._paste_database.items():
            count = min(len(stored), max(0, augment.paste - present[name]))
            drawn += [stored[index] for index in rng.choice(len(stored), count, replace=False)]
        drawn = [drawn[index] for index in rng.permutation(len(drawn))]
        boxes = np.array([self._object(pasted)["box"] for pasted in drawn]).reshape(-1, 7)
        free = np.flatnonzero(~(overlaps(boxes, np.array([item["box"] for item in own]))[0] > 1e-9).any(1))
        return Scene(pasted=tuple(drawn[index] for index in free[bev_nms(boxes[free], 1e-9)]))

    def inputs(self, sample: Sample, view: Scene) -> Arrays:
        data = self.config.spec.data
        return packed(self._points(sample, view), data.range, data.max_points)

    def source(self, pane: Pane) -> Parts:
        """Points that augmentation will move out of range are dropped now, so that they don't use up max_points."""
        points = self._points(pane.sample, pane.view)
        return padded_cloud(points[self._will_be_in_range(points, pane)], self.config.spec.data.max_points)

    def augmented(self, batch: Warp) -> Tensors:
        points = batch.sources["points"]
        positions = transformed(points[..., :3], batch.matrices)
        return batch.sources | {"points": torch.cat([positions, points[..., 3:]], 2)}

    def label(self, pane: Pane) -> Parts:
        objects = [item for item in pane.sample.label["objects"] if item["points"]]
        objects += map(self._object, pane.view.pasted)
        boxes = np.array([item["box"] for item in objects], np.float32).reshape(-1, 7)
        labels = np.array([self.config.class_index[item["class"]] for item in objects], np.int64)
        kept = self._will_be_in_range(boxes, pane)
        return {"boxes": boxes[kept], "labels": labels[kept]}

    def targets(self, batch: Warp) -> Tensors:
        centres, sizes, yaws = batch.labels["boxes"].split([3, 3, 1], 2)
        ahead = transformed(torch.cat([yaws.cos(), yaws.sin(), yaws], 2), batch.matrices)
        centres, sizes = transformed(centres, batch.matrices), sizes * _scales(batch.matrices)
        return batch.labels | {"boxes": torch.cat([centres, sizes, torch.atan2(ahead[..., 1:2], ahead[..., :1])], 2)}

    def patches(self, sample: Sample) -> Iterator[Patch]:
        """Each object's heights as seen from above, with its heading upwards, and its place and heading."""
        cloud = read_cloud(self.dataset.path(sample.main))
        for item in sample.label["objects"]:
            x, y, z, length, width, height, yaw = item["box"]
            points, heights = cloud[inside(cloud, np.array(item["box"]))], np.zeros((SIDE // 4, SIDE // 4), np.uint8)
            cells = (0.5 - rotated(points[:, :2] - (x, y), -yaw) / (length, width)) * len(heights)
            rows, columns = cells.astype(int).clip(0, len(heights) - 1).T
            np.maximum.at(heights, (rows, columns), (159 + 190 * (points[:, 2] - z) / height).astype(np.uint8))
            yield Patch(item["class"], Image.fromarray(heights), (y, np.sin(yaw)), (np.cos(yaw), length, width, height))

    def input_key(self, sample: Sample, view: Scene) -> str:
        return f"{sample.main.sha256} {view} {view.pasted and self.dataset.sha256} {preprocess(self.config)}"

    def merge(self, sample: Sample, views: list[Scene], outputs: list[Arrays]) -> Arrays:
        return nms(outputs[0], self.config.spec.model.model_dump(include={"min_score", "nms_iou"}))

    def edge_cases(self, sample: Sample) -> dict[str, Arrays]:
        data, usual = self.config.spec.data, self.inputs(sample, Scene())
        low, high = np.array([*data.range[:3], 0]), np.array([*data.range[3:], 1])
        spread = np.random.default_rng(0).uniform(-0.1, 1.1, (data.max_points, 4))
        return {
            "empty": usual | {"num_points": 0 * usual["num_points"]},
            "overfull": {
                "points": (low + spread * (high - low)).astype(np.float32),
                "num_points": usual["num_points"] + 2 * data.max_points,
            },
        }

    def _points(self, sample: Sample, view: Scene) -> np.ndarray:
        points = read_cloud(self.dataset.path(sample.main))
        uncovered, added = in_view(points, self.config.details["view"]), []
        for pasted in view.pasted:
            box = self._object(pasted)["box"]
            uncovered[inside(points, np.array(box))] = False
            added.append(_points_in(self.dataset.path(self._frames[pasted[0]].main), tuple(box)))
        return np.concatenate([points[uncovered], *added])

    def _will_be_in_range(self, rows: np.ndarray, pane: Pane) -> np.ndarray:
        """For points or boxes, which both start with x, y and z."""
        a, b, _, d, e, _ = pane.matrix
        to_sample = np.array([[e, d, 0], [b, a, 0], [0, 0, np.hypot(a, d)]])
        positions = np.einsum("pj,ij->pi", rows[:, :3], np.linalg.inv(to_sample).astype(np.float32))
        return in_range(positions, self.config.spec.data.range)

    def _object(self, pasted: Pasted) -> Json:
        return self._frames[pasted[0]].label["objects"][pasted[1]]
