"""`train` and `distill`: a dataset in, model.safetensors out. They differ in what the parent is for."""

from dataclasses import replace

import torch

from models.actions.lineage import Lineage
from models.actions.memory import note_halvings
from models.actions.reports import draw_worst, score_section, write_report
from models.actions.starting import announce, first_card, start_from
from models.card import ModelCard
from models.contract import MODEL_FILE, JobRequest, Json, Metrics, Reporter
from models.data.dataset import Dataset
from models.engine.checkpoints import Checkpoints
from models.engine.device import Device
from models.engine.loop import Trainer
from models.engine.model_file import Model, build_network, load_model, save_model
from models.engine.objective import Distillation, Objective
from models.engine.ranks import run_on_devices
from models.engine.stopwatch import Stopwatch
from models.engine.team import Team
from models.engine.workbench import Workbench
from models.job_specs import Distilling
from models.nets.weights import WeightSource


def train(request: JobRequest, reporter: Reporter) -> Metrics:
    return run_on_devices(_train, request, reporter)


def _train(request: JobRequest, reporter: Reporter, team: Team) -> Metrics:
    clock = Stopwatch("setup")
    torch.set_num_threads(max(1, request.threads // team.size))
    dataset = Dataset(request.dataset)
    earlier = load_model(request.parent / MODEL_FILE) if request.parent else None
    parent, teacher = (None, earlier) if request.action == "distill" else (earlier, None)
    lineage = Lineage.of(request.parent, dataset)
    checkpoints = Checkpoints(request.checkpoints, reporter)
    resumed = checkpoints.load()
    if resumed:
        card = ModelCard.from_json(resumed.card)
        request = replace(request, memory_kills=max(request.memory_kills, resumed.position.halvings))
    else:
        device = Device(request.devices[team.rank], request.threads // team.size, request.spec["train"]["precision"])
        # A job's GPUs may differ, and all ranks must train alike.
        card = team.announce(first_card(request, dataset, earlier.card if earlier else None, device, reporter))
    reporter.resolved(request.spec | card.spec.model_dump(mode="json"))
    note_halvings(reporter, card.spec.data.batch_size, request.memory_kills, training=True)

    torch.manual_seed(card.spec.seed)
    network = build_network(card, None if parent else WeightSource(request.weights))
    origin: Json = {}
    if parent:
        origin["changes"] = start_from(parent, card, network, dataset, lineage)
        if not resumed:
            announce(origin["changes"], reporter)
    bench = Workbench(request, reporter, team, dataset, card, network, clock, card.spec.train.precision)
    objective = Objective(bench)
    if teacher:
        desk = Workbench(request, reporter, team, dataset, teacher.card, teacher.network, clock, bench.device.precision)
        objective = Distillation(bench, desk, Distilling(**request.spec["distill"]))
        origin["teacher"] = _about_teacher(teacher, request, len(objective.samples()) - len(dataset.split("train")))
    trainer = Trainer(bench, objective, checkpoints, resumed, fresh=parent is None)
    scored = trainer.train()
    if not team.leads:
        return {}

    clock.switch("saving")
    card = replace(card, thresholds=scored.scores.thresholds, details=card.details | bench.examples.kept())
    validation = {"dataset_sha256": dataset.sha256, "metrics": scored.scores.metrics}
    save_model(request.output / MODEL_FILE, Model(card, network, validation))
    lineage.including(objective.samples()).write(request.output)
    body = score_section(scored, "val") | draw_worst(request.output, card, dataset, scored) | origin
    body |= {"training": _about_training(trainer, bench), "spec": card.spec.model_dump(mode="json")}
    write_report(request, card, dataset, body)
    return scored.scores.metrics


def _about_teacher(teacher: Model, request: JobRequest, unlabelled: int) -> Json:
    return {
        "pipeline": teacher.card.pipeline,
        "backbone": teacher.card.spec.model.backbone,
        "parameters": sum(parameter.numel() for parameter in teacher.network.parameters()),
        "metrics": teacher.validation["metrics"],
        **request.spec["distill"],
        "unlabelled_samples": unlabelled,
    }


def _about_training(trainer: Trainer, bench: Workbench) -> Json:
    seconds = bench.stopwatch.seconds()
    return {
        "steps": trainer.position.step,
        "epochs": trainer.epoch,
        "best_step": trainer.position.best_step,
        "stopped_early": trainer.position.stopped_early,
        "parameters": sum(parameter.numel() for parameter in bench.network.parameters()),
        "devices": list(bench.request.devices),
        "precision": bench.device.precision,
        **trainer.tuned,
        "batch_held_at_once": bench.batch_size,
        "features": bench.feature_counts,
        "int8_features": any(bench.feature_counts.values()) and bench.cache.in_int8,
        "seconds": seconds,
        "seconds_of_last_attempt": round(sum(seconds.values()), 2),
    }
