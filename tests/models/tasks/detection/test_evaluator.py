import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from models.data.manifest import Sample
from models.tasks.detection.evaluator import AveragePrecision
from tests.support.boxes import config_of

A, B, FAR = [0, 0, 10, 10], [20, 0, 30, 10], [50, 50, 60, 60]


def thing(box, name="cat", **more):
    return {"class": name, "box": box, **more}


def count(evaluator, objects, detections, **label):
    """Each detection is a box, a score and a label."""
    boxes, scores, labels = zip(*detections, strict=True) if detections else ([], [], [])
    prediction = {
        "boxes": np.array(boxes, np.float32).reshape(-1, 4),
        "scores": np.array(scores, np.float32),
        "labels": np.array(labels, np.int64),
    }
    return evaluator.update(Sample("a.png", {}, {"objects": objects, **label}), prediction)


@pytest.fixture
def evaluator():
    return AveragePrecision(config_of("fcos", ["cat", "dog"]), None)


def test_ap_is_the_mean_precision_at_101_recalls_and_10_overlaps(evaluator):
    # The last detection has an IoU of 0.72, so it counts at five of the ten overlaps.
    count(evaluator, [thing(A), thing(B)], [(A, 0.9, 0), (FAR, 0.8, 0), ([20, 0, 30, 7.2], 0.7, 0)])
    loose, strict = (51 + 50 * 2 / 3) / 101, 51 / 101
    scores = evaluator.compute()
    assert scores.metrics == pytest.approx({"map": (loose + strict) / 2, "map50": loose})
    assert scores.details["map75"] == pytest.approx(strict)
    assert scores.details["per_class"]["dog"]["ap"] is None


def test_the_suggested_threshold_has_the_best_f1(evaluator):
    # Cutting after each detection in turn gives an F1 of 2/3, 2/4, 4/5 and 4/6. The duplicate of A is wrong.
    count(evaluator, [thing(A), thing(B)], [(A, 0.9, 0), (FAR, 0.8, 0), (B, 0.6, 0), (A, 0.2, 0)])
    scores = evaluator.compute()
    assert scores.thresholds == pytest.approx({"cat": 0.4, "dog": 0.4})  # A class with no evidence follows the others.
    cat = scores.details["per_class"]["cat"]
    assert (cat["precision"], cat["recall"], cat["support"]) == pytest.approx((2 / 3, 1, 2))


@pytest.mark.parametrize(
    ("more", "label", "expected"),
    [
        ([], {}, 0.5),
        ([], {"ignore": [[40, 40, 90, 90]]}, 1),
        ([thing([40, 40, 90, 90], crowd=True)], {}, 1),
        ([thing([40, 40, 90, 90], "dog", crowd=True)], {}, 0.5),
    ],
    ids=["background", "ignored region", "crowd", "crowd of another class"],
)
def test_a_detection_in_a_crowd_or_an_ignored_region_is_not_wrong(evaluator, more, label, expected):
    count(evaluator, [thing(A), *more], [(FAR, 0.9, 0), (A, 0.8, 0)], **label)
    scores = evaluator.compute()
    assert (scores.metrics["map"], scores.details["per_class"]["cat"]["precision"]) == pytest.approx((expected,) * 2)


def test_a_class_that_the_model_does_not_know_is_missed(evaluator):
    count(evaluator, [thing(A), thing(B, "bird")], [(A, 0.9, 0), (B, 0.8, 1)])
    scores = evaluator.compute()
    assert scores.metrics["map"] == pytest.approx(0.5)
    assert list(scores.thresholds) == ["cat", "dog"]


def test_scores_are_undefined_without_objects_and_zero_without_detections(evaluator):
    assert evaluator.compute().metrics == {"map": None, "map50": None}
    count(evaluator, [], [(A, 0.9, 0)])
    assert evaluator.compute().metrics == {"map": None, "map50": None}
    count(evaluator, [thing(A, "dog")], [])
    assert evaluator.compute().metrics == {"map": 0, "map50": 0}


def test_pictures_rank_from_flawless_to_all_wrong(evaluator):
    answers = [[(A, 1, 0), (B, 1, 0)], [(A, 1, 0), (B, 1, 0), (FAR, 1, 0)], [(A, 1, 0)], [], [(A, 1, 1), (B, 1, 1)]]
    badness = [count(evaluator, [thing(A), thing(B)], detections) for detections in answers]
    assert badness == pytest.approx([0, 1 / 6, 1 / 4, 2 / 3, 4 / 5])


def test_more_than_100_objects_in_an_image_can_all_be_found():
    evaluator = AveragePrecision(config_of("fcos", ["cat"], model={"max_detections": 300}), None)
    boxes = [[20 * index, 0, 20 * index + 10, 10] for index in range(150)]
    count(evaluator, [thing(box) for box in boxes], [(box, 0.5, 0) for box in boxes])
    assert evaluator.compute().metrics["map"] == pytest.approx(1)


def test_random_detections_score_as_with_the_reference_implementation(evaluator):
    rng, names, truths, guesses = np.random.default_rng(0), ["cat", "dog"], [], []

    def row(image, box, label):
        width, height = box[2] - box[0], box[3] - box[1]
        return {"image_id": image, "category_id": label, "bbox": [*box[:2], width, height], "area": width * height}

    for image in range(40):
        objects, detections = [], []
        for _ in range(rng.integers(0, 7)):
            corner, size, label = rng.uniform(0, 200, 2), rng.uniform(8, 150) * rng.uniform(0.7, 1, 2), rng.integers(2)
            box, crowd = np.concatenate([corner, corner + size]), bool(rng.random() < 0.1)
            objects.append(thing(box.tolist(), names[label], crowd=crowd))
            truths.append(row(image, box.tolist(), label) | {"iscrowd": int(crowd), "id": len(truths) + 1})
            for _ in range(rng.integers(0, 4)):
                moved = (box + rng.normal(0, 0.08, 4) * np.tile(size, 2)).astype(np.float32).tolist()
                detections.append((moved, float(np.float32(rng.random())), int(label ^ (rng.random() < 0.2))))
        guesses += [row(image, box, label) | {"score": score} for box, score, label in detections]
        count(evaluator, objects, detections)
    labelled = COCO()
    images, categories = ([{"id": number} for number in range(total)] for total in (40, 2))
    labelled.dataset = {"info": {}, "images": images, "categories": categories, "annotations": truths}
    labelled.createIndex()
    reference = COCOeval(labelled, labelled.loadRes(guesses), "bbox")
    reference.evaluate(), reference.accumulate(), reference.summarize()
    scores = evaluator.compute()
    ours = [*scores.metrics.values(), *(scores.details[f"map{key}"] for key in ("75", "_small", "_medium", "_large"))]
    assert min(ours) > 0.05
    assert ours == pytest.approx(reference.stats[:6].tolist())
