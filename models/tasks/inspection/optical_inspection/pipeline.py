from dataclasses import replace

from PIL import Image

from models.core.config import ModelConfig
from models.core.contract import Json
from models.core.errors import JobError
from models.data.dataset import Arrays, Dataset
from models.data.drawing import captioned, side_by_side
from models.data.manifest import Sample
from models.data.views import image_preprocess, whole
from models.data.visualizer import Visualizer
from models.pipeline import Pipeline, Signature
from models.tasks.inspection.dataset import PairDataset, is_defect, lights_of
from models.tasks.inspection.evaluator import Separation
from models.tasks.inspection.formats import PASS
from models.tasks.inspection.optical_inspection.network import Siamese
from models.tasks.inspection.postprocess import EVEN_THRESHOLD, verdict
from models.tasks.retrieval.sizes import with_sizes


def resolve(config: ModelConfig, dataset: Dataset) -> ModelConfig:
    train = dataset.split("train")
    if not any(map(is_defect, train)):
        raise JobError("no_defects", "Every pair of the train split is labelled PASS. Add some with defects.")
    if all(map(is_defect, train)):
        raise JobError(
            "no_good_pairs",
            f"No pair of the train split is labelled PASS; the first is '{train[0].label['class']}'. Add good pairs, "
            "or upload the dataset with their label in the option `pass_labels`.",
        )
    # A parent's lights stay, since its weights are laid out for them. Its threshold was for those weights alone.
    config = replace(config, details={"lights": dataset.manifest.details["lights"]} | config.details, thresholds={})
    lights_of(config, dataset)
    return with_sizes(config, dataset)


class InspectionVisualizer(Visualizer):
    def describe(self, sample: Sample, prediction: Arrays) -> Json:
        answer = verdict(float(prediction["score"]), self.config.thresholds.get(PASS, EVEN_THRESHOLD))
        golden = list(sample.files.values())[len(sample.files) // 2]
        return {"golden": golden.path, **answer} | ({"label": sample.label["class"]} if sample.label else {})

    def draw(self, sample: Sample, prediction: Arrays, with_label: bool) -> Image.Image:
        answer, inputs = (
            self.describe(sample, prediction),
            PairDataset(self.config, self.dataset).inputs(sample, whole(sample)),
        )
        image, golden = (pixels.transpose(1, 2, 0) for pixels in inputs.values())
        panels = {"inspected": image, "golden": golden, "difference": abs(image.astype(int) - golden).astype("uint8")}
        scale = max(1, 128 // image.shape[1])
        size = scale * image.shape[1], scale * image.shape[0]
        lines = [f"{answer['result']}: score {answer['score']:.3f}, threshold {answer['threshold']:.3f}"]
        if with_label:
            lines.append(f"labelled: {sample.label['class']}")
        return captioned(side_by_side({name: Image.fromarray(p).resize(size) for name, p in panels.items()}), lines)


def signature(config: ModelConfig) -> Signature:
    layout = (
        "RGB from 0 to 255, as [batch, 3, lights * height, width]: an image for each of preprocess.lights, or just "
        "one, from top to bottom. The graph normalises it."
    )
    return Signature(
        inputs={"images": f"The inspected part. {layout}", "golden": f"A part known to be good. {layout}"},
        outputs={"score": "How far the two differ, from 0 to 1, as [batch]. Below thresholds.PASS, the part passes."},
        preprocess=image_preprocess(config) | {"lights": config.details["lights"]},
        script=("models.data.pixels", "models.tasks.inspection.postprocess"),
    )


PIPELINE = Pipeline(resolve, Siamese, PairDataset, Separation, InspectionVisualizer, signature)
