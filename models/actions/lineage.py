"""The samples that a model and its ancestors were trained on, which go with it from job to job."""

from collections.abc import Iterable
from pathlib import Path

from models.core.contract import TRAINED_ON_FILE
from models.data.manifest import Sample


def trained_on(model: Path | None) -> set[str]:
    """The `Sample.identity` of each such sample, from the model's folder."""
    records = model.glob(TRAINED_ON_FILE) if model else ()
    return {line for record in records for line in record.read_text(encoding="ascii").split()}


def is_among(sample: Sample, hashes: set[str]) -> bool:
    """A model of 0.1.0 knows a folder of frames by its first frame."""
    return sample.identity in hashes or sample.main.sha256 in hashes


def write_lineage(folder: Path, parent: Path | None, samples: Iterable[Sample] = ()) -> None:
    """Record a new model's samples: those of its parent, and those that it has been trained on since."""
    hashes = trained_on(parent) | {sample.identity for sample in samples}
    (folder / TRAINED_ON_FILE).write_text("".join(f"{line}\n" for line in sorted(hashes)), encoding="ascii")
