"""Right kernels that differ from the references. All compute in a real kernel's precision."""

from opmatrix.opdb.discovery import declared_in

ALTERNATIVES = tuple(x for kernels in declared_in(__name__, "ALTERNATIVES") for x in kernels)
