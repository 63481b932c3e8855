"""The built-in backends. Only a supervised child process loads one."""

from importlib import import_module
from types import ModuleType

from opmatrix.opdb.names import BUILT_IN_BACKENDS, one_of
from opmatrix.runners.backend import Backend, BackendUnavailable

# The module whose `load(name)` builds each. None is imported until its backend is asked for.
_MODULES = {
    "numpy": "control",
    "jax-cpu": "jax_adapters.loading",
    "jax-gpu": "jax_adapters.loading",
    "torch-cpu": "pytorch",
    "torch-cuda": "pytorch",
    "torch-lazy": "torch_lazy",
    "torch-compile": "torch_compile",
    "native-cpu": "native.kernels.loading",
    "native-cuda": "native.kernels.loading",
    "native-interp": "expressions.interpreter",
    "vulkan": "vulkan.loading",
}


def load_built_in(name: str) -> Backend:
    """The backend of that name, or BackendUnavailable with the reason and the remedy."""
    name = one_of("backend", name, BUILT_IN_BACKENDS)
    backend: Backend = import_module(f"{__name__}.{_MODULES[name]}").load(name)
    return backend


def require(library: str, *, title: str, install: str) -> ModuleType:
    """Import a library under test. A broken installation can raise nearly anything."""
    try:
        return import_module(library)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and error.name == library:
            raise BackendUnavailable(f"{title} is not installed; run `{install}`") from error
        raise BackendUnavailable(
            f"{title} fails to import ({type(error).__name__}: {error}); "
            f"reinstall it with `{install} --force-reinstall`"
        ) from error
