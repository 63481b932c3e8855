"""`batching`: under `vmap`, each slice of the results is right for that slice of the operands."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from opmatrix.opdb.calls import Call, map_leaves
from opmatrix.opdb.cause_codes import Cause
from opmatrix.opdb.causes import diagnose
from opmatrix.opdb.checks import derivatives
from opmatrix.opdb.checks.deriving import borrowed, few_dtypes, form_of, is_pure, signed
from opmatrix.opdb.claims import Claim
from opmatrix.opdb.drafts import Draft, Tensor
from opmatrix.opdb.dtypes import FLOAT32, INT64, Array, DType
from opmatrix.opdb.judge import Judgement
from opmatrix.opdb.names import Profile
from opmatrix.opdb.operator import Arguments, Generator, Number, Operator
from opmatrix.opdb.problem import Problem

_BATCH = 3
_LARGEST = 1000  # elements of one slice
# The shape of their results depends on the values.
_RAGGED = {"nonzero", "masked_select", "unique", "bincount", "to_sparse", "item", "one_hot"}
_LAYERS = {
    *("linear", "matmul", "conv1d", "conv2d", "conv3d", "conv_transpose2d", "embedding", "mul"),
    *("layer_norm", "group_norm", "rms_norm", "softmax", "gelu", "cross_entropy", "mse_loss"),
}
_MOST_SAMPLED = 8
# These read memory, which `vmap` may lay out as it likes.
_ADDRESSING = {"as_strided", "view_as_complex"}


def slices(arguments: Arguments) -> list[dict[str, Any]]:
    """The calls that one batched call stands for. A batched tensor has its slices first."""
    plain = {name: x for name, x in arguments.items() if name not in ("batched", "batch_dim")}
    names = arguments["batched"]
    sizes: set[int] = set()
    map_leaves({name: plain[name] for name in names}, np.ndarray, lambda _, x: sizes.add(len(x)))
    (size,) = sizes

    def taken(place: int) -> dict[str, Any]:
        chosen = {name: plain[name] for name in names}
        return plain | map_leaves(chosen, np.ndarray, lambda _, x: np.asarray(x[place]))

    return [taken(place) for place in range(size)]


@dataclass(frozen=True, eq=False)
class _Stack(Problem):
    parts: tuple[Problem, ...]

    def dtype_of(self, output: Array) -> DType:
        place = next((k for k, x in enumerate(self.outputs) if x is output), 0)
        return self.parts[0].dtype_of(self.parts[0].outputs[place])


@dataclass(frozen=True, eq=False)
class Batched(Operator):
    """`rule.inner` is what is mapped: the plain operator, or a form of it."""

    def pose(
        self, arguments: Arguments, profile: Profile = "standard", flush: Iterable[DType] = ()
    ) -> Problem:
        assert isinstance(self.rule, _Slicewise)
        parts = tuple(self.rule.inner.pose(x, profile, flush) for x in slices(arguments))

        def stacked(**ignored: Any) -> tuple[Array, ...]:
            return tuple(map(np.stack, zip(*(part.outputs for part in parts), strict=True)))

        first = parts[0]
        return _Stack(stacked, first.arguments, first.dtype, profile, first.flush, parts)


@dataclass(frozen=True)
class _Slicewise:
    inner: Operator

    def claims(self, problem: Problem) -> list[Claim]:
        assert isinstance(problem, _Stack)
        return [
            replace(
                claim.waive(bool(self.inner.undefined) and self._undefined(part)),
                subject=f"{claim.subject} of slice {place}",
                observe=partial(_in_slice, claim.observe, place),
            )
            for place, part in enumerate(problem.parts)
            for claim in self.inner.rule.claims(part)
        ]

    def _undefined(self, part: Problem) -> Any:
        return self.inner.undefined and self.inner.undefined(**part.arguments)

    def describe(self, profile: Profile) -> str:
        return f"in each slice, {self.inner.rule.describe(profile)}"


def _in_slice(observe: Callable[..., Array], place: int, outputs: tuple[Array, ...]) -> Array:
    return observe(tuple(np.asarray(output[place]) for output in outputs))


def _cause(inner: Operator, judgement: Judgement) -> Cause | None:
    question = judgement.question
    for place, arguments in enumerate(slices(question.call.arguments)):
        alone = replace(question, call=Call(inner.name, arguments))
        verdict = alone.judge(tuple(np.asarray(output[place]) for output in judgement.outputs))
        if not verdict.ok:
            return diagnose(verdict).add_context(suffix=f", in slice {place} of the batch")
    return None


def _grown(label: str, tensor: Tensor) -> Tensor:
    axis = tensor.axis if tensor.axis is None or tensor.axis < 0 else tensor.axis + 1
    return replace(tensor, shape=(_BATCH, *tensor.shape), axis=axis)


def _drafts(op: Operator, dtype: DType) -> Iterator[Draft]:
    """All operands batched, and each alone; the batch first in memory, and last."""
    for draft in borrowed(op, dtype, _LARGEST):
        names = tuple(
            name
            for name, value in draft.arguments.items()
            if name in op.operand_names and isinstance(value, Tensor | list)
        )
        groups = dict.fromkeys([names, *((name,) for name in names)] if names else [])
        for place, group in enumerate(groups):
            grown = map_leaves({name: draft.arguments[name] for name in group}, Tensor, _grown)
            for dim in (0, -1):
                arguments = {**draft.arguments, **grown, "batched": group, "batch_dim": dim}
                yield Draft(arguments, draft.quick and (dim == -1) == (place == 0))


def _samples(gradient: Operator, dtype: DType) -> Iterator[Draft]:
    """The input and the cotangent are batched, and the weights shared: each gets its gradients."""
    for place, draft in enumerate(islice(gradient.generators["grad"](dtype), _MOST_SAMPLED)):
        group = (next(iter(gradient.annotations)), "cotangent")
        grown = map_leaves({name: draft.arguments[name] for name in group}, Tensor, _grown)
        yield Draft({**draft.arguments, **grown, "batched": group}, quick=place < 2)


def _vmapped(inner: Operator, form: str, dtypes: tuple[DType, ...], cases: Generator) -> Operator:
    return form_of(
        *(inner.plain, form, Batched),
        reference=signed(lambda **arguments: None, inner, batched=Number, batch_dim=Number),
        rule=_Slicewise(inner),
        dtypes=dtypes,
        generators={"batching": cases},
        undefined=None,
        elementwise=False,
        cause=partial(_cause, inner),
    )


def _batched(op: Operator) -> Iterator[Operator]:
    if (
        is_pure(op)
        and op.family != "foreach"
        and op.operand_names
        and op.short_name not in _RAGGED | _ADDRESSING
    ):
        yield _vmapped(op, "vmap", few_dtypes(op, FLOAT32, INT64), partial(_drafts, op))
    if op.short_name in _LAYERS:
        gradient = next(x for derive in derivatives.DERIVATIONS for x in derive(op))
        yield _vmapped(gradient, "per-sample-grad", (FLOAT32,), partial(_samples, gradient))


DERIVATIONS = (_batched,)
