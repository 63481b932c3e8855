"""Naming which derivative is wrong, and how."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from opmatrix.opdb.cause_codes import Cause, CauseCode
from opmatrix.opdb.derivatives.forms import TOTAL, Differentiated, listed
from opmatrix.opdb.dtypes import BOOL, Array, is_complex
from opmatrix.opdb.evidence import Evidence
from opmatrix.opdb.explain import spell, worst_index
from opmatrix.opdb.imprecision import get_generic_code
from opmatrix.opdb.judge import Judgement

_ENOUGH = 3  # wrong elements, to speak of a common factor


def _fits(evidence: Evidence, guess: Array, slack: float = 1) -> bool:
    """Whether every defined element is what `guess` says, within the bound."""
    claim = evidence.comparison.claim
    close = np.abs(evidence.comparison.got - guess) <= slack * claim.allowed
    return bool((close | ~claim.defined).all())


def _conjugated(evidence: Evidence) -> str | None:
    exact = evidence.comparison.claim.exact
    return "is the conjugate" if is_complex(exact.dtype) and _fits(evidence, exact.conj()) else None


def _other_convention(evidence: Evidence) -> str | None:
    problem, claim = evidence.question.problem, evidence.comparison.claim
    if not is_complex(problem.dtype) or evidence.question.op.form != "grad":
        return None
    cotangent = [x.conj() for x in listed(problem.arguments["cotangent"])]
    theirs = problem.reference(**{**problem.arguments, "cotangent": cotangent})[evidence.place]
    fits = theirs.shape == claim.exact.shape and _fits(evidence, theirs.conj(), 2)
    return "lacks a conjugate: the slope must be conjugated, as in PyTorch" if fits else None


def _zero(evidence: Evidence) -> str | None:
    return "is all zeros" if evidence.focus.size > 1 and not evidence.comparison.got.any() else None


def _ignored_argument(evidence: Evidence) -> str | None:
    call, op = evidence.call, evidence.question.op
    for name in call.arguments.keys() & op.plain.defaults.keys():
        without = replace(call, arguments={k: x for k, x in call.arguments.items() if k != name})
        if evidence.explained_by(without):
            other = replace(evidence.question, call=without).claims[evidence.place]
            claim = evidence.comparison.claim
            # Another call can excuse a result merely by having a wider bound.
            if evidence.at_focus(np.abs(other.exact - claim.exact) > claim.allowed / 2).all():
                return f"ignores the argument `{name}`"
    return None


def _factor(evidence: Evidence) -> str | None:
    ratios = evidence.got / evidence.at_focus(evidence.comparison.claim.exact)
    ratio = np.median(ratios.real)
    if len(ratios) < _ENOUGH or not np.isfinite(ratio) or not ratio:
        return None
    if not _fits(evidence, ratio * evidence.comparison.claim.exact, max(abs(ratio), 1)):
        return None
    return "has the wrong sign" if abs(ratio + 1) < 0.02 else f"is {ratio:.4g} times the right one"


def _unnamed(evidence: Evidence) -> str:
    comparison, problem = evidence.comparison, evidence.question.problem
    assert isinstance(problem, Differentiated)
    claim, index = comparison.claim, worst_index(comparison)
    got, exact = (spell(x[index], claim.dtype) for x in (comparison.got, claim.nearest))
    operands = problem.point.operands if problem.point.op.elementwise else {}
    inputs = ", ".join(
        f"{label} = {spell(x[index], problem.dtype)}"
        for label, x in operands.items()
        if x.shape == claim.exact.shape
    )
    return f"is {got} for {exact}{inputs and ' at '}{inputs}"


_DETECTORS: tuple[tuple[CauseCode, Callable[[Evidence], str | None]], ...] = (
    ("zero_derivative", _zero),
    ("wrong_conjugation", _conjugated),
    ("wrong_conjugation", _other_convention),
    ("argument_ignored", _ignored_argument),
    ("wrong_factor", _factor),
)


def cause(judgement: Judgement) -> Cause:
    wrong = (x for x in judgement.comparisons if x.wrong.any())
    failed = min(wrong, key=lambda x: x.claim.subject == TOTAL)  # which names no operand
    claim, evidence = failed.claim, Evidence(judgement, failed)
    if claim.dtype == BOOL:
        return Cause("property_violated", f"this does not hold: {claim.subject}")
    causes = (Cause(code, text) for code, detect in _DETECTORS if (text := detect(evidence)))
    found = next(causes, None) or Cause(get_generic_code(evidence), _unnamed(evidence))
    return found.add_context(f"the {claim.subject} ")
