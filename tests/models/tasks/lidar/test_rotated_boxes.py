import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from shapely import affinity, box

from models.evaluation.metrics import greedy_matches
from models.tasks.lidar.boxes import bev_nms, inside, overlaps
from models.tasks.lidar.evaluator import average_precision

# Whole numbers and right angles make edges touch and coincide, where polygon clipping usually goes wrong.
places = st.one_of(st.integers(-3, 3), st.floats(-3, 3))
sides = st.one_of(st.integers(1, 4), st.floats(0.1, 6))
yaws = st.one_of(st.sampled_from([0, math.pi / 4, math.pi / 2, math.pi]), st.floats(-7, 7))
boxes = st.tuples(places, places, places, sides, sides, sides, yaws)


def footprint(x, y, z, length, width, height, yaw):
    upright = box(x - length / 2, y - width / 2, x + length / 2, y + width / 2)
    return affinity.rotate(upright, yaw, use_radians=True)


@settings(max_examples=1500, derandomize=True, deadline=None)
@given(boxes, boxes)
def test_iou_is_shapelys(first, second):
    one, other = footprint(*first), footprint(*second)
    # On a grid, GEOS is robust where edges nearly coincide.
    area = one.intersection(other, grid_size=1e-9).area
    tall = max(0, min(b[2] + b[5] / 2 for b in (first, second)) - max(b[2] - b[5] / 2 for b in (first, second)))
    above, solid = overlaps(np.array(first), np.array(second))
    assert above.item() == pytest.approx(area / (one.area + other.area - area), abs=1e-6)
    volumes = one.area * first[5] + other.area * second[5]
    assert solid.item() == pytest.approx(area * tall / (volumes - area * tall), abs=1e-6)


def test_a_square_and_its_half_turn_share_an_octagon():
    square, turned = [0, 0, 0, 2, 2, 1, 0], [0, 0, 0, 2, 2, 1, math.pi / 4]
    above, _ = overlaps(np.array([square]), np.array([turned, square, [9, 0, 0, 2, 2, 1, 0]]))
    assert above[0] == pytest.approx([1 / math.sqrt(2), 1, 0])


def test_no_boxes_give_an_empty_table():
    assert overlaps(np.zeros((0, 7)), np.ones((3, 7)))[0].shape == (0, 3)


def test_a_box_that_was_suppressed_suppresses_no_other():
    row = np.array([[x, 0, 0, 2, 1, 1, 0] for x in (0, 1.5, 3)], float)
    assert bev_nms(row, 0.01) == [0, 2]
    assert bev_nms(row, 0.2) == [0, 1, 2]  # Neighbours share 0.5 of 3.5.


def test_points_are_inside_along_the_heading():
    points = np.array([[1, 1, 0], [1, -1, 0], [1, 1, 0.6]], float)
    assert inside(points, np.array([0, 0, 0, 4, 1, 1, math.pi / 4])).tolist() == [0]


def test_an_object_is_found_once_and_from_half_its_area():
    assert greedy_matches(np.array([[0.9, 0.6], [0.8, 0.0], [0.7, 0.49], [0.0, 0.5]]), 0.5).tolist() == [0, -1, -1, 1]


@pytest.mark.parametrize(
    ("found", "objects", "expected"),
    [
        ([1, 1], 2, 1),
        ([1, 0, 1], 2, (1 + 2 / 3) / 2),
        ([0, 1, 1], 4, (2 / 3) / 2),
        ([1], 3, 13 / 40),  # 13 of the 40 recalls are at most a third.
        ([], 3, 0),
    ],
)
def test_average_precision(found, objects, expected):
    assert average_precision(np.array(found, float), objects) == pytest.approx(expected)
