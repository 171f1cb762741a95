from dataclasses import dataclass, field

from models.data.dataset import Arrays
from models.data.manifest import Sample
from models.evaluation.metrics import ratio
from models.pipeline import Evaluator, Scores


@dataclass
class CountErrors(Evaluator):
    errors: list[int] = field(default_factory=list)

    def update(self, sample: Sample, prediction: Arrays) -> float:
        self.errors.append(abs(round(prediction["count"].item()) - sample.label["count"]))
        return self.errors[-1]

    def compute(self) -> Scores:
        samples = len(self.errors)
        return Scores({"exact": ratio(self.errors.count(0), samples), "mae": ratio(sum(self.errors), samples)})
