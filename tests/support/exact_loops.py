"""The operators that are not elementwise, as plain loops over object arrays of mpmath numbers."""

import math
from functools import partial
from itertools import product

import numpy as np
from mpmath import mp


def _rank(x):
    """NaN is the largest value."""
    return (1, 0) if mp.isnan(x) else (0, x)


def greatest(values):
    return max(values, key=_rank)


def _tabulate(shape, element):
    table = np.empty(shape, object)
    for index in np.ndindex(*shape):
        table[index] = mp.convert(element(*index))
    return table


def _rows(input, dim):
    """The dimensions that `dim` names, and `input` with them joined into its last."""
    listed = [] if dim is None else np.atleast_1d(dim).tolist()
    dims = sorted({d % input.ndim for d in listed} or range(input.ndim)) if input.ndim else []
    moved = np.moveaxis(input, dims, range(input.ndim - len(dims), input.ndim))
    outer = moved.shape[: input.ndim - len(dims)]
    return dims, moved.reshape(*outer, math.prod(input.shape[d] for d in dims))


def _reduction(of_row):
    def reduce(input, dim=None, keepdim=False, **options):
        dims, rows = _rows(input, dim)
        result = _tabulate(rows.shape[:-1], lambda *at: of_row(list(rows[at]), **options))
        return np.expand_dims(result, dims) if keepdim else result

    return reduce


def _along(of_row):
    def transform(input, dim=-1, **options):
        def apply(row):
            return np.array(of_row(list(row), **options), object)

        result = np.apply_along_axis(apply, dim, np.atleast_1d(input))
        return result if input.ndim else result.reshape(())

    return transform


def _mean(row):
    return mp.fsum(row) / len(row) if row else mp.nan


def _var(row, correction=1):
    mean, freedom = _mean(row), len(row) - correction
    return mp.fsum(abs(x - mean) ** 2 for x in row) / freedom if freedom > 0 else mp.nan


def _log_softmax(row):
    """Relative to the maximum, whose own term is kept apart so that the rest is not lost."""
    *rest, peak = sorted(row, key=_rank)
    excess = mp.log1p(mp.fsum(mp.exp(x - peak) for x in rest))
    return [x - peak - excess for x in row]


def _logsumexp(row):
    if any(isinstance(x, mp.mpc) for x in row):
        peak = max(x.real for x in row)
        return peak + mp.log(mp.fsum(mp.exp(x - peak) for x in row if x.real - peak > -1e5))
    peak = greatest([*row, -mp.inf])
    return peak - greatest(_log_softmax(row)) if mp.isfinite(peak) else peak


def _rfft(row, n=None, norm=None):
    n = n or len(row)
    roots = [mp.expjpi(mp.mpf(-2 * k) / n) for k in range(n)]
    divisor = {None: 1, "backward": 1, "ortho": mp.sqrt(n), "forward": n}[norm]
    return [
        mp.fdot((x, roots[j * k % n]) for j, x in enumerate(row[:n])) / divisor
        for k in range(n // 2 + 1)
    ]


def _layer_norm(input, normalized_shape, weight=1, bias=0, eps=1e-5):
    def normalise(row):
        mean, spread = _mean(row), mp.sqrt(_var(row, 0) + eps)
        return [(x - mean) / spread for x in row]

    rows = input.reshape(-1, int(np.prod(normalized_shape)))
    return _along(normalise)(rows).reshape(input.shape) * weight + bias


def _matmul(input, other):
    left = input[None] if input.ndim == 1 else input
    right = other[:, None] if other.ndim == 1 else other
    batch = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    left, right = (np.broadcast_to(x, batch + x.shape[-2:]) for x in (left, right))
    result = _tabulate(
        (*batch, left.shape[-2], right.shape[-1]),
        lambda *at: mp.fdot(left[at[:-1]], right[at[:-2]][:, at[-1]]),
    )
    return result.squeeze((-2,) * (input.ndim == 1) + (-1,) * (other.ndim == 1))


def _addmm(input, mat1, mat2, beta=1, alpha=1):
    return _matmul(mat1, mat2) * alpha + (input * beta if beta else 0)


def _each(value, rank):
    return tuple(np.broadcast_to(value, rank).tolist())


def _inside(place, sizes):
    return all(0 <= x < size for x, size in zip(place, sizes, strict=True))


def _windows(size, kernel, stride, before, after, dilation=1, ceil_mode=False):
    """The coordinates under each position of a window, found by sliding it until it leaves."""
    windows, start, limit = [], -before, size + after
    while True:
        end = start + dilation * (kernel - 1) + 1
        overhangs = ceil_mode and end - stride < limit and start < size
        if end > limit and not overhangs:
            return windows
        windows.append(range(start, end, dilation))
        start += stride


def _conv(rank, input, weight, bias=None, stride=1, padding=0, dilation=1, groups=1):
    (filters, depth, *kernel), sizes, slides = weight.shape, input.shape[-rank:], []
    for axis, gap in enumerate(_each(dilation, rank)):
        if isinstance(padding, str):
            total = gap * (kernel[axis] - 1) if padding == "same" else 0
        else:
            total = 2 * _each(padding, rank)[axis]
        pads = total // 2, total - total // 2
        slides.append(_windows(sizes[axis], kernel[axis], _each(stride, rank)[axis], *pads, gap))

    def element(*at):
        *image, out = at[:-rank]
        first = out // (filters // groups) * depth
        places = product(*(windows[i] for windows, i in zip(slides, at[-rank:], strict=True)))
        taps = product(range(depth), zip(np.ndindex(*kernel), places, strict=True))
        return (0 if bias is None else bias[out]) + mp.fdot(
            (input[(*image, first + c, *place)], weight[(out, c, *tap)])
            for c, (tap, place) in taps
            if _inside(place, sizes)
        )

    return _tabulate((*input.shape[: -rank - 1], filters, *map(len, slides)), element)


def _pool(of_window, rank, input, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False):
    """`of_window` gets the elements in a window, and their number with the padding included."""
    sizes, options = input.shape[-rank:], (kernel_size, stride or kernel_size, padding, padding)
    geometry = zip(sizes, *(_each(x, rank) for x in (*options, dilation)), strict=True)
    slides = [_windows(*axis, ceil_mode) for axis in geometry]

    def element(*at):
        places = list(product(*(x[i] for x, i in zip(slides, at[-rank:], strict=True))))
        padded = sum(all(np.less(place, np.add(sizes, padding))) for place in places)
        return of_window([input[at[:-rank] + x] for x in places if _inside(x, sizes)], padded)

    return _tabulate((*input.shape[:-rank], *map(len, slides)), element)


def _max_pool(rank, return_indices=False, **arguments):
    return _pool(lambda values, padded: greatest(values), rank, **arguments)


def _avg_pool(rank, count_include_pad=True, divisor_override=None, **arguments):
    def average(values, padded):
        count = padded if count_include_pad else len(values)
        return mp.fsum(values) / (divisor_override or count)

    return _pool(average, rank, **arguments)


def _sort(row, descending=False, stable=False):
    return sorted(row, key=_rank, reverse=descending)


def _topk(row, k, largest=True, sorted=True):
    return _sort(row, descending=largest)[:k]


def _replaced(at, dim, coordinate):
    at = list(at)
    if at:
        at[dim] = int(coordinate)
    return tuple(at)


def _gather(input, dim, index):
    return _tabulate(index.shape, lambda *at: input[_replaced(at, dim, index[at])])


def _index_select(input, dim, index):
    shape, chosen = _replaced(input.shape, dim, index.size), index.reshape(-1)
    return _tabulate(shape, lambda *at: input[at and _replaced(at, dim, chosen[at[dim]])])


def _scatter_add(input, dim, index, src):
    result = input.copy()
    for at in np.ndindex(*index.shape):
        result[_replaced(at, dim, index[at])] += src[at]
    return result


def _cat(tensors, dim=0):
    sources = [(tensor, k) for tensor in tensors for k in range(tensor.shape[dim])]

    def element(*at):
        tensor, k = sources[at[dim]]
        return tensor[_replaced(at, dim, k)]

    return _tabulate(_replaced(tensors[0].shape, dim, len(sources)), element)


def _permute(input, dims):
    dims = [d % input.ndim for d in dims]
    shape = [input.shape[d] for d in dims]
    return _tabulate(shape, lambda *at: input[tuple(at[dims.index(d)] for d in sorted(dims))])


def _singular_values(A, full_matrices=True):
    result = np.empty((*A.shape[:-2], min(A.shape[-2:])), object)
    for at in np.ndindex(*A.shape[:-2]):
        values = mp.svd(mp.matrix(A[at].tolist()), compute_uv=False)
        result[at] = sorted(values, reverse=True)[: result.shape[-1]]
    return result


LOOPS = {
    "sum": _reduction(mp.fsum),
    "mean": _reduction(_mean),
    "amax": _reduction(greatest),
    "argmax": _reduction(lambda row: max(range(len(row)), key=lambda k: _rank(row[k]))),
    "var": _reduction(_var),
    "logsumexp": _reduction(_logsumexp),
    "cumsum": _along(lambda row: [mp.fsum(row[: k + 1]) for k in range(len(row))]),
    "softmax": _along(lambda row: [mp.exp(x) for x in _log_softmax(row)]),
    "log_softmax": _along(_log_softmax),
    "nn.functional.layer_norm": _layer_norm,
    "matmul": _matmul,
    "mm": lambda input, mat2: _matmul(input, mat2),
    "bmm": lambda input, mat2: _matmul(input, mat2),
    "addmm": _addmm,
    **{
        f"nn.functional.{name}{rank}d": partial(definition, rank)
        for name, definition in (("conv", _conv), ("max_pool", _max_pool), ("avg_pool", _avg_pool))
        for rank in (1, 2, 3)
    },
    "sort": _along(_sort),
    "topk": _along(_topk),
    "gather": _gather,
    "index_select": _index_select,
    "scatter_add": _scatter_add,
    "cat": _cat,
    "permute": _permute,
    "linalg.svd": _singular_values,
    "fft.rfft": _along(_rfft),
}
