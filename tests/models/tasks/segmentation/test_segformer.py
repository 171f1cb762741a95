"""segformer learns, and its masks reach the user in the image's own pixels."""

import io
import json
import subprocess
import sys
import zipfile
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn import functional as F

from models.tasks.segmentation.segformer.decoder import AllMlp
from models.tasks.segmentation.segformer.distiller import PixelDistiller
from models.tasks.segmentation.segformer.network import Segformer
from tests.support.configs import tiny_config
from tests.support.jobs import Yard
from tests.support.masks import CLASSES, mask_set, masked_scene


def test_the_decoder_computes_what_the_papers_two_layers_do():
    torch.manual_seed(0)
    maps = [torch.randn(2, 3, 8, 12), torch.randn(2, 5, 4, 6), torch.randn(2, 7, 1, 2)]
    projections, fusion = [torch.randn(6, level.shape[1]) for level in maps], torch.randn(6, 18)
    projected = [F.conv2d(level, weight[..., None, None]) for level, weight in zip(maps, projections, strict=True)]
    joined = torch.cat([F.interpolate(level, (8, 12), mode="bilinear") for level in projected], 1)
    decoder = AllMlp([3, 5, 7], 6).eval()
    for layer, part, weight in zip(decoder.project, fusion.split(6, 1), projections, strict=True):
        layer.weight.data = (part @ weight)[..., None, None]
    torch.testing.assert_close(decoder(maps), F.conv2d(joined, fusion[..., None, None]).relu(), atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize("rows", [[0, 2], []])
def test_a_student_learns_unlabelled_samples_from_its_teacher_alone(rows):
    torch.manual_seed(0)
    config = tiny_config("segformer", train={"loss_points": None})
    student = Segformer(config, None).eval()
    features = student.encode({"images": 255 * torch.rand(3, 3, 64, 64)})
    logits, labelled = student.head(features)["logits"], torch.tensor([row in rows for row in range(3)])
    taught, masks = torch.randn_like(logits), torch.randint(3, (3, 64, 64)).masked_fill(~labelled[:, None, None], -1)
    distiller = PixelDistiller(config, config, SimpleNamespace(weight=0.75, temperature=1.0))
    teacher_targets = distiller.teacher_targets(student, {"logits": taught})
    losses = distiller.losses(student, features, teacher_targets, {"mask": masks, "labelled": labelled})

    apart = F.kl_div(logits.log_softmax(1), taught.softmax(1), reduction="none").sum(1).mean((1, 2))
    wanted = {"teacher": sum(apart[row] * (0.75 if row in rows else 1) for row in range(3)) / 3}
    own = student.loss(logits[rows], masks[rows]) if rows else dict.fromkeys(("cross_entropy", "iou"), torch.zeros(()))
    torch.testing.assert_close(losses, wanted | {name: loss * 0.25 * len(rows) / 3 for name, loss in own.items()})


@pytest.mark.parametrize(("backbone", "frozen"), [("test_vit", True), ("mit_b0", False)])
@pytest.mark.slow
def test_it_overfits_a_few_images_and_exports_them(scenes, backbone, frozen):
    spec = {
        "preset": "tiny",
        "model": {"backbone": backbone, "frozen": frozen, "width": 32},
        "data": {"augment": None, "image_size": [48, 64], "cached_views": 1},
        "train": {"epochs": 25, "lr": 2e-2, "backbone_lr_scale": 0.05, "validate_every": 100},
    }
    trained = scenes.run("train", spec)
    assert trained.report["training"]["features"]["computed"] == (12 if frozen else 0)
    evaluated = scenes.run("evaluate", {"split": "train"}, parent=scenes.run("export", parent=trained))
    assert min(row["iou"] for row in evaluated.report["per_class"].values()) > 0.7
    assert evaluated.metrics["miou"] > 0.8


def test_a_foreground_of_255_is_learnt_under_its_own_name(tmp_path):
    masks = [255 * (np.mgrid[:8, :8][axis] >= edge) for axis in (0, 1) for edge in (3, 5)]
    yard = Yard(tmp_path / "yard", mask_set(tmp_path / "data", masks, ["fond", "café"]), "segmentation")
    exported = yard.run("export", parent=yard.run("train", {"preset": "tiny", "data": {"image_size": 32}}))
    assert exported.report["classes"] == ["fond", "café"]
    assert exported.report["per_class"]["café"]["iou"] > 0.9


@pytest.fixture(scope="module")
def tiled(scenes):
    data = {"tile": 32, "image_size": 48, "batch_size": 8}
    return scenes.run("train", {"preset": "tiny", "data": data, "train": {"epochs": 60, "validate_every": 100}})


def archived(done, archive, name):
    return Image.open(io.BytesIO(zipfile.ZipFile(done.output / f"{archive}.zip").read(name)))


def test_infer_and_the_bundle_give_the_same_stitched_mask(scenes, tiled, tmp_path):
    exported = scenes.run("export", parent=tiled)
    inferred = scenes.run("infer", {"split": "val"}, parent=exported)
    row = json.loads((inferred.output / "predictions.jsonl").read_text().splitlines()[0])
    mask = np.asarray(archived(inferred, "masks", row["mask"]))
    picture, truth = masked_scene("val0")
    assert (mask == np.asarray(truth)).mean() > 0.9
    assert row["pixels"] == {name: (mask == index).sum() for index, name in enumerate(CLASSES)}
    assert archived(inferred, "pictures", f"{row['file']}.jpg").size == (64, 48)

    zipfile.ZipFile(exported.output / "bundle.zip").extractall(tmp_path)
    picture.save(tmp_path / "scene.png")
    answer = json.loads(subprocess.check_output([sys.executable, "predict.py", "scene.png"], cwd=tmp_path))
    np.testing.assert_array_equal(Image.open(tmp_path / answer["mask"]), mask)


def test_the_report_has_each_class_and_pictures_of_the_worst_images(tiled):
    assert list(tiled.report["per_class"]) == CLASSES
    assert sum(row["pixels"] for row in tiled.report["per_class"].values()) == 4 * 64 * 48
    assert sorted(entry["file"] for entry in tiled.report["worst"]) == [f"images/val/{n}.png" for n in range(4)]
    assert Image.open(tiled.output / tiled.report["worst"][0]["picture"]).width > 3 * 400
