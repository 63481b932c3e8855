"""Joining, rearranging, cutting and padding."""

from opmatrix.runners.backends.jax_adapters.adapter import Adapter, namesakes

_TRANSLATED = """cat permute transpose movedim hstack reshape_as flatten squeeze expand expand_as
broadcast_tensors meshgrid view_as_real view_as_complex narrow select split split_with_sizes chunk
tensor_split unbind flip roll rot90 diagonal constant_pad_nd"""

ADAPTERS = {
    **namesakes("jnp", "stack vstack dstack reshape ravel real imag fliplr flipud tile"),
    **namesakes("jnp", "tril triu diag diagflat"),
    **{name: Adapter(name) for name in _TRANSLATED.split()},
    **{name: Adapter(name, composed=True) for name in ("unfold", "as_strided", "diag_embed")},
    "clone": Adapter("jnp.copy"),
    "contiguous": Adapter("jnp.asarray"),
    "t": Adapter("jnp.transpose"),
    "view": Adapter("jnp.reshape"),
    "unsqueeze": Adapter("jnp.expand_dims"),
    "repeat": Adapter("jnp.tile"),
    "repeat_interleave": Adapter("jnp.repeat"),
    "view_as": Adapter("reshape_as"),
    "broadcast_to": Adapter("expand"),
    "slice": Adapter("sliced"),
    "narrow_copy": Adapter("narrow"),
    "nn.functional.pad": Adapter("pad"),
    "nn.functional.pixel_shuffle": Adapter("pixel_shuffle", composed=True),
}
