"""Stable identifiers of causes. Expectations files store them, so none is renamed or reused."""

from typing import Literal, NamedTuple, get_args

# The most specific first. docs/verdicts.md describes each.
CauseCode = Literal[
    "crash",
    "timeout",
    "fp_environment_changed",
    "out_of_bounds_write",
    "out_of_bounds_read",
    "unwritten_output",
    "uninitialized_read",
    "input_modified",
    "wrong_stream",
    "exception",
    "invalid_return",
    "wrong_output_count",
    "wrong_dtype",
    "wrong_shape",
    "earlier_call",
    "alignment_dependent",
    "layout_dependent",
    "invalid_call_accepted",
    "wrong_aliasing",
    "wrong_view",
    "nondeterministic",
    "impossible_sample",
    "wrong_distribution",
    "wrong_conversion",
    "wrong_tail",
    "argument_ignored",
    "nan_dropped",
    "elements_omitted",
    "cancellation",
    "subnormals_flushed",
    "wrong_branch",
    "log_of_zero",
    "intermediate_overflow",
    "intermediate_underflow",
    "infinity_mishandled",
    "zero_derivative",
    "wrong_conjugation",
    "truncation",
    "narrow_operands",
    "narrow_accumulator",
    "wrong_factor",
    "property_violated",
    "wrong_non_finite",
    "inaccurate",
    "wrong_zero_sign",
    "not_repeatable",
]
CAUSE_CODES: tuple[CauseCode, ...] = get_args(CauseCode)
# These describe a symptom, and name no mechanism.
GENERIC_CODES: tuple[CauseCode, ...] = ("property_violated", "wrong_non_finite", "inaccurate")
# Diagnoses of a finite error. A small change in the error can turn one of them into another.
FINITE_ERROR_CODES: tuple[CauseCode, ...] = (
    "wrong_tail",
    "elements_omitted",
    "cancellation",
    "subnormals_flushed",
    "truncation",
    "narrow_operands",
    "narrow_accumulator",
    "wrong_factor",
    "inaccurate",
)
# Which cases fail in these ways varies from run to run.
UNSTABLE_CODES: tuple[CauseCode, ...] = ("earlier_call", "not_repeatable")


class Cause(NamedTuple):
    code: CauseCode
    text: str

    def add_context(self, prefix: str = "", suffix: str = "") -> "Cause":
        return Cause(self.code, f"{prefix}{self.text}{suffix}")
