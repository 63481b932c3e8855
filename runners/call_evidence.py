"""The minimum of evidence for accepting the result of a single call, in `judge`."""

from collections.abc import Sequence
from operator import itemgetter

import numpy as np

from opmatrix.opdb.claims import Claim
from opmatrix.opdb.derivatives.forms import TOTAL
from opmatrix.opdb.explain import INCONCLUSIVE
from opmatrix.opdb.judge import Judgement, quietly

MIN_DEFINED_SHARE = 1 / 2  # of the elements of each output


@quietly
def find_evidence_gap(judgement: Judgement, omitted_operands: Sequence[str] = ()) -> str | None:
    """Why outputs that are within their bounds are still inconclusive, or None if they are not.

    `omitted_operands` are those that the call updates and whose new values were not given.
    """
    if omitted_operands:
        return (
            f"inconclusive: the call updates {', '.join(omitted_operands)}; "
            "give the new values after the results, in that order"
        )
    question = judgement.question
    if question.op.result == "shape":
        return None
    # Of nonempty operands an empty result, as of `nonzero`, is an answer like any other.
    has_empty_operand = any(array.size == 0 for array in question.call.arrays.values())
    if has_empty_operand and all(0 in shape for _, shape in question.signature):
        return "inconclusive: an operand and the result are empty, so no element was judged"
    claims = _select_output_claims(question.claims)
    for claim in claims:
        defined_count, size = int(np.count_nonzero(claim.defined)), claim.exact.size
        if defined_count < MIN_DEFINED_SHARE * size:
            return (
                f"inconclusive: only {defined_count:,} of the {size:,} elements of "
                f"{claim.subject!r} were judged; the others are undefined for this call"
            )
        if not claim.is_conclusive(question.problem.flush) and _accepts_zeros(judgement, claim):
            return f"{INCONCLUSIVE} ({claim.subject})" if claims[1:] else INCONCLUSIVE
    return None


def _accepts_zeros(judgement: Judgement, claim: Claim) -> bool:
    """Another claim, such as one on a residual, may reject what the bound of `claim` admits."""
    indices = tuple(range(len(judgement.outputs)))
    zeroed = [claim.observe(indices)] if isinstance(claim.observe, itemgetter) else indices
    outputs = (np.zeros_like(x) if k in zeroed else x for k, x in enumerate(judgement.outputs))
    return judgement.question.judge(tuple(outputs)).ok


def _select_output_claims(claims: Sequence[Claim]) -> list[Claim]:
    """The main claim and those on other outputs, without those on derived properties."""
    main, *others = claims
    if main.subject == TOTAL:  # any split of a gradient among tied elements is correct
        return [main]
    return [main, *(claim for claim in others if isinstance(claim.observe, itemgetter))]
