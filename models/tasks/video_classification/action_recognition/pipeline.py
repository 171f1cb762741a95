from dataclasses import replace

import numpy as np
from PIL import Image, ImageOps

from models.core.config import ModelConfig
from models.core.contract import Json
from models.data.dataset import Arrays, Dataset
from models.data.drawing import side_by_side
from models.data.manifest import Sample
from models.data.views import cached_views
from models.nets.backbones import fit_size
from models.pipeline import Pipeline, Signature
from models.tasks.classification.evaluator import Accuracy
from models.tasks.classification.parts import PROBS_OUTPUT, ClassVisualizer, need_two_classes
from models.tasks.video_classification.action_recognition.network import ActionClassifier
from models.tasks.video_classification.dataset import ClipDataset, clip_lengths, pictures, preprocess, video_length
from models.tasks.video_classification.postprocess import FOLDERS, timeline

LONGEST_WINDOW, USUAL_SIZE = 300, (112, 112)
_PANELS, _SIDE = 5, 190
_INPUTS = {
    "rgb": "Pictures from 0 to 255, as [batch, 3, frames, height, width]. The graph normalises them.",
    "flow": "Horizontal and vertical flow from 0 to 255, with 127.5 for none, as [batch, 2, frames, height, width].",
}


def resolve(config: ModelConfig, dataset: Dataset) -> ModelConfig:
    need_two_classes(dataset)
    data = config.spec.data
    lengths = {split: [video_length(config, sample) for sample in dataset.split(split)] for split in ("train", "val")}
    span = max(clip_lengths(config).values()) * data.frame_step
    window = data.window or (span if data.sampling == "consecutive" else min(max(lengths["train"]), LONGEST_WINDOW))
    size = fit_size(config.spec.model.backbone, data.image_size or USUAL_SIZE, requested=True)
    views = cached_views(data, len(lengths["train"]))
    data = data.model_copy(update={"window": window, "image_size": size, "cached_views": views})
    return replace(config, spec=config.spec.model_copy(update={"data": data}))


class VideoVisualizer(ClassVisualizer):
    def describe(self, sample: Sample, prediction: Arrays) -> Json:
        return super().describe(sample, prediction) | {"windows": timeline(prediction, self.config.classes)}

    def picture(self, sample: Sample) -> Image.Image:
        indices = np.linspace(0, video_length(self.config, sample) - 1, _PANELS, dtype=int).tolist()
        frames = pictures(self.dataset, sample, FOLDERS[next(iter(clip_lengths(self.config)))][0], indices)
        return side_by_side({f"frame {index}": ImageOps.pad(image, (_SIDE, _SIDE)) for index, image in frames})


def signature(config: ModelConfig) -> Signature:
    return Signature(
        inputs={name: _INPUTS[name] for name in clip_lengths(config)},
        outputs=PROBS_OUTPUT,
        preprocess=preprocess(config),
        script=(
            "models.data.pixels",
            "models.tasks.video_classification.decoding",
            "models.tasks.classification.ranking",
            "models.tasks.video_classification.postprocess",
        ),
    )


PIPELINE = Pipeline(resolve, ActionClassifier, ClipDataset, Accuracy, VideoVisualizer, signature)
