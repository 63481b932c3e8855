"""Arguments of distances, differences, quantiles and searches."""

import numpy as np

from opmatrix.runners.audit.witnesses import Witness, given

OPTIONS: dict[str, tuple[Witness, ...]] = {
    "append": given(append=lambda frame: frame.rows),
    "dim": given(k=2, dim=0),
    "eps": given(eps=50.0),
    "interpolation": given(q=0.35, interpolation="lower"),
    "out_int32": given(out_int32=True),
    "p": given(p=1),
    "prepend": given(prepend=lambda frame: frame.rows),
    "right": given(right=True),
    "side": given(side="right"),
    "sorter": given(
        sorted_sequence=lambda frame: frame.rows, sorter=lambda frame: np.argsort(frame.rows)
    ),
}
