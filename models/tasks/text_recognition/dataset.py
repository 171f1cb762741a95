from dataclasses import replace
from functools import cached_property

import numpy as np
import torch

from models.core.tensors import Tensors
from models.data.augmentation.collation import Parts
from models.data.augmentation.draws import Pane, Recipe, View
from models.data.augmentation.warp import Warp
from models.data.dataset import Arrays
from models.data.manifest import Sample
from models.data.views import ImageDataset, image_preprocess, whole
from models.tasks.text_recognition.postprocess import fitted, used_width


class WordDataset(ImageDataset):
    on_host = ("host_length",)

    @cached_property
    def recipe(self) -> Recipe:
        """A margin here only ever grows the crop, since no letter may be cut off."""
        recipe = Recipe.of(self.config.spec.data.augment)
        return replace(recipe, margin=0.0, grow=recipe.margin / 2)

    def views(self, sample: Sample) -> list[View]:
        preprocess = image_preprocess(self.config)
        used = used_width((sample.main.width, sample.main.height), preprocess)
        return [replace(whole(sample), fills=used / preprocess["width"])]

    def inputs(self, sample: Sample, view: View) -> Arrays:
        return {"images": fitted(self.dataset.picture(sample), image_preprocess(self.config), self.stretch)}

    def source(self, pane: Pane) -> Parts:
        last = round(pane.view.fills * self.config.spec.data.image_size[1]) - 1
        return {**super().source(pane), "last_column": np.array(last)}

    def augmented(self, batch: Warp) -> Tensors:
        images = batch.images("images", fill_with_median=True)
        if self.config.spec.data.resize == "pad":
            columns = torch.arange(images.shape[3], device=images.device)
            columns = torch.minimum(columns, batch.sources["last_column"][:, None, None, None])
            images = images.gather(3, columns.expand_as(images))
        return {"images": batch.restyled(images)}

    def label(self, pane: Pane) -> Parts:
        """`length` has a copy that stays on the CPU, since PyTorch's CTC loss reads it on the host."""
        text = np.array([self.config.class_index[character] for character in pane.sample.label["text"]], np.int64)
        return {"text": text, "length": np.array(len(text)), "host_length": np.array(len(text))}
