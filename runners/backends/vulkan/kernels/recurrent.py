"""GRU and LSTM: one product for all of a layer's inputs, then a product and a cell a step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from opmatrix.opdb.dtypes import FLOAT32
from opmatrix.runners.backends.vulkan.kernels.movement import stack
from opmatrix.runners.backends.vulkan.kernels.products import Factor
from opmatrix.runners.backends.vulkan.program import Program
from opmatrix.runners.backends.vulkan.tensors import Tensor, expect


@dataclass(frozen=True)
class _Cell:
    shader: str
    gates: int
    states: tuple[str, ...]  # what the shader writes; it reads the last again as `state`


@dataclass(frozen=True)
class _Pass:
    """One layer in one direction."""

    cell: _Cell
    feeding: Factor
    recurring: Factor
    biases: Sequence[Tensor | None]
    projection: Factor | None

    @property
    def widths(self) -> list[int]:
        """Of the states."""
        width = self.recurring.columns // self.cell.gates
        return [self.recurring.depth, width][: len(self.cell.states)]

    def run(
        self, gpu: Program, signal: Tensor, state: list[Tensor], output: Tensor, times: range
    ) -> list[Tensor]:
        fed = self.feeding.after(gpu, signal, self.biases[0], dtype=FLOAT32)
        state, width = [gpu.dense(x, FLOAT32) for x in state], self.widths[-1]
        for time in times:
            recurring = self.recurring.after(gpu, state[0], self.biases[1])
            reads = {"fed": fed.at(0, time), "recurring": recurring, "state": state[-1]}
            state = [gpu.new((signal.shape[1], width), FLOAT32) for _ in state]
            writes = dict(zip(self.cell.states, state, strict=True))
            gpu.dispatch(self.cell.shader, state[0].size, reads, writes, width=width)
            if self.projection:
                state[0] = self.projection.after(gpu, state[0])
            gpu.copy(state[0], output.at(0, time))
        return state


def _packed(gpu: Program, cell: _Cell, params: Sequence[Tensor], has_biases: bool) -> _Pass:
    usual = 4 if has_biases else 2
    projects = len(params) == usual + 1 and len(cell.states) > 1
    expect(len(params) == usual + projects, "params has the wrong number of tensors")
    expect(params[0].ndim == params[1].ndim == 2, "the weights must be matrices")
    hidden = params[1].shape[1]
    width = params[-1].shape[-1] if projects else hidden
    rows = cell.gates * width
    shapes = [(rows, params[0].shape[1]), (rows, hidden), (rows,), (rows,)][:usual]
    shapes += [(hidden, width)] * projects
    expect([x.shape for x in params] == shapes, f"a layer's params need the shapes {shapes}")
    feeding, recurring, *last = (Factor.of(gpu, x.swapped(0, 1)) for x in params if x.ndim == 2)
    biases = params[2:4] if has_biases else (None, None)
    return _Pass(cell, feeding, recurring, biases, last[0] if last else None)


def _network(
    cell: _Cell,
    gpu: Program,
    params: Sequence[Tensor],
    has_biases: bool,
    num_layers: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
    batch_first: bool,
) -> Callable[..., tuple[Tensor, ...]]:
    ways, drops = 1 + bidirectional, dropout if train and num_layers > 1 else 0
    expect(num_layers > 0 and 0 <= drops <= 1, "it needs a layer, and a dropout from 0 to 1")
    each, rest = divmod(len(params), num_layers * ways)
    expect(each and not rest, "params does not divide among the layers")
    if 0 < drops < 1:
        raise NotImplementedError("no shader drops out at random between layers")
    passes = [
        _packed(gpu, cell, params[first : first + each], has_biases)
        for first in range(0, len(params), each)
    ]

    def run(gpu: Program, input: Tensor, hx: Tensor | Sequence[Tensor]) -> tuple[Tensor, ...]:
        expect(input.ndim == 3 and input.shape[batch_first], "input needs 3 dimensions, and a step")
        signal = input.swapped(0, 1) if batch_first else input
        (length, batch, _), firsts = signal.shape, [hx] if isinstance(hx, Tensor) else hx
        for one in passes:
            shapes = [(len(passes), batch, width) for width in one.widths]
            expect([x.shape for x in firsts] == shapes, f"hx needs the shapes {shapes}")
        hidden, finals = firsts[0].shape[-1], []
        for layer in range(num_layers):
            if layer and drops:
                signal = gpu.fill(gpu.new(signal.shape, FLOAT32), 0)
            output = gpu.new((length, batch, ways, hidden), FLOAT32)
            for way, times in enumerate([range(length), range(length)[::-1]][:ways]):
                state = [x.at(0, layer * ways + way) for x in firsts]
                one = passes[layer * ways + way]
                finals.append(one.run(gpu, signal, state, output.at(2, way), times))
            signal = output.reshaped(length, batch, ways * hidden)
        lasts = (stack(gpu, states) for states in zip(*finals, strict=True))
        results = (signal.swapped(0, 1) if batch_first else signal, *lasts)
        return tuple(gpu.dense(x, input.dtype) for x in results)

    return run


PREPACKED: dict[str, Callable[..., Any]] = {
    "gru": partial(_network, _Cell("gru_cell", 3, ("hidden",))),
    "lstm": partial(_network, _Cell("lstm_cell", 4, ("hidden", "cell"))),
}
