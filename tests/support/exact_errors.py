"""How far a reference lies from the exact value."""

import numpy as np
from mpmath import mp

from opmatrix.opdb.dtypes import is_inexact
from opmatrix.opdb.formats import format_of
from support.exact import exact_value, to_mp

SHARE = 1 / 16  # of a claim's bound, the most that the reference's own error may take


def misses(question, tolerance=None):
    """A line for each element where the reference is further off than `tolerance`.

    That is a share of the claim's bound unless given, and nothing for an exact rule. Elements that
    the claim leaves undefined do not count. Past overflow, the reference need only overflow too.
    """
    call, claim = question.call, question.claims[0]
    exact = exact_value(call.op, call.arguments)
    assert claim.exact.shape == exact.shape, call
    with np.errstate(all="ignore"):
        tolerance = claim.allowed * SHARE if tolerance is None else tolerance
    tolerance, found = np.broadcast_to(tolerance, exact.shape), []
    for at in map(tuple, np.argwhere(claim.defined)):
        got = to_mp(claim.exact[at])
        if not _agrees(got, exact[at], to_mp(tolerance[at]), claim.dtype):
            operands = [x[at] for x in call.arrays.values()] if question.op.elementwise else at
            found.append(f"{call} at {operands}: {claim.exact[at]!s}, not {_brief(exact[at])}")
    return found


def _agrees(got, exact, tolerance, dtype):
    if not is_inexact(dtype):
        return (int(got) - int(exact)) % 256**dtype.itemsize == 0
    if mp.isnan(exact):
        return mp.isnan(got)
    beyond = mp.ldexp(1, format_of(dtype).highest_exponent + 1)
    if dtype.kind == "c" and abs(exact) >= beyond:
        return not abs(got) < beyond or abs(got - exact) <= tolerance
    if abs(exact) >= beyond:
        return got * mp.sign(exact) >= beyond
    return abs(got - exact) <= tolerance


def _brief(number):
    """Writing out an astronomical exponent takes for ever."""
    sizes = [mp.mag(part) for part in (number.real, number.imag) if mp.isnormal(part)]
    return mp.nstr(number, 22) if all(abs(x) < 10**6 for x in sizes) else "a value out of range"
