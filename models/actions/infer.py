"""`infer`: a line of predictions.jsonl for each sample, with pictures and masks in archives."""

import io
import json
import zipfile
from contextlib import ExitStack
from dataclasses import replace

from models.actions.parent import open_model
from models.actions.reports import write_report
from models.contract import JobRequest, Metrics, Reporter
from models.data.dataset import Dataset
from models.engine.meter import Meter
from models.errors import JobError
from models.job_specs import InferSpec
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
    card = parent.card
    if spec.threshold is not None:
        card = replace(card, thresholds=dict.fromkeys(card.classes, spec.threshold))
    presenter = load_pipeline(card.pipeline).presenter(card, dataset)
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
            row = {"file": sample.key, "split": sample.split, **presenter.describe(sample, prediction)}
            lines.write(json.dumps(row) + "\n")
            # The whole key stays in the name, since a.jpg and a.png are different samples.
            for archive, content in presenter.attachments(sample, prediction).items():
                attach(archive, f"{sample.key}.png", content)
            if done < spec.max_pictures:
                presenter.draw(sample, prediction, False).save(picture := io.BytesIO(), "JPEG", quality=90)
                attach("pictures", f"{sample.key}.jpg", picture.getvalue())
    for name, document in presenter.documents().items():
        (request.output / name).write_text(json.dumps(document), encoding="utf-8")
    write_report(request, card, dataset, {"split": spec.split, "samples": len(samples), "runtime": parent.runtime})
    return {}
