"""Pairs as tensors. Each side's lights are stacked from top to bottom, and all images of a pair share one view."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path, PurePosixPath

import numpy as np
import torch

from models.card import ModelCard
from models.data.dataset import Dataset
from models.data.images import load_rgb
from models.data.inspection import PASS, SIDES, role
from models.data.manifest import File, Sample
from models.data.views import View, cut, image_preprocess, recoloured, whole
from models.errors import JobError
from models.matching.examples import shifted_view
from models.matching.sampling import Deck
from models.pipeline import Examples, Tensors

INPUTS = dict(zip(SIDES, ("images", "golden"), strict=True))


def is_defect(sample: Sample) -> bool:
    return sample.label["class"] != PASS


def lights_of(card: ModelCard, dataset: Dataset) -> list[str]:
    """The model's lights in its order, as the dataset spells them. One empty name stands for a single image."""
    wanted, present = card.details["lights"], dataset.manifest.details["lights"]
    spelt = {light.casefold(): light for light in present}
    if len(wanted) <= 1 and len(present) <= 1 and not (wanted and present):
        return present or [""]
    if not wanted or any(light.casefold() not in spelt for light in wanted):
        has, needs = (", ".join(lights) or "one image a side" for lights in (present, wanted))
        message = f"The model was trained on {needs}, but the dataset has {has}."
        raise JobError("lights_differ", f"{message} Use the same lights; the dataset option `lights` chooses them.")
    return [spelt[light.casefold()] for light in wanted]


class Pairs(Examples):
    def views(self, sample: Sample) -> list[View]:
        return [whole(sample)]

    def random_view(self, sample: Sample, rng: np.random.Generator) -> View:
        return shifted_view(sample, self.card.spec.data.augment, rng)

    def inputs(self, sample: Sample, view: View) -> Tensors:
        tensors = {}
        for side, name in INPUTS.items():
            lights = [self._pixels(file, sample.main, view) for file in self._files(sample, side)]
            tensors[name] = torch.from_numpy(np.concatenate(lights, axis=1))
        return tensors

    def target(self, sample: Sample, view: View) -> Tensors:
        return {"defect": torch.tensor(is_defect(sample))}

    def input_key(self, sample: Sample, view: View) -> str:
        hashes = [file.sha256 for side in SIDES for file in self._files(sample, side)]
        return f"{hashes} {whole(sample)} {view} {image_preprocess(self.card)}"

    def epoch_order(self, samples: list[Sample], rng: np.random.Generator) -> np.ndarray:
        share = self.card.spec.data.defect_share
        if share is None:
            return rng.permutation(len(samples))
        defects = np.array([is_defect(sample) for sample in samples])
        good, bad = (Deck(np.flatnonzero(flags).tolist(), rng) for flags in (~defects, defects))
        # Defects are spread evenly, so that every batch has its share.
        turns = np.diff(np.floor(np.arange(len(samples) + 1) * share + rng.random()))
        return np.array([(bad if turn else good).deal(1)[0] for turn in turns])

    def demonstrate(self, sample: Sample, folder: str) -> tuple[dict[str, Path | bytes], list[str]]:
        endings = [f"_{light}" for light in self.card.details["lights"]] or [""]
        files: dict[str, Path | bytes] = {
            f"{folder}/{side}{ending}{PurePosixPath(file.path).suffix.lower()}": self.dataset.path(file)
            for side in SIDES
            for ending, file in zip(endings, self._files(sample, side), strict=True)
        }
        image, golden = list(files)[:: len(endings)]
        return files, [image, "--golden", golden]

    def _files(self, sample: Sample, side: str) -> list[File]:
        return [sample.files[role(side, light)] for light in self._lights]

    def _pixels(self, file: File, main: File, view: View) -> np.ndarray:
        """A view's window is in the pixels of the main file, which the others need not match in size."""
        scales = 2 * (file.width / main.width, file.height / main.height)
        left, top, right, bottom = (round(edge * scale) for edge, scale in zip(view.window, scales, strict=True))
        view = replace(view, window=(left, top, max(right, left + 1), max(bottom, top + 1)))
        image = cut(load_rgb(self.dataset.path(file)), view)
        return recoloured(self.stretch(image, *self.card.spec.data.image_size), view)

    @cached_property
    def _lights(self) -> list[str]:
        return lights_of(self.card, self.dataset)
