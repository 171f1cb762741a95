import json
import math
import runpy
import sys
import zipfile

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn
from torchvision.ops import deform_conv2d

from models.core.errors import JobError
from models.data.augmentation.draws import Pane
from models.data.manifest import Sample
from models.tasks.text_detection.evaluator import Hmean
from models.tasks.text_detection.ocdnet.dataset import TextRegionDataset
from models.tasks.text_detection.ocdnet.deformable import DeformableConv
from models.tasks.text_detection.ocdnet.loss import binarisation_losses, mined_cross_entropy
from models.tasks.text_detection.ocdnet.network import TextDetector
from models.tasks.text_detection.ocdnet.selection import largest
from models.tasks.text_detection.ocdnet.spec import TrainSpec
from tests.support.jobs import Yard
from tests.support.labels import write
from tests.support.views import random_view, trained_on


def box(left, top, right, bottom):
    return [[left, top], [right, top], [right, bottom], [left, bottom]]


def scored(evaluator, texts, ignored, predicted):
    regions = [{"points": points, "ignore": points in ignored} for points in texts + ignored]
    prediction = {
        "points": np.reshape([points for points, _ in predicted], (-1, 2)).astype(float),
        "counts": np.full(len(predicted), 4),
        "scores": np.array([score for _, score in predicted]),
    }
    return evaluator.update(Sample("a", {}, {"regions": regions}), prediction)


def test_hmean_follows_the_icdar_protocol(pages, resolved):
    evaluator = Hmean(*resolved(pages))
    assert evaluator.compute().metrics == {"hmean": None, "precision": None, "recall": None}
    diamond = [[50, 0], [60, 10], [50, 20], [40, 10]]
    predicted = [
        (box(0, 0, 10, 6), 0.9),  # IoU 0.6: a match.
        (box(0, 0, 10, 10), 0.9),  # The same text again: false.
        (box(20, 0, 30, 5), 0.9),  # IoU of exactly 0.5: false.
        (box(40, 0, 60, 20), 0.9),  # The diamond's bounding box, and so 0.5 too: false.
        (box(96, 0, 106, 10), 0.9),  # 60% on the ignored region: not counted.
        (box(94, 0, 104, 10), 0.9),  # 40% on it: false.
        (box(20, 0, 30, 10), 0.1),  # Under the score threshold.
    ]
    assert scored(evaluator, [box(0, 0, 10, 10), box(20, 0, 30, 10), diamond], [box(100, 0, 200, 50)], predicted) == 6
    assert scored(evaluator, [diamond], [], [(diamond, 0.9)]) == 0
    assert scored(evaluator, [], [], []) == 0
    # Over all images, 2 matches among 6 detections and 4 texts.
    assert evaluator.compute().metrics == pytest.approx({"precision": 1 / 3, "recall": 1 / 2, "hmean": 0.4})


def test_only_the_hardest_background_that_is_not_ignored_counts():
    chances = torch.tensor([0.8, 0.5, 0.1, 0.4, 0.99])
    core, counted = torch.arange(5) == 0, torch.arange(5) < 4
    loss = mined_cross_entropy(chances.logit(), core, counted, ratio=2)
    assert loss == pytest.approx(-math.log(0.8 * 0.5 * 0.6) / 3)


@pytest.mark.parametrize(("text", "ignored"), [(0.05, 0.1), (0, 0.1), (0.5, 0.1), (0, 1)])
@pytest.mark.parametrize("spread", [1e-3, 3])
def test_mining_takes_what_a_sort_would(text, ignored, spread):
    torch.manual_seed(0)
    logits = (spread * torch.randn(2, 30, 40)).requires_grad_()
    counted = torch.rand(2, 30, 40) >= ignored
    core = counted & (torch.rand(2, 30, 40) < text)
    softplus = nn.functional.softplus
    hardest = softplus(logits[counted & ~core]).sort(descending=True).values[: max(int(2.5 * core.sum()), 24)]
    taken = torch.cat([softplus(-logits[core]), hardest])
    wanted, loss = taken.sum() / max(1, len(taken)), mined_cross_entropy(logits, core, counted, ratio=2.5)
    torch.testing.assert_close(loss, wanted)
    # Pixels that tie may be taken in any shares, so the gradients agree in their sum.
    torch.testing.assert_close(*(torch.autograd.grad(each, logits)[0].abs().sum() for each in (loss, wanted)))


def test_values_that_tie_share_the_last_places_and_the_next_float_does_not():
    below, above = (torch.tensor(1.0).nextafter(torch.tensor(side)).item() for side in (0.0, 2.0))
    values = torch.tensor([9, 1, below, 1, above, 1, 1, 0, 1])
    among = torch.tensor([False, *[True] * 7, False])
    assert largest(values, among, torch.tensor(2)).tolist() == [0, 0.25, 0, 0.25, 1, 0.25, 0.25, 0, 0]
    assert largest(values, among, torch.tensor(7)).tolist() == among.tolist()


def test_the_binary_map_teaches_the_threshold_map():
    flags = {"core": [True, False], "counted": [True, True], "near": [False, True], "threshold": [0.3, 0.7]}
    threshold = torch.tensor([0.5, 0.5], requires_grad=True)
    wanted = {name: torch.tensor(values) for name, values in flags.items()}
    losses = binarisation_losses(torch.zeros(2), threshold, wanted, TrainSpec())
    # Both maps are 0.5, and so is the binary one: Dice is (2 x 0.5 + 1) / (1 + 1 + 1).
    values = {name: loss.item() for name, loss in losses.items()}
    assert values == pytest.approx({"text_map": 5 * math.log(2), "threshold_map": 2, "binary_map": 1 / 3})
    losses["binary_map"].backward()
    assert threshold.grad.sign().tolist() == [1, -1]


@pytest.mark.parametrize(("stride", "groups"), [(1, 1), (2, 2)])
def test_deformable_convolution_starts_plain_and_then_is_torchvisions(stride, groups):
    torch.manual_seed(0)
    plain, features = nn.Conv2d(4, 6, 3, stride, 1, groups=groups, bias=False), torch.randn(2, 4, 7, 10)
    deformable = DeformableConv(plain)
    torch.testing.assert_close(deformable(features), plain(features), atol=1e-5, rtol=0)
    nn.init.normal_(deformable.offsets.weight, std=0.3)
    offsets, mask = deformable.offsets(features).split(18, 1)
    wanted = deform_conv2d(features, offsets, plain.weight, stride=stride, padding=1, mask=2 * mask.sigmoid())
    torch.testing.assert_close(deformable(features), wanted, atol=1e-5, rtol=0)


def one_picture(root, line):
    """A black 300x200 picture with a white bar, and a label file."""
    picture = Image.new("RGB", (300, 200))
    picture.paste("white", (40, 50, 160, 80))
    write(root / "data", {"img/a.png": picture, "gt/gt_a.txt": line})
    return Yard(root / "yard", root / "data", "text_detection")


BAR = "40,50,160,50,160,80,40,80,"


@pytest.mark.parametrize("crop_size", [None, 64])
def test_augmented_targets_stay_on_their_text(tmp_path, resolved, crop_size):
    augment = {"flip": 0.5, "rotate": 40, "margin": 0.2, "min_area": 0.4, "stretch": 1.3}
    data = {"image_size": [128, 160], "crop_size": crop_size, "augment": augment}
    config, dataset = resolved(one_picture(tmp_path, BAR), model={"shrink_ratio": 0.9}, data=data)
    task_dataset, (sample,) = TextRegionDataset(config, dataset), dataset.split("train")
    marked = 0
    for seed in range(12):
        inputs, target = trained_on(task_dataset, sample, random_view(task_dataset, sample, seed))
        white = inputs["images"][0] > 127
        assert white.shape == ((64, 64) if crop_size else (128, 160))
        assert white[target["core"]].all()
        assert (target["near"] | ~target["counted"])[white].all()
        marked += bool(target["core"].any())
    assert marked >= 9


def test_augmentation_can_be_switched_off(pages, resolved):
    config, dataset = resolved(pages, preset="accurate", data={"augment": None})
    task_dataset, sample = TextRegionDataset(config, dataset), dataset.split("train")[0]
    assert random_view(task_dataset, sample, 0).panes == (Pane.plain(sample, *task_dataset.views(sample)),)


def test_the_size_and_the_kind_of_outline_follow_the_text(tmp_path, resolved):
    # Text of 30 pixels becomes 19 when 200x300 becomes 128x192.
    config, _ = resolved(one_picture(tmp_path / "bar", BAR), data={"text_height": 19, "size_range": [64, 512]})
    assert (config.spec.data.image_size, config.spec.model.outline) == ((128, 192), "rectangle")
    config, _ = resolved(one_picture(tmp_path / "bent", "40,100,100,50,160,100,160,130,100,80,40,130,V"))
    assert config.spec.model.outline == "polygon"


@pytest.mark.parametrize(("line", "code"), [(f"{BAR}###", "no_text"), ("4,4,90,4,90,8,4,8,a", "text_too_small")])
def test_data_that_cannot_work_is_named_before_training(tmp_path, line, code):
    with pytest.raises(JobError) as failure:
        one_picture(tmp_path, line).run("train", {"preset": "tiny"})
    assert failure.value.code == code


@pytest.mark.parametrize("model", [{"backbone": "test_vit"}, {"backbone": "test_efficientnet", "deformable": True}])
def test_a_backbone_that_cannot_serve_is_refused(pages, resolved, model):
    with pytest.raises(JobError, match="resnet18"):
        TextDetector(resolved(pages, model=model)[0], None)


@pytest.mark.slow
def test_the_separable_neck_learns(pages):
    trained = pages.run("train", {"preset": "tiny", "model": {"neck": "separable"}})
    assert pages.run("export", parent=trained).metrics["hmean"] >= 0.75


def test_a_deformable_network_learns_and_its_bundle_gives_the_same_polygons(pages, tmp_path, monkeypatch, capsys):
    model = {"deformable": True, "outline": "polygon"}
    trained = pages.run("train", {"preset": "tiny", "model": model})
    exported = pages.run("export", parent=trained)
    assert exported.metrics["hmean"] >= 0.75
    assert "GridSample" in exported.report["operators"]

    inferred = pages.run("infer", {"split": "val"}, parent=exported)
    row = json.loads((inferred.output / "predictions.jsonl").read_text().splitlines()[0])
    zipfile.ZipFile(exported.output / "bundle.zip").extractall(tmp_path)
    monkeypatch.setattr(sys, "argv", ["predict.py", str(tmp_path / "samples/0/sample.png")])
    runpy.run_path(str(tmp_path / "predict.py"), run_name="__main__")
    answer = json.loads(capsys.readouterr().out)["detections"]
    assert [text["polygon"] for text in answer] == [text["polygon"] for text in row["detections"]] != []
