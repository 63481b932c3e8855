"""What the rounding of a coordinate excuses, and what it does not."""

import numpy as np
import pytest

from support.verdicts import judge_bounds

RAMP = np.arange(5, dtype=np.float32).reshape(1, 1, 5)


def resizes_to(values, input=RAMP, **arguments):
    got = np.array(values, input.dtype).reshape(*input.shape[:-1], -1)
    return judge_bounds("interpolate", got, (input,), arguments).ok


def samples_to(value, x, **arguments):
    got, grid = np.full((1, 1, 1, 1), value, np.float32), np.array([[[[x, 0]]]], np.float32)
    options = {"align_corners": True, **arguments}
    return judge_bounds("grid_sample", got, (RAMP[None], grid), options).ok


def test_either_pixel_is_right_only_at_a_boundary_that_can_round():
    two = RAMP[..., :2]
    assert resizes_to([0, 0, 0, 1, 1, 1], two, size=6)
    assert resizes_to([0, 0, 0, 0, 1, 1], two, size=6)
    assert not resizes_to([0, 0, 1, 1, 1, 1], two, size=6)
    assert not resizes_to([0, 0, 0, 1], two, size=4)


def test_an_axis_that_keeps_its_size_may_be_copied_or_scaled():
    assert resizes_to([0, 1, 2, 3, 4], scale_factor=1.19)
    assert resizes_to([0, 0, 1, 2, 3], scale_factor=1.19)
    assert not resizes_to([0, 2, 2, 3, 4], scale_factor=1.19)


@pytest.mark.parametrize(("x", "right"), [(0.25, {2, 3}), (0.2501, {3}), (0.2499, {2})])
def test_a_point_midway_may_take_either_pixel(x, right):
    assert {value for value in range(5) if samples_to(value, x, mode="nearest")} == right


def test_a_blend_is_held_to_a_few_roundings():
    assert samples_to(2.5 + 2**-21, 0.25)
    assert not samples_to(2.5 + 2**-16, 0.25)


def test_a_nan_must_reach_where_it_has_weight_and_no_further_than_the_filter():
    nan, row = np.nan, np.array([[[0, np.nan, 2, 3]]], np.float32)
    arguments = {"size": 7, "mode": "linear", "align_corners": True}
    assert resizes_to([0, nan, nan, nan, 2, 2.5, 3], row, **arguments)
    assert resizes_to([nan, nan, nan, nan, nan, 2.5, 3], row, **arguments)
    assert not resizes_to([0, 0, nan, nan, 2, 2.5, 3], row, **arguments)
    assert not resizes_to([0, nan, nan, nan, 2, nan, 3], row, **arguments)


def test_bytes_may_be_off_by_the_rounding_of_each_pass():
    row = np.array([[[[0, 100]]]], np.uint8)
    assert resizes_to([0, 26, 75, 100], row, size=(1, 4), mode="bilinear")
    assert not resizes_to([0, 27, 75, 100], row, size=(1, 4), mode="bilinear")
