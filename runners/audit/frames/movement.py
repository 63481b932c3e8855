"""Moving data. Each call keeps the rows as its last dimension where it can."""

from typing import Any

import numpy as np

from opmatrix.runners.audit.frame import Frame, Frames

_LONGEST_SIDE = 300  # of a square result


def _vector(frame: Frame) -> Any:
    return frame.rows.reshape(-1)[:_LONGEST_SIDE]


def _shape(frame: Frame, *leading: int) -> tuple[int, ...]:
    return (*leading, *frame.rows.shape)


def _pairs(frame: Frame) -> Any:
    return np.stack([frame.rows, frame.filled(*frame.rows.shape)], -1)


def _but_one_row(frame: Frame) -> int:
    return len(frame.rows) - 1


FRAMES: Frames = {
    "transpose": lambda f: {"dim0": 0, "dim1": 1},
    "movedim": lambda f: {"source": 0, "destination": 1},
    "pixel_shuffle": lambda f: {
        "input": np.stack([f.rows, f.filled(*f.rows.shape)] * 2),
        "upscale_factor": 2,
    },
    "reshape": lambda f: {"shape": _shape(f, 1)},
    "view": lambda f: {"size": _shape(f, 1)},
    **dict.fromkeys(("reshape_as", "view_as"), lambda f: {"other": f.filled(*_shape(f, 1))}),
    **dict.fromkeys(("expand", "broadcast_to"), lambda f: {"size": _shape(f, 2)}),
    "expand_as": lambda f: {"other": f.filled(*_shape(f, 2))},
    "meshgrid": lambda f: {"tensors": [_vector(f), f.filled(min(len(f.rows), _LONGEST_SIDE))]},
    "view_as_complex": lambda f: {"input": _pairs(f)},
    "slice": lambda f: {"dim": 0, "start": 1},
    **dict.fromkeys(
        ("narrow", "narrow_copy"), lambda f: {"dim": 0, "start": 1, "length": _but_one_row(f)}
    ),
    "select": lambda f: {"input": f.twice, "dim": 0, "index": 1},
    "split": lambda f: {"tensor": f.rows, "split_size_or_sections": _but_one_row(f), "dim": 0},
    "split_with_sizes": lambda f: {"split_sizes": (_but_one_row(f), 1), "dim": 0},
    "chunk": lambda f: {"chunks": 2, "dim": 0},
    "tensor_split": lambda f: {"indices_or_sections": 2, "dim": 0},
    "unbind": lambda f: {"input": f.twice, "dim": 0},
    "unfold": lambda f: {"dimension": 1, "size": f.rows.shape[1] - 1, "step": 1},
    "as_strided": lambda f: {"size": f.rows.shape[::-1], "stride": (1, f.rows.shape[1])},
    "roll": lambda f: {"shifts": 3},
    "repeat": lambda f: {"repeats": (2, 3)},
    "tile": lambda f: {"dims": (2, 3)},
    "repeat_interleave": lambda f: {"repeats": 2},
    "diag_embed": lambda f: {"input": f.rows[:, :_LONGEST_SIDE]},
    "diagflat": lambda f: {"input": f.rows[: _LONGEST_SIDE // f.rows.shape[1]]},
    "family:pad": lambda f: {"pad": (1, 2)},
}
