"""A script makes the call that the backend's adapter makes, on the same bits."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from backends.samples import (
    USUAL,
    call,
    floats,
    needs_torch,
    outputs,
    select_available_calls,
)
from backends.scripts import assert_script_gives, execute, same_bits, script

from opmatrix.opdb.dtypes import ALL, BFLOAT16, BOOL, FLOAT32, FLOAT64, is_inexact, real_part
from opmatrix.opdb.layouts import LAYOUTS
from opmatrix.runners.arrays import to_numpy
from opmatrix.runners.backends import load_built_in

BACKENDS = ["numpy", "jax-cpu", "torch-cpu"]


@pytest.fixture(params=BACKENDS)
def spec(request):
    if request.param == "torch-cpu":
        needs_torch()
    return request.param


def awkward(dtype, count):
    """Random bit patterns, with the limits and special values first and no NaN payloads."""
    random = np.random.default_rng(0)
    if dtype == BOOL:
        return random.integers(0, 2, count).astype(BOOL)
    part = real_part(dtype)
    values = np.frombuffer(random.bytes(count * dtype.itemsize), part).copy()
    if is_inexact(dtype):
        with np.errstate(invalid="ignore"):
            values[np.isnan(values)] = 1
        values[:6] = [-0.0, np.inf, np.nan, -0.0, -np.inf, -np.nan]
        values[6] = np.nextafter(values[1], values[0])
        values[7] = np.nextafter(values[0], values[1])
    else:
        values[:2] = [np.iinfo(dtype).min, np.iinfo(dtype).max]
    return values.view(dtype)


# JAX's scripts are tried beside its adapters, which have compiled the same routines.
@pytest.mark.parametrize("spec", ["numpy", "torch-cpu"], indirect=True)
def test_a_script_gives_the_adapters_result(spec):
    backend = load_built_in(spec)
    for sample in select_available_calls(backend) if spec == "torch-cpu" else USUAL[::5]:
        assert_script_gives(outputs(backend, sample), spec, sample)


@pytest.mark.parametrize("dtype", ALL, ids=str)
def test_inputs_keep_their_bits_in_every_form(dtype, spec):
    nearly_constant = np.full((50, 100), awkward(dtype, 8)[1])
    nearly_constant[7, 90:98] = awkward(dtype, 8)
    forms = {
        "[": awkward(dtype, 600).reshape(5, 4, 30),
        "[[": awkward(dtype, 8)[:2].reshape(1, 2),
        ".full(": nearly_constant,
        "zlib": awkward(dtype, 3000),
        ".empty(": np.empty((0, 3), dtype),
        "dtype=": awkward(dtype, 8)[:1].reshape(()),
    }
    for mark, array in forms.items():
        text = script(spec, call("permute", array, tuple(range(array.ndim))))
        assert mark in text
        assert ("zlib" in text) == (mark == "zlib")
        assert same_bits(to_numpy(execute(text)["x"]), array), text


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_pytorch_script_rebuilds_the_layout(layout):
    needs_torch()
    values = (floats(2, 3, 4, 5) + 1j * floats(2, 3, 4, 5)).astype(np.complex64)
    sample = replace(call("neg", values), layouts={"input": layout}).map_arrays(lambda _, a: a)
    x, placed = execute(script("torch-cpu", sample))["x"], sample.placed()["input"]
    assert (x.stride(), x.storage_offset()) == (placed.strides, placed.offset)
    assert (x.is_conj(), x.is_neg()) == (layout == "conjugate", layout == "negated")
    assert same_bits(to_numpy(x), sample.arrays["input"])


def test_a_jax_script_holds_the_plain_call():
    text = script("jax-cpu", call("softmax", floats(2, 3), dim=-1, dtype=FLOAT64))
    assert "\ngot = jax.nn.softmax(jnp.astype(x, jnp.float64), axis=-1)\n" in text


@pytest.mark.parametrize("spec", ["jax-cpu", "torch-cpu"], indirect=True)
def test_a_script_runs_without_opmatrix(spec, tmp_path):
    sample = call("exp2", np.array([1.0], BFLOAT16))
    text = script(spec, sample, (np.array([2], np.longdouble),), ["two\nlines", "and\0more"])
    assert text.startswith("# two\n# lines\n# and more\n")
    assert "opmatrix" not in text
    (tmp_path / "repro.py").write_text(text)
    printed = subprocess.check_output([sys.executable, "repro.py"], cwd=tmp_path, text=True)
    version, got, expected = printed.splitlines()
    library = spec.removesuffix("-cpu")
    assert version.startswith(f"{library} {__import__(library).__version__}")
    assert got.startswith("got:") and got.endswith("bfloat16 (1,) [2.0]")
    assert expected.startswith("expected:") and expected.endswith("[2.0]")


def test_writing_a_script_imports_no_backend(tmp_path):
    (tmp_path / "kernels.py").write_text("raise SystemExit('imported')")
    code = """
import sys
import numpy as np
from opmatrix.opdb.calls import Call
from opmatrix.opdb.names import BUILT_IN_BACKENDS
from opmatrix.runners.script import write_script
for spec in [*BUILT_IN_BACKENDS, "kernels.py"]:
    write_script(spec, "float64", Call("sum", {"input": np.ones(3)}), (), [])
print(sorted({"jax", "torch", "kernels"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True) == "[]\n"


def test_a_script_loads_the_users_file_and_keeps_the_strides(tmp_path, monkeypatch):
    (tmp_path / "stride_kernels.py").write_text(
        "import numpy as np\n"
        "from opmatrix.runners.backend import Backend\n"
        "backend = Backend('mine')\n"
        "backend.kernel('neg')(lambda x: np.array(x.strides))\n"
    )
    sample = replace(call("neg", floats(2, 3)), layouts={"input": "transposed"})
    with monkeypatch.context() as patch:
        patch.chdir(tmp_path)
        text = script("stride_kernels.py", sample)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    assert execute(text)["got"].tolist() == [4, 8]


def test_a_long_result_is_printed_at_its_worst_element(capsys):
    x = np.zeros((40, 100), FLOAT32)
    x[17, 31] = 3
    execute(script("native-cpu", call("add", x, x), (5 * x,), worst=(17, 31)))
    assert "at [17, 31]: got 6.0 expected 15.0" in capsys.readouterr().out


def test_a_pytorch_script_calls_a_method_as_one():
    assert "\ngot = x.view(size=(3, 2))\n" in script("torch-cpu", call("view", floats(6), (3, 2)))


def test_a_split_into_one_piece_is_printed(spec, capsys):
    x = np.array([1, 2], FLOAT32)
    execute(script(spec, call("chunk", x, 1), (x,)))
    assert capsys.readouterr().out.count("(2,) [1.0, 2.0]") == 2
