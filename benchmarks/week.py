"""The weekly retrain's trials: python -m benchmarks.week {new-class,gate,tiles,offline} [FOLDER]

FOLDER has train/<class>/ and val/<class>/. `tiles` makes its own data, and `offline` needs Linux, `unshare` and `ip`.
"""

import argparse
import json
import random
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
from contextlib import redirect_stdout
from pathlib import Path

from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from benchmarks.datasets import is_dataset, trial_of
from benchmarks.harness import FAST, Json, embedded_service, report_of, succeeded, train_and_export
from benchmarks.targets import Verdicts, at_least, exactly
from tests.support.marks import plate_set
from tests.support.service import COMMAND, environment, run_cli


def new_class(folder: Path, scratch: Path, verdicts: Verdicts) -> Json:
    """The last class by name is left out, and then added as a version."""
    late = max(path.name for path in (folder / "train").iterdir())
    shutil.copytree(folder, scratch / "first", ignore=shutil.ignore_patterns(late))
    for split in ("train", "val"):
        shutil.copytree(folder / split / late, scratch / "second" / split / late)
    with embedded_service() as client:
        base = client.upload_dataset(scratch / "first", "classification")
        first = succeeded(client, client.submit("train", dataset_id=base.id, spec=FAST).id)
        started = time.perf_counter()
        version = client.upload_dataset(scratch / "second", base_id=base.id)
        second = succeeded(client, client.submit("train", dataset_id=version.id, parent_id=first.id).id)
        seconds, before, after = time.perf_counter() - started, report_of(client, first), report_of(client, second)
    found = {"classes": [before["classes"], after["classes"]], "top1": after["metrics"]["top1"], "seconds": seconds}
    new_images, features = len(list((scratch / "second").glob("*/*/*"))), after["training"]["features"]
    verdicts.check("classes, in the order of their indices", after["classes"], exactly([*before["classes"], late]))
    verdicts.check("top-1", found["top1"], at_least(0.92), is_dataset(folder, trial_of("classification").dataset))
    verdicts.check("images whose features were computed", features["computed"], exactly(new_images))
    return found | {"new_images": new_images, "features": features}


def gate(folder: Path, scratch: Path, verdicts: Verdicts) -> Json:
    shutil.copytree(folder / "val", scratch / "shuffled" / "val")
    files = sorted((folder / "train").glob("*/*"))
    for number, (file, label) in enumerate(zip(files, random.Random(0).sample(files, len(files)), strict=True)):
        (target := scratch / "shuffled" / "train" / label.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copy(file, target / f"{number}{file.suffix}")
    limits = {"baseline_id": "@production", "gates": [{"metric": "top1", "max_drop": 0.02}]}
    steps = [{"action": "evaluate", "spec": limits}, {"action": "export", "alias": "production"}]
    (scratch / "week.json").write_text(json.dumps({"action": "train", "then": steps}))
    with embedded_service() as client:
        clean, shuffled = (client.upload_dataset(each, "classification") for each in (folder, scratch / "shuffled"))
        good = succeeded(client, client.submit("train", dataset_id=clean.id, alias="production").id)
        arguments = ["--request", scratch / "week.json", "--dataset", shuffled.id, "--wait"]
        ran = run_cli("jobs", "submit", *arguments, home=scratch, url=client.url, check=False)
        head = client.job(ran.stdout.strip())
        judged, export = map(client.job, head.chain)
        found = {
            "error": judged.raw["error"],
            "exported": [artifact.name for artifact in client.artifacts(export.id)],
            "alias_moved": client.alias("production").job_id != good.id,
            "chain_status": head.chain_status,
            "exit_status": ran.returncode,
        }
    verdicts.check("the evaluation's error", judged.error and judged.error.code, exactly("gate_failed"))
    verdicts.check("files exported", len(found["exported"]), exactly(0))
    verdicts.check("the alias moved", found["alias_moved"], exactly(False))
    verdicts.check("the chain's status", head.chain_status, exactly("failed"))
    verdicts.check("the command's exit status", ran.returncode, exactly(1))
    return found


def tiles(_: Path, scratch: Path, verdicts: Verdicts) -> Json:
    folder = plate_set(scratch / "plates", train=12, val=4, count=12)
    with embedded_service() as client:
        dataset = client.upload_dataset(folder, "detection")
        whole = client.submit("train", dataset_id=dataset.id, spec=FAST)
        while not client.job(whole.id).resolved_spec:
            time.sleep(0.2)
        warnings = {event.code: event.message for event in client.events(whole.id) if event.severity == "warning"}
        client.cancel(whole.id)
        result = train_and_export(
            client, dataset, "detection", scratch, spec=FAST | {"data": {"tile": {"size": 280, "overlap": 20}}}
        )
    zipfile.ZipFile(scratch / "bundle.zip").extractall(scratch / "bundle")
    files = sorted((folder / "val").glob("*.jpg"))
    printed = subprocess.check_output([sys.executable, scratch / "bundle" / "predict.py", *files], text=True)
    found = [
        {
            "image_id": int(file.stem),
            "category_id": each["category_id"],
            "score": each["score"],
            "bbox": [*each["box"][:2], each["box"][2] - each["box"][0], each["box"][3] - each["box"][1]],
        }
        for file, line in zip(files, printed.splitlines(), strict=True)
        for each in json.loads(line)["detections"]
    ]
    with redirect_stdout(sys.stderr):
        truth = COCO(folder / "val" / "annotations.json")
        scorer = COCOeval(truth, truth.loadRes(found), "bbox")
        for step in (scorer.evaluate, scorer.accumulate, scorer.summarize):
            step()
    verdicts.check("warned without tiles", "objects_too_small" in warnings, exactly(True))
    verdicts.check("mAP50 through predict.py", float(scorer.stats[1]), at_least(0.80))
    return {
        "without_tiles": warnings,
        "map50_of_predict_py": scorer.stats[1],
        "export": result.metrics,
        **result.seconds,
    }


def offline(folder: Path, scratch: Path, verdicts: Verdicts) -> Json:
    site = {"home": scratch / "home", "weights_dir": scratch / "weights"}
    pulled = json.loads(run_cli("weights", "pull", "--json", **site).stdout)
    inside = 'ip link set lo up && ip -brief link >&2 && exec "$@"'
    command = ["unshare", "--net", "--map-root-user", "sh", "-c", inside, "sh", *COMMAND, "train", folder, "--json"]
    variables = environment(**site, offline=True, HF_HOME=scratch / "no-cache", HF_HUB_CACHE=scratch / "no-cache")
    ran = subprocess.run(command, cwd=scratch, env=variables, stdout=subprocess.PIPE, text=True, check=True)
    last = json.loads(ran.stdout)["jobs"][-1]
    verdicts.check("the last job's status", last["status"], exactly("succeeded"))
    return {"pulled": pulled, "metrics": last["metrics"]}


def main() -> None:
    trials = {"new-class": new_class, "gate": gate, "tiles": tiles, "offline": offline}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trial", choices=trials)
    parser.add_argument("folder", type=Path, nargs="?", default=Path())
    arguments = parser.parse_args()
    verdicts = Verdicts()
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(trials[arguments.trial](arguments.folder.resolve(), Path(scratch), verdicts)))
    verdicts.conclude()


if __name__ == "__main__":
    main()
