"""Arguments of functions of one operand."""

import numpy as np

from opmatrix.runners.audit.witnesses import Witness, given

OPTIONS: dict[str, tuple[Witness, ...]] = {
    "decimals": given(decimals=1),
    "eps": (Witness([0, 1], arguments={"eps": 0.25}),),
    **{
        name: (Witness([value], arguments={name: 3}),)
        for name, value in (("nan", np.nan), ("posinf", np.inf), ("neginf", -np.inf))
    },
}
