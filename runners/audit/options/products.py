"""Arguments of products."""

from opmatrix.runners.audit.witnesses import Witness, given

OPTIONS: dict[str, tuple[Witness, ...]] = {
    "alpha": given(alpha=False),
    "beta": given(beta=False),
    "bias": given(bias=lambda frame: frame.filled(3)),
    "dims": given(a=lambda frame: frame.filled(4, 4), b=lambda frame: frame.filled(4, 4), dims=1),
}
