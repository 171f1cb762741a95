import math

import pytest

from models.core.spec import Spec, TrainSpec
from models.engine.plan import in_parts, with_enough_epochs
from models.engine.schedule import lr_factor


def factors(steps, **train):
    return [lr_factor(TrainSpec(**train), step, steps) for step in range(steps)]


def test_warm_up_rises_in_a_line_and_cosine_falls_from_the_peak():
    # After two steps of warm-up, four are left: cosines of 0, 45, 90 and 135 degrees.
    root = math.sqrt(0.5)
    assert factors(6, warmup=1 / 3) == pytest.approx([0.5, 1, 1, (1 + root) / 2, 0.5, (1 - root) / 2])


def test_the_step_schedule_falls_at_each_share():
    got = factors(10, warmup=0, schedule="step", decay_at=[0.5, 0.8], decay=0.1)
    assert got == pytest.approx([1] * 5 + [0.1] * 3 + [0.01] * 2)


def test_a_warm_up_as_long_as_the_run_never_divides_by_zero():
    assert factors(2, warmup=1) == [0.5, 1]


def test_small_datasets_get_more_epochs_and_no_more_validations():
    spec = Spec(data={"batch_size": 10}, train={"epochs": 5, "min_steps": 100})
    longer = with_enough_epochs(spec, samples=20).train
    assert (longer.epochs, longer.validate_every) == (50, 10)
    assert with_enough_epochs(spec, samples=200).train.epochs == 5


def test_a_step_is_cut_into_near_equal_parts():
    assert in_parts(list(range(10)), 4) == [[0, 1, 2], [3, 4, 5], [6, 7, 8, 9]]
