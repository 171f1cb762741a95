"""Installs `tuneyard-client` in an empty environment, measures it, and trains a model with it against a service.

python -m benchmarks.client_install [FOLDER]

FOLDER has a folder of pictures for each class. Without it, generated ones are used with the `tiny` preset. The client's
dependencies come from the package index.
"""

import argparse
import json
import sys
import venv
from pathlib import Path
from tempfile import TemporaryDirectory

import onnxruntime

from benchmarks.targets import Verdicts, below, exactly
from tests.support.installs import run
from tests.support.needs import ROOT
from tests.support.pictures import class_folders
from tests.support.service import Service, run_cli


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, nargs="?")
    folder = parser.parse_args().folder
    verdicts = Verdicts()
    with TemporaryDirectory() as name:
        scratch = Path(name)
        venv.create(environment := scratch / "environment", symlinks=True)
        pip = (sys.executable, "-m", "pip", "--python", environment / "bin/python")
        run(*pip, "install", ROOT / "client", cwd=scratch)
        files = [path for path in environment.rglob("*") if path.is_file() and not path.is_symlink()]
        verdicts.check("MB installed, with bytecode", sum(path.stat().st_size for path in files) / 1e6, below(40))

        with verdicts.trial("tuneyard train"), Service(scratch / "home") as service:
            data = [folder] if folder else [class_folders(scratch / "pictures"), "--preset", "tiny"]
            client = {"command": [environment / "bin/tuneyard"], "home": scratch / "unused", "PYTHONPATH": ""}
            ran = run_cli("train", *data, "--output", scratch / "model", "--json", url=service.url, **client)
            print(json.dumps(json.loads(ran.stdout)["jobs"][-1]["metrics"]))
            outputs = onnxruntime.InferenceSession(scratch / "model/model.onnx").get_outputs()
            verdicts.check("Output of the downloaded ONNX file", outputs[0].name, exactly("probs"))
    verdicts.conclude()


if __name__ == "__main__":
    main()
