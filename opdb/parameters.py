"""What a parameter is for, which PyTorch's name for it tells."""

from opmatrix.opdb.dtypes import BOOL, INT64

# These take part in type promotion, and reach a reference widened.
OPERANDS = frozenset(
    {"input", "self", "other", "exponent", "end", "tensor1", "tensor2", "min", "max"}
    | {"real", "imag", "abs", "angle"}
    | {"x1", "x2", "prepend", "append", "sorted_sequence"}
    | {"weight", "bias", "mat1", "mat2", "mat", "vec", "vec1", "vec2", "batch1", "batch2"}
    | {"tensor", "a", "b", "input1", "input2", "operands"}
    | {"src", "source", "values", "tensors", "A", "weights"}
)
OWN_DTYPES = {"condition": BOOL, "mask": BOOL, "index": INT64, "indices": INT64, "sorter": INT64}
TENSORS = OPERANDS | OWN_DTYPES.keys()
LISTS = frozenset({"tensors", "self", "operands", "indices"})


def parameter_of(label: str) -> str:
    """`tensors` for `tensors[0]`."""
    return label.partition("[")[0]
