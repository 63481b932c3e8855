import numpy as np
import pytest

from opmatrix.opdb.registry import find_operator
from opmatrix.runners.backend import Backend
from opmatrix.runners.backends.expressions.emitting import steps
from opmatrix.runners.backends.expressions.interpreter import evaluate
from opmatrix.runners.backends.expressions.nodes import Type, apply, load
from opmatrix.runners.backends.expressions.operators import DEFINITIONS
from opmatrix.runners.backends.expressions.wgsl import PRELUDE, statements
from opmatrix.runners.backends.vulkan.bindings import INT32, Shader, shader
from opmatrix.runners.backends.vulkan.calling import kernel_of
from opmatrix.runners.backends.vulkan.guards import execute
from opmatrix.runners.backends.vulkan.program import Program
from support.vulkan import attempt, needs_vulkan


def copy_with(body, values, dtype="float32", into_input=False):
    """`clone`, by a shader whose thread `i` runs `body`."""

    def record(gpu, input):
        result, planted = gpu.new(input.shape, input.dtype), f"fn run(i: i32) {{ {body} }}"
        reads, writes = ({}, {"x": input}) if into_input else ({"x": input}, {})
        gpu.dispatch(Shader("planted", planted), input.size, reads, {**writes, "y": result})
        return result

    device, backend = needs_vulkan(), Backend("planted")
    if dtype not in device.dtypes:
        pytest.skip("the device has no shader-f16")
    backend.kernel("clone", [dtype])(kernel_of(device, find_operator("clone"), record))
    return attempt(backend, "clone", dtype, input=np.asarray(values).astype(dtype))


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (
            "if i <= p.threads { set_y(i, x(i)); }",
            "write past the end of result: offset 7 in a buffer of 7 elements",
        ),
        (
            "if i <= p.threads { set_y(i - 1, x(max(i - 1, 0))); }",
            "write before the start of result: offset -1 in a buffer of 7 elements",
        ),
        (
            "if i < p.threads / 4 * 4 { set_y(i, x(i)); }",
            "unwritten elements in result: 3 of 7, the first at offset 4",
        ),
        (
            "if i < p.threads { set_y(i, x(i + 1)); }",
            "read past the end of input: it reaches offset 6 of result",
        ),
        (
            "if i < p.threads { set_y(i, x(i) + x(i - 1) * f32(p.threads - 7)); }",
            "read before the start of input: it reaches offset 0 of result",
        ),
        (
            "if i < p.threads { set_y(i, y(i) + x(i)); }",
            "result is read before it is written: it holds garbage at first, not zeros",
        ),
    ],
)
def test_a_planted_fault_is_named(body, cause, dtype):
    assert copy_with(body, range(1, 8), dtype).cause.text == f"{cause}, in the shader `planted`"


def test_a_write_to_an_input_is_named():
    body = "if i < p.threads { set_y(i, x(i)); if i == 2 { set_x(i, 0.0); } }"
    cause = copy_with(body, range(1, 8), into_input=True).cause.text
    assert cause.startswith("input modified: input: offset 2 in a buffer of 7 elements")


def test_results_with_the_bits_of_poison_or_of_a_band_are_no_fault():
    right = "if i < p.threads { set_y(i, x(i)); }"
    every = np.arange(2**16, dtype=np.uint16)
    assert copy_with(right, every.view(np.float16), "float16").ok
    assert copy_with(right, every.repeat(2).view(np.float32)).ok


def run_alone(body, result, **operands):
    program = Program(needs_vulkan())
    y = program.new(result.shape, result.dtype)
    reads = {name: program.upload(name, array) for name, array in operands.items()}
    program.dispatch(Shader("test", body), y.size, reads, {"y": y})
    return execute(program).contents(y.buffer).view(y.dtype)


def test_the_generator_gives_the_known_answer_of_threefry():
    """The key and the counter are digits of pi."""
    body = """fn run(i: i32) {
        let bits = threefry(vec2(0x13198a2eu, 0x03707344u), vec2(0x243f6a88u, 0x85a308d3u));
        if i < p.threads { set_y(i, bitcast<i32>(bits[i])); }
    }"""
    expected = np.array([0xC4923A9C, 0x483DF7A0], np.uint32).view(INT32)
    np.testing.assert_array_equal(run_alone(shader("threefry").body + body, expected), expected)


def on_device(expression, loaded, edit=str):
    lines, result = statements(expression)
    loads = "".join(f"let arg_{name} = in_{name}(i);" for name in loaded)
    body = f"if i < p.threads {{ {loads} {edit(''.join(lines))} set_y(i, f32({result})); }}"
    operands = {f"in_{name}": array for name, array in loaded.items()}
    like = next(iter(loaded.values()))
    return run_alone(f"{PRELUDE} fn run(i: i32) {{ {body} }}", like, **operands)


@pytest.mark.parametrize("how", ["floor", "trunc"])
def test_a_whole_quotient_survives_a_division_that_is_a_little_low(how):
    quotient = load("a", Type.FLOAT32) / load("b", Type.FLOAT32)
    loaded = {"a": np.float32([49, 21, 7, -7]), "b": np.float32([49, 3, 2, 2])}
    got = on_device(apply(how, quotient), loaded, lambda x: x.replace(" / ", " * 0.9999999 / "))
    np.testing.assert_array_equal(got, getattr(np, how)(loaded["a"] / loaded["b"]))


# The spellings that none of the backend's own operators needs.
_RARE = ("sign", "ceil", "round", "log2", "sin", "cos", "ne", "fmod", "where")


@pytest.mark.parametrize(
    "definition",
    [
        pytest.param(x, marks=() if x.op in _RARE else pytest.mark.sweep, id=x.op)
        for x in DEFINITIONS
    ],
)
def test_wgsl_agrees_with_the_interpreter(definition):
    """Loosely, since this is about spelling. The suite judges accuracy."""
    names, rng = (*definition.operands, *definition.scalars), np.random.default_rng(0)
    loaded = {name: (rng.integers(-24, 25, 300) / 8).astype(np.float32) for name in names}
    expression = definition.expression(Type.FLOAT32)
    with np.errstate(all="ignore"):
        expected = evaluate(steps(expression, {}), loaded).astype(np.float32)
    got = on_device(expression, loaded)
    finite = np.isfinite(expected)
    np.testing.assert_allclose(got[finite], expected[finite], rtol=1e-4, atol=2**-11)


def test_wgsl_has_no_64_bit_types():
    with pytest.raises(TypeError, match="float64"):
        statements(load("x", Type.FLOAT64) + 1)
