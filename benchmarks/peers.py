"""What the benchmarks that race a pipeline against another library share."""

import argparse
import json
from dataclasses import asdict, dataclass
from pathlib import Path

from benchmarks.datasets import is_dataset, trial_of
from benchmarks.harness import Result
from benchmarks.targets import Verdicts, at_least

PEER_SECONDS = 480


@dataclass(frozen=True)
class Runner:
    name: str
    weights: str
    """What it started from."""
    seconds: float
    metrics: dict[str, float | None]
    """On the validation split."""


def race_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="the dataset")
    parser.add_argument("--spec", type=json.loads, default={}, help="JSON to lay over the fast preset")
    parser.add_argument("--peer", action="store_true", help="also train the other library's model")
    parser.add_argument("--peer-seconds", type=float, default=PEER_SECONDS, help="how long the peer trains")
    return parser


def as_runner(result: Result) -> Runner:
    """Our time runs from the upload to the downloaded ONNX file, and our scores are that file's."""
    model = result.train.resolved_spec["model"]
    weights = {"default": f"pretrained {model['backbone']}", None: "random"}.get(model["weights"], model["weights"])
    return Runner(result.train.pipeline, weights, result.seconds["total"], result.metrics)


def times_sooner(ours: Runner, peer: Runner) -> float | None:
    """None unless every score of the peer was reached."""
    reached = all((ours.metrics[name] or 0) >= (score or 0) for name, score in peer.metrics.items())
    return peer.seconds / ours.seconds if reached else None


def print_result(result: Result) -> None:
    seconds = {stage: round(value, 1) for stage, value in result.seconds.items()}
    size = result.train.resolved_spec["data"].get("image_size")
    print(json.dumps(asdict(as_runner(result)) | {"seconds": seconds, "image_size": size}), flush=True)


def print_race(result: Result, peer: Runner) -> None:
    ours = as_runner(result)
    print(json.dumps(asdict(peer) | {"seconds": round(peer.seconds, 1)}))
    factor = times_sooner(ours, peer)
    if factor is None:
        print(f"{ours.name} did not reach the score of {peer.name}.")
    else:
        times = f"{ours.seconds:.0f} s against {peer.seconds:.0f} s"
        print(f"{ours.name} reached the score of {peer.name} in {times}: {factor:.2f}x sooner.")


def judged(result: Result, peer: Runner | None, arguments: argparse.Namespace, as_documented: bool) -> Verdicts:
    """`as_documented` is false where a flag that `race_parser` doesn't know has changed the trial."""
    trial = trial_of(result.train.pipeline)
    verdicts = Verdicts(as_documented and is_dataset(arguments.folder, trial.dataset) and not arguments.spec)
    trial.judge(verdicts, result.metrics, result.seconds["total"])
    if peer:
        applies = trial.pipeline in ("fcos", "segformer") and arguments.peer_seconds == PEER_SECONDS
        verdicts.check("times sooner to the peer's score", times_sooner(as_runner(result), peer), at_least(3), applies)
    return verdicts
