"""From an expression to straight-line code. A target supplies only its spellings."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Protocol

from opmatrix.runners.backends.expressions.nodes import Expr

type Substitutes = Mapping[str, Callable[..., Expr]]


class Emitter(Protocol):
    @property
    def substitutes(self) -> Substitutes:
        """The operations that the target lacks or gets wrong, written in the language itself.

        `portable.py` has some. Within a substitute, its own operation means the target's.
        """

    def assign(self, variable: str, node: Expr, args: Sequence[str]) -> str:
        """A statement that declares `variable` as `node`, whose arguments are in `args`."""


def emit(expression: Expr, emitter: Emitter) -> tuple[list[str], str]:
    """The statements, and the variable that then holds the result."""
    order = steps(expression, emitter.substitutes)
    names = {node: f"t{place}" for place, node in enumerate(order)}
    lines = [emitter.assign(names[node], node, [names[x] for x in node.args]) for node in order]
    return lines, names[order[-1]]


def steps(expression: Expr, substitutes: Substitutes) -> list[Expr]:
    """Each distinct node once, after its arguments. The last is the result."""
    distinct: dict[object, Expr] = {}
    seen: dict[Expr, Expr] = {}

    def visit(node: Expr) -> Expr:
        if node not in seen:
            args = tuple(map(visit, node.args))
            key = node.op, node.type, args, node.name, repr(node.number)  # -0.0 equals 0.0
            seen[node] = distinct.setdefault(key, replace(node, args=args))
        return seen[node]

    visit(_substituted(expression, substitutes, {}))
    return list(distinct.values())


def _substituted(node: Expr, substitutes: Substitutes, done: dict[Expr, Expr]) -> Expr:
    if node not in done:
        args = tuple(_substituted(arg, substitutes, done) for arg in node.args)
        if node.op in substitutes:
            others = {op: x for op, x in substitutes.items() if op != node.op}
            done[node] = _substituted(substitutes[node.op](*args), others, {x: x for x in args})
        else:
            done[node] = replace(node, args=args)
    return done[node]
