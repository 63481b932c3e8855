"""Derivatives as users meet them: through autograd, a backward kernel, or `judge`."""

import json

import numpy as np
import pytest

import opmatrix
from opmatrix.opdb.records import Cell, Settings
from opmatrix.runners.examine import examine
from opmatrix.runners.loading import load
from support import ROOT
from support.in_process import InProcess
from support.verdicts import judge_bounds

BUGS = {
    bug["id"]: bug
    for bug in map(json.loads, (ROOT / "tests/data/field-bugs.jsonl").read_text().splitlines())
}
X, G = np.random.default_rng(0).standard_normal((2, 4, 6)).astype("float32")


def run(backend, op, dtype="float32", check="grad"):
    return examine(Cell(op=op, dtype=dtype, check=check), Settings(), InProcess(backend), 0)


def torch_cpu():
    pytest.importorskip("torch", reason="pip install torch")
    return load("torch-cpu")


@pytest.mark.parametrize(
    ("op", "check"),
    [("mul", "grad"), ("linalg.eigh", "grad"), ("linalg.cholesky", "jvp"), ("div", "gradgrad")],
)
def test_the_control_and_torch_pass(op, check):
    assert run(load("numpy"), op, "complex64", check).status == "pass"
    assert run(torch_cpu(), op, "complex64", check).status == "pass"


@pytest.mark.parametrize("check", ["grad", "jvp", "gradgrad"])
def test_jax_passes_in_pytorchs_convention(check):
    assert run(load("jax-cpu"), "square", "complex64", check).status == "pass"


def test_a_derivative_that_the_library_lacks_is_unsupported():
    torch = pytest.importorskip("torch", reason="pip install torch")
    backend = opmatrix.Backend("planted", arrays="torch")

    class Negation(torch.autograd.Function):
        @staticmethod
        def forward(context, input):
            return -input

        @staticmethod
        def backward(context, cotangent):
            raise RuntimeError("derivative for aten::neg is not implemented")

    backend.kernel("neg", transforms=["grad"])(lambda input: Negation.apply(input))
    result = run(backend, "neg")
    assert result.status == "unsupported" and "not implemented" in result.cause


def test_jax_is_not_blamed_for_a_padding_row_that_it_does_not_have():
    result = run(load("jax-cpu"), "nn.functional.embedding")
    assert (result.status, result.unsupported_cases) == ("pass", 0)
    assert result.cases < run(load("numpy"), "nn.functional.embedding").cases


def test_the_cases_find_a_defect_seen_in_the_field():
    """The slope of asinh as 1 / sqrt(x * x + 1), whose square overflows."""
    backend = opmatrix.Backend("planted")
    backend.kernel("asinh", form="grad")(lambda input, cotangent: cotangent / np.sqrt(input**2 + 1))
    with np.errstate(over="ignore"):
        assert "the gradient of input is" in run(backend, "asinh").cause


@pytest.mark.parametrize("name", ["jax-digamma-grad", "jax-asinh-grad"])
def test_judge_tells_a_right_gradient_from_the_one_seen_in_the_field(name):
    bug = BUGS[name]
    x, right, observed = (
        np.array(values, bug["dtype"]) for values in (*bug["args"], bug["right"], bug["observed"])
    )
    opmatrix.assert_conforms(bug["op"], right, (x,), cotangent=np.ones_like(x))
    assert not judge_bounds(bug["op"], observed, (x,), cotangent=np.ones_like(x))


def test_the_gradient_at_nan_must_not_depend_on_the_position():
    x, ones = np.full(67, np.nan, "float32"), np.ones(67, "float32")
    assert judge_bounds("hardtanh", ones, (x,), cotangent=ones).ok
    tail = ones * (np.arange(67) >= 64)
    assert "every NaN" in judge_bounds("hardtanh", tail, (x,), cotangent=ones).cause


def linear_backend(finish):
    backend = opmatrix.Backend("mine")

    @backend.kernel("linear", dtypes=["float32"], form="grad")
    def backward(cotangent, input, weight, bias=None):
        if weight.ndim != 2 or np.ndim(bias) > 1:
            raise NotImplementedError
        rows = cotangent.reshape(-1, len(weight))
        of_bias = None if bias is None else rows.sum(0 if bias.size > 1 else None, keepdims=True)
        of_weight = finish(rows.T @ input.reshape(len(rows), -1))
        return cotangent @ weight, of_weight, None if bias is None else of_bias.reshape(bias.shape)

    return backend


def test_a_backward_kernel_on_numpy_arrays():
    assert run(linear_backend(np.asarray), "nn.functional.linear").status == "pass"
    result = run(linear_backend(lambda x: x / 2), "nn.functional.linear")
    assert result.cause == "the gradient of weight is 0.5 times the right one"
    assert run(linear_backend(np.asarray), "nn.functional.linear", check="jvp").status == (
        "unsupported"
    )


@pytest.mark.parametrize(
    ("got", "cause"),
    [
        ((G, 3 * G, None), None),
        ((G, 0 * G), "the gradient of other is all zeros"),
        ((-G, 3 * G), "the gradient of input has the wrong sign"),
        ((G, G), "the gradient of other ignores the argument `alpha`"),
        ((G,), "wrong number of results: 1, expected 2"),
    ],
)
def test_a_failure_names_the_operand(got, cause):
    assert judge_bounds("add", got, (X, X), {"alpha": 3}, cotangent=G).cause == cause


def test_a_gradient_in_the_other_convention_is_named():
    z, g = X + 1j * G, G - 2j * X
    assert judge_bounds("exp", g * np.exp(z).conj(), (z,), cotangent=g).ok
    assert "lacks a conjugate" in judge_bounds("exp", g * np.exp(z), (z,), cotangent=g).cause


@pytest.mark.parametrize(
    ("op", "cotangent", "message"),
    [
        ("exp", G[0], r"`cotangent` must be float32\[4, 6\]"),
        ("exp", (G, G), r"`cotangent` must be float32\[4, 6\]"),
        ("exp", 1.0, "is a NumPy, PyTorch or JAX array"),
        ("argmax", G, "no gradient of argmax"),
    ],
)
def test_a_cotangent_that_does_not_fit_is_refused(op, cotangent, message):
    with pytest.raises(ValueError, match=message):
        judge_bounds(op, G, (X,), cotangent=cotangent)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_weight_gradient_that_stops_at_32_rows_fails_at_quick_depth(dtype):
    def status(most_rows):
        backend = opmatrix.Backend("mine")

        @backend.kernel("layer_norm", dtypes=[dtype], form="grad")
        def backward(cotangent, input, normalized_shape, weight=None, bias=None, eps=1e-5):
            x, g = (
                a.reshape(-1, np.prod(normalized_shape)).astype(float) for a in (input, cotangent)
            )
            spread = np.sqrt(x.var(1, keepdims=True) + eps)
            y, h = (
                (x - x.mean(1, keepdims=True)) / spread,
                g * np.ravel(1 if weight is None else weight),
            )
            of_input = (h - h.mean(1, keepdims=True) - y * (h * y).mean(1, keepdims=True)) / spread
            found = zip(
                (of_input, (g * y)[:most_rows].sum(0), g.sum(0)), (input, weight, bias), strict=True
            )
            return [a.reshape(like.shape).astype(dtype) for a, like in found if like is not None]

        return run(backend, "nn.functional.layer_norm", dtype).status

    assert (status(None), status(32)) == ("pass", "fail")


@pytest.mark.parametrize("op", ["mode", "to_sparse"])
def test_a_gradient_follows_the_elements_that_are_picked(op):
    assert run(torch_cpu(), op).status == "pass"
    x, g = np.float32([3, 0, 3, 5]), np.float32([1, 2, 4] if op == "to_sparse" else 4)
    right = [[1, 0, 2, 4]] if op == "to_sparse" else [[4, 0, 0, 0], [0, 0, 4, 0], [2, 0, 2, 0]]
    for got in (*right, [4, 0, 4, 0], [0, 0, 0, 4]):
        assert judge_bounds(op, np.float32(got), (x,), cotangent=g).ok == (got in right)


@pytest.mark.parametrize("mode", ["r", "complete"])
def test_a_derivative_that_pytorch_does_not_define_is_refused(mode):
    torch = pytest.importorskip("torch", reason="pip install torch")
    with pytest.raises(RuntimeError, match=r"differentiable|depends on Q"):
        torch.linalg.qr(torch.tensor(X.T, requires_grad=True), mode).R.sum().backward()
    with pytest.raises(ValueError, match="PyTorch defines no derivative"):
        judge_bounds("linalg.qr", X.T, (X.T,), {"mode": mode}, cotangent=G)


def test_pytorch_has_no_derivative_of_scaled_mm():
    torch = pytest.importorskip("torch", reason="pip install torch")
    x, one = torch.ones(16, 16).to(torch.float8_e4m3fn).requires_grad_(), torch.tensor(1.0)
    with pytest.raises(RuntimeError, match="not implemented"):
        torch._scaled_mm(x, x.t(), one, one, out_dtype=torch.float32).sum().backward()
