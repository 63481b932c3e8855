"""The method of each differentiable operator.

A module's `METHODS` go by the operator's name, without `nn.functional.` or `special.`.
`WITHOUT` gives the reason why an operator with inexact operands and results has no method.
"""

from collections import ChainMap
from collections.abc import Mapping
from functools import cache

from opmatrix.opdb.custom import Custom
from opmatrix.opdb.derivatives.declared import OfFormula
from opmatrix.opdb.derivatives.method import Method
from opmatrix.opdb.discovery import declared_in
from opmatrix.opdb.operator import Operator


def each(method: Method, names: str) -> dict[str, Method]:
    return dict.fromkeys(names.split(), method)


@cache
def _methods() -> Mapping[str, Method]:
    return dict(ChainMap(*declared_in(__name__, "METHODS")))


def method_of(op: Operator) -> Method | None:
    if isinstance(op, Custom):
        return OfFormula(constant=op.constant)
    return _methods().get(op.name.removeprefix("nn.functional.").removeprefix("special."))
