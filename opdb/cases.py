"""Cases and their ids.

An id spells out its whole call, as in `v1/sum/float32/values/spike:3x17:axis1,dim=1/0`: version,
operator, dtype, check, arguments and seed. So it still opens after its family has dropped it.
A subscript such as `[1:5:2, ..., None, :]` is spelled `1..5by2+...+None+..`.
"""

__lazy_modules__ = ["opmatrix.opdb.cost"]

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from opmatrix.opdb.calls import Call, Subscript, map_leaves
from opmatrix.opdb.cost import estimate_cost
from opmatrix.opdb.drafts import Draft, Tensor
from opmatrix.opdb.dtypes import BY_NAME, FLOAT32, DType, find_dtype
from opmatrix.opdb.judge import INVALID_CALL, Question
from opmatrix.opdb.layouts import CONTIGUOUS, LAYOUTS
from opmatrix.opdb.names import CHECKS, OF_FAMILIES, Check, UsageError, one_of
from opmatrix.opdb.operator import Operator
from opmatrix.opdb.records import LARGEST_SEED, Cell, Settings
from opmatrix.opdb.registry import LISTED, find_form, find_operator, variants

VERSION = "v1"
LONGEST_ID = 4000
MOST_ELEMENTS = 2**24
MAX_OPERATIONS = 2**33

_CHEAP = 30_000  # elements
_WORDS = {"none": None, "true": True, "false": False, "...": ..., **BY_NAME}
_SLICE = re.compile(r"(-?[0-9]+)?\.\.(-?[0-9]+)?(?:by(-?[0-9]+))?")


@dataclass(frozen=True, eq=False)
class Case:
    op: Operator
    dtype: DType
    check: Check
    draft: Draft
    seed: int

    @cached_property
    def id(self) -> str:
        given = self.draft.arguments
        words = [f"{k}={_spell(given[k])}" for k in self.op.signature.parameters if k in given]
        call = ",".join(words).removeprefix("input=")
        return f"{VERSION}/{self.op.name}/{self.dtype.name}/{self.check}/{call}/{self.seed}"

    @property
    def size(self) -> int:
        return self.draft.size

    @property
    def _arguments(self) -> dict[str, Any]:
        return dict(self.op.signature.bind(**self.draft.arguments).arguments)

    def call(self) -> Call:
        arguments = map_leaves(
            self._arguments,
            Tensor,
            lambda label, tensor: tensor.build(label, self.dtype, self.seed),
        )
        layouts = {label: tensor.layout for label, tensor in self.draft.tensors.items()}
        return Call(self.op.name, arguments, {k: v for k, v in layouts.items() if v != CONTIGUOUS})


def cases_of(
    cell: Cell, settings: Settings, wanted: Callable[[Operator], Any] = lambda variant: True
) -> list[Case]:
    """The cell's cases, smallest first. Those of `quick` are among those of `full`."""
    op, dtype = LISTED[cell.op], find_dtype(cell.dtype)
    cases = (
        case
        for variant in variants(op)
        if cell.check in variant.generators and dtype in variant.dtypes and wanted(variant)
        for case in drafted(variant, dtype, cell.check, settings)
    )
    return sorted({case.id: case for case in cases}.values(), key=lambda case: case.size)


def drafted(op: Operator, dtype: DType, check: Check, settings: Settings) -> Iterator[Case]:
    drafts = op.generators[check](dtype)
    if dtype == FLOAT32 and not op.elementwise and check in OF_FAMILIES:
        # Kernels share their loops among dtypes, so one dtype tries every shape that is cheap.
        drafts = (replace(x, quick=x.quick or x.size <= _CHEAP) for x in drafts)
    for draft in drafts:
        if draft.quick or settings.depth == "full":
            yield Case(op, dtype, check, draft, settings.seed)


def _spell(value: Any) -> str:
    if isinstance(value, Tensor):
        words = [value.fill, "x".join(map(str, value.shape)) or "0d"]
        words += [] if value.axis is None else [f"axis{value.axis}"]
        words += [f"from{value.start}"] if value.start else []
        words += [] if value.dtype is None else [value.dtype.name]
        return ":".join(words + ([] if value.layout == CONTIGUOUS else [value.layout]))
    if isinstance(value, list | tuple):
        items = (_spell(item).replace("+", "%") for item in value)  # `%` joins an inner tuple
        return "+".join(items) + ("+" if len(value) < 2 else "")
    if isinstance(value, slice):
        start, stop = ("" if end is None else end for end in (value.start, value.stop))
        return f"{start}..{stop}" + ("" if value.step is None else f"by{value.step}")
    if value is ...:
        return "..."
    # An equation's commas would end the argument, and a shell would take its arrow.
    return str(value).replace("e+", "e").strip("()").replace(",", "%").replace("->", "@")


def parse_case(case_id: str) -> Case:
    fields = "".join(case_id.split()).strip("'\"`").split("/")
    if len(case_id) > LONGEST_ID or len(fields) != 6:
        raise UsageError(
            f"{case_id[:200]!r} is no case id; one looks like "
            f"{VERSION}/exp/float32/values/ordinary:67/0"
        )
    version, name, dtype_name, check, call, seed = fields
    if version.casefold() != VERSION:
        raise UsageError(f"this release reads case ids of version {VERSION}, not {version!r}")
    if not (seed.isascii() and seed.isdecimal() and int(seed) <= LARGEST_SEED):
        raise UsageError(f"a case id ends in a seed from 0 to {LARGEST_SEED}, not {seed!r}")
    name, _, form = name.partition("@")
    op, dtype = find_operator(name), find_dtype(dtype_name)
    op = find_form(op, form) if form else op
    if dtype not in op.dtypes:
        raise UsageError(f"{op.name} is not defined for {dtype.name}")
    try:
        draft = Draft(_read_arguments(op, call), quick=False)
        case = Case(op, dtype, one_of("check", check, CHECKS), draft, int(seed))
        check_case_limits(case)
        call_made = case.call()
        _ = Question(call_made).signature
        if not op.admits(layout := call_made.layouts.get("input", CONTIGUOUS), call_made.arguments):
            raise UsageError(f"PyTorch refuses a {layout} input here, or gives another result")
    except (*INVALID_CALL, MemoryError) as error:
        raise UsageError(f"the case id has no valid call of {op.name}: {error}") from error
    return case


def check_case_limits(case: Case) -> None:
    """Raises UsageError, without computing anything, if its reference would cost too much."""
    if case.size > MOST_ELEMENTS:
        raise UsageError(f"a case's operands hold at most {MOST_ELEMENTS:,} elements")
    try:
        cost = estimate_cost(case.op, case.draft, case.dtype, case.seed)
    except INVALID_CALL:  # the reference says why, unless the form is one of invalid calls
        return
    if cost.elements > MOST_ELEMENTS:
        raise UsageError(
            f"its result or an intermediate would hold about {cost.elements:,} elements, "
            f"and the limit for a case is {MOST_ELEMENTS:,}"
        )
    if cost.operations > MAX_OPERATIONS:
        raise UsageError(
            f"its reference would take about {cost.operations:,} operations, "
            f"and the limit for a case is {MAX_OPERATIONS:,}"
        )


def _read_arguments(op: Operator, call: str) -> Mapping[str, Any]:
    names = {name: name for name in op.signature.parameters}
    arguments = {}
    for word in call.split(",") if call else ():
        name, _, text = word.rpartition("=")
        name, value = one_of("parameter", name or "input", names), _read(text.casefold())
        if value is None and op.annotations.get(name) is str:
            value = "none"  # as in `reduction=none`
        subscript = op.annotations.get(name) == Subscript and isinstance(value, list)
        arguments[name] = tuple(value) if subscript else value
    return arguments


def _read(text: str) -> Any:
    if "+" in text:
        items = [_read(item.replace("%", "+")) for item in text.split("+") if item]
        return items if ":" in text else tuple(items)
    if ":" in text:
        return _read_tensor(*text.split(":"))
    if ends := _SLICE.fullmatch(text):
        return slice(*(end and int(end) for end in ends.groups()))
    for number in (int, float, complex):
        with suppress(ValueError):
            return number(text)
    return _WORDS.get(text, text.replace("%", ",").replace("@", "->"))


def _read_tensor(fill: str, sizes: str, *rest: str) -> Tensor:
    shape = () if sizes == "0d" else tuple(map(int, sizes.split("x")))
    if any(not 0 <= size <= MOST_ELEMENTS for size in shape):
        raise UsageError(f"{sizes} is no shape of at most {MOST_ELEMENTS:,} elements")
    tensor = Tensor(shape, fill)
    for word in rest:
        if word.startswith("axis"):
            tensor = replace(tensor, axis=int(word.removeprefix("axis")))
        elif word.startswith("from"):
            tensor = replace(tensor, start=int(word.removeprefix("from")))
        elif word in BY_NAME:
            tensor = replace(tensor, dtype=BY_NAME[word])
        else:
            tensor = replace(tensor, layout=one_of("layout", word, LAYOUTS))
    return tensor
