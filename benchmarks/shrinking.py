"""What distillation gains, and what int8 costs: python -m benchmarks.shrinking DATA [--labelled N] [--precisions]

The `fast` classifier teaches an `edge` student with the default `distill` spec, once for each seed. Beside each, `edge`
is trained on the labels alone. For the first seed, it is also trained alone with the student's length and augmentation,
and the student is fine-tuned for int8. Every score is that of an ONNX file.
"""

import argparse
import json
import shutil
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

from benchmarks.datasets import is_dataset, trial_of
from benchmarks.harness import FAST, Json, embedded_service, report_of, succeeded
from benchmarks.targets import Verdicts, at_least, at_most, left_at_defaults
from tuneyard import Client, Job


def exported(client: Client, job: Job, precision: str = "fp32") -> Json:
    spec = {"precision": precision, "opencv_score": False}
    export = succeeded(client, client.submit("export", parent_id=job.id, spec=spec).id)
    size = next(artifact.size for artifact in client.artifacts(export.id) if artifact.name == "model.onnx")
    return {"top1": export.metrics["top1"], "megabytes": size / 1e6}


def in_each_precision(client: Client, dataset_id: str, verdicts: Verdicts) -> Json:
    trained = succeeded(client, client.submit("train", dataset_id=dataset_id, spec=FAST).id)
    found = {}
    for precision in ("int8", "fp16", "fp8"):
        spec = {"precision": precision, "opencv_score": False}
        report = report_of(client, succeeded(client, client.submit("export", parent_id=trained.id, spec=spec).id))
        reduction = report["reduction"]
        found[precision] = report["comparison"] | {
            "float_layers": f"{len(reduction['float_layers'])} of {reduction['layers']}"
        }
    exact, rounded = (found["int8"][precision]["metrics"]["top1"] for precision in ("fp32", "int8"))
    verdicts.check("top-1 lost in int8", round(exact - rounded, 9), at_most(0.02))
    return found


def distilled(client: Client, dataset_id: str, preset: str, seeds: int, verdicts: Verdicts) -> Json:
    def trained(action: str, spec: Json, parent: Job | None = None) -> Job:
        job = client.submit(action, dataset_id=dataset_id, parent_id=parent.id if parent else None, spec=spec)
        return succeeded(client, job.id)

    teacher = trained("train", FAST if preset == "edge" else {"preset": preset})
    specs = [{"preset": preset, "seed": seed} for seed in range(seeds)]
    students = [trained("distill", spec, teacher) for spec in specs]
    taught = [exported(client, student) for student in students]
    alone = [exported(client, trained("train", spec)) for spec in specs]
    as_long = exported(client, trained("train", report_of(client, students[0])["spec"]))
    int8 = exported(client, trained("train", {"train": {"quantisation_aware": True}}, students[0]), "int8")

    top1, top1_alone = (mean(each["top1"] for each in files) for files in (taught, alone))
    verdicts.check("MB in fp32", taught[0]["megabytes"], at_most(10.4))
    verdicts.check("MB in int8", int8["megabytes"], at_most(3))
    verdicts.check("mean top-1", round(top1, 9), at_least(0.9))
    verdicts.check("mean top-1 above the student alone", round(top1 - top1_alone, 9), at_least(0.03))
    return {"teacher": teacher.metrics, "distilled": taught, "alone": alone, "alone_as_long": as_long, "int8": int8}


def partly_labelled(archive: Path, count: int, folder: Path) -> Path:
    """The first `count` training images of each class keep their label, and the others become unlabelled."""
    shutil.unpack_archive(archive, folder, filter="data")
    (folder / "unlabelled").mkdir()
    for number, images in enumerate(sorted((folder / "train").iterdir())):
        for image in sorted(images.iterdir())[count:]:
            image.rename(folder / "unlabelled" / f"{number}-{image.name}")
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the dataset's archive")
    parser.add_argument("--archive", default="flowers.tar.gz")
    parser.add_argument("--precisions", action="store_true", help="instead, export the fast classifier in each")
    parser.add_argument("--labelled", type=int, help="how many training images of each class keep their label")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--preset", choices=("edge", "tiny"), default="edge", help="tiny rehearses the benchmark")
    arguments = parser.parse_args()
    on_flowers = is_dataset(Path(arguments.archive), trial_of("classification").dataset)
    verdicts = Verdicts(on_flowers and left_at_defaults(parser, arguments, "labelled", "seeds", "preset"))
    with embedded_service() as client, TemporaryDirectory() as scratch:
        source = arguments.data / arguments.archive
        if arguments.labelled:
            source = partly_labelled(source, arguments.labelled, Path(scratch))
        dataset = client.upload_dataset(source, "classification")
        if arguments.precisions:
            found = in_each_precision(client, dataset.id, verdicts)
        else:
            found = distilled(client, dataset.id, arguments.preset, arguments.seeds, verdicts)
    print(json.dumps(found, indent=2))
    verdicts.conclude()


if __name__ == "__main__":
    main()
