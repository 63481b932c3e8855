"""Two kernels, one of them subtly wrong. Try: opmatrix run --backend examples/my_kernels.py"""

import numpy as np

import opmatrix

backend = opmatrix.Backend("my-kernels")


@backend.kernel("sqrt", dtypes=["float32", "float64"])
def sqrt(input):
    return np.sqrt(input)


@backend.kernel("log1p", dtypes=["float32"])
def log1p(input):
    return np.log(1 + input)  # loses a small input's digits in the sum; np.log1p passes
