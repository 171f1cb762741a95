from models.card import ModelCard
from models.classifying.evaluator import Accuracy
from models.classifying.parts import PROBS_OUTPUT, Captions, ClassTargets, need_two_classes
from models.classifying.teaching import SoftLabels
from models.data.dataset import Dataset
from models.data.views import IMAGES_INPUT, ImageExamples, image_preprocess, typical_size, with_image_size
from models.nets.backbones import fit_size
from models.pipeline import Pipeline, Signature
from models.pipelines.classification.network import Classifier

SMALLEST_SIDE, LARGEST_SIDE = 112, 224


def resolve(card: ModelCard, dataset: Dataset) -> ModelCard:
    need_two_classes(dataset)
    # Enlarging small images adds cost and no detail, but pretrained backbones do badly below about 112 pixels.
    side = min(max(min(typical_size(dataset)), SMALLEST_SIDE), LARGEST_SIDE)
    requested = card.spec.data.image_size
    return with_image_size(card, fit_size(card.spec.model.backbone, requested or (side, side), bool(requested)))


class LabelledImages(ClassTargets, ImageExamples):
    """Images, each with its class."""


def signature(card: ModelCard) -> Signature:
    return Signature(
        inputs=IMAGES_INPUT,
        outputs=PROBS_OUTPUT,
        preprocess=image_preprocess(card),
        script=("models.data.pixels", "models.classifying.ranking", "models.pipelines.classification.answer"),
    )


PIPELINE = Pipeline(resolve, Classifier, LabelledImages, Accuracy, Captions, signature, SoftLabels)
