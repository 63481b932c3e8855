"""Losses, one sample at a time, as PyTorch's documentation writes them."""

import numpy as np
from mpmath import mp

from opmatrix.opdb.drafts import Tensor as T
from opmatrix.opdb.dtypes import FLOAT32, INT64
from support.exact_loops import _tabulate, greatest


def _reduce(losses, reduction="mean", size_average=None, reduce=None, total=None):
    if reduce is False or reduction == "none":
        return losses
    if size_average is False or reduction == "sum":
        return mp.fsum(losses.flat)
    total = losses.size if total is None else total
    return mp.fsum(losses.flat) / total if total else mp.nan


def _each(formula, *operands):
    operands = np.broadcast_arrays(*(np.asarray(x, object) for x in operands))
    return _tabulate(operands[0].shape, lambda *at: formula(*(x[at] for x in operands)))


def _power_of_gap(power):
    def loss(input, target, weight=None, **how):
        if weight is None:
            return _reduce(_each(lambda x, y: abs(x - y) ** power, input, target), **how)
        losses = _each(lambda x, y, w: w * abs(x - y) ** power, input, target, weight)
        return _reduce(losses, total=mp.fsum(weight.flat), **how)

    return loss


def _smooth_l1(input, target, beta=1, **how):
    def one(x, y):
        return (x - y) ** 2 / (2 * beta) if abs(x - y) < beta else abs(x - y) - mp.mpf(beta) / 2

    return _reduce(_each(one, input, target), **how)


def _hinge(input, target, margin=1, **how):
    return _reduce(_each(lambda x, y: x if y == 1 else max(0, margin - x), input, target), **how)


def _ranking(input1, input2, target, margin=0, **how):
    losses = _each(lambda a, b, y: max(0, -y * (a - b) + margin), input1, input2, target)
    return _reduce(losses, **how)


def _binary(input, target, weight=1, **how):
    def one(x, y, w):
        return -w * (y * max(mp.log(x), -100) + (1 - y) * max(mp.log(1 - x), -100))

    return _reduce(_each(one, input, target, weight), **how)


def _exp(x):
    """Far below every format's range it may as well be zero, which mpmath finds much sooner."""
    return mp.zero if x < -(10**5) else mp.exp(x)


def _log_sigmoid(x):
    return -mp.log1p(_exp(-x)) if x > 0 else x - mp.log1p(_exp(x))


def _logits(input, target, weight=1, pos_weight=1, **how):
    def one(x, y, w, p):
        return -w * (p * y * _log_sigmoid(x) + (1 - y) * _log_sigmoid(-x))

    return _reduce(_each(one, input, target, weight, pos_weight), **how)


def _divergence(input, target, log_target=False, **how):
    def one(x, y):
        if log_target:
            return mp.exp(y) * (y - x)
        return mp.nan if y < 0 else y * (mp.log(y) - x) if y else 0

    losses = _each(one, input, target)
    if how.get("reduction") == "batchmean":
        return _reduce(losses, total=len(input))
    return _reduce(losses, **how)


def _log_softmax(row):
    peak = greatest(row)
    rest = mp.fsum(_exp(x - peak) for x in sorted(row)[:-1])
    return [x - peak - mp.log1p(rest) for x in row]


def _by_class(to_logs):
    def loss(input, target, weight=None, ignore_index=-100, label_smoothing=0, **how):
        soft, dim = input.shape == target.shape, min(input.ndim - 1, 1)
        scores, count = np.moveaxis(input, dim, -1), input.shape[dim]
        weight, smoothing = [1] * count if weight is None else weight, mp.mpf(label_smoothing)

        def one(*at):
            if soft:
                chances = np.moveaxis(target, dim, -1)[at]
            elif target[at] == ignore_index:
                return 0
            else:
                chances = [int(k == target[at]) for k in range(count)]
            blended = [x * (1 - smoothing) + smoothing / count for x in chances]
            logs = to_logs(list(scores[at]))
            return -mp.fsum(w * p * x for w, p, x in zip(weight, blended, logs, strict=True))

        counted = (weight[int(k)] for k in target.flat if k != ignore_index)
        total = None if soft else mp.fsum(counted)
        return _reduce(_tabulate(scores.shape[:-1], one), total=total, **how)

    return loss


def _cosine(input1, input2, target, margin=0, **how):
    def one(*at):
        a, b, eps = input1[at], input2[at], mp.mpf(float(np.float32(1e-12)))
        cosine = mp.fdot(a, b) / mp.sqrt((mp.fdot(a, a) + eps) * (mp.fdot(b, b) + eps))
        return 1 - cosine if target[at] == 1 else max(0, cosine - margin)

    return _reduce(_tabulate(target.shape, one), **how)


def _triplet(anchor, positive, negative, margin=1, p=2, eps=1e-6, swap=False, **how):
    def one(*at):
        def distance(first, second):
            return mp.norm(list(first[at] - second[at] + eps), p)

        far = [distance(anchor, negative), *([distance(positive, negative)] if swap else [])]
        return max(0, distance(anchor, positive) - min(far) + margin)

    return _reduce(_tabulate(anchor.shape[:-1], one), **how)


_SHAPE = (3, 4)
_ANY, _CHANCES, _WEIGHTS = T(_SHAPE), T(_SHAPE, "chances"), T((4,), "positive")
_LABELS = T(_SHAPE, "labels", dtype=FLOAT32)
_PAIR = {"input": _ANY, "target": _ANY}
_GAPS = [_PAIR, _PAIR | {"target": T((4,))}, _PAIR | {"weight": T(_SHAPE, "positive")}]
_CLASSES = {"input": T((4, 4, 2)), "target": T((4, 2), "some-ignored.4", dtype=INT64)}
_PICKS = [
    _CLASSES,
    _CLASSES | {"weight": _WEIGHTS},
    {"input": T((6, 4)), "target": T((6,), "below.4", dtype=INT64), "ignore_index": 0},
    {"input": T((4,)), "target": T((), "below.4", dtype=INT64)},
]
_SOFT = {"input": T((2, 4, 3)), "target": T((2, 4, 3), "shares", 1)}
_SMOOTH = {"weight": _WEIGHTS, "label_smoothing": 0.3}
_VECTORS = {"input1": _ANY, "input2": _ANY}
_TRIPLET = {"anchor": _ANY, "positive": _ANY, "negative": _ANY}
_HINGED = {"input": _ANY, "target": _LABELS}
_RANKED = _VECTORS | {"target": _ANY}
_ANGLED = _VECTORS | {"target": T((3,), "labels", dtype=FLOAT32)}
_LOGITS = {"input": _ANY, "target": _CHANCES}
# The first call gets other fills, but for its tensors that have a dtype of their own.
_BINARY = dict.fromkeys(("input", "target"), T(_SHAPE, "chances", dtype=np.dtype(float)))

_DEFINITIONS = {
    "l1_loss": (_power_of_gap(1), _GAPS),
    "mse_loss": (_power_of_gap(2), _GAPS),
    "smooth_l1_loss": (_smooth_l1, [_PAIR, _PAIR | {"beta": 2.3}, _PAIR | {"beta": 0}]),
    "hinge_embedding_loss": (_hinge, [_HINGED, _HINGED | {"margin": 0.3}]),
    "margin_ranking_loss": (_ranking, [_RANKED, _RANKED | {"margin": 0.3}]),
    "binary_cross_entropy": (
        _binary,
        [
            _BINARY,
            {"input": _CHANCES, "target": _CHANCES, "weight": _WEIGHTS},
            {"input": T(_SHAPE, "below.2"), "target": _CHANCES},
        ],
    ),
    "binary_cross_entropy_with_logits": (
        _logits,
        [_LOGITS, _LOGITS | {"weight": _CHANCES, "pos_weight": _WEIGHTS}],
    ),
    "kl_div": (
        _divergence,
        [
            _LOGITS,
            _PAIR | {"log_target": True},
            _LOGITS | {"target": T(_SHAPE, "below.2")},
            _LOGITS | {"reduction": "batchmean"},
        ],
    ),
    "nll_loss": (_by_class(list), _PICKS),
    "cross_entropy": (
        _by_class(_log_softmax),
        [*_PICKS, _CLASSES | _SMOOTH, _SOFT, _SOFT | _SMOOTH],
    ),
    "cosine_embedding_loss": (_cosine, [_ANGLED, _ANGLED | {"margin": -0.4}]),
    "triplet_margin_loss": (
        _triplet,
        [_TRIPLET, _TRIPLET | {"margin": 2.3, "p": 3, "eps": 0.25, "swap": True}],
    ),
}

LOOPS = {f"nn.functional.{name}": loop for name, (loop, _) in _DEFINITIONS.items()}
CALLS = {
    f"nn.functional.{name}": [
        *({"reduction": "none"} | call for call in calls),
        *calls,
        *(calls[0] | how for how in ({"reduction": "sum"}, {"size_average": False})),
        calls[0] | {"reduce": False},
    ]
    for name, (_, calls) in _DEFINITIONS.items()
}

DISAGREEMENTS = {
    "nn.functional.nll_loss": {"(bfloat16": "PyTorch adds up the losses in bfloat16."},
}
