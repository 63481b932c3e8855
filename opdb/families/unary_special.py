"""Special functions of one operand."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from opmatrix.opdb import special
from opmatrix.opdb.claims import Mask
from opmatrix.opdb.dtypes import HALVES, REAL_NUMBERS, REALS, Array, is_complex
from opmatrix.opdb.families.elementwise import Sparing, refusing
from opmatrix.opdb.families.unary import periodic, unary, with_arguments
from opmatrix.opdb.rules.conditioned import CONDITIONED
from opmatrix.opdb.rules.propagated import Propagated
from opmatrix.opdb.rules.special_functions import GAMMA, SPECIAL, ByFormula, SumOfGammas, as_in_cuda
from opmatrix.opdb.rules.ulp import Ulp
from opmatrix.opdb.special_gamma import digamma, is_pole, lgamma, mvlgamma, polygamma

_NO_HALVES = tuple(dtype for dtype in REALS if dtype not in HALVES)
_FAR_LEFT = -5  # erfc is still a normal number there


def _over_root_two(x: Any) -> Any:
    return x * np.sqrt(x.dtype.type(0.5))


def ndtr(input: Any) -> Any:
    return 0.5 * special.erfc(-_over_root_two(input))


def _textbook_ndtr(input: Any) -> Any:
    return 0.5 * (1 + special.erf(_over_root_two(input)))


def log_ndtr(x: Array) -> Any:
    left = np.log(special.erfcx(-_over_root_two(x)) / 2) - x * x / 2
    return np.where(x < 0, left, np.log1p(-ndtr(-x)))


def _log_ndtr_steps(input: Any) -> Any:
    """Far to the left, the two terms that carry the rounding errors stand for the whole."""
    scaled = _over_root_two(input)
    far = -(scaled * scaled) - np.log(-input)
    left = np.where(input < _FAR_LEFT, far, np.log(ndtr(input)))
    return np.where(input < 0, left, np.log1p(-ndtr(-input)))


def sinc(x: Array) -> Any:
    angle = special.pi(x.real) * x
    return np.where(
        x == 0, 1, (np.sin(angle) if is_complex(x.dtype) else special.sin_pi(x)) / angle
    )


def _sinc_steps(input: Any) -> Any:
    angle = special.pi(input) * input
    return np.where(np.abs(input) > 0, np.sin(angle) / angle, 1)


def entr(x: Any) -> Any:
    return np.where(x < 0, -np.inf, np.where(x > 0, -x * np.log(x), np.abs(x)))


def _clamped(x: Any, eps: float | None) -> Any:
    return x if eps is None else np.minimum(np.maximum(x, eps), 1 - x.dtype.type(eps))


def logit(input: Any, eps: float | None = None) -> Any:
    chance = _clamped(input, eps)
    return np.log(chance / (1 - chance))


def _logit_as_difference(input: Any, eps: float | None) -> Any:
    chance = _clamped(input, eps)
    return np.log(chance) - np.log(1 - chance)


def _at_a_pole(n: int, input: Array) -> Mask:
    """PyTorch documents no result. Only zero is sure, in odd orders, where both sides agree."""
    return n > 0 and is_pole(input) & ((input != 0) | (n % 2 == 0))


_special = partial(unary, cases=Sparing)
_ORDERS = Sparing(
    {"input": "positive"}, lambda dtype: [{"n": n} for n in (0, 2, 3, 4)], required={"n": 1}
)
_DIMENSIONS = Sparing({"input": "above-one"}, lambda dtype: ({"p": 1}, {"p": 3}), required={"p": 2})
_CLAMPS = Sparing({"input": "probability"}, lambda dtype: [{"eps": x} for x in (0.1, 1e-6, 1e-12)])

OPERATORS = (
    unary("erf", special.erf, Ulp("erf"), REALS, "special.erf"),
    _special("erfc", special.erfc, Ulp("erfc"), REALS, "special.erfc"),
    _special(
        "erfinv", special.erfinv, as_in_cuda("erfinv"), REALS, "special.erfinv", domain="within-one"
    ),
    _special("special.erfcx", special.erfcx, as_in_cuda("erfcx"), _NO_HALVES),
    _special("special.ndtr", ndtr, Propagated(textbook=(_textbook_ndtr,)), REALS),
    _special("special.log_ndtr", log_ndtr, ByFormula(_log_ndtr_steps), _NO_HALVES),
    unary("i0", special.i0, CONDITIONED, REALS, "special.i0"),
    _special("special.i0e", special.i0e, SPECIAL, REALS),
    _special("lgamma", lgamma, GAMMA, REALS, "special.gammaln", domain="positive"),
    _special("digamma", digamma, GAMMA, REALS, "special.psi", domain="positive"),
    replace(
        with_arguments("polygamma", polygamma, GAMMA, REALS, _ORDERS),
        undefined=_at_a_pole,
        invalid=refusing({"n": -1}),
    ),
    replace(
        with_arguments("mvlgamma", mvlgamma, SumOfGammas(), REAL_NUMBERS, _DIMENSIONS),
        aliases=("special.multigammaln",),
        undefined=lambda input, p: input <= (p - 1) / 2,
        invalid=refusing({"p": 0}),
    ),
    _special("sinc", sinc, periodic(ByFormula(_sinc_steps), lambda z: np.pi * z.real)),
    _special("special.entr", entr, Propagated(), REALS, domain="positive"),
    replace(
        with_arguments("logit", logit, Propagated(also=(_logit_as_difference,)), REALS, _CLAMPS),
        aliases=("special.logit",),
        undefined=lambda input, eps: eps is not None and eps > 0.5,
    ),
)
