"""Normalisation, attention and recurrent networks, element by element."""

from functools import partial

import numpy as np
from mpmath import mp

from opmatrix.opdb.drafts import Tensor as T
from opmatrix.opdb.dtypes import BOOL
from opmatrix.opdb.families.recurrent import NETWORKS, Cases


def _each(shape, element):
    values = [mp.convert(element(at)) for at in np.ndindex(*shape)]
    return np.array(values, object).reshape(shape)


def _standardised(x, peers, eps):
    mean = mp.fsum(peers.flat) / peers.size
    return (x - mean) / mp.sqrt(mp.fsum((y - mean) ** 2 for y in peers.flat) / peers.size + eps)


def _native_layer_norm(input, normalized_shape, eps, weight=1, bias=0):
    rank = len(normalized_shape)
    plain = _each(input.shape, lambda at: _standardised(input[at], input[at[:-rank]], eps))
    return plain * weight + bias


def _rms_norm(input, normalized_shape, eps, weight=1):
    def element(at):
        peers = input[at[: -len(normalized_shape)]]
        return input[at] / mp.sqrt(mp.fdot(peers.flat, peers.flat) / peers.size + eps)

    return _each(input.shape, element) * weight


def _by_channel(input, peers, running_mean=None, running_var=None, eps=1e-5, **others):
    def element(at):
        x, channel = input[at], at[1]
        if peers:
            x = _standardised(x, input[peers(*at[:2])], eps)
        else:
            x = (x - running_mean[channel]) / mp.sqrt(running_var[channel] + eps)
        x = x * others["weight"][channel] if "weight" in others else x
        return x + others["bias"][channel] if "bias" in others else x

    return _each(input.shape, element)


def _batch_norm(input, training=False, **others):
    return _by_channel(input, training and (lambda n, c: np.s_[:, c]), **others)


def _instance_norm(input, use_input_stats=True, **others):
    return _by_channel(input, use_input_stats and (lambda n, c: np.s_[n, c]), **others)


def _group_norm(input, num_groups, **others):
    size = input.shape[1] // num_groups
    return _by_channel(input, lambda n, c: np.s_[n, c - c % size : c - c % size + size], **others)


def _renorm(input, p, dim, maxnorm):
    def element(at):
        sizes = [abs(x) for x in input.take(at[dim], dim).flat]
        norm = max(sizes) if mp.isinf(p) else mp.fsum(x**p for x in sizes) ** (1 / mp.mpf(p))
        return input[at] * maxnorm / (norm + 1e-7) if norm > maxnorm else input[at]

    return _each(input.shape, element)


def _attention(query, key, value, attn_mask=None, is_causal=False, scale=None, enable_gqa=False):
    """For (batch, heads, length, width)."""
    scale = 1 / mp.sqrt(query.shape[-1]) if scale is None else scale
    mask = np.broadcast_to(0 if attn_mask is None else attn_mask, (*query.shape[:3], key.shape[2]))
    hides = attn_mask is not None and all(x in (0, 1) for x in attn_mask.flat)

    def element(at):
        batch, head, row, column = at
        shared, scores = head * key.shape[1] // query.shape[1], {}
        for place, bias in enumerate(mask[batch, head, row]):
            if (bias if hides else bias != -mp.inf) and not (is_causal and place > row):
                scores[place] = scale * mp.fdot(query[at[:3]], key[batch, shared, place]) + bias
        weights = {place: mp.exp(x - max(scores.values())) for place, x in scores.items()}
        total = mp.fsum(weights.values())
        return mp.fsum(x / total * value[batch, shared, k, column] for k, x in weights.items())

    return _each((*query.shape[:3], value.shape[3]), element)


def _linear(matrix, vector, bias=0):
    return np.array([mp.fdot(row, vector) for row in matrix], object) + bias


_sigmoid, _tanh = np.frompyfunc(mp.sigmoid, 1, 1), np.frompyfunc(mp.tanh, 1, 1)


def _gru_cell(fed, recurring, state):
    (xr, xz, xn), (hr, hz, hn) = np.split(fed, 3), np.split(recurring, 3)
    fresh = _tanh(xn + _sigmoid(xr + hr) * hn)
    return [fresh + _sigmoid(xz + hz) * (state[0] - fresh)]


def _lstm_cell(fed, recurring, state):
    i, f, g, o = np.split(fed + recurring, 4)
    cell = _sigmoid(f) * state[1] + _sigmoid(i) * _tanh(g)
    return [_sigmoid(o) * _tanh(cell), cell]


def _recurrent(cell, input, hx, params, has_biases, num_layers, bidirectional, batch_first, **rest):
    first, ways = hx if isinstance(hx, list) else [hx], 2 if bidirectional else 1
    share, results = len(params) // (num_layers * ways), []
    for member, sequence in enumerate(input if batch_first else input.transpose(1, 0, 2)):
        for layer in range(num_layers):
            emitted = [[] for _ in sequence]
            for way, place in enumerate(range(layer * ways, (layer + 1) * ways)):
                own = params[place * share : (place + 1) * share]
                biases, state = (
                    own[2:4] if has_biases else (0, 0),
                    [x[place, member] for x in first],
                )
                for time in sorted(range(len(sequence)), reverse=bool(way)):
                    fed = _linear(own[0], sequence[time], biases[0])
                    state = cell(fed, _linear(own[1], state[0], biases[1]), state)
                    state[0] = _linear(own[-1], state[0]) if share % 2 else state[0]
                    emitted[time] += list(state[0])
            sequence = emitted
        results.append(sequence)
    return np.array(results, object).transpose((0, 1, 2) if batch_first else (1, 0, 2))


LOOPS = {
    "native_layer_norm": _native_layer_norm,
    "nn.functional.rms_norm": _rms_norm,
    "nn.functional.batch_norm": _batch_norm,
    "nn.functional.instance_norm": _instance_norm,
    "nn.functional.group_norm": _group_norm,
    "renorm": _renorm,
    "nn.functional.scaled_dot_product_attention": _attention,
    "gru": partial(_recurrent, _gru_cell),
    "lstm": partial(_recurrent, _lstm_cell),
}

BOX = T((2, 4, 3))
AFFINE = {"weight": T((4,)), "bias": T((4,))}
RUNNING = {"running_mean": T((4,)), "running_var": T((4,), "positive")}
HEADS = {"query": T((1, 2, 3, 2)), "key": T((1, 2, 4, 2)), "value": T((1, 2, 4, 3))}
LAST = {"input": BOX, "normalized_shape": (3,), "eps": 1e-5}
PLANE = {"input": BOX, "normalized_shape": (4, 3), "weight": T((4, 3)), "eps": 0.5}
DEEP = {"num_layers": 2, "bidirectional": True, "batch_first": True}
GRU, LSTM = (Cases(NETWORKS[name]).call for name in ("gru", "lstm"))

CALLS = {
    "native_layer_norm": [LAST | dict.fromkeys(AFFINE), PLANE | {"bias": T((4, 3))}],
    "nn.functional.rms_norm": [LAST, PLANE],
    "nn.functional.batch_norm": [
        {"input": BOX, **dict.fromkeys(RUNNING), "training": True},
        {"input": T((5, 4)), **RUNNING, **AFFINE, "training": True, "eps": 0.5},
        {"input": BOX, **RUNNING, **AFFINE},
    ],
    "nn.functional.instance_norm": [
        {"input": BOX},
        {"input": T((2, 4, 2, 2)), **RUNNING, **AFFINE, "eps": 0.5},
        {"input": BOX, **RUNNING, "use_input_stats": False},
    ],
    "nn.functional.group_norm": [
        {"input": BOX, "num_groups": 2},
        {"input": T((3, 4)), "num_groups": 1, **AFFINE, "eps": 0.5},
    ],
    "renorm": [
        {"input": BOX, "p": p, "dim": dim, "maxnorm": 1.5}
        for p, dim in ((2, 1), (1, 0), (3, -1), (0.5, 1), (np.inf, 1))
    ],
    "nn.functional.scaled_dot_product_attention": [
        HEADS,
        HEADS | {"is_causal": True, "scale": 0.3},
        HEADS | {"attn_mask": T((3, 4), "seen-by-some", 1, dtype=BOOL)},
        HEADS | {"attn_mask": T((2, 3, 4), "seen-by-some", 2)},
        HEADS | {"query": T((1, 4, 3, 2)), "enable_gqa": True},
    ],
    "gru": [x.arguments for x in (GRU(2, 1, 3, 2, has_biases=False), GRU(3, 2, 3, 2, **DEEP))],
    "lstm": [x.arguments for x in (LSTM(2, 1, 3, 2), LSTM(3, 2, 2, 3, projected=2, **DEEP))],
}
