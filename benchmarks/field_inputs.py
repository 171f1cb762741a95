"""Datasets as labelling tools and cameras write them, through the HTTP API: python -m benchmarks.field_inputs FILE

FILE is a Python module whose `CASES` maps names to functions. Each returns a task, the files' bytes by name, and a
check of the dataset's JSON. Where the check is None, the preset `tiny` must instead learn the classes.
"""

import argparse
import json
import runpy
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile

from benchmarks.harness import Json, embedded_service, succeeded
from benchmarks.targets import Verdicts, at_least, exactly
from tuneyard import Client

Case = Callable[[], tuple[str, dict[str, bytes], Callable[[Json], bool] | None]]


def run(client: Client, name: str, case: Case, verdicts: Verdicts) -> None:
    task, files, check = case()
    with TemporaryDirectory() as scratch:
        with ZipFile(archive := Path(scratch, "case.zip"), "w") as packed:
            for path, content in files.items():
                packed.writestr(path, content)
        dataset = client.wait_for_dataset(client.upload_dataset(archive, task).id)
    codes = sorted({finding["code"] for finding in dataset.raw["findings"]})
    print(json.dumps({"case": name, "status": dataset.status, "findings": codes}), flush=True)
    if check:
        verdicts.check(name, bool(check(dataset.raw)), exactly(True))
    else:
        job = succeeded(client, client.submit("train", dataset_id=dataset.id, spec={"preset": "tiny"}).id)
        verdicts.check(f"{name}: top-1", job.metrics["top1"], at_least(0.95))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    cases: dict[str, Case] = runpy.run_path(str(parser.parse_args().file))["CASES"]
    verdicts = Verdicts()
    verdicts.check("cases", len(cases), at_least(1))
    with embedded_service() as client:
        for name, case in cases.items():
            with verdicts.trial(name):
                run(client, name, case, verdicts)
    verdicts.conclude()


if __name__ == "__main__":
    main()
