"""A query beside its nearest references."""

from functools import cached_property

from PIL import Image, ImageOps

from models.core.contract import Json
from models.data.dataset import Arrays
from models.data.drawing import captioned, side_by_side
from models.data.manifest import Sample
from models.data.visualizer import Visualizer
from models.tasks.retrieval.gallery import Gallery
from models.tasks.retrieval.postprocess import matches, rounded
from models.tasks.retrieval.search import nearest

_MOST_DRAWN = 5
_PANEL = (160, 160)


class MatchVisualizer(Visualizer):
    def describe(self, sample: Sample, prediction: Arrays) -> Json:
        gallery = self._gallery
        answer = matches(prediction["distances"], gallery.files, gallery.classes, self.config.spec.matching.top_k)
        truth = {"label": sample.label["class"]} if sample.label else {}
        return answer | truth | {"embedding": rounded(prediction["embedding"])}

    def draw(self, sample: Sample, prediction: Arrays, with_label: bool) -> Image.Image:
        gallery, distances = self._gallery, prediction["distances"]
        lines, panels = [], {"query": self._panel(sample, "white")}
        if with_label:
            distances, right = gallery.judge(sample, distances)
            lines.append(f"labelled: {sample.label['class']}")
        for rank, index in enumerate(nearest(distances, min(_MOST_DRAWN, self.config.spec.matching.top_k)), 1):
            lines.append(f"{rank}: {gallery.classes[index]} ({distances[index]:.3f})")
            if gallery.samples:  # Of its own references the model has no pictures.
                frame = ("green" if right[index] else "red") if with_label else "white"
                panels[str(rank)] = self._panel(gallery.samples[index], frame)
        return captioned(side_by_side(panels), lines)

    def _panel(self, sample: Sample, frame: str) -> Image.Image:
        picture = self.dataset.picture(sample)
        scale = min(_PANEL[0] / picture.width, _PANEL[1] / picture.height)
        panel = Image.new("RGB", _PANEL, "white")
        panel.paste(picture.resize((max(1, int(picture.width * scale)), max(1, int(picture.height * scale)))))
        return ImageOps.expand(panel, 3, frame)

    @cached_property
    def _gallery(self) -> Gallery:
        return Gallery.of(self.config, self.dataset)
