"""The `jax-cpu` and `jax-gpu` backends."""

from collections.abc import Callable
from importlib import import_module
from operator import attrgetter
from types import SimpleNamespace
from typing import Any

from opmatrix.opdb.dtypes import FLOAT16, FLOATS
from opmatrix.opdb.operator import Operator
from opmatrix.opdb.registry import OPERATORS
from opmatrix.runners.backend import Backend, BackendUnavailable
from opmatrix.runners.backends import require
from opmatrix.runners.backends.jax_adapters.adapter import PLATFORMS, Adapter, promoted
from opmatrix.runners.backends.jax_adapters.compilations import keep_compilations
from opmatrix.runners.backends.jax_adapters.operators import register_operator
from opmatrix.runners.backends.jax_adapters.tables import ADAPTERS

_TRANSFORMS = ("grad", "jvp", "vmap", "jit")
_REMEDIES = {
    "cpu": "unset JAX_PLATFORMS, or add `cpu` to it",
    "gpu": 'install the GPU plug-in with `pip install "jax[cuda13]"`, '
    "and check the driver with `nvidia-smi`",
}
# XLA on the CPU computes float16 in float32, where its subnormals are normal numbers.
_FLUSHED = {"cpu": [dtype for dtype in FLOATS if dtype != FLOAT16], "gpu": []}


def load(name: str) -> Backend:
    jax = require("jax", title="JAX", install="pip install jax")
    keep_compilations(jax)
    platform = PLATFORMS[name]
    try:
        device = jax.devices(platform)[0]
    except RuntimeError as error:
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        raise BackendUnavailable(
            f"JAX finds no {platform.upper()} ({reason}); {_REMEDIES[platform]}"
        ) from error
    backend = Backend(name, arrays="jax", device=device, flush_subnormals=_FLUSHED[platform])
    for op in OPERATORS.values():
        if adapter := ADAPTERS.get(op.name):
            # JAX documents its own rules for invalid arguments, such as clamping an index.
            register = backend.kernel(
                op.name, composed=adapter.composed, transforms=_TRANSFORMS, waive=["errors"]
            )
            register(_kernel(op, adapter))
            register_operator(backend, op)
    return backend


def _kernel(op: Operator, adapter: Adapter) -> Callable[..., Any]:
    import jax.numpy as jnp
    import jax.scipy.special
    from jax import lax

    names = SimpleNamespace(jax=jax, jnp=jnp, lax=lax)
    home = names if adapter.direct else import_module(f"{__package__}.routines.{adapter.module}")
    routine = attrgetter(adapter.routine)(home)

    def kernel(*args: Any, **kwargs: Any) -> Any:
        arguments = promoted(op, op.signature.bind(*args, **kwargs).arguments, jnp.astype)
        arguments |= adapter.fixed
        if adapter.mapped:
            return tuple(map(routine, *arguments.values()))
        return routine(*arguments.values()) if adapter.direct else routine(**arguments)

    return kernel
