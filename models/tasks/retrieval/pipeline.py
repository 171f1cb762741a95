"""All of an embedding pipeline but its network."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from models.core.config import ModelConfig
from models.core.errors import JobError
from models.data.dataset import Dataset
from models.data.views import IMAGES_INPUT, image_preprocess
from models.nets.weights import WeightSource
from models.pipeline import Network, Pipeline, Signature
from models.tasks.classification.dataset import need_two_classes
from models.tasks.retrieval.dataset import RetrievalDataset
from models.tasks.retrieval.evaluator import Ranking
from models.tasks.retrieval.queries import why_unscorable
from models.tasks.retrieval.sizes import with_sizes
from models.tasks.retrieval.visualizer import MatchVisualizer


def resolve(config: ModelConfig, dataset: Dataset) -> ModelConfig:
    need_two_classes(dataset)
    counts = Counter(sample.label["class"] for sample in dataset.split("train"))
    if max(counts.values()) < 2 and config.spec.data.augment is None:
        message = "Every class of the train split has one image, so there is no pair to learn from."
        raise JobError("no_positive_pairs", f"{message} Add images, or switch data.augment on.")
    if cause := why_unscorable(dataset.manifest.samples):
        raise JobError("no_valid_query", cause)
    # References are filled in after training. A parent's were embedded by other weights.
    details = config.details | {"references": {"files": [], "classes": [], "embeddings": ""}}
    return with_sizes(replace(config, details=details), dataset)


def signature(config: ModelConfig) -> Signature:
    meaning = (
        "A vector of length 1, as [batch, embedding_size]; 1 minus the dot product of two is their distance. "
        "details.references holds the references' embeddings, row after row, as base64 of little-endian float16."
    )
    return Signature(
        inputs=IMAGES_INPUT,
        outputs={"embedding": meaning},
        preprocess=image_preprocess(config),
        postprocess="models.tasks.retrieval.postprocess",
        raw={"vector": "The embedding before it is brought to length 1."},
    )


def embedding_pipeline(network: Callable[[ModelConfig, WeightSource | None], Network]) -> Pipeline:
    return Pipeline(resolve, network, RetrievalDataset, Ranking, MatchVisualizer, signature)
