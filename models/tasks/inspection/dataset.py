"""Pairs as tensors. Each side's lights are stacked from top to bottom, and all images of a pair share one view."""

from functools import cached_property, partial, reduce
from pathlib import PurePosixPath

import numpy as np
from PIL import ImageChops

from models.core.config import ModelConfig
from models.core.errors import JobError
from models.core.tensors import Tensors
from models.data.augmentation.collation import Parts
from models.data.augmentation.draws import Pane, View
from models.data.augmentation.patches import Patch
from models.data.augmentation.warp import Warp
from models.data.dataset import Arrays, Dataset
from models.data.manifest import File, Sample
from models.data.views import ImageDataset, image_preprocess, whole_picture
from models.tasks.inspection.formats import PASS, SIDES, role
from models.tasks.inspection.postprocess import one_above_another
from models.tasks.retrieval.sampling import ShuffledCycle

INPUTS = dict(zip(SIDES, ("images", "golden"), strict=True))


def is_defect(sample: Sample) -> bool:
    return sample.label["class"] != PASS


def lights_of(config: ModelConfig, dataset: Dataset) -> list[str]:
    """The model's lights in its order, as the dataset spells them. One empty name stands for a single image."""
    wanted, present = config.details["lights"], dataset.manifest.details["lights"]
    spelt = {light.casefold(): light for light in present}
    if len(wanted) <= 1 and len(present) <= 1 and not (wanted and present):
        return present or [""]
    if not wanted or any(light.casefold() not in spelt for light in wanted):
        has, needs = (", ".join(lights) or "one image a side" for lights in (present, wanted))
        message = f"The model was trained on {needs}, but the dataset has {has}."
        raise JobError("lights_differ", f"{message} Use the same lights; the dataset option `lights` chooses them.")
    return [spelt[light.casefold()] for light in wanted]


class PairDataset(ImageDataset):
    def inputs(self, sample: Sample, view: View) -> Arrays:
        size, inputs = self.config.spec.data.image_size, {}
        for side, name in INPUTS.items():
            lights = [self.stretch(self.dataset.image(file), *size) for file in self._files(sample, side)]
            try:
                inputs[name] = one_above_another(lights)
            except ValueError as error:
                raise JobError("lights_differ", f"{sample.key}: {error}. Export it without frames.") from None
        return inputs

    def source(self, pane: Pane) -> Parts:
        files = [file for side in SIDES for file in self._files(pane.sample, side)]
        return {"lights": [whole_picture(self, pane, file, partial(self.dataset.image, file)) for file in files]}

    def augmented(self, batch: Warp) -> Tensors:
        images = batch.restyled(batch.images("lights")).unflatten(0, (-1, len(SIDES), len(self._lights)))
        return dict(zip(INPUTS.values(), images.transpose(2, 3).flatten(3, 4).unbind(1), strict=True))

    def label(self, pane: Pane) -> Parts:
        return {"defect": np.array(is_defect(pane.sample))}

    def classes_in(self, sample: Sample) -> list[str]:
        return ["defect" if is_defect(sample) else PASS]

    def patches(self, sample: Sample) -> list[Patch]:
        """Both sides are augmented alike, so what counts is their difference, under whichever light shows most."""
        size = self.config.spec.data.image_size[::-1]
        sides = ([self.dataset.image(file).resize(size) for file in self._files(sample, side)] for side in SIDES)
        return [Patch(self.classes_in(sample)[0], reduce(ImageChops.lighter, map(ImageChops.difference, *sides)))]

    def input_key(self, sample: Sample, view: View) -> str:
        hashes = [file.sha256 for side in SIDES for file in self._files(sample, side)]
        return f"{hashes} {view} {image_preprocess(self.config)}"

    def epoch_order(self, samples: list[Sample], batch_size: int, rng: np.random.Generator) -> np.ndarray:
        share = self.config.spec.data.defect_share
        if share is None:
            return super().epoch_order(samples, batch_size, rng)
        defects = np.array([is_defect(sample) for sample in samples])
        good, bad = (ShuffledCycle(np.flatnonzero(flags).tolist(), rng) for flags in (~defects, defects))
        # Defects are spread evenly, so that every batch has its share.
        turns = np.diff(np.floor(np.arange(len(samples) + 1) * share + rng.random()))
        return np.array([(bad if turn else good).take(1)[0] for turn in turns])

    def demonstrate(self, sample: Sample, folder: str) -> tuple[dict[str, File], list[str]]:
        endings = [f"_{light}" for light in self.config.details["lights"]] or [""]
        files = {
            f"{folder}/{side}{ending}{PurePosixPath(file.path).suffix.lower()}": file
            for side in SIDES
            for ending, file in zip(endings, self._files(sample, side), strict=True)
        }
        image, golden = list(files)[:: len(endings)]
        return files, [image, "--golden", golden]

    def _files(self, sample: Sample, side: str) -> list[File]:
        return [sample.files[role(side, light)] for light in self._lights]

    @cached_property
    def _lights(self) -> list[str]:
        return lights_of(self.config, self.dataset)
