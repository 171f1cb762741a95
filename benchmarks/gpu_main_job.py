"""Upload to a verified ONNX file on a GPU, with no spec: python -m benchmarks.gpu_main_job DATA

DATA holds flowers and bccd-coco. The service has started and has its weights on disk, and its caches hold nothing of
these datasets. A score is the file's, by onnxruntime on the val split.
"""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.datasets import located, trial_of
from benchmarks.gpu import gpu_parser, gpu_verdicts, service_on, training_on
from benchmarks.harness import report_of, train_and_export
from benchmarks.targets import at_least, at_most

TARGETS = {"classification": ("top1", at_least(0.96), at_most(20)), "fcos": ("map50", at_least(0.90), at_most(45))}
"""By pipeline: the score's name, its target, and that of the seconds."""


def main() -> None:
    parser = gpu_parser(__doc__, preset=None)
    parser.add_argument("data", type=Path)
    arguments = parser.parse_args()
    verdicts = gpu_verdicts(parser, arguments)
    spec = arguments.preset and {"preset": arguments.preset}
    with service_on(arguments.device) as client:
        for pipeline, (score, score_target, seconds_target) in TARGETS.items():
            trial = trial_of(pipeline)
            with verdicts.trial(trial.name), TemporaryDirectory() as scratch:
                source = located(arguments.data, trial.dataset)
                result = train_and_export(client, source, trial.task, scratch, pipeline=pipeline, spec=spec)
                within = {
                    "training": training_on(arguments.device, client, result.train),
                    "export_seconds": report_of(client, result.export)["seconds"],
                }
                figures = {"trial": trial.name, "scores": result.metrics, "seconds": result.seconds, **within}
                print(json.dumps(figures), flush=True)
                verdicts.check(f"{trial.name}: {score}", result.metrics[score], score_target)
                verdicts.check(f"{trial.name}: seconds", result.seconds["total"], seconds_target)
    verdicts.conclude()


if __name__ == "__main__":
    main()
