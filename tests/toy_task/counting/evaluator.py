from models.core.config import ModelConfig
from models.data.dataset import Arrays, Dataset
from models.data.manifest import Sample
from models.evaluation.metrics import ratio
from models.pipeline import Evaluator, Scores


class CountErrors(Evaluator):
    tallies = ("errors",)

    def __init__(self, config: ModelConfig, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        self.errors: list[int] = []

    def update(self, sample: Sample, prediction: Arrays) -> float:
        self.errors.append(abs(round(prediction["count"].item()) - sample.label["count"]))
        return self.errors[-1]

    def compute(self) -> Scores:
        samples = len(self.errors)
        return Scores({"exact": ratio(self.errors.count(0), samples), "mae": ratio(sum(self.errors), samples)})
