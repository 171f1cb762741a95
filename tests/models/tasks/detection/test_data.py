"""What detectors are fed, and the settings that they take from their data."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw

from models.core.errors import JobError
from models.data.manifest import File, Sample
from models.nets.standardise import StandardMaps
from models.pipeline import Agreement
from models.tasks.detection.agreement import matched_detections
from models.tasks.detection.dataset import DetectionDataset
from models.tasks.detection.resolve import resolve
from tests.support.boxes import config_of
from tests.support.pictures import OneImage
from tests.support.views import mirrored, random_view, trained_on


def sample(size, objects, **label):
    return Sample("a.png", {"image": File("a.png", "0" * 64, 1, *size)}, {"objects": objects, **label}, "train")


def squares(side, count=1, name="cat"):
    return [{"class": name, "box": [0, 0, side, side]}] * count


def test_a_target_follows_a_crop_and_a_mirror():
    objects = [
        {"class": "dog", "box": [60, 10, 80, 30]},
        {"class": "cat", "box": [140, 0, 160, 50]},  # Half of it is in view.
        {"class": "cat", "box": [10, 0, 60, 10]},  # A fifth is.
        {"class": "cat", "box": [0, 0, 20, 20]},  # None is.
        {"class": "cat", "box": [100, 25, 150, 50], "crowd": True},
    ]
    task_dataset = DetectionDataset(config_of("fcos", ["cat", "dog"]), OneImage(Image.new("RGB", (200, 100))))
    labelled = sample((200, 100), objects)
    _, target = trained_on(task_dataset, labelled, mirrored(labelled, (50, 0, 150, 50)))
    assert target["labels"].tolist() == [1, 0]
    np.testing.assert_allclose(target["boxes"], [[0.7, 0.2, 0.9, 0.6], [0, 0, 0.1, 1]], atol=1e-6)
    np.testing.assert_allclose(target["ignore"], [[0.9, 0, 1, 0.2], [0, 0.5, 0.5, 1]], atol=1e-6)


def test_boxes_stay_on_their_objects_in_every_augmented_view():
    image = Image.new("RGB", (320, 80))
    ImageDraw.Draw(image).rectangle((130, 25, 169, 54), fill="white")
    augment = {"margin": 0.3, "min_area": 0.3, "stretch": 1.5, "scale": 0.1}
    config = config_of("fcos", ["cat"], data={"image_size": [96, 128], "augment": augment})
    task_dataset = DetectionDataset(config, OneImage(image))
    labelled = sample(image.size, [{"class": "cat", "box": [130, 25, 170, 55]}])
    for seed in range(30):
        inputs, target = trained_on(task_dataset, labelled, random_view(task_dataset, labelled, seed))
        rows, columns = np.nonzero(inputs["images"][0].numpy() > 127)
        [box] = target["boxes"].numpy() * [128, 96, 128, 96]
        np.testing.assert_allclose(box, [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], atol=1)


def resolved(samples, **sections):
    dataset = SimpleNamespace(split=lambda name: samples, manifest=SimpleNamespace(details={}))
    return resolve(config_of("fcos", ["cat", "dog"], "fast", **sections), dataset).spec


@pytest.mark.parametrize(
    ("size", "objects", "expected"),
    [
        ((1000, 1000), squares(500), (224, 224)),
        ((1000, 1000), squares(50), (406, 406)),
        ((1000, 1000), squares(5), (518, 518)),
        ((1000, 1000), squares(500, 50) + squares(50, 1, "dog"), (406, 406)),
        ((2000, 500), squares(500), (112, 448)),
        ((140, 140), squares(2), (280, 280)),
    ],
    ids=["large objects", "small ones", "specks", "a rare small class", "wide images", "at most doubled"],
)
def test_the_input_has_the_images_shape_and_gives_small_objects_20_pixels(size, objects, expected):
    assert resolved([sample(size, objects)]).data.image_size == expected


@pytest.mark.parametrize(("objects", "expected"), [(1, 100), (66, 100), (67, 200), (5000, 3000)])
def test_crowded_images_get_more_detections(objects, expected):
    assert resolved([sample((99, 99), squares(9, objects))]).model.max_detections == expected


@pytest.mark.parametrize(("images", "asked", "expected"), [(5, None, 32), (50, None, 8), (5000, None, 1), (5, 1, 1)])
def test_few_images_get_more_cached_views(images, asked, expected):
    assert resolved([sample((99, 99), squares(9))] * images, data={"cached_views": asked}).data.cached_views == expected


def test_a_train_split_without_a_box_is_refused():
    with pytest.raises(JobError, match="No image of the train split has a box"):
        resolved([sample((99, 99), [{"class": "cat", "box": [0, 0, 9, 9], "crowd": True}]), sample((99, 99), [])])


def test_each_map_is_standardised_from_one_pass_over_the_first_batches():
    torch.manual_seed(0)

    def endless():
        while True:
            yield {"1": 5 + 3 * torch.randn(2, 4, 16, 16), "2": -1 + 0.1 * torch.randn(2, 6, 8, 8)}

    maps = StandardMaps({"1": 4, "2": 6})
    maps.fit(endless())
    for standard in maps(next(endless())):
        assert (standard.mean().item(), standard.std().item()) == pytest.approx((0, 1), abs=0.1)


def detections(*rows):
    scores, labels, lefts = np.array(rows).T
    return {"scores": scores, "labels": labels, "boxes": lefts[:, None] + [0, 0, 0.1, 0.1]}


@pytest.mark.parametrize(
    ("actual", "agreement"),
    [
        ([(0.8, 1, 0.5), (0.8, 0, 0.1), (0, 0, 0)], Agreement(2, 2)),
        ([(0.8, 0, 0.1), (0.8, 1, 0.51), (0, 0, 0)], Agreement(1, 2)),
        ([(0.8, 0, 0.1), (0.8, 0, 0.5), (0, 0, 0)], Agreement(1, 2)),
        ([(0.8, 0, 0.1), (0.7, 1, 0.5), (0, 0, 0)], Agreement(1, 2)),
        ([(0.8, 0, 0.1), (0.8, 0, 0.1), (0.8, 1, 0.5)], Agreement(2, 3)),
        ([(0, 0, 0)] * 3, Agreement(0, 2)),
    ],
    ids=["reordered", "moved", "relabelled", "rescored", "duplicated", "empty"],
)
def test_the_export_proof_pairs_detections_one_to_one(actual, agreement):
    assert matched_detections(detections((0.8, 0, 0.1), (0.8, 1, 0.5), (0, 0, 0)), detections(*actual)) == agreement
