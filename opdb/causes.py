"""Naming why a result is wrong, where the evidence supports a name.

Most causes are tested and not guessed: the call is changed as the suspected fault would change
it, and the cause is named only if the wrong elements then become right.
"""

import io
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from opmatrix.opdb import imprecision, readings
from opmatrix.opdb.calls import Call
from opmatrix.opdb.cause_codes import Cause, CauseCode
from opmatrix.opdb.dtypes import (
    FLOATS,
    Array,
    is_complex,
    is_inexact,
)
from opmatrix.opdb.evidence import Evidence, classify_elements, equal
from opmatrix.opdb.explain import worst_index
from opmatrix.opdb.failure_size import measure_failure
from opmatrix.opdb.formats import Format, from_parts, map_parts, narrow, widen
from opmatrix.opdb.judge import INVALID_CALL, Judgement, quietly
from opmatrix.opdb.problem import Sum
from opmatrix.opdb.rules.foreach import Listwise

_LONGEST_TAIL = 256
_DRIFT = 8  # times the bound; a scan's rounding errors grow, and cross it near the end first
_LARGEST_SEARCHED = 20_000  # elements, where a cause takes many trials to find


def _tail(evidence: Evidence) -> str | None:
    wrong = evidence.comparison.wrong
    if not evidence.question.op.elementwise and evidence.comparison.budget.max() < _DRIFT:
        return None
    views = [("", wrong.reshape(-1))]
    views += [(f" along dim {d}", np.moveaxis(wrong, d, 0)) for d in range(wrong.ndim)]
    for where, view in views:
        count = len(view) - int(view.reshape(len(view), -1).any(1).argmax())
        dense = count <= min(len(view) / 2, _LONGEST_TAIL) and view[-count:].mean() >= 0.75
        # The elements of one row tend to fail together, unless the operator is elementwise.
        apart = np.count_nonzero(view) if evidence.question.op.elementwise else count
        whole_rows = not where and wrong.ndim > 1 and count % wrong.shape[-1] == 0
        if dense and not whole_rows and (count / len(view)) ** apart < imprecision.COINCIDENCE:
            elements = "element" if count == 1 else f"{count} elements"
            text = f"only the last {elements} wrong{where}, of {len(view):,}"
            # An error that grows along a sweep spares some elements, where roundings cancel.
            onward = np.logical_or.accumulate(wrong.reshape(-1)).reshape(wrong.shape)
            return None if any(_set_apart_by_value(evidence, x) for x in (wrong, onward)) else text
    return None


def _set_apart_by_value(evidence: Evidence, wrong: Array) -> bool:
    """In a sweep the last elements are also the largest, and either could be why they fail."""
    question = evidence.question
    for operand in question.problem.operands.values() if question.op.elementwise else ():
        values = np.broadcast_to(operand, wrong.shape)
        ranks = np.unique(values, return_inverse=True)[1].reshape(wrong.shape)
        low, high, right = ranks[wrong].min(), ranks[wrong].max(), ranks[~wrong]
        if wrong.sum() == 1:
            low, high = (low - 1, high + 1) if 0 < low < ranks.max() else (low, high)
        if right.size and not ((low <= right) & (right <= high)).any():
            return True
    return False


def _ignored_argument(evidence: Evidence) -> str | None:
    call = evidence.call
    if np.isnan(evidence.got).all() and np.isnan(evidence.inputs).any():
        return None  # a NaN that is passed on looks the same whatever it was multiplied by
    for name in call.arguments.keys() & evidence.question.op.defaults.keys():
        others = {key: value for key, value in call.arguments.items() if key != name}
        without = replace(call, arguments=others)
        if evidence.explained_by(without) and not _same_answer(evidence, without):
            return f"argument `{name}` ignored"
    return None


def _same_answer(evidence: Evidence, call: Call) -> bool:
    """Another call can excuse a result merely by having a wider bound."""
    claim = replace(evidence.question, call=call).claims[evidence.place]
    return bool(equal(evidence.at_focus(claim.nearest), evidence.wanted).all())


def _nan_dropped(evidence: Evidence) -> str | None:
    if np.isnan(evidence.wanted).all() and not np.isnan(evidence.got).any():
        return "NaN dropped" if np.isnan(evidence.inputs).any() else None
    if evidence.question.op.elementwise or not np.isnan(evidence.inputs).any():
        return None
    for stand_in in (-np.inf, np.inf):

        def without_nan(label: str, array: Array, stand_in: float = stand_in) -> Array:
            return np.where(np.isnan(array), narrow(stand_in, array.dtype), array)

        if evidence.explained_by(evidence.call.map_arrays(without_nan)):
            return f"NaN dropped: it counts as {stand_in}"
    return None


def _left_out(evidence: Evidence) -> str | None:
    call, question = evidence.call, evidence.question
    if question.op.elementwise or not 0 < call.size <= _LARGEST_SEARCHED:
        return None
    if question.op.family in ("shape", "view", "pad"):
        return None  # without an element the others shift, which mimics a wrong offset
    if np.prod(1 / evidence.at_focus(evidence.comparison.budget)) > imprecision.COINCIDENCE**1.5:
        return None  # so near the bound, one of many guesses would fit by chance
    label, array = max(call.arrays.items(), key=lambda item: item[1].size)

    def right_without(dim: int, places: range) -> bool:
        kept = np.delete(array, places, dim)
        if isinstance(question.problem.returned, Sum):
            kept = array.copy()
            np.moveaxis(kept, dim, 0)[places] = 0
        return evidence.explained_by(evidence.with_arguments(**{label: kept}))

    for dim, size in enumerate(array.shape if label in call.arguments else ()):
        remainders = {1, *(size % 2**bits for bits in range(1, 11))}
        for count in sorted(k for k in remainders if 0 < k <= size / 2):
            if right_without(dim, range(size - count, size)) and not right_without(
                dim, range(count)
            ):
                elements = "element" if count == 1 else f"{count} elements"
                return f"the last {elements} of {size:,} along dim {dim} of {label} left out"
    return None


def _cancellation(evidence: Evidence) -> str | None:
    """Small results have the absolute error of a rounding at 1, as from 1 + x or x - 1."""
    fmt, comparison = evidence.format, evidence.comparison
    if fmt is None or not evidence.question.op.elementwise or len(evidence.call.arrays) > 1:
        return None
    size, error = np.abs(evidence.wanted), evidence.at_focus(comparison.error)
    lost = (error > size / 16) & (size > fmt.unit**2 / 4) & (size > fmt.smallest_normal)
    if lost.any() and error.max() <= 8 * fmt.unit and not _exponential_overflows(evidence, fmt):
        return "cancellation: small results are accurate only in absolute terms"
    return None


def _flushed(evidence: Evidence) -> str | None:
    problem = evidence.question.problem
    if not is_inexact(problem.dtype) or problem.flush:
        return None
    parts = [part for x in (evidence.inputs, evidence.wanted) for part in (x.real, x.imag)]
    seen = any(problem.format.is_subnormal(part).any() for part in parts)
    # Flushing would excuse these too, but would not produce them, or an overflow is likelier.
    spoiled = is_complex(evidence.got.dtype) and not np.isfinite(evidence.got).all()
    normal = (np.abs(evidence.wanted) >= problem.format.smallest_normal).all()
    vanished = normal and len(evidence.call.arrays) == 1 and not evidence.question.op.elementwise
    if np.isnan(evidence.got).all() or vanished:
        spoiled = spoiled or bool(_overflow(evidence) or _detect_underflow(evidence))
    count_overflows = (
        not evidence.question.op.elementwise and evidence.inputs.size > problem.format.largest
    )
    kept = any(problem.format.is_subnormal(x).any() for x in (evidence.got.real, evidence.got.imag))
    explained = (
        seen and not (spoiled or count_overflows or kept) and evidence.explained_by(flush=FLOATS)
    )
    return "subnormals flushed to zero" if explained and not _read_subnormals(evidence) else None


def _read_subnormals(evidence: Evidence) -> bool:
    """Flushing widens a bound, and so excuses results that flushed operands do not give."""
    problem, op = evidence.question.problem, evidence.question.op
    is_formula = not op.elementwise and len(problem.outputs) == 1
    if not is_formula and not isinstance(problem.returned, Sum):
        return False
    error = evidence.at_focus(evidence.comparison.error)
    flushed = [x.exact for x in readings.flushed(problem, evidence.call.arguments, FLOATS)]
    gaps = [np.abs(evidence.at_focus(x) - evidence.got) for x in flushed]
    if isinstance(problem.returned, Sum):
        return bool(gaps) and all((gap > 4 * error).all() for gap in gaps)
    normal = (np.abs(evidence.wanted) >= problem.format.smallest_normal).all()
    return bool(normal) and all((gap > error / 2).mean() > 0.5 for gap in gaps)


def _sign_of_zero(evidence: Evidence) -> str | None:
    return "wrong sign of zero" if equal(evidence.got, evidence.wanted).all() else None


def _branch_cut(evidence: Evidence) -> str | None:
    def plus_zero(label: str, array: Array) -> Array:
        return from_parts(array.real, np.where(array.imag == 0, np.abs(array.imag), array.imag))

    if not is_complex(evidence.inputs.dtype) or not (evidence.inputs.imag == 0).any():
        return None
    explained = evidence.explained_by(evidence.call.map_arrays(plus_zero))
    return "wrong side of a branch cut: the sign of zero is ignored" if explained else None


def _infinity(evidence: Evidence) -> str | None:
    got, wanted, inputs = evidence.got, evidence.wanted, evidence.inputs
    if evidence.format is None or np.isfinite(inputs).all() or np.isnan(wanted).any():
        return None
    if np.isfinite(got).any() and not np.isinf(wanted).all():
        return None

    if evidence.question.op.elementwise and np.isnan(got).all() and np.isfinite(wanted).any():
        operands = map(evidence.at_focus, evidence.question.problem.operands.values())
        if np.any([np.isnan(x) for x in operands], 0).all():
            return "a NaN is passed on, where a number is due"

    def tamed(label: str, array: Array) -> Array:
        return np.where(np.isfinite(array), array, np.ones((), array.dtype))

    claims = replace(evidence.question, call=evidence.call.map_arrays(tamed)).claims
    unaffected = evidence.at_focus(claims[evidence.place].nearest) == wanted
    if np.isinf(inputs).any() and (evidence.question.op.elementwise or not unaffected.any()):
        return f"infinity mishandled: got {evidence.shown(got)} for {evidence.shown(wanted)}"
    if unaffected.all() and not _is_large(evidence, evidence.format.largest**0.5):
        return "a NaN or infinity leaks into a result that does not depend on it"
    return None


def _is_large(evidence: Evidence, threshold: float) -> bool:
    finite = evidence.inputs[np.isfinite(evidence.inputs)]
    return bool(np.abs(finite).max(initial=0) > threshold)


def _exponential_overflows(evidence: Evidence, fmt: Format) -> bool:
    beyond = np.abs(evidence.inputs) > math.log(fmt.largest)
    return evidence.question.op.elementwise and bool(beyond.all())


def _apart_from_magnitudes(evidence: Evidence) -> bool:
    """Whether NaN stands for a zero that no operand's size affects, as from 0 / 0 or 0 log 0."""
    question = evidence.question
    if question.op.elementwise or evidence.wanted.any() or not np.isnan(evidence.got).all():
        return False

    def moderate(label: str, array: Array) -> Array:
        if not is_inexact(array.dtype):
            return array
        return narrow(map_parts(widen(array), lambda part: np.frexp(part)[0]), array.dtype)

    with suppress(*INVALID_CALL):
        claims = replace(question, call=evidence.call.map_arrays(moderate)).claims
        return not evidence.at_focus(claims[evidence.place].exact).any()
    return False


def _logarithm_of_zero(evidence: Evidence) -> str | None:
    """The formula itself meets log(0) there, and gets past it by a limit or a clamp."""
    problem, fmt, got = evidence.question.problem, evidence.format, evidence.got
    if fmt is None or np.isfinite(got).any() or not np.isfinite(evidence.wanted).all():
        return None
    if not np.isfinite(evidence.inputs).all() or _is_large(evidence, fmt.largest**0.5):
        return None
    warnings = io.StringIO()
    behind = problem.operands if evidence.question.op.elementwise else {}
    with np.errstate(divide="log", call=warnings):
        problem.evaluate(**{name: evidence.at_focus(x) for name, x in behind.items()})
    if " in log" not in warnings.getvalue() or problem.exact.shape != evidence.focus.shape:
        return None
    moved = {k: np.where((x == 0) | (x == 1), 0.5, x) for k, x in problem.operands.items()}
    with suppress(*INVALID_CALL):
        if evidence.at_focus(problem.evaluate(**moved) != problem.exact).all():
            shown = evidence.shown(got), evidence.shown(evidence.wanted)
            return "log(0) is not handled: got {} for {}".format(*shown)
    return None


def _may_be_out_of_range(evidence: Evidence) -> bool:
    """Whether the operator computes intermediates, of a finite result."""
    computes = bool(np.any(evidence.comparison.claim.allowed))
    return computes and bool(np.isfinite(evidence.wanted).all()) and not _infinity(evidence)


def _overflow(evidence: Evidence) -> str | None:
    fmt, got = evidence.format, evidence.got
    if fmt is None or not _may_be_out_of_range(evidence):
        return None
    # Something must be large enough for its exponential, its square or its count to overflow.
    many = not evidence.question.op.elementwise and evidence.inputs.size > fmt.largest / 16
    if not np.isfinite(got).any():
        sizes = np.abs(evidence.inputs[np.isfinite(evidence.inputs) & (evidence.inputs != 0)])
        quotient = sizes.max(initial=0) > fmt.largest * sizes.min(initial=np.inf)
        reciprocal = np.isinf(got).all() and fmt.is_subnormal(sizes).any()
        plausible = many or quotient or reciprocal or _is_large(evidence, math.log(fmt.largest) / 4)
        named = plausible and (many or not _apart_from_magnitudes(evidence))
        return "overflow in an intermediate" if named else None
    if got.any() or evidence.has_moderate_inputs:
        return None
    if many or _is_large(evidence, fmt.largest**0.5 / 2) or _exponential_overflows(evidence, fmt):
        return "overflow in an intermediate, which leaves zero"
    return None


def _detect_underflow(evidence: Evidence) -> str | None:
    fmt = evidence.format
    if fmt is None or not _may_be_out_of_range(evidence):
        return None
    if evidence.got.any() or evidence.has_moderate_inputs:
        return None
    squares_vanish = not _is_large(evidence, fmt.smallest_normal**0.5)
    several = len(evidence.call.arrays) > 1
    return "underflow in an intermediate" if squares_vanish and several else None


_DETECTORS: tuple[tuple[CauseCode, Callable[[Evidence], str | None]], ...] = (
    ("wrong_zero_sign", _sign_of_zero),
    ("wrong_tail", _tail),
    ("argument_ignored", _ignored_argument),
    ("nan_dropped", _nan_dropped),
    ("elements_omitted", _left_out),
    ("cancellation", _cancellation),
    ("subnormals_flushed", _flushed),
    ("wrong_branch", _branch_cut),
    ("log_of_zero", _logarithm_of_zero),
    ("intermediate_overflow", _overflow),
    ("intermediate_underflow", _detect_underflow),
    ("infinity_mishandled", _infinity),
    *imprecision.DETECTORS,
)


def _in_member(judgement: Judgement, rule: Listwise) -> Cause:
    """The cause in the failed member of a list, as if it had been a call of its own."""
    question, members = judgement.question, judgement.question.call.arguments["self"]
    failed = next(k for k, x in enumerate(judgement.comparisons) if x is judgement.failed)
    place = rule.order(members)[failed]
    alone = replace(question, call=Call(rule.member.name, {"input": members[place]}))
    cause = diagnose(alone.judge(judgement.outputs[place : place + 1]))
    return cause.add_context(suffix=f", in self[{place}] of {len(members)}")


class Diagnosis(NamedTuple):
    cause: Cause
    judgement: Judgement  # in which only the elements with this cause are wrong


def diagnose(judgement: Judgement) -> Cause:
    """The cause of the worst elements of a judgement that is not ok."""
    return next(diagnose_all(judgement)).cause


def diagnose_all(judgement: Judgement) -> Iterator[Diagnosis]:
    """A diagnosis for each way in which elements are wrong, the most severe first."""
    if judgement.malformed:
        yield Diagnosis(judgement.malformed, judgement)
    for part in split_by_symptom(judgement):
        yield Diagnosis(_diagnose_part(judgement, part), part)


@quietly
def split_by_symptom(judgement: Judgement) -> list[Judgement]:
    """Splits the first failed comparison. Later ones stay with its most severe part."""
    if (failed := judgement.failed) is None:
        return []
    classes = classify_elements(failed)
    present = np.unique(classes[failed.wrong])
    if len(present) == 1:
        return [judgement]

    def restrict(element_class: int, *, keep_others: bool = False) -> Judgement:
        comparisons = [
            x.forgive(classes != element_class if x is failed else not keep_others)
            for x in judgement.comparisons
        ]
        return replace(judgement, comparisons=comparisons)

    first, *others = sorted(present, key=lambda x: -measure_failure(restrict(x)).severity)
    return [restrict(first, keep_others=True), *map(restrict, others)]


@quietly
def _diagnose_part(judgement: Judgement, part: Judgement) -> Cause:
    assert judgement.failed and part.failed
    op = judgement.question.op
    if own := op.cause and op.cause(part):
        return own
    if isinstance(rule := op.rule, Listwise):
        return _in_member(part, rule)
    evidence = Evidence(judgement, judgement.failed, worst_index(part.failed))
    causes = (Cause(code, text) for code, detect in _DETECTORS if (text := detect(evidence)))
    return next(causes, None) or imprecision.describe_error(evidence)
