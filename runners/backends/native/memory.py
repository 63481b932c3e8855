"""A device's memory, lent in pooled blocks that have guards on both sides."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from opmatrix.opdb.cause_codes import Cause, CauseCode
from opmatrix.opdb.dtypes import Array
from opmatrix.runners.execution import Broke, Uncallable

WIDEST_ALIGNMENT = 256  # what cudaMalloc gives
_MOST_IDLE_BYTES = 1 << 27


@dataclass(frozen=True)
class Block:
    """`size` bytes at `address`, with bands of `before` and `after` bytes that can be reached."""

    address: int
    size: int
    before: int
    after: int
    base: int  # of the pooled allocation that holds it
    capacity: int


@dataclass(frozen=True)
class Extent:
    """A block, as its kernel's author knows it."""

    label: str
    block: Block
    itemsize: int
    unit: str = "element"

    def locate(self, address: int) -> str:
        count = self.block.size // self.itemsize
        offset = (address - self.block.address) // self.itemsize
        return f"offset {offset} in a buffer of {count} {self.unit}{'s' * (count != 1)}"

    def outside(self, access: str, address: int) -> Cause:
        side = "before the start" if address < self.block.address else "past the end"
        code: CauseCode = "out_of_bounds_write" if access == "write" else "out_of_bounds_read"
        return Cause(code, f"{access} {side} of {self.label}")


def fault(what: Cause, where: str, detail: str = "") -> Uncallable:
    """A kernel touched memory that is not its own. That never counts as refusing a call."""
    summary = f"{what.text}: {where}"
    return Uncallable(Broke("fail", summary, detail, symptom=what.text, code=what.code))


class Memory(ABC):
    """The device's side of calling a kernel."""

    device_type: int
    device_name: str | None = None  # None for the host
    stream: int | None = None
    versions: Mapping[str, str]
    band: int

    def __init__(self) -> None:
        self._idle: dict[int, list[int]] = defaultdict(list)
        self._idle_bytes = 0

    def take(self, size: int, alignment: int, skew: int, at_end: bool) -> Block:
        """`skew` is by how many bytes the tensor's layout misses an aligned address."""
        capacity = 1 << (size + 2 * self.band + WIDEST_ALIGNMENT).bit_length()
        if self._idle[capacity]:
            self._idle_bytes -= capacity
            base = self._idle[capacity].pop()
        else:
            base = self._reserve(capacity)
        start = self._start(size, capacity, alignment, skew, at_end)
        before, after = min(start, self.band), min(capacity - start - size, self.band)
        return Block(base + start, size, before, after, base, capacity)

    def give_back(self, block: Block) -> None:
        if self._idle_bytes + block.capacity > _MOST_IDLE_BYTES:
            self._release(block.base, block.capacity)
        else:
            self._idle_bytes += block.capacity
            self._idle[block.capacity].append(block.base)

    @abstractmethod
    def _reserve(self, capacity: int) -> int: ...

    @abstractmethod
    def _release(self, base: int, capacity: int) -> None: ...

    @abstractmethod
    def _start(self, size: int, capacity: int, alignment: int, skew: int, at_end: bool) -> int:
        """Where in an allocation a block begins."""

    @abstractmethod
    def fill(self, address: int, byte: int, size: int) -> None: ...

    @abstractmethod
    def write(self, address: int, data: Array) -> None:
        """`data` is contiguous."""

    @abstractmethod
    def read(self, address: int, size: int) -> Array:
        """A copy, as bytes."""

    @abstractmethod
    def wait(self) -> None:
        """Until the device is idle. Raises Uncallable if it has met a fault."""

    @contextmanager
    def block_stream(self) -> Iterator[Callable[[], bool]]:
        """Delays work on `stream`, which `wait` then ignores. Yields a test that it still is."""
        yield lambda: False

    @contextmanager
    def watching(self, extents: Callable[[], Sequence[Extent]]) -> Iterator[None]:
        """Around a kernel's call. Raises a `fault` for what only the hardware can see."""
        yield
