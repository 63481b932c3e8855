"""Arguments of reading and writing by index."""

from opmatrix.runners.audit.witnesses import Witness, given

OPTIONS: dict[str, tuple[Witness, ...]] = {
    "accumulate": given(accumulate=True),
    "as_tuple": given(as_tuple=True),
    "include_self": given(include_self=False),
    "minlength": given(minlength=120),
    "reduce": given(reduce="multiply"),
    "src": given(src=lambda frame: frame.rows),
    "value": given(src=None, value=3),
    "weights": given(weights=lambda frame: frame.rows.reshape(-1)),
}
