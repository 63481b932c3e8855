"""Arguments that several families have, and those of convolution and pooling."""

from opmatrix.runners.audit.witnesses import Witness, given

OPTIONS: dict[str, tuple[Witness, ...]] = {
    "alpha": given(alpha=3),
    "approximate": (Witness([-2.7, 2.7], arguments={"approximate": "tanh"}),),
    "beta": given(beta=3),
    "bias": (
        *given(bias=lambda frame: frame.filled(2)),
        *given(bias=lambda frame: frame.filled(11)),
    ),
    "ceil_mode": given(ceil_mode=True),
    "correction": given(correction=6),
    "count_include_pad": given(padding=1, count_include_pad=False),
    "descending": given(descending=True),
    "dilation": given(dilation=2),
    "dim": given(dim=0) + given(dim=1),
    "divisor_override": given(divisor_override=2),
    "eps": given(eps=2.0),
    "full_matrices": given(full_matrices=False),
    "groups": given(groups=2, weight=lambda frame: frame.filled(2, 1, 2, 3)),
    "keepdim": given(keepdim=True),
    "largest": given(largest=False),
    "max": given(max=1),
    "min": given(min=5, max=7),
    "n": given(n=10),
    "norm": given(norm="ortho"),
    "padding": given(padding=1),
    "return_indices": given(return_indices=True),
    "rounding_mode": given(rounding_mode="floor"),
    "stride": given(stride=(3, 2)),
    "threshold": given(threshold=0.25),
    "value": given(value=3),
    "weight": given(weight=lambda frame: frame.filled(11)),
}
