"""`infer`: a line of predictions.jsonl for each sample, with pictures and masks in archives."""

import io
import json
import zipfile
from contextlib import ExitStack
from dataclasses import replace

from models.actions.parent import open_model
from models.actions.reports import write_report
from models.core.contract import JobRequest, Metrics, Reporter
from models.core.errors import JobError
from models.core.job_specs import InferSpec
from models.data.dataset import Dataset
from models.engine.meter import Meter
from models.pipeline import load_pipeline


def infer(request: JobRequest, reporter: Reporter) -> Metrics:
    spec = InferSpec.model_validate(request.spec)
    dataset = Dataset(request.dataset)
    samples = dataset.split(spec.split)
    if not samples:
        message = f"There are no samples in '{spec.split}'; the dataset has {dataset.manifest.splits()}."
        raise JobError("empty_split", f"{message} Choose another split.")
    reporter.resolved(request.spec)
    assert request.parent
    parent = open_model(request.parent, request, reporter, dataset)
    config = parent.config
    if spec.threshold is not None:
        config = replace(config, thresholds=dict.fromkeys(config.classes, spec.threshold))
    visualizer = load_pipeline(config.pipeline).visualizer(config, dataset)
    meter = Meter(reporter, "predicting", (0.0, 1.0))
    with ExitStack() as stack:
        lines = stack.enter_context((request.output / "predictions.jsonl").open("w", encoding="utf-8"))
        archives: dict[str, zipfile.ZipFile] = {}

        def attach(archive: str, name: str, content: bytes) -> None:
            if archive not in archives:
                archives[archive] = stack.enter_context(zipfile.ZipFile(request.output / f"{archive}.zip", "w"))
            archives[archive].writestr(name, content)

        for done, (sample, prediction) in enumerate(parent.predictor.predict(samples, meter)):
            meter.tick(done, len(samples))
            row = {"file": sample.key, "split": sample.split, **visualizer.describe(sample, prediction)}
            lines.write(json.dumps(row) + "\n")
            # The whole key stays in the name, since a.jpg and a.png are different samples.
            for archive, content in visualizer.attachments(sample, prediction).items():
                attach(archive, f"{sample.key}.png", content)
            if done < spec.max_pictures:
                visualizer.draw(sample, prediction, False).save(picture := io.BytesIO(), "JPEG", quality=90)
                attach("pictures", f"{sample.key}.jpg", picture.getvalue())
    for name, document in visualizer.documents().items():
        (request.output / name).write_text(json.dumps(document), encoding="utf-8")
    write_report(request, config, dataset, {"split": spec.split, "samples": len(samples), "runtime": parent.runtime})
    return {}
