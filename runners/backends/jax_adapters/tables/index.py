"""Reading and writing by index."""

from opmatrix.runners.backends.jax_adapters.adapter import Adapter

_OWN = (
    "take_along_dim masked_fill masked_select masked_scatter nonzero bincount "
    "scatter index_copy index_fill index_put put"
)

ADAPTERS = {
    "gather": Adapter("gather"),
    "scatter_add": Adapter("scatter_add"),
    "index_select": Adapter("index_select"),
    "take": Adapter("jnp.take"),
    **{name: Adapter(name) for name in _OWN.split()},
    "index_add": Adapter("index_add", composed=True),
    "scatter_reduce": Adapter("scatter_reduce", composed=True),
}
