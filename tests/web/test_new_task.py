"""CONTRIBUTING.md's recipe for a new task, followed to the letter in a copy of `models`."""

import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.support.running import ended
from tests.support.service import Service, environment
from tests.web.browser import Page, card

ROOT = Path(__file__).parents[2]


def with_the_toy_task(source):
    """The PYTHONPATH of such a Tuneyard."""
    shutil.copytree(ROOT / "models", source / "models")
    shutil.copytree(ROOT / "tests/toy_task/counting", source / "models/tasks/counting")
    with (source / "models/tasks/__init__.py").open("a") as registry:
        registry.write('register("models.tasks.counting")\n')
    return f"{source}:{ROOT}"


def squares(folder):
    """Each image has none, one or two white squares, in different cells of a 2 x 2 grid."""
    rng, counts = np.random.default_rng(0), {}
    for number in range(60):
        name, cells = f"{'val' if number < 12 else 'train'}/{number}.png", rng.permutation(4) < number % 3
        pixels = np.kron(cells.reshape(2, 2), np.pad(np.full((12, 12), 200), 2)) + rng.integers(40, size=(32, 32))
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.astype(np.uint8)).convert("RGB").save(folder / name)
        counts[name] = number % 3
    (folder / "counts.json").write_text(json.dumps(counts))
    return folder


def test_a_task_from_one_folder_and_one_line_is_checked_trained_gated_exported_and_shown(driver, tmp_path):
    source, folder = with_the_toy_task(tmp_path / "source"), squares(tmp_path / "squares")
    with Service(tmp_path / "home", PYTHONPATH=source, threads=1) as service, service.client() as client:
        dataset = client.wait_for_dataset(client.upload_dataset(folder).id)
        assert (dataset.task, dataset.splits) == ("counting", {"train": 48, "val": 12})
        gates = [{"metric": "exact", "min": 0.9}, {"metric": "mae", "max": 0.1}]
        then = [{"action": "evaluate", "spec": {"gates": gates}}, {"action": "export"}]
        trained = ended(client, client.submit("train", dataset_id=dataset.id, spec={"preset": "tiny"}, then=then).id)
        gated, exported = (ended(client, id) for id in trained.chain)
        impossible = client.submit("evaluate", parent_id=exported.id, spec={"gates": [{"metric": "mae", "min": 1}]})
        assert ended(client, impossible.id, "failed").error.code == "gate_failed"
        zipfile.ZipFile(client.download(exported.id, "bundle.zip", tmp_path)).extractall(tmp_path / "bundle")

        page = Page(driver, service.url)
        page.open(f"/datasets/{dataset.id}")
        assert page.sees("Counting", card("About")) and len(page.pictures(card("Samples"))) == 12
        page.open(f"/jobs/{gated.id}")
        assert page.sees("Every gate passed.") and page.sees("MAE")
        page.open(f"/jobs/{exported.id}")
        assert page.sees("model.onnx")
        driver.get("about:blank")
        assert page.faults() == []
    command = [sys.executable, tmp_path / "bundle/predict.py", *(folder / f"val/{count}.png" for count in range(3))]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert [json.loads(line)["count"] for line in printed.splitlines()] == [0, 1, 2]


@pytest.mark.parametrize("part", ["visualizer", "count_regressor/pipeline"])
def test_a_task_that_lacks_a_part_fails_at_import(tmp_path, part):
    source = with_the_toy_task(tmp_path)
    (tmp_path / f"models/tasks/counting/{part}.py").unlink()
    command = [sys.executable, "-P", "-c", "import models.tasks"]
    done = subprocess.run(command, env=environment(PYTHONPATH=source), capture_output=True, text=True)
    assert f"lacks its {Path(part).name} module" in done.stderr
