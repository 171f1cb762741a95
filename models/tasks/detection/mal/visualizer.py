"""Masks as JSON, as pictures, and as the dataset's COCO file."""

import json
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from PIL import Image, ImageDraw

from models.core.config import ModelConfig
from models.core.contract import Json
from models.data.dataset import Arrays, Dataset
from models.data.drawing import class_colour, side_by_side
from models.data.manifest import Sample
from models.data.visualizer import Visualizer
from models.tasks.detection.formats.coco_document import coco_document
from models.tasks.detection.mal.dataset import masks_of, objects_of
from models.tasks.detection.mal.postprocess import run_lengths
from models.tasks.detection.mal.truth import labelled_mask

COCO_FILE = "annotations.json"
SMALLEST_PANEL, LARGEST_PANEL = 320, 1280


class MaskVisualizer(Visualizer):
    def __init__(self, config: ModelConfig, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        self._masked: list[Sample] = []

    def describe(self, sample: Sample, prediction: Arrays) -> Json:
        rows, objects = [], []
        for item, mask in masks_of(self.config, sample, prediction):
            area, runs = int(np.count_nonzero(mask)), run_lengths(mask)
            rows.append({"class": item["class"], "box": item["box"], "area": area, "segmentation": runs})
            # The network looks for one object, so a crowd's own mask is the better one.
            keeps = item.get("crowd") and "segmentation" in item
            objects.append(item if keeps else item | {"area": area, "segmentation": json.dumps(runs)})
        if sample.label:
            self._masked.append(replace(sample, label=sample.label | {"objects": objects}))
        return {"width": sample.main.width, "height": sample.main.height, "objects": rows}

    def documents(self) -> dict[str, Json]:
        names = [sample.label.get("coco", {}).get("file_name", sample.key) for sample in self._masked]
        if len(set(names)) < len(names):  # The splits' files each counted from their own folder.
            names = [sample.key for sample in self._masked]
        return {COCO_FILE: coco_document(self.dataset.manifest, list(zip(names, self._masked, strict=True)))}

    def draw(self, sample: Sample, prediction: Arrays, with_label: bool) -> Image.Image:
        picture = self.dataset.picture(sample)
        predicted = _painted(picture, masks_of(self.config, sample, prediction))
        if not with_label:
            return predicted
        labelled = _painted(picture, ((item, labelled_mask(item, sample.main)) for item in objects_of(sample)))
        return side_by_side({"predicted": predicted, "labelled": labelled})


def _painted(picture: Image.Image, objects: Iterable[tuple[Json, np.ndarray | None]]) -> Image.Image:
    scale = min(max(SMALLEST_PANEL, *picture.size), LARGEST_PANEL) / max(picture.size)
    picture = picture.resize((max(1, round(picture.width * scale)), max(1, round(picture.height * scale))))
    for number, (item, mask) in enumerate(objects):
        if mask is not None:
            veil = Image.fromarray(mask.astype(np.uint8) * 128).resize(picture.size, Image.Resampling.NEAREST)
            picture.paste(class_colour(number), mask=veil)
        ImageDraw.Draw(picture).rectangle([side * scale for side in item["box"]], outline=class_colour(number))
    return picture
