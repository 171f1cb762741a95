import numpy as np

from models.core.config import ModelConfig
from models.data.dataset import Arrays
from models.data.views import IMAGES_INPUT, image_preprocess
from models.pipeline import Agreement, Pipeline, Signature
from models.tasks.text_recognition.dataset import WordDataset
from models.tasks.text_recognition.evaluator import WordAccuracy
from models.tasks.text_recognition.ocrnet.network import TextReader
from models.tasks.text_recognition.ocrnet.resolve import resolve
from models.tasks.text_recognition.visualizer import TextVisualizer

_IDS = {
    "ctc": "0 is the blank, and 1 the first of `classes`. Merge repeats, then drop blanks.",
    "attention": "2 is the first of `classes`, 1 ends the text, and 0 fills the steps after that.",
}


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
        script=("models.data.pixels", "models.tasks.text_recognition.postprocess"),
        match=same_steps,
        # After a near tie, attention goes on to write the rest of that one text differently.
        min_agreement=0.98 if decoder == "ctc" else 0.85,
    )


PIPELINE = Pipeline(resolve, TextReader, WordDataset, WordAccuracy, TextVisualizer, signature)
