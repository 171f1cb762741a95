"""`export`: writes model.onnx, proves that it predicts what was trained, and bundles it."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate, pairwise
from statistics import median

import numpy as np
import torch

from models.actions.lineage import write_lineage
from models.actions.parent import onnx_predictor
from models.actions.reports import score_section, write_report
from models.core.contract import MODEL_FILE, ONNX_FILE, JobRequest, Json, Metrics, Reporter
from models.core.errors import JobError
from models.core.job_specs import ExportSpec
from models.core.tensors import Tensors
from models.data.dataset import Arrays, Dataset
from models.data.manifest import Sample
from models.engine.batches import Feed
from models.engine.device import Device
from models.engine.meter import Meter
from models.engine.model_file import Model, build_network, load_model
from models.engine.process_group import ProcessGroup
from models.engine.scoring import Predictor, Scored, score, torch_run
from models.engine.stopwatch import Stopwatch
from models.engine.transfer import transfer_weights
from models.export import layout, opencv, proof
from models.export.bundle import BUNDLE_FILE, write_bundle
from models.export.graph import Graph
from models.export.precision import reduced
from models.export.runtime import LARGEST_BATCH, RUNTIME
from models.export.writer import Writer, Written
from models.nets.backbones import patch_size
from models.pipeline import load_pipeline
from models.tao.consumers import consumer_files
from models.tao.layouts import tao_layout
from models.tasks import PIPELINES

TRACED_BATCH = 2
CHECKED_BATCHES = (1, 3, 4)
BUNDLED_SAMPLES = 2
_SELECTION_SAMPLES = 16
_LARGEST_FILE = 2**31 - 2**24
_ADAPTERS = {
    "before": "Turns the usual inputs into this file's. model.onnx holds a copy, which predict.py runs.",
    "after": "Turns this file's outputs into the usual ones. model.onnx holds a copy, which predict.py runs.",
}


def export(request: JobRequest, reporter: Reporter) -> Metrics:
    reporter.resolved(request.spec)
    return _Export(request, reporter).run()


class _Export:
    def __init__(self, request: JobRequest, reporter: Reporter) -> None:
        assert request.parent
        self._request, self._reporter, self._clock = request, reporter, Stopwatch("setup")
        self._spec = spec = ExportSpec.model_validate(request.spec)
        self._dataset = dataset = Dataset(request.dataset)
        self._val = dataset.split("val")
        if spec.precision != "fp32" and not (self._val and dataset.split("train")):
            fault = f"{spec.precision} is calibrated on the train split and judged on val, and the dataset has only"
            raise JobError("no_validation", f"{fault} {dataset.manifest.splits()}. Name a dataset with both.")
        if (request.parent / MODEL_FILE).stat().st_size > _LARGEST_FILE:
            raise JobError("export_failed", "The weights are over ONNX's limit of 2 GB a file. Use a smaller backbone.")
        device, trained = Device("cpu", request.threads), load_model(request.parent / MODEL_FILE, PIPELINES)
        model = _resized(trained, spec.input_size) if spec.input_size else trained
        self._pipeline = load_pipeline(model.config.pipeline)
        self._feed = feed = Feed(self._pipeline.task_dataset(model.config, dataset), device)
        self._as_trained = model is trained and model.validation["dataset_sha256"] == dataset.sha256
        if not self._as_trained:
            # The file carries the references that it is scored against.
            Predictor(feed, torch_run(model.network, feed), LARGEST_BATCH).refer(Meter(reporter, "references", None))
            details = model.config.details | feed.task_dataset.kept()
            model = replace(model, config=replace(model.config, details=details))
        self._model, self._config = model, model.config
        self._signature = self._pipeline.signature(model.config)
        self._samples = _spread(self._val or dataset.split("all"), TRACED_BATCH + sum(CHECKED_BATCHES))

    def run(self) -> Metrics:
        request, spec, clock = self._request, self._spec, self._clock
        Meter(self._reporter, "tracing", (0.0, 0.1)).tick(0, 1)
        clock.switch("tracing")
        writer, parity = self._writer()
        graph, written, proven = self._traced_and_proven(writer)
        parity |= proven
        if not self._val:
            self._reporter.event("no_validation", "The dataset has no val split, so the file is not scored.", "warning")
        scored = self._score(written, (0.2, 0.9 if spec.precision == "fp32" else 0.35))
        parity |= self._against_training(scored, writer)
        body: Json = {"parity": parity, "comparison": {"fp32": self._row(written, scored)}}
        if spec.precision != "fp32":
            written, scored = self._reduce(writer, graph, body)
        del graph
        body["opencv_resize"] = self._with_opencv(written)

        clock.switch("bundling")
        self._bundle(writer, written)
        write_lineage(request.output, request.parent)
        facts = {"verified_on": RUNTIME, **request.spec, **written.report, **body, "seconds": clock.seconds()}
        write_report(request, self._config, self._dataset, facts | score_section(scored, "val"))
        return scored.scores.metrics

    def _traced_and_proven(self, writer: Writer) -> tuple[Graph, Written, Json]:
        """Write the float32 file. A cached graph that fails the proof is traced again, since it may be stale."""
        cache = writer.graph_cache(self._request.cache)
        try:
            graph, continuous = writer.trace(cache)
            Meter(self._reporter, "verifying", (0.1, 0.2)).tick(0, 1)
            self._clock.switch("verifying")
            written = writer.write(graph, self._request.output / ONNX_FILE, exact=True)
        except JobError:
            cache.remove()
            if not cache.hit:
                raise
            return self._traced_and_proven(writer)
        final = written.report.pop("final")
        return graph, written, {"continuous": continuous, "graph_reused": cache.hit, "final": final}

    def _inputs(self, samples: list[Sample]) -> Tensors:
        """One view of each sample. Of tiles it takes one with an object, which proves more than an empty one."""
        items = [(sample, self._feed.task_dataset.favoured(sample)[0]) for sample in samples]
        return self._feed.load(items)[0]

    def _writer(self) -> tuple[Writer, Json]:
        bounds = pairwise(accumulate((0, TRACED_BATCH, *CHECKED_BATCHES)))
        example, *batches = (self._inputs(self._samples[start:end]) for start, end in bounds)
        edges = self._feed.task_dataset.edge_cases(self._samples[0])
        for edge in edges.values():
            batches.append(self._feed.device.inputs({name: torch.tensor(array)[None] for name, array in edge.items()}))
        writer = Writer(
            self._model, self._signature, self._layout(example), self._spec, example, batches, self._request.threads
        )
        return writer, {"traced_batch_size": TRACED_BATCH, "batch_sizes": CHECKED_BATCHES, "edge_cases": list(edges)}

    @torch.no_grad()
    def _layout(self, example: Tensors) -> layout.Layout:
        network, signature = self._model.network, self._signature
        if self._spec.layout == "tao":
            return tao_layout(self._config, network, signature)
        if not self._spec.postprocess:
            return layout.unprocessed(network, signature, example)
        return layout.usual(network, signature, self._spec.probabilities)

    def _score(self, written: Written, span: tuple[float, float], by_opencv: bool = False) -> Scored:
        predictor = onnx_predictor(written.model, self._config, self._dataset, self._request)
        if by_opencv:
            predictor.feed.task_dataset.stretch = opencv.stretch
        evaluator = self._pipeline.evaluator(self._config, self._dataset)
        with self._clock("scoring"):
            return score(predictor, evaluator, self._val, ProcessGroup(), Meter(self._reporter, "scoring", span))

    def _against_training(self, scored: Scored, writer: Writer) -> Json:
        name, validation = self._config.primary_metric, self._model.validation
        if validation["dataset_sha256"] != self._dataset.sha256:
            return {}
        trained, measured = validation["metrics"][name], scored.scores.metrics[name]
        if self._as_trained and writer.layout.normalisation.get("channels") != "grey":
            return {"score": proof.compare_scores(name, trained, measured, len(self._val))}
        if None not in (trained, measured) and trained - measured > self._spec.max_metric_drop:
            message = f"The file's {name} is {measured:.4f}, and training measured {trained:.4f} on its own inputs."
            self._reporter.event("input_changed", f"{message} Train on such inputs to get it back.", "warning")
        return {"score_on_other_inputs": {"metric": name, "trained": trained, "exported": measured}}

    def _row(self, written: Written, scored: Scored) -> Json:
        latency = written.model.latency_ms(self._inputs(self._samples[:1]))
        timed = {"latency_ms": latency, "batch": self._spec.batch_size or 1, "threads": self._request.threads}
        return {"size": written.report["model"]["size"], **timed, "metrics": scored.scores.metrics}

    def _reduce(self, writer: Writer, graph: Graph, body: Json) -> tuple[Written, Scored]:
        """Replace the float32 file, and add to the report what that cost."""
        spec, task_dataset, rng = self._spec, self._feed.task_dataset, np.random.default_rng(0)
        train = self._dataset.split("train")
        shuffled = [train[index] for index in rng.permutation(len(train))]
        held = min(_SELECTION_SAMPLES, -(-len(train) // 2))
        selection, calibration = shuffled[:held], shuffled[held:][: spec.calibration_samples] or shuffled
        meter = Meter(self._reporter, "calibrating", (0.35, 0.45))

        def fed(samples: list[Sample], meter: Meter) -> Iterator[Arrays]:
            for done, sample in enumerate(samples):
                meter.tick(done, len(samples))
                views = task_dataset.favoured(sample)
                inputs = self._feed.load([(sample, views[rng.integers(len(views))])])[0]
                tensors = writer.layout.fed(inputs)
                yield {name: tensor.numpy() for name, tensor in tensors.items()}

        chosen = list(fed(selection, Meter(self._reporter, "calibrating", None)))
        choosing = Meter(self._reporter, "choosing layers", (0.45, 0.75))
        with (
            self._clock("quantising"),
            proof.failures_as_mismatch(f"onnxruntime could not run the {spec.precision} graph"),
        ):
            graph, facts = reduced(graph, spec, fed(calibration, meter), chosen, self._request.threads, choosing)
        written = writer.write(graph, self._request.output / ONNX_FILE, exact=False)
        scored = self._score(written, (0.75, 0.9))
        name, rows = self._config.primary_metric, body["comparison"]
        rows[spec.precision] = self._row(written, scored)
        exact, got = (rows[precision]["metrics"][name] for precision in ("fp32", spec.precision))
        verdict = proof.compare_precisions(name, spec.precision, exact, got, spec.max_metric_drop)
        body["reduction"] = facts | verdict | {"calibrated_on": len(calibration), "layers_chosen_on": held}
        return written, scored

    def _with_opencv(self, written: Written) -> Json:
        spec, preprocess = self._spec, self._signature.preprocess
        if "height" not in preprocess or not self._val:
            return {"metrics": None, "skipped": "There are no images to resize."}
        wanted = spec.opencv_score
        if wanted is None:
            height, width = preprocess["height"], preprocess["width"]
            shrinking = median(max(each.main.height / height, each.main.width / width) for each in self._val)
            # Up to a half, OpenCV still reads every pixel.
            wanted = spec != ExportSpec() or shrinking >= 2
        if not wanted:
            return {"metrics": None, "skipped": "Set opencv_score to true to measure it."}
        return {"metrics": self._score(written, (0.9, 0.99), by_opencv=True).scores.metrics, "filter": "INTER_LINEAR"}

    def _bundle(self, writer: Writer, written: Written) -> None:
        task_dataset, output, shown = self._feed.task_dataset, self._request.output, []
        for sample in self._samples[:: len(self._samples) // BUNDLED_SAMPLES][:BUNDLED_SAMPLES]:
            fed = written.model.fed(self._feed.load([(sample, task_dataset.views(sample)[0])])[0])
            shown.append((sample, fed, written.model.file(fed)))
        extras: dict[str, tuple[str | bytes, str]] = {
            f"{side}.onnx": (graph, _ADAPTERS[side]) for side, graph in writer.adapters.items()
        }
        labels = writer.layout.labels or self._config.classes
        if self._spec.layout == "tao":
            extras |= consumer_files(written.metadata, labels)
        write_bundle(output / BUNDLE_FILE, output / ONNX_FILE, labels, self._signature, task_dataset, shown, extras)


def _resized(model: Model, size: tuple[int, int]) -> Model:
    if size == model.config.spec.data.image_size:
        return model
    config = model.config.with_settings(data={"image_size": size})
    if (step := patch_size(config.spec.model.backbone)) and any(side % step for side in size):
        raise JobError("export_failed", f"This network takes sides that are multiples of {step}. Change input_size.")
    network = build_network(config, None)
    if lost := transfer_weights(model.network, network).new:
        message = f"The shape of {lost[0]} depends on the input size. Leave out input_size, or train at that size."
        raise JobError("export_failed", message)
    return Model(config, network.eval(), model.validation)


def _spread(samples: list[Sample], count: int) -> list[Sample]:
    """Samples from all over a list, which is often sorted by class. A short list repeats."""
    if len(samples) < count:
        return [samples[index % len(samples)] for index in range(count)]
    return [samples[index] for index in np.linspace(0, len(samples) - 1, count, dtype=int)]
