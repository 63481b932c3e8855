"""Functions of two and three operands, and activations."""

from opmatrix.runners.backends.jax_adapters.adapter import Adapter, namesakes

ADAPTERS = {
    **namesakes("jnp", "atan2 hypot copysign maximum minimum remainder bitwise_and where"),
    "add": Adapter("add", composed=True),
    "sub": Adapter("sub", composed=True),
    "mul": Adapter("jnp.multiply"),
    "div": Adapter("div", composed=True),
    "pow": Adapter("power"),
    "eq": Adapter("jnp.equal"),
    "lt": Adapter("jnp.less"),
    "clamp": Adapter("clamp"),
    "lerp": Adapter("lerp", composed=True),
    "addcmul": Adapter("addcmul", composed=True),
    "nn.functional.relu": Adapter("jax.nn.relu"),
    "nn.functional.silu": Adapter("jax.nn.silu"),
    "nn.functional.gelu": Adapter("gelu"),
    "nn.functional.softplus": Adapter("softplus", composed=True),
}
