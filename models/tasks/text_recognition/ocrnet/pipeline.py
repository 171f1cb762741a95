import math
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from models.core.config import ModelConfig
from models.core.errors import JobError
from models.data.dataset import Arrays, Dataset
from models.data.manifest import Sample
from models.data.views import IMAGES_INPUT, image_preprocess
from models.nets.backbones import fit_size
from models.pipeline import Agreement, Pipeline, Signature
from models.tasks.text_recognition.dataset import WordDataset
from models.tasks.text_recognition.evaluator import WordAccuracy
from models.tasks.text_recognition.ocrnet.backbones import is_own
from models.tasks.text_recognition.ocrnet.network import TextReader
from models.tasks.text_recognition.ocrnet.spec import COLUMN_PIXELS
from models.tasks.text_recognition.visualizer import TextVisualizer

_IDS = {
    "ctc": "0 is the blank, and 1 the first of `classes`. Merge repeats, then drop blanks.",
    "attention": "2 is the first of `classes`, 1 ends the text, and 0 fills the steps after that.",
}

HEIGHT, WIDEST = 32, 2048
MOST_ATTENTION_STEPS = 128
"""The exported graph repeats the decoder for each step."""
_NAMED = 10


def steps_needed(text: str) -> int:
    """CTC takes a step for each character, and a blank between two that are the same."""
    return len(text) + sum(left == right for left, right in pairwise(text))


def resolve(config: ModelConfig, dataset: Dataset) -> ModelConfig:
    model, samples = config.spec.model, dataset.split("train")
    size = config.spec.data.image_size or _chosen_size(samples, config.spec.data.resize)
    if not is_own(model.backbone):
        size = fit_size(model.backbone, size, requested=True)
    length = model.max_length or min(max(len(sample.label["text"]) for sample in samples), 1024)
    _refuse_longer(samples, len, length, f"model.max_length allows {length} characters", "Raise it")
    if model.decoder == "ctc":
        steps = size[1] // COLUMN_PIXELS
        limit = f"At a width of {size[1]} CTC has {steps} steps, of which a doubled character takes an extra one"
        needed = COLUMN_PIXELS * max(steps_needed(sample.label["text"]) for sample in samples)
        _refuse_longer(samples, steps_needed, steps, limit, f"Give data.image_size a width of {needed} or more")
    else:
        limit = f"The attention decoder writes at most {MOST_ATTENTION_STEPS} characters"
        _refuse_longer(samples, len, MOST_ATTENTION_STEPS, limit, "Set model.decoder to ctc")
        length = min(length, MOST_ATTENTION_STEPS)
    return config.with_settings(model={"max_length": length}, data={"image_size": size})


def _chosen_size(samples: list[Sample], resize: str) -> tuple[int, int]:
    """Wide enough that few images are squeezed, and that the longest text has steps to spare."""
    aspects = [sample.main.width / sample.main.height for sample in samples]
    natural = HEIGHT * float(np.quantile(aspects, 0.95 if resize == "pad" else 0.75))
    needed = 1.25 * COLUMN_PIXELS * max(steps_needed(sample.label["text"]) for sample in samples)
    return HEIGHT, min(16 * math.ceil(max(natural, needed, HEIGHT) / 16), WIDEST)


def _refuse_longer(samples: list[Sample], measure: Callable[[str], int], most: int, limit: str, fix: str) -> None:
    if over := [sample for sample in samples if measure(sample.label["text"]) > most]:
        named = "; ".join(
            f"{sample.key} ('{sample.label['text'][:60]}') needs {measure(sample.label['text'])}"
            for sample in over[:_NAMED]
        )
        more = f"; and {len(over) - _NAMED} more" if len(over) > _NAMED else ""
        raise JobError("label_too_long", f"{limit}, but {named}{more}. {fix}, or remove these from the labels.")


def same_steps(expected: Arrays, actual: Arrays) -> Agreement:
    """Padding, whose probability is set to 1, proves nothing and is not counted."""
    counted = (expected["ids"] != 0) | (actual["ids"] != 0) | (expected["probs"] < 1)
    same = (expected["ids"] == actual["ids"]) & np.isclose(expected["probs"], actual["probs"], rtol=0, atol=1e-3)
    return Agreement(int(same[counted].sum()), int(counted.sum()))


def signature(config: ModelConfig) -> Signature:
    decoder = config.spec.model.decoder
    return Signature(
        inputs=IMAGES_INPUT,
        outputs={
            "ids": f"The likeliest id at each step, as [batch, steps]. {_IDS[decoder]}",
            "probs": "The probability of each of `ids`, as [batch, steps]. Their product is the text's score.",
        },
        preprocess=image_preprocess(config),
        postprocess="models.tasks.text_recognition.postprocess",
        match=same_steps,
        # After a near tie, attention goes on to write the rest of that one text differently.
        min_agreement=0.98 if decoder == "ctc" else 0.85,
    )


PIPELINE = Pipeline(resolve, TextReader, WordDataset, WordAccuracy, TextVisualizer, signature)
