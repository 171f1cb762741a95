"""The samples that a model and its ancestors were trained on, which go with it from job to job."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from models.core.contract import MODEL_FILE, TRAINED_ON_FILE
from models.data.dataset import Dataset
from models.data.manifest import Sample
from models.engine.tensor_files import read_document

_INCOMPLETE = "incomplete"


@dataclass(frozen=True)
class Lineage:
    hashes: frozenset[str] = frozenset()
    """The SHA-256 of each sample's main file."""
    complete: bool = True
    """False if an ancestor was trained by a release that didn't record them."""

    @classmethod
    def of(cls, folder: Path | None, dataset: Dataset) -> "Lineage":
        """That of the model in a parent's folder. One without a record may still be known to be of this dataset."""
        if folder is None:
            return cls()
        if (folder / TRAINED_ON_FILE).exists():
            lines = frozenset((folder / TRAINED_ON_FILE).read_text(encoding="ascii").split())
            return cls(lines - {_INCOMPLETE}, _INCOMPLETE not in lines)
        model = folder / MODEL_FILE
        if model.exists() and read_document(model)["validation"]["dataset_sha256"] == dataset.sha256:
            return cls().including(dataset.split("train"))
        return cls(complete=False)

    def including(self, samples: Iterable[Sample]) -> "Lineage":
        return Lineage(self.hashes | {sample.main.sha256 for sample in samples}, self.complete)

    def write(self, folder: Path) -> None:
        lines = [*sorted(self.hashes), *([] if self.complete else [_INCOMPLETE])]
        (folder / TRAINED_ON_FILE).write_text("".join(f"{line}\n" for line in lines), encoding="ascii")
