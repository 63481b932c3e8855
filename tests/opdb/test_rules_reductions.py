"""The rules for products, scans, norms and order statistics, on answers worked out by hand."""

from math import inf, nan

import numpy as np
import pytest

from support.verdicts import judge_bounds


def single(values):
    return np.array(values, np.float32)


def half(values):
    return np.array(values, np.float16)


def indices(values):
    return np.array(values, np.int64)


def picked(values, places):
    return single(values), indices(places)


ZEROS = single([-0.0, -0.0, 0.0, 0.0, -0.0])
FIVE = single([10, 20, 30, 40, 50])

# The operator, its arguments, the answers that are right, and those that are wrong.
EXAMPLES = [
    ("max", (single([2, 7, 7]), 0), [picked(7, 1)], [picked(7, 2)]),
    ("max", (indices([-2, 7]), indices(0)), [indices([0, 7])], [indices([7, 7])]),
    ("all", (np.array([2, 4], np.uint8),), [np.array(1, np.uint8)], [np.array(True)]),
    (
        "prod",
        (single([1e30, 1e30, 1e-30]),),
        [single(1e30), single(inf)],
        [single(-inf), single(0)],
    ),
    ("prod", (single([1e30, 1e30, 0]),), [single(0), single(nan)], [single(1)]),
    ("prod", (single([1e38] * 20 + [0]),), [single(0)], [single(1)]),
    ("prod", (half([1024, 1024, 2**-10]),), [half(1024)], [half(inf)]),
    ("std", (single([3, 3, 3]),), [single(0)], [single(nan), single(0.01)]),
    (
        "var_mean",
        (single([inf, 1]),),
        [(single(nan), single(inf)), (single(nan), single(nan))],
        [(single(nan), single(1))],
    ),
    ("norm", (half([180, 240]),), [half(300)], [half(inf)]),
    ("norm", (single([3e30, 4e30]),), [single(5e30), single(inf)], [single(7e30)]),
    ("dist", (single([1, 2, 3]), single([1, 2, 4]), 0), [single(1)], [single(2)]),
    ("logcumsumexp", (single([-200, 0]), 0), [single([-200, 0])], [single([-inf, 0])]),
    ("logcumsumexp", (single([-inf, -inf]), 0), [single([-inf, -inf])], [single([-inf, nan])]),
    ("diff", (half([2**-12 * 0.75, 1]),), [half([1])], [half([1 - 2**-11])]),
    (
        "cummax",
        (single([5, 5, 1]), 0),
        [picked([5, 5, 5], [0, 0, 0]), picked([5, 5, 5], [0, 1, 1])],
        [picked([5, 5, 5], [1, 1, 1]), picked([5, 5, 5], [0, 1, 2])],
    ),
    ("median", (single([4, 1, 2, 3]),), [single(2)], [single(2.5), single(3)]),
    ("median", (single([2, 2, 2]), 0), [picked(2, 0), picked(2, 2)], [picked(2, 3), picked(2, -1)]),
    (
        "mode",
        (single([1, 1, 3, 3, 2]),),
        [picked(1, 0), picked(3, 3)],
        [picked(2, 4), picked(1, 2)],
    ),
    (
        "argsort",
        (single([2, 1, 2]),),
        [indices([1, 0, 2]), indices([1, 2, 0])],
        [indices([1, 0, 0]), indices([0, 1, 2]), indices([1, 0, 3])],
    ),
    ("msort", (single([0.0, -0.0]),), [single([0.0, -0.0]), single([-0.0, 0.0])], [single([0, 0])]),
    ("msort", (ZEROS,), [ZEROS], [-ZEROS]),
    ("quantile", (single([1, 2, inf]), 0.5), [single(2)], [single(nan)]),
    ("cosine_similarity", (half([[200, 200]]),) * 2, [half([1])], [half([nan]), half([0])]),
]


@pytest.mark.parametrize(("op", "args", "right", "wrong"), EXAMPLES, ids=[x[0] for x in EXAMPLES])
def test_right_answers_pass_and_wrong_ones_fail(op, args, right, wrong):
    verdicts = [judge_bounds(op, got, args).ok for got in (*right, *wrong)]
    assert verdicts == [True] * len(right) + [False] * len(wrong)


def test_a_rank_is_rounded_to_even_only_where_it_is_exact():
    def nearest(got, q):
        return judge_bounds("quantile", single(got), (FIVE, q), {"interpolation": "nearest"}).ok

    assert nearest(30, 0.375) and not nearest(20, 0.375)
    assert nearest(30, 0.375 - 1e-9) and nearest(20, 0.375 - 1e-9)


@pytest.mark.parametrize(
    ("interpolation", "right", "wrong"),
    [("lower", [7, 1000], [500, 1500, 2000]), ("higher", [1000, 2000], [7, 1500])],
)
def test_a_doubtful_rank_admits_its_neighbours_and_nothing_between(interpolation, right, wrong):
    call = (single([*range(8), 1000, 2000, 3000]), 0.8), {"interpolation": interpolation}
    verdicts = [judge_bounds("quantile", single(got), *call).ok for got in (*right, *wrong)]
    assert verdicts == [True] * len(right) + [False] * len(wrong)


def test_cdist_may_cancel_only_where_its_mode_admits_a_product():
    points = single([[1000.1, 1000.2]])
    modes = ("use_mm_for_euclid_dist", "use_mm_for_euclid_dist_if_necessary")
    verdicts = [judge_bounds("cdist", single([[0.25]]), (points, points, 2, x)) for x in modes]
    assert [verdict.ok for verdict in verdicts] == [True, False]


def test_a_search_in_an_unsorted_row_has_no_wrong_answer():
    rows, sought = single([[1, 2, 3], [3, 1, 2]]), single([[2], [2]])
    assert judge_bounds("searchsorted", indices([[1], [0]]), (rows, sought)).ok
    assert not judge_bounds("searchsorted", indices([[2], [0]]), (rows, sought)).ok
