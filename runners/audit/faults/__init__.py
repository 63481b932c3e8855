"""The wrong kernels: those that any operator can have, and those of each family."""

from opmatrix.opdb.discovery import declared_in

FAULTS = tuple(fault for faults in declared_in(__name__, "FAULTS") for fault in faults)
