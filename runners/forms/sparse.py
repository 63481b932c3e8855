"""The plain kernel on PyTorch's sparse tensors."""

import re
import warnings
from typing import Any

from opmatrix.opdb.checks.sparse import BLOCK
from opmatrix.opdb.operator import Arguments, Operator
from opmatrix.runners.arrays import Library
from opmatrix.runners.forms import Driver, Plain

# PyTorch has many ways to say that it has no kernel for a layout.
_NO_KERNEL = re.compile(
    r"not (yet |currently )?(implemented|supported)|unsupported|only .*support"
    r"|expected .*(layout|format)",
    re.IGNORECASE,
)


def _in_format(dense: Any, name: str) -> Any:
    import torch

    if name != "duplicates":
        block = {"blocksize": BLOCK} if name[0] == "b" else {}
        return dense.to_sparse(layout=getattr(torch, f"sparse_{name}"), **block)
    listed = dense.to_sparse()
    indices, values = listed.indices(), listed.values()
    part = values / 2 if values.is_floating_point() or values.is_complex() else values // 2
    part = torch.where(values.isfinite(), part, values)
    rest = torch.where(values.isfinite(), values - part, 0)
    both = torch.cat([indices, indices.flip(1)], 1), torch.cat([part, rest.flip(0)])
    return torch.sparse_coo_tensor(*both, dense.shape)


def _sparse(op: Operator, plain: Plain, library: Library, arguments: Arguments) -> Any:
    if library.name != "torch":
        raise NotImplementedError("only PyTorch's sparse tensors can be made")
    rest = dict(arguments)
    names, name = rest.pop("sparse"), rest.pop("format")
    with warnings.catch_warnings(action="ignore"):
        rest |= {operand: _in_format(rest[operand], name) for operand in names}
        before = {operand: rest[operand].to_dense() for operand in names}
        try:
            result = plain(**rest)
        except RuntimeError as error:
            if _NO_KERNEL.search(str(error)):
                raise NotImplementedError(f"no kernel for {name}") from error
            raise
        for operand in names:
            after = rest[operand].to_dense()
            if not after.isclose(before[operand], 0, 0, equal_nan=True).all():
                arguments[operand].copy_(after)  # where a changed input is looked for
        return result.to_dense()


DRIVERS = {"sparse": Driver(_sparse, frozenset({"sparse"}))}
