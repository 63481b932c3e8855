"""Loss scaling and the float8 product, against exact arithmetic."""

import math
from fractions import Fraction

import numpy as np
import pytest

from opmatrix.opdb.calls import Call
from opmatrix.opdb.drafts import Tensor
from opmatrix.opdb.dtypes import FLOAT8S, FLOAT16, FLOAT32
from opmatrix.opdb.judge import Question
from support.verdicts import judge_bounds

UNSCALE = "_amp_foreach_non_finite_check_and_unscale_"


def single(value):
    return np.array(value, FLOAT32)


def exactly(array):
    return np.vectorize(Fraction, [object])(array.astype(float))


@pytest.mark.parametrize("dtype", FLOAT8S, ids=str)
@pytest.mark.parametrize(("result", "gain"), [(FLOAT32, 1), (FLOAT8S[1], 3)], ids=str)
def test_a_scaled_product_is_far_closer_than_its_rule_demands(dtype, result, gain):
    shapes = {"input": (3, 9), "mat2": (9, 4), "scale_a": (3, 1), "scale_b": (1, 4), "bias": (4,)}
    arrays = {
        name: Tensor(shape, "binades.6").build(name, dtype if 9 in shape else FLOAT32, 0)
        for name, shape in shapes.items()
    }
    call = Call("_scaled_mm", {**arrays, "scale_result": single(3), "out_dtype": result})
    (claim,) = Question(call, "strict").claims
    left, right, scale_a, scale_b, bias = map(exactly, arrays.values())
    exact = gain * (left @ right * scale_a * scale_b + bias)
    assert (abs(exactly(claim.exact) - exact) < claim.allowed / 2**20).all()


def test_a_short_accumulator_passes_standard_and_with_fast_accum_strict():
    left, right = np.array([[256, 2**-7]], FLOAT8S[0]), np.ones((2, 1), FLOAT8S[0])
    call = (left, right, single(1), single(1))

    def conforms(profile, **more):
        named = {"out_dtype": FLOAT32, **more}
        return judge_bounds("_scaled_mm", single([[256]]), call, named, profile).ok

    assert conforms("standard") and conforms("strict", use_fast_accum=True)
    assert not conforms("strict")


@pytest.mark.parametrize(
    ("member", "flag", "after"),
    [(3, 0, (12, 0)), (3, 1, (12, 1)), (60000, 0, (math.inf, 0)), (-math.inf, 0, (-math.inf, 1))],
)
def test_unscaling_flags_what_was_not_finite_before(member, flag, after):
    members = [np.array(member, FLOAT16)]
    call = Call(UNSCALE, {"self": members, "found_inf": single(flag), "inv_scale": single(4)})
    outputs = Question(call).expected()
    assert [x.dtype for x in outputs] == [FLOAT16, FLOAT32]
    assert tuple(x.item() for x in outputs) == after


@pytest.mark.parametrize(
    ("before", "found", "after"),
    [
        ((8, 1), 0, (8, 2)),
        ((8, 2), 0, (32, 0)),
        ((8, 2), 1, (4, 0)),
        ((8, 3), 0, (8, 4)),
        ((2.0**126, 2), 0, (2.0**126, 0)),
    ],
)
def test_the_scale_grows_after_the_interval_and_backs_off_at_once(before, found, after):
    call = (single(before[0]), np.array(before[1], np.int32), single(found), 4.0, 0.5, 3)
    scale, steps = single(after[0]), np.array(after[1], np.int32)
    assert judge_bounds("_amp_update_scale_", (scale, steps), call)
    assert not judge_bounds("_amp_update_scale_", (np.nextafter(scale, single(0)), steps), call)
    assert not judge_bounds("_amp_update_scale_", (scale, steps + 1), call)
