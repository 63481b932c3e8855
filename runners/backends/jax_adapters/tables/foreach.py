"""Unary operators on lists. JAX has no such routines, so each member gets a call of its own."""

from dataclasses import replace

from opmatrix.opdb.registry import OPERATORS
from opmatrix.opdb.rules.foreach import Listwise
from opmatrix.runners.backends.jax_adapters.adapter import Adapter
from opmatrix.runners.backends.jax_adapters.tables import unary

ADAPTERS = {
    name: replace(unary.ADAPTERS[op.rule.member.name], composed=True, mapped=True)
    for name, op in OPERATORS.items()
    if isinstance(op.rule, Listwise)
} | {"_foreach_frac": Adapter("foreach_frac", composed=True)}
