"""The model that `evaluate` and `infer` work on: a trained one run by PyTorch, or an export run by onnxruntime."""

from dataclasses import dataclass
from pathlib import Path

import torch

from models.actions.memory import note_halvings
from models.card import ModelCard
from models.contract import MODEL_FILE, ONNX_FILE, JobRequest, Reporter
from models.data.dataset import Dataset
from models.engine.batches import Feed
from models.engine.device import Device
from models.engine.model_file import load_model
from models.engine.scoring import Predictor
from models.engine.team import Team
from models.engine.workbench import Workbench
from models.export.runtime import LARGEST_BATCH, RUNTIME, OnnxModel
from models.pipeline import load_pipeline


@dataclass(frozen=True)
class Parent:
    card: ModelCard
    predictor: Predictor
    runtime: str


def open_model(folder: Path, request: JobRequest, reporter: Reporter, dataset: Dataset) -> Parent:
    if (folder / ONNX_FILE).exists():
        exported = OnnxModel(folder / ONNX_FILE, request.threads)
        card = ModelCard.from_json(exported.metadata)
        parent = Parent(card, onnx_predictor(exported, card, dataset, request), RUNTIME)
    else:
        torch.set_num_threads(request.threads)
        model = load_model(folder / MODEL_FILE)
        bench = Workbench(request, reporter, Team(), dataset, model.card, model.network)
        parent = Parent(
            model.card, bench.predictor(bench.feed(cached=False)), f"torch {torch.__version__}, {request.devices[0]}"
        )
    note_halvings(reporter, parent.card.spec.data.batch_size, request.memory_kills, training=False)
    return parent


def onnx_predictor(model: OnnxModel, card: ModelCard, dataset: Dataset, request: JobRequest) -> Predictor:
    # One thread is plenty for stacking tensors, and leaves the cores to onnxruntime.
    feed = Feed(load_pipeline(card.pipeline).examples(card, dataset), Device("cpu", 1))
    size = max(1, min(LARGEST_BATCH, card.spec.data.batch_size >> request.memory_kills))
    return Predictor(feed, model, model.file.fixed_batch or size)
