"""Matrix products, decompositions and transforms."""

from opmatrix.runners.backends.jax_adapters.adapter import Adapter, namesakes

ADAPTERS = {
    "matmul": Adapter("jnp.matmul"),
    "mm": Adapter("jnp.matmul"),
    "bmm": Adapter("jnp.matmul"),
    "addmm": Adapter("addmm", composed=True),
    "mv": Adapter("jnp.matmul"),
    **namesakes("jnp", "dot vdot inner outer"),
    "kron": Adapter("kron"),
    "tensordot": Adapter("tensordot"),
    "einsum": Adapter("einsum"),
    "linalg.multi_dot": Adapter("jnp.linalg.multi_dot"),
    **{name: Adapter(name, composed=True) for name in ("addmv", "addr", "baddbmm", "addbmm")},
    "nn.functional.linear": Adapter("linear", composed=True),
    "nn.functional.bilinear": Adapter("bilinear", composed=True),
    "linalg.svd": Adapter("svd"),
    "fft.rfft": Adapter("rfft"),
}
