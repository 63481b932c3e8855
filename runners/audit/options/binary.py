"""Arguments of the activations."""

from opmatrix.runners.audit.witnesses import given

OPTIONS = {
    "lambd": given(lambd=1),
    "max_val": given(max_val=5),
    "min_val": given(min_val=-5),
    "negative_slope": given(negative_slope=0.5),
}
