"""Every pipeline that takes images sees deep ones as it sees the same grey in 8 bits, through its model's range."""

import argparse
import importlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from models.core.config import ModelConfig
from models.core.resolution import complete_spec
from models.data.augmentation.draws import Pane
from models.data.dataset import Dataset
from models.pipeline import load_pipeline
from models.tasks import PIPELINES
from tests.support.datasets import generated
from tests.support.jobs import Yard
from tests.support.motion import flow_set

BLACK = 40_000
WITHOUT_IMAGES = ("skeleton", "lidar")


class Fed(Exception):
    """Ends predict.py at its first use of the model."""


def fed_by_script(config, signature, task_dataset, sample):
    files, arguments = task_dataset.demonstrate(sample, "sample")
    for name, file in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(task_dataset.dataset.path(file).read_bytes())
    script, parser = importlib.import_module(signature.postprocess), argparse.ArgumentParser()
    parser.add_argument("path", type=Path)
    getattr(script, "options", lambda parser: None)(parser)

    def run(**tensors):
        raise Fed(*tensors.values())

    meta = config.to_json() | {"preprocess": signature.preprocess}
    with pytest.raises(Fed) as fed:
        script.predict(run=run, meta=meta, **vars(parser.parse_args(arguments)))
    return fed.value.args


def seen(config, dataset, sample):
    """The pixels of predictions, training, reports and predict.py, and the names under which they are cached."""
    pipeline = load_pipeline(config.pipeline)
    task_dataset = pipeline.task_dataset(config, dataset)
    view = task_dataset.views(sample)[0]
    source = task_dataset.source(Pane.plain(sample, view)).values()
    pictures = [picture for part in source if isinstance(part, list) for picture in part]
    pixels = [
        *task_dataset.inputs(sample, view).values(),
        *(picture.decode() for picture in pictures),
        np.asarray(pipeline.visualizer(config, dataset).draw_with(sample, None)),
        *fed_by_script(config, pipeline.signature(config), task_dataset, sample),
    ]
    return pixels, {task_dataset.input_key(sample, view), *(picture.name for picture in pictures)}


@pytest.mark.parametrize("name", [name for name, info in PIPELINES.items() if info.task.name not in WITHOUT_IMAGES])
def test_a_models_range_reaches_every_use_of_an_image(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    info, folder = PIPELINES[name], tmp_path / "data"
    folder = flow_set(folder) if info.task.name == "video_classification" else generated(name, folder)
    dataset = Dataset(Yard(tmp_path / "yard", folder, info.task.name).dataset)
    spec = info.spec.model_validate(complete_spec(info, "train", {"preset": "tiny"}).spec)
    config = load_pipeline(info).resolve(ModelConfig(info, spec, dataset.manifest.classes), dataset)
    sample = dataset.split("val")[0]
    paths = {dataset.path(file) for role, file in sample.files.items() if role != "mask"}
    for path in paths:
        Image.open(path).convert("L").save(path, "PNG")
    expected, plain_keys = seen(config, dataset, sample)
    for path in paths:
        Image.fromarray(np.asarray(Image.open(path), np.uint16) + BLACK).save(path, "PNG")
    pixels, keys = seen(replace(config, pixel_range=(BLACK, BLACK + 255)), dataset, sample)
    for got, wanted in zip(pixels, expected, strict=True):
        np.testing.assert_array_equal(got, wanted)
    assert not keys & plain_keys
