from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

from rapidfuzz.distance import Levenshtein

from models.data.dataset import Arrays
from models.data.manifest import Sample
from models.evaluation.metrics import ratio
from models.pipeline import Evaluator, Scores
from models.tasks.text_recognition.postprocess import decode_text

_CONFUSIONS_KEPT = 20


@dataclass
class WordAccuracy(Evaluator):
    """Exact, case-sensitive matches, and `cer`: all edits over all labelled characters."""

    _words: int = 0
    _right: int = 0
    _labelled: Counter[str] = field(default_factory=Counter)
    _read: Counter[str] = field(default_factory=Counter)
    _edits: Counter[tuple[str, str]] = field(default_factory=Counter)

    def update(self, sample: Sample, prediction: Arrays) -> float:
        truth = sample.label["text"]
        text = decode_text(prediction, self.config.classes, self.config.spec.model.decoder)["text"]
        edits = Levenshtein.editops(truth, text)
        self._words += 1
        self._right += text == truth
        self._labelled.update(truth)
        self._read.update(text)
        self._edits.update(
            ("" if edit.tag == "insert" else truth[edit.src_pos], "" if edit.tag == "delete" else text[edit.dest_pos])
            for edit in edits
        )
        return len(edits) / len(truth)

    def concerns(self, sample: Sample, classes: Collection[str]) -> bool:
        return all(character in classes for character in sample.label["text"])

    def compute(self) -> Scores:
        right = self._labelled.copy()
        for (labelled, _), count in self._edits.items():
            right[labelled] -= count
        per_class = {
            character: {
                "precision": ratio(right[character], self._read[character]),
                "recall": ratio(right[character], self._labelled[character]),
                "support": self._labelled[character],
            }
            for character in dict.fromkeys([*self.config.classes, *sorted(self._labelled)])
        }
        confusions = [
            {"labelled": labelled, "predicted": predicted, "count": count}
            for (labelled, predicted), count in self._edits.most_common(_CONFUSIONS_KEPT)
        ]
        metrics = {
            "word_accuracy": ratio(self._right, self._words),
            "cer": ratio(self._edits.total(), self._labelled.total()),
        }
        return Scores(metrics, {"per_class": per_class, "confusions": confusions})
