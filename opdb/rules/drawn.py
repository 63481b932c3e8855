"""The rules for random results, of one call and of several."""

import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from opmatrix.opdb.cause_codes import Cause
from opmatrix.opdb.claims import Claim, holds
from opmatrix.opdb.dtypes import Array
from opmatrix.opdb.formats import widen
from opmatrix.opdb.names import Profile
from opmatrix.opdb.problem import Problem
from opmatrix.opdb.rules.laws import Law
from opmatrix.opdb.rules.randomness import FALSE_ALARM, Quantiles, Sample
from opmatrix.opdb.rules.several import one_call

ENOUGH_DRAWS = 2**13  # in one call, for the statistical tests

_LOOK_RANDOM = "the draws pass the statistical tests"


def _sample(law: Law, problem: Problem, results: Sequence[Array]) -> Sample:
    # Seeded by the draws, so that a verdict repeats and yet owes nothing to a fixed stream.
    values = np.stack([law.variates(got) for got in results])
    digest = hashlib.sha256(values.astype(np.float64).tobytes()).digest()
    spare = np.random.default_rng(list(digest)).random(values.shape)
    each = [law.quantiles(problem, got, spare[call, ...]) for call, got in enumerate(results)]
    low, high = np.stack([x.low for x in each]), np.stack([x.high for x in each])
    return Sample(values, Quantiles(low, high, each[0].blur, each[0].atom))


def _anomaly(law: Law, problem: Problem, results: Sequence[Array]) -> str | None:
    sample = _sample(law, problem, results)
    if not sample.values.size or (len(results) == 1 and math.prod(law.shape) < ENOUGH_DRAWS):
        return sample.constancy()
    if found := sample.anomaly():
        return found
    finer = [aspect for got in results if (aspect := law.low_bits(got))]
    found = _anomaly(finer[0][0], problem, [bits for _, bits in finer]) if finer else None
    return found and f"in the lowest 8 bits, {found}"


@dataclass(frozen=True)
class Drawn:
    """`law(**arguments)` is the distribution of the result, and `certain` its support in words."""

    law: Callable[..., Law]
    certain: str

    def draw(self, seed: int, /, **arguments: Any) -> Array:
        law = self.law(**arguments)
        return law.draw(np.random.default_rng(seed).random(law.shape))

    def claims(self, problem: Problem) -> list[Claim]:
        return [self.law(**problem.arguments).support(problem), self._statistics(problem)]

    def _statistics(self, problem: Problem) -> Claim:
        return holds(_LOOK_RANDOM, (), lambda outputs: not self._complaint(problem, outputs))

    def _complaint(self, problem: Problem, outputs: Sequence[Array]) -> str | None:
        return _anomaly(self.law(**problem.arguments), problem, outputs)

    def cause(self, judgement: Any) -> Cause | None:
        if judgement.failed.claim.subject == _LOOK_RANDOM:
            text = self._complaint(judgement.question.problem, list(map(widen, judgement.outputs)))
            return Cause("wrong_distribution", text) if text else None
        return Cause("impossible_sample", f"an impossible result: it must be {self.certain}")

    def describe(self, profile: Profile) -> str:
        return (
            f"{self.certain}; from {ENOUGH_DRAWS:,} draws on, tests of moments, fit and "
            f"independence at a false-alarm rate of {FALSE_ALARM:g}"
        )


class DrawnAfresh(Drawn):
    """The outputs are those of several calls, and together they are one sample."""

    def claims(self, problem: Problem) -> list[Claim]:
        once = one_call(problem)
        support = self.law(**once.arguments).support(once)

        def of_call(call: int, outputs: tuple[Array, ...]) -> Array:
            return support.observe((outputs[call],))

        calls = range(problem.arguments["calls"])
        each = (replace(support, observe=partial(of_call, call)) for call in calls)
        return [self._statistics(problem), *each]

    def _complaint(self, problem: Problem, outputs: Sequence[Array]) -> str | None:
        return super()._complaint(one_call(problem), outputs)

    def describe(self, profile: Profile) -> str:
        return f"{self.certain}; calls are independent, at a false-alarm rate of {FALSE_ALARM:g}"
