"""Other ways to multiply, scan, measure and select."""

import math
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from opmatrix.opdb.dtypes import FLOATS, INEXACT, Array, is_complex
from opmatrix.opdb.families.distance import may_multiply, product_first
from opmatrix.opdb.families.scan import complex_logaddexp
from opmatrix.opdb.rules.lengths import order_of
from opmatrix.runners.audit.mutants import Alternative, Outputs, Site, in_working, only_if
from opmatrix.runners.audit.summation import LENGTHS, by_rows, on_rows, peak_of, whole


def _step(site: Site) -> Any:
    if site.name != "logcumsumexp":
        return np.multiply
    return complex_logaddexp if is_complex(site.dtype) else np.logaddexp


def _by_halves(rows: Array, site: Site) -> Array:
    while (half := rows.shape[-1] // 2) > 0:
        rows = np.concatenate([rows[:, :half] * rows[:, half : 2 * half], rows[:, 2 * half :]], -1)
    return rows


def _smallest_first(rows: Array, site: Site) -> Any:
    """The order with the most extreme partial products."""
    return np.take_along_axis(rows, np.argsort(np.abs(rows)), -1).prod(-1)


def _in_sequence(rows: Array, site: Site) -> Any:
    only_if(site.name != "logcumsumexp" or site.question.profile != "strict")
    if (step := _step(site)) is complex_logaddexp:
        only_if(rows.shape[-1] < 2000)
        columns: list[Array] = list(rows.T)
        return np.stack(list(accumulate(columns, complex_logaddexp)), -1)
    running = step.accumulate(rows, -1)
    return running[:, -1] if site.name == "prod" else running


def _by_doubling(rows: Array, site: Site) -> Array:
    for reach in (2**level for level in range((rows.shape[-1] - 1).bit_length())):
        rows = np.concatenate([rows[:, :reach], _step(site)(rows[:, reach:], rows[:, :-reach])], -1)
    return rows


def _online(rows: Array, site: Site) -> Any:
    """A sum that is rescaled whenever the maximum rises."""
    only_if(rows.shape[-1] < 100 and np.isfinite(rows).all())
    peaks, totals = np.maximum.accumulate(rows, -1), np.ones_like(rows)
    for k in range(1, rows.shape[-1]):
        rescaled = totals[:, k - 1] * np.exp(peaks[:, k - 1] - peaks[:, k])
        totals[:, k] = rescaled + np.exp(rows[:, k] - peaks[:, k])
    return peaks + np.log(totals)


def _first_of_equals(rows: Array, site: Site) -> Outputs:
    values, _ = on_rows(rows, site)
    before = np.roll(values, 1, -1)
    fresh = (values != before) & ~np.isnan(before)
    return values, np.maximum.accumulate(fresh * np.arange(rows.shape[-1]), -1)


def _greatest_mode(rows: Array, site: Site) -> Outputs:
    _, indices = on_rows(-rows if rows.dtype.kind == "f" else ~rows, site, keepdim=True)
    return np.take_along_axis(rows, indices, -1), indices


def _differences(site: Site, in_dtype: bool) -> Outputs:
    only_if(not (in_dtype and site.question.profile == "strict"))
    return site.evaluate(
        **(site.converted(lambda x: x.astype(site.dtype)) if in_dtype else site.working)
    )


def _scaled_length(rows: Array, site: Site) -> Any:
    """Relative to the largest element, so that nothing overflows."""
    only_if(order_of(site.wide["p"]) == 2)
    sizes = np.abs(rows)
    peak = peak_of(sizes)
    scale = np.where(np.isfinite(peak) & (peak > 0), peak, 1)
    return scale * np.sqrt(whole((sizes / scale) ** 2))


def by_matrix_product(site: Site) -> Any:
    only_if(site.wide["p"] == 2)
    x1, x2 = site.working["x1"], site.working["x2"]
    return np.sqrt(np.maximum(whole(x1 * x1) + whole(x2 * x2).mT - 2 * x1 @ x2.mT, 0))


def _product_where_allowed(site: Site) -> Any:
    only_if(may_multiply(site.question.problem))
    return by_matrix_product(site)


def _from_the_lower(site: Site) -> Any:
    """With ranks in the dtype, and a + w (b - a)."""
    only_if(site.wide["interpolation"] == "linear" and not np.isnan(site.wide["input"]).any())
    low, high = (
        site.evaluate(**site.working | {"interpolation": x})[0] for x in ("lower", "higher")
    )
    q = np.asarray(site.wide["q"], low.dtype)
    count = site.wide["input"].size // max(math.prod(low.shape[q.ndim :]), 1)
    weight = (q * (count - 1) % 1).reshape(q.shape + (1,) * (low.ndim - q.ndim))
    return low + weight * (high - low)


_FOLDS = "cumprod logcumsumexp"

ALTERNATIVES = (
    Alternative("in sequence", by_rows(_in_sequence, True), f"prod {_FOLDS}", INEXACT),
    Alternative("by halves", by_rows(_by_halves, True), "prod", INEXACT),
    Alternative("smallest first", by_rows(_smallest_first, True), "prod", INEXACT),
    Alternative("scan by doubling", by_rows(_by_doubling, True), _FOLDS, INEXACT),
    Alternative("online sum", by_rows(_online, True), "logcumsumexp"),
    Alternative("the first of equal elements", by_rows(_first_of_equals), "cummax cummin"),
    Alternative("the greatest of the modes", by_rows(_greatest_mode), "mode"),
    Alternative("each order in the dtype", partial(_differences, in_dtype=True), "diff", FLOATS),
    Alternative("rounded at the end", partial(_differences, in_dtype=False), "diff", INEXACT),
    Alternative("scaled by the largest", by_rows(_scaled_length, True), LENGTHS),
    Alternative("by a matrix product", _product_where_allowed, "cdist"),
    Alternative("the product first", in_working(product_first), "cosine_similarity"),
    Alternative(
        "NumPy in the working precision",
        lambda site: site.evaluate(**site.working),
        "quantile nanquantile",
    ),
    Alternative("from the lower neighbour", _from_the_lower, "quantile nanquantile"),
)
