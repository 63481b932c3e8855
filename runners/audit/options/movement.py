"""The arguments of operators that move data."""

from opmatrix.runners.audit.witnesses import Witness, given


def _of_three_dimensions(**arguments: int) -> tuple[Witness, ...]:
    return given(input=lambda frame: frame.filled(3, 4, 5), **arguments)


OPTIONS: dict[str, tuple[Witness, ...]] = {
    "diagonal": given(diagonal=1),
    "dim": given(input=lambda frame: frame.filled(1, 3, 1), dim=0)
    + given(split_sizes=(4, 7), dim=1),
    "dim1": _of_three_dimensions(dim1=2) + _of_three_dimensions(dim1=0),
    "dim2": _of_three_dimensions(dim2=2) + _of_three_dimensions(dim2=0),
    "dims": given(dims=0) + given(dims=(1, 0)),
    "end": given(end=3),
    "end_dim": _of_three_dimensions(end_dim=1),
    "indexing": given(indexing="xy"),
    "k": given(k=2),
    "mode": given(mode="reflect"),
    "offset": given(offset=1),
    "start": given(start=2),
    "start_dim": given(start_dim=1),
    "step": given(step=2),
    "storage_offset": given(size=(2, 3), storage_offset=1),
}
