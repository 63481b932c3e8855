"""Other methods for functions of one operand."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.special

from opmatrix.opdb.dtypes import FLOATS, HALVES, INEXACT, Array
from opmatrix.opdb.formats import narrow, widen
from opmatrix.runners.audit.alternatives import common
from opmatrix.runners.audit.mutants import Alternative, Outputs, Site, in_working, only_if

_SHARED = {kernel.name: kernel for kernel in common.ALTERNATIVES}
_NUMPY = _SHARED["NumPy in the working precision"]
_LIBRARY = "log2 log10 tan asin acos atan cosh asinh acosh atanh"
_SCIPY = "erfinv erfcx ndtr log_ndtr i0e entr lgamma digamma"
_RECURRENCE_STEPS = 10


def _scipy(site: Site) -> Array:
    only_if(site.question.profile != "strict")
    x, function = site.working["input"], {"lgamma": "gammaln"}.get(site.name, site.name)
    right, least = widen(site.right[0]), np.finfo(x.dtype).smallest_normal
    # SciPy has its own conventions at infinities, and loses subnormals.
    usual = np.isfinite(x) & (np.abs(x) >= least) & (np.abs(right) >= least)
    return np.where(usual, getattr(scipy.special, function)(x), right)


def _by_recurrence(site: Site) -> Array:
    """Down from ten steps further out, where an asymptotic series would serve."""
    only_if(site.question.profile != "strict")
    x = site.working["input"]
    steps = [x + k for k in range(_RECURRENCE_STEPS)]
    if site.name == "lgamma":
        value = scipy.special.gammaln(x + _RECURRENCE_STEPS) - np.log(math.prod(steps))
    else:
        value = scipy.special.digamma(x + _RECURRENCE_STEPS) - sum(1 / step for step in steps)
    return np.where((x > 2.0**-20) & (x < _RECURRENCE_STEPS), value, widen(site.right[0]))


def _stage(site: Site, values: Any) -> Array:
    """Rounded as a kernel with 16-bit intermediates would, unless `strict` forbids that."""
    working = site.working["input"].dtype
    stored = working if site.question.profile == "strict" else site.dtype
    return narrow(values, stored).astype(working)


def _gammas_in_stages(site: Site) -> Any:
    x, p = site.working["input"], site.working["p"]
    terms = [_stage(site, scipy.special.gammaln(_stage(site, x - k / 2))) for k in range(p)]
    total = _stage(site, sum(terms)) + _stage(site, p * (p - 1) / 4 * math.log(math.pi))
    return np.where(x > 2.0**-20, total, widen(site.right[0]))


def _logit_in_stages(site: Site) -> Any:
    x, eps = site.working["input"], site.working["eps"]
    if eps is not None:
        x = np.clip(x, _stage(site, eps), _stage(site, 1 - _stage(site, eps)))
    return _stage(site, np.log(x)) - _stage(site, np.log1p(-x))


def _scaled_in_stages(site: Site) -> Any:
    only_if(site.working["decimals"])
    scale = _stage(site, 10.0 ** site.working["decimals"])
    return np.rint(_stage(site, site.working["input"] * scale)) / scale


def _textbook_ndtr(site: Site) -> Any:
    only_if(site.question.profile != "strict")
    return (1 + scipy.special.erf(site.working["input"] * math.sqrt(0.5))) / 2


def _any_exponent(site: Site) -> Outputs:
    mantissa, exponent = site.right
    return mantissa, np.where(np.isfinite(mantissa), exponent, -1)


def _sinc(input: Array) -> Array:
    return np.where(input == 0, 1, np.sin(math.pi * input) / (math.pi * input))


ALTERNATIVES = (
    replace(_SHARED["the other neighbour"], ops=f"{_LIBRARY} erfc erfinv erfcx deg2rad rad2deg"),
    replace(_NUMPY, ops=f"{_LIBRARY} angle", dtypes=HALVES),
    replace(_NUMPY, ops="square logit entr", dtypes=INEXACT),
    Alternative("SciPy", _scipy, _SCIPY, FLOATS),
    Alternative("by recurrence", _by_recurrence, "lgamma digamma", FLOATS),
    Alternative("each stage rounded", _gammas_in_stages, "mvlgamma", FLOATS),
    Alternative("log(x) - log1p(-x)", _logit_in_stages, "logit", FLOATS),
    Alternative("times a rounded power of ten", _scaled_in_stages, "round", FLOATS),
    Alternative("textbook formula", _textbook_ndtr, "ndtr", FLOATS),
    Alternative("sin(pi x) / (pi x)", in_working(_sinc), "sinc", FLOATS),
    Alternative("times a constant", in_working(lambda input: input * (math.pi / 180)), "deg2rad"),
    Alternative("over a constant", in_working(lambda input: input / (math.pi / 180)), "rad2deg"),
    Alternative(
        "zero with the sign of x",
        *(in_working(lambda input: np.copysign(input - np.trunc(input), input)), "frac"),
    ),
    Alternative("another exponent where none is defined", _any_exponent, "frexp"),
)
