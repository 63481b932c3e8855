"""What an operator declares of its derivative, and what a method of finding it must give."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from opmatrix.opdb.claims import Mask
from opmatrix.opdb.derivatives.point import Observer, Point
from opmatrix.opdb.derivatives.structures import Structure
from opmatrix.opdb.drafts import Draft
from opmatrix.opdb.dtypes import Array, DType
from opmatrix.opdb.formats import Format
from opmatrix.opdb.operator import Arguments, Operator
from opmatrix.opdb.problem import Problem


@dataclass(frozen=True)
class Slopes:
    """Entries of a Jacobian: how fast the results `rows` move as `columns` move along `unit`.

    The true slope, and at a kink each right one, lies within `doubt` of `value`. `size` is the
    magnitude of the terms that make it up, and `bend` how fast it moves as its operand is scaled.
    """

    rows: Array
    columns: Array
    unit: complex
    value: Array
    doubt: Array
    size: Array
    bend: Array | float = 0.0


@dataclass(frozen=True)
class Sums:
    """A Jacobian contracted with weights: for each element, what its slopes add up to."""

    value: Array
    doubt: Array
    size: Array
    bend: Array
    count: Array  # of its terms
    fan: int  # the most terms that one weight is in
    weight: Any  # the largest
    scaled: bool  # some slope is not 0, ±1 or ±i
    parts: list[slice]  # where each array of the derivative lies
    reverse: bool  # the weights are a cotangent


class Undecided(NamedTuple):
    """The columns and rows with a slope that depends on a kink whose side a rounding decides."""

    columns: Mask = False
    rows: Mask = False


def stage_of(problem: Problem) -> Format:
    """The format in which a kernel may keep the intermediates that are not partial sums."""
    return problem.format if problem.rounds_each_step else problem.accumulator


@dataclass(frozen=True, kw_only=True)
class Method:
    """Each hook but `undefined` and `cases` gets the wide arguments by name.

    `constant` names the operands that have no gradient.
    `lacking` says why PyTorch defines no derivative of a call, which is then invalid.
    `structures` gives, by name, those that must keep a structure as they move.
    `observed(results, **arguments)` gives what is differentiated in place of results that have a
    free sign, phase or order, or no derivative. It runs on the arrays of every library.
    `weighted` gives, by name, factors by which a gradient is defined to differ from the true one.
    `undefined(problem)` names the operands for which any derivative is right, or maps them to a
    mask of such elements.
    `cases(drafts, dtype)` changes the borrowed drafts, which have at most `largest` elements.
    Of those for `grad`, at most `most_quick` are quick, and of those for the other checks fewer.
    """

    constant: tuple[str, ...] = ()
    lacking: Callable[..., str | None] = lambda **arguments: None
    structures: Callable[..., Mapping[str, Structure]] = lambda **arguments: {}
    observed: Observer | None = None
    weighted: Callable[..., Mapping[str, Any]] = lambda **arguments: {}
    undefined: Callable[[Problem], Collection[str]] = lambda problem: ()
    cases: Callable[[Iterable[Draft], DType], Iterable[Draft]] = lambda drafts, dtype: drafts
    largest: int = 300
    most_quick: int = 30

    def chosen(self, arguments: Arguments) -> "Method":
        return self

    def slopes(self, point: Point) -> Iterator[Slopes]:
        raise NotImplementedError

    def rounding(self, point: Point, sums: Sums) -> Array:
        """What a kernel's roundings may cost each element, before the last."""
        raise NotImplementedError

    def rates(self, point: Point, sums: Sums) -> Any:
        """For each column: the reciprocal of a distance over which its slopes' terms double."""
        return 0.0

    def curves(self, point: Point) -> bool:
        """Whether the slopes depend on the operands."""
        return True

    def ties(self, point: Point) -> Array | None:
        """For each column, a number that it shares with those that it may trade gradient with."""
        return None

    def undecided(self, point: Point) -> Undecided:
        return Undecided()

    def drafts(self, op: Operator, dtype: DType, variety: int) -> Iterable[Draft]:
        """Calls of `op`. The quick ones try up to `variety` values of each argument."""
        raise NotImplementedError

    def describe(self) -> str:
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class Depending(Method):
    """`usual`, or `other` for the calls where `applies(**arguments)`. Each has its own hooks,
    except that the operator's `constant`, `lacking`, `observed` and `cases` are declared here.
    """

    usual: Method
    applies: Callable[..., bool]
    other: Method

    def chosen(self, arguments: Arguments) -> Method:
        return (self.other if self.applies(**arguments) else self.usual).chosen(arguments)

    def drafts(self, op: Operator, dtype: DType, variety: int) -> Iterable[Draft]:
        return self.usual.drafts(op, dtype, variety)

    def describe(self) -> str:
        return f"{self.usual.describe()}; for some arguments, {self.other.describe()}"
