"""Every operator, and the names by which people ask for one."""

from functools import cache
from itertools import chain
from typing import Any

from opmatrix.opdb import custom
from opmatrix.opdb.discovery import declared_in
from opmatrix.opdb.dtypes import DType
from opmatrix.opdb.names import CHECKS, Check, UsageError, choose, fold, unknown
from opmatrix.opdb.networks import MODELS
from opmatrix.opdb.operator import Operator

# Cheap families first, so that a new matrix starts to fill at once.
FAMILIES = (
    *("unary", "binary", "ternary", "activation", "reduction", "scan", "matmul", "conv", "norm"),
    *("pool", "sort", "index", "shape", "view", "pad", "creation", "cast", "embedding", "loss"),
    *("resample", "attention", "rnn", "random", "sparse", "amp", "linalg", "fft", "foreach"),
)
_DECLARED = chain.from_iterable(declared_in("opmatrix.opdb.families", "OPERATORS"))
BUILT_IN = {op.name: op for op in sorted(_DECLARED, key=lambda op: FAMILIES.index(op.family))}
OPERATORS = BUILT_IN | {op.name: op for op in custom.installed() if op.name not in BUILT_IN}
# The rows of the matrix. A model has no kernel of its own.
LISTED: dict[str, Operator] = OPERATORS | {model.name: model for model in MODELS}

PREFIXES = ("torch.ops.aten.", "torch.ops.", "torch.", "aten::", "aten.", "tensor.", "f.")
# These are not the `unfold`, `linalg.solve` and `linalg.lstsq` that their last word would find:
# PyTorch's older solvers took their operands in the other order.
NAMESAKES = (
    *("functional.unfold", "f.unfold"),
    *(prefix + name for prefix in PREFIXES for name in ("solve", "lstsq")),
)


def _spellings(op: Operator) -> set[str]:
    names = {op.name, *op.aliases}
    short = {name.rpartition(".")[2] for name in names}
    return names | short | {name.replace(".", "_") for name in names}


_BY_SPELLING = {
    fold(name): op
    for op in sorted(LISTED.values(), key=lambda op: op.name in BUILT_IN)  # so that these win
    for name in sorted(_spellings(op))
}
_BY_SPELLING |= {fold(name): op for name, op in LISTED.items()}


@cache
def variants(op: Operator) -> tuple[Operator, ...]:
    """The operator, and what the modules of `checks` derive from it. Each has cases of its own."""
    derivations = _derivations() if op.name in OPERATORS else []
    return op, *(variant for derive in derivations for variant in derive(op))


@cache
def _derivations() -> list[Any]:
    return list(chain.from_iterable(declared_in("opmatrix.opdb.checks", "DERIVATIONS")))


@cache
def operator_named(name: str) -> Operator:
    """By its exact name, which for a form is like `add@grad`."""
    op = LISTED[name.partition("@")[0]]
    return op if op.name == name else {x.name: x for x in variants(op)}[name]


def find_form(op: Operator, typed: str) -> Operator:
    forms = {variant.form: variant for variant in variants(op) if variant.form}
    if not forms:
        raise UsageError(f"{op.name} has no forms")
    return choose(f"form of {op.name}", typed, forms)


@cache
def checks_of(op: Operator, dtype: DType | None = None) -> tuple[Check, ...]:
    having = [x for x in variants(op) if dtype is None or dtype in x.dtypes]
    return tuple(check for check in CHECKS if any(check in x.generators for x in having))


def bare(typed: str) -> str:
    """A name without its library's prefix, folded for comparison."""
    name = fold(typed)
    for prefix in PREFIXES:
        name = name.removeprefix(prefix)
    return name


def lookup(typed: str) -> Operator | None:
    if fold(typed).endswith(NAMESAKES):
        return None
    name = bare(typed)
    # `softmax` is also `nn.functional.softmax`, and `aten::add.Tensor` names an overload.
    candidates = (
        name,
        name.removeprefix("nn.functional.").removeprefix("special."),
        name.removesuffix(".default").removesuffix(".tensor"),
        name.partition(".")[0] if "aten" in fold(typed) else name,
    )
    return next((_BY_SPELLING[name] for name in candidates if name in _BY_SPELLING), None)


def find_operator(typed: str) -> Operator:
    """The operator meant by `add`, `torch.add`, `aten::add` or an alias, or else a UsageError."""
    op = lookup(typed)
    if op is None:
        raise unknown("operator", typed.strip(), {name.rpartition(".")[2] for name in LISTED})
    return op
