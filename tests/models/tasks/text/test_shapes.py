"""The way from outlines to maps and back, against SciPy and Shapely."""

import numpy as np
import pytest
import shapely
from scipy import ndimage
from shapely import affinity

from models.tasks.text_detection.ocdnet.spec import ModelSpec
from models.tasks.text_detection.ocdnet.targets import target_maps
from models.tasks.text_detection.postprocess import detections, find_text, growth
from models.tasks.text_detection.shapes import blobs, grown_outline, measures

SIZE = (160, 320)
ARC = shapely.Point(160, 200).buffer(150) - shapely.Point(160, 200).buffer(120) & shapely.box(60, 0, 260, 160)


def corners(shape):
    return np.array(shape.exterior.coords[:-1])


def pixels_in(shape):
    ys, xs = np.mgrid[: SIZE[0], : SIZE[1]] + 0.5
    return shapely.contains_xy(shape, xs, ys)


def found(text_map, size=SIZE[::-1], threshold=0, **model):
    model = ModelSpec(**{"outline": "rectangle"} | model).model_dump()
    return detections(find_text(text_map.astype(np.float32), size, model), threshold)


@pytest.mark.parametrize("density", [0, 0.3, 0.6, 1])
def test_blobs_are_scipys_and_each_outline_holds_its_blob(density):
    mask = np.random.default_rng(0).random((30, 40)) < density
    labels = np.zeros(mask.shape, int)
    for number, blob in enumerate(blobs(mask), 1):
        for y, start, end in blob:
            labels[y, start:end] = number
        around = shapely.make_valid(shapely.Polygon(grown_outline(blob, 3)))
        ys, xs = np.nonzero(labels == number)
        assert shapely.contains_xy(around, xs + 0.5, ys + 0.5).all()
    np.testing.assert_array_equal(labels, ndimage.label(mask)[0])


@pytest.mark.parametrize("shape", [affinity.rotate(shapely.box(40, 60, 250, 90), 17), ARC], ids=["tilted", "curved"])
def test_targets_are_shapelys_shrunk_and_grown_outlines(shape):
    maps = target_maps([corners(shape)], [False], SIZE, 0.4)
    distance = shape.area * 0.84 / shape.length
    assert measures(corners(shape)) == pytest.approx((shape.area, shape.length))
    assert (maps["core"] != pixels_in(shape.buffer(-distance))).sum() <= 2
    assert (maps["near"] != pixels_in(shape.buffer(distance, quad_segs=64))).sum() <= 2
    away = shape.exterior.distance(shapely.points(160.5, np.arange(SIZE[0]) + 0.5))
    np.testing.assert_allclose(maps["threshold"][:, 160], np.interp(away, [0, distance], [0.7, 0.3]), atol=1e-4)


def test_ignored_and_minute_text_is_neither_text_nor_background():
    ignored, minute = shapely.box(10, 10, 50, 30), shapely.box(10, 50, 50, 53)
    maps = target_maps([corners(ignored), corners(minute)], [True, False], SIZE, 0.4)
    np.testing.assert_array_equal(~maps["counted"], pixels_in(ignored | minute))
    assert not (maps["core"] | maps["near"]).any()


def test_growth_undoes_the_shrinking_or_follows_a_given_ratio():
    # 100x20 shrinks by 2000 x 0.84 / 240 = 7 on each side, to 86x6.
    assert growth(86 * 6, 184, {"unclip_ratio": None, "shrink_ratio": 0.4}) == pytest.approx(7)
    assert growth(86 * 6, 184, {"unclip_ratio": 1.5}) == pytest.approx(516 * 1.5 / 184)


@pytest.mark.parametrize(
    ("shape", "outline"),
    [
        (shapely.box(10, 40, 310, 64), "rectangle"),
        (shapely.box(100, 40, 124, 64), "rectangle"),
        (affinity.rotate(shapely.box(100, 60, 220, 84), -50), "rectangle"),
        (ARC, "polygon"),
    ],
    ids=["line", "letter", "tilted", "curved"],
)
def test_a_perfect_map_gives_its_outline_back_in_the_images_pixels(shape, outline):
    core = target_maps([corners(shape)], [False], SIZE, 0.65)["core"]
    (text,) = found(core, (960, 80), outline=outline, shrink_ratio=0.65)
    wanted, got = affinity.scale(shape, 3, 0.5, origin=(0, 0)), shapely.Polygon(text["polygon"])
    assert (wanted & got).area / (wanted | got).area > 0.85


def test_a_score_is_the_mean_over_the_core_and_the_best_come_first():
    text_map = np.zeros(SIZE)
    text_map[10:14, 10:20], text_map[10:14, 20:30], text_map[50:54, 10:30], text_map[90, 90] = 0.6, 0.8, 0.9, 1
    assert [text["score"] for text in found(text_map)] == [0.9, 0.7]
    assert found(text_map, threshold=0.8) == found(text_map, max_detections=1) == found(text_map)[:1]
    assert found(np.zeros(SIZE)) == []
