"""For tests of a rule's bounds, to which the amount of evidence is irrelevant."""

from dataclasses import replace

import opmatrix


def judge_bounds(*args, **kwargs):
    """`opmatrix.judge`, but `ok` and `cause` say only whether an element is outside its bound."""
    verdict = opmatrix.judge(*args, **kwargs)
    return verdict if verdict.conclusive else replace(verdict, ok=True, cause=None)
