"""The PyTorch backends. Operators have PyTorch's names and parameters, so nothing is translated."""

from types import ModuleType

from opmatrix.opdb.registry import BUILT_IN
from opmatrix.runners.backend import TRANSFORMS, Backend, BackendUnavailable
from opmatrix.runners.backends import require
from opmatrix.runners.backends.torch_forms import register_forms
from opmatrix.runners.backends.torch_functions import find_function

DEVICES = {"torch-cpu": "cpu", "torch-cuda": "cuda"}

# The operators that are no function of `torch` itself.
_METHODS = (
    "contiguous",
    "expand",
    "expand_as",
    "repeat",
    "reshape_as",
    "sum_to_size",
    "unfold",
    "view",
    "view_as",
    *("byte", "char", "short", "int", "long", "float", "item", "to", "to_sparse", "__getitem__"),
    *("zero_", "copy_", "resize_", "resize_as_", "random_"),
)
_HOMES = {**dict.fromkeys(_METHODS, "Tensor."), "slice": "ops.aten."}
_PATHS = {"uniform": "Tensor.uniform_"}


def path_of(op: str) -> str:
    """Where the operator's function is, from `torch`."""
    return _PATHS.get(op) or _HOMES.get(op, "") + op


def load(name: str) -> Backend:
    torch = require("torch", title="PyTorch", install="pip install torch")
    if DEVICES[name] == "cuda":
        _require_gpu(torch)
    backend = Backend(name, arrays="torch", device=DEVICES[name])
    for op in BUILT_IN.values():
        function = find_function(torch, path_of(op.name))
        backend.kernel(op.name, transforms=TRANSFORMS)(function)
        register_forms(backend, torch, op, function)
    return backend


def _require_gpu(torch: ModuleType) -> None:
    if not torch.backends.cuda.is_built():
        raise BackendUnavailable(
            f"PyTorch {torch.__version__} was built without CUDA; "
            "install a CUDA build (see https://pytorch.org/get-started/locally/)"
        )
    if not torch.cuda.is_available():
        raise BackendUnavailable(
            "PyTorch finds no CUDA device; check the driver with `nvidia-smi`, "
            "and that CUDA_VISIBLE_DEVICES does not hide the GPU"
        )
