import copy
import json
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import torch

from models.core.config import ModelConfig
from models.core.errors import JobError
from models.core.spec import ModelSpec
from models.data.dataset import Dataset
from models.engine.model_file import load_model
from models.nets.backbones import build_backbone
from models.tasks import PIPELINES
from models.tasks.video_classification.action_recognition.inflate import inflate, widen_input
from models.tasks.video_classification.action_recognition.network import Stream
from models.tasks.video_classification.action_recognition.spec import Spec
from models.tasks.video_classification.dataset import ClipDataset
from models.tasks.video_classification.postprocess import clip_indices, sliding_windows
from tests.support.jobs import Yard
from tests.support.motion import flow_set, moving_square, video_set, write_video
from tests.support.views import random_view, trained_on


@pytest.fixture(scope="module")
def yard(tmp_path_factory):
    home = tmp_path_factory.mktemp("flow")
    return Yard(home / "yard", flow_set(home / "data"), "video_classification")


def predicted(exported, folder, *arguments):
    zipfile.ZipFile(exported.output / "bundle.zip").extractall(folder)
    command = [sys.executable, "predict.py", *(arguments or (folder / "samples/0/arguments.txt").read_text().split())]
    return json.loads(subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout)


@pytest.mark.parametrize(
    ("temporal", "streams", "inputs"),
    [
        ("2d", "rgb", ["rgb"]),
        ("2d", "flow", ["flow"]),
        ("3d", "joint", ["rgb", "flow"]),
        ("frames", "rgb", ["rgb"]),
        ("triplets", "joint", ["rgb", "flow"]),
    ],
)
@pytest.mark.slow
def test_each_kind_of_network_learns_which_way_things_move(yard, tmp_path, temporal, streams, inputs):
    spec = {"preset": "tiny", "model": {"temporal": temporal, "streams": streams}, "train": {"epochs": 40}}
    exported = yard.run("export", parent=yard.run("train", spec))
    assert exported.metrics == {"top1": 1.0}
    assert list(exported.report["inputs"]) == inputs
    assert predicted(exported, tmp_path)["class"] == "leftwards"


def test_a_long_video_gets_a_class_for_each_window(tmp_path):
    yard = Yard(tmp_path / "yard", video_set(tmp_path / "data"), "video_classification")
    spec = {
        "preset": "tiny",
        "model": {"temporal": "2d"},
        "data": {"window": 14, "overlap": 0},
        "train": {"epochs": 40},
    }
    exported, rng = yard.run("export", parent=yard.run("train", spec)), np.random.default_rng(1)
    long = write_video(tmp_path / "long.mp4", np.concatenate([moving_square(way, rng, 14) for way in (1, -1, 1)]))
    answer = predicted(exported, tmp_path / "bundle", long)
    assert answer["class"] == "rightwards"
    timeline = [(window["start"], window["stop"], window["class"]) for window in answer["windows"]]
    assert timeline == [(0, 14, "rightwards"), (14, 28, "leftwards"), (28, 42, "rightwards")]
    with pytest.raises(JobError, match="no frames of u and v"):
        yard.run("train", {"preset": "tiny", "model": {"streams": "flow"}})


def test_a_mirror_turns_the_flow_around(yard):
    spec = {"preset": "tiny", "model": {"streams": "flow"}, "data": {"augment": {"flip": 1}}, "train": {"epochs": 1}}
    dataset = Dataset(yard.dataset)
    task_dataset = ClipDataset(
        load_model(yard.run("train", spec).output / "model.safetensors", PIPELINES).config, dataset
    )
    sample = dataset.split("train")[0]
    mirrored = random_view(task_dataset, sample, 0)
    plain, turned = (
        trained_on(task_dataset, sample, view)[0]["flow"].round() for view in (*task_dataset.views(sample), mirrored)
    )
    assert (plain[0].min(), turned[0].max()) == (68, 187)
    assert turned[1].unique().tolist() == [128]


@pytest.mark.parametrize("kind", ["2d", "3d"])
def test_a_still_clip_starts_out_as_its_picture(kind):
    torch.manual_seed(0)
    flat = build_backbone(ModelSpec(backbone="resnet18", weights=None), (32, 32), "vector", None).eval()
    for name, parameter in flat.named_parameters():
        if "bn2.weight" in name:
            parameter.data.fill_(1)  # They start at zero, which would hide each block.
    moving, picture = copy.deepcopy(flat), 255 * torch.rand(1, 3, 32, 32)
    clip = picture[:, :, None].repeat(1, 1, 4, 1, 1)
    inflate(moving) if kind == "3d" else widen_input(moving, 3, 4, False)
    got = moving.eval()(clip if kind == "3d" else clip.flatten(1, 2))[0]
    torch.testing.assert_close(got, flat(picture)[0], atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(("frames", "triplets"), [(6, [(0, 1, 2), (3, 4, 5)]), (4, [(0, 1, 2), (3, 3, 3)])])
def test_a_triplet_starts_out_as_a_picture_with_one_colour_from_each_frame(frames, triplets):
    spec = Spec(model={"backbone": "test_resnet", "weights": None, "temporal": "triplets"}, data={"image_size": 32})
    torch.manual_seed(0)
    flat = build_backbone(spec.model, (32, 32), "maps", None).eval()
    torch.manual_seed(0)
    stream = Stream(ModelConfig(PIPELINES["action_recognition"], spec, ["a", "b"]), False, frames, None).eval()
    clips = 255 * torch.rand(2, 3, frames, 32, 32)
    pictures = torch.stack([clip[[0, 1, 2], list(triplet)] for clip in clips for triplet in triplets])
    torch.testing.assert_close(stream.net(stream.images(clips))[0], flat(pictures)[0], atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(
    ("length", "most", "expected"),
    [(5, 9, [(0, 5)]), (20, 9, [(0, 10), (5, 15), (10, 20)]), (100, 2, [(0, 10), (90, 100)]), (20, 1, [(5, 15)])],
)
def test_sliding_windows(length, most, expected):
    assert sliding_windows(length, {"window": 10, "overlap": 0.5, "max_windows": most}) == expected


@pytest.mark.parametrize(
    ("window", "sampling", "expected"),
    [
        ((10, 26), "spread", [12, 16, 20, 24]),
        ((0, 2), "spread", [0, 0, 1, 1]),
        ((10, 26), "consecutive", [15, 17, 19, 21]),
        ((0, 5), "consecutive", [0, 2, 4, 1]),
    ],
)
def test_the_frames_of_a_clip(window, sampling, expected):
    assert clip_indices(window, 4, {"sampling": sampling, "frame_step": 2}) == expected
