"""A Pallas kernel, interpreted on a CPU. Try: opmatrix run --backend examples/pallas_relu.py"""

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl

import opmatrix

backend = opmatrix.Backend("pallas", arrays="jax")

BLOCK = 1024


def relu_block(source, target):
    x = source[...]
    target[...] = jnp.where(x < 0, 0, x)


@backend.kernel("relu", dtypes=["float32"])
@jax.jit
def relu(input):
    blocks = max(1, pl.cdiv(input.size, BLOCK))
    padded = jnp.pad(input.ravel(), (0, blocks * BLOCK - input.size))
    block = pl.BlockSpec((BLOCK,), lambda i: (i,))
    result = pl.pallas_call(
        relu_block,
        out_shape=jax.ShapeDtypeStruct(padded.shape, padded.dtype),
        grid=(blocks,),
        in_specs=[block],
        out_specs=block,
        interpret=jax.default_backend() == "cpu",
    )(padded)
    return result[: input.size].reshape(input.shape)
