"""The latest and the best checkpoint of a run."""

from dataclasses import asdict, dataclass, field
from pathlib import Path

from models.core.config import FORMAT_VERSION
from models.core.contract import Json, Reporter
from models.core.errors import JobError
from models.core.tensors import Tensors, under, within
from models.engine.tensor_files import read_document, read_tensors, write_tensors

LATEST = "latest.safetensors"
BEST = "best.safetensors"


@dataclass
class Position:
    """Where a run stands. Order, augmentation, randomness and learning rate all follow from `step`."""

    step: int = 0
    """Steps done."""
    validated_step: int = 0
    best_step: int | None = None
    best_score: float | None = None
    stale: int = 0
    """Validations in a row that did not improve on the best."""
    stopped_early: bool = False
    scores: list[tuple[float, float]] = field(default_factory=list)
    """For a sweep's trial, each validation's share of the run and its primary metric."""
    halvings: int = 0
    """How often the batch held at once was halved for lack of memory."""


@dataclass
class Checkpoint:
    config: Json
    """The resolved config, so that a run keeps its settings when an upgrade changes the defaults."""
    position: Position
    frozen_weights: str | None
    """The fingerprint of the weights that are left out, if it is known."""
    weights: Tensors
    optimiser: Tensors
    scaler: Json
    best: Tensors = field(default_factory=dict)


class Checkpoints:
    def __init__(self, folder: Path, reporter: Reporter) -> None:
        self._folder = folder
        self._reporter = reporter
        self._stored_best: int | None = None

    def save(self, checkpoint: Checkpoint) -> None:
        files = [self._folder / LATEST]
        if checkpoint.position.best_step != self._stored_best:
            files.append(self._folder / BEST)
            write_tensors(self._folder / BEST, checkpoint.best)
        tensors = under("weights", checkpoint.weights) | under("optimiser", checkpoint.optimiser)
        document = {
            "format_version": FORMAT_VERSION,
            "card": checkpoint.config,
            "position": asdict(checkpoint.position),
            "frozen_sha256": checkpoint.frozen_weights,
            "scaler": checkpoint.scaler,
        }
        write_tensors(self._folder / LATEST, tensors, document)
        self._reporter.checkpoint(files)
        self._stored_best = checkpoint.position.best_step

    def load(self) -> Checkpoint | None:
        if not (self._folder / LATEST).exists():
            return None
        document = read_document(self._folder / LATEST)
        if document["format_version"] > FORMAT_VERSION:
            raise JobError("newer_format", "A newer Tuneyard wrote this job's checkpoint. Upgrade the worker.")
        tensors = read_tensors(self._folder / LATEST)
        position = Position(**document["position"])
        self._stored_best = position.best_step
        return Checkpoint(
            document["card"],
            position,
            document.get("frozen_sha256"),
            within("weights", tensors),
            within("optimiser", tensors),
            document["scaler"],
            {} if position.best_step is None else read_tensors(self._folder / BEST),
        )
