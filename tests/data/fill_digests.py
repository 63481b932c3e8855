"""Prints a digest of each fill, which case ids promise never to change within their version.

python tests/data/fill_digests.py > tests/data/fill-digests.json
"""

import hashlib
import json

from opmatrix.opdb.drafts import FILLS, Tensor
from opmatrix.opdb.dtypes import find_dtype
from opmatrix.opdb.inputs.landmarks import landmarks

REAL = ("float16", "bfloat16", "float32", "float64")
INEXACT = (*REAL, "complex64")
EXACT = ("bool", "int8", "int64")
INEXACT_ONLY = {"subnormal", "small", "near-one", "nan", "landmark", "axes", "graded"}
INEXACT_ONLY |= {"lone-nan", "lone-inf", "lone-minus-inf", "masked", "payloads", "sorted-subnormal"}
INEXACT_ONLY |= {"deep-subnormal", "cancelling", "certainties", "finite-padding"}
EXACT_ONLY = {"common-multiples", "fibonacci"}


def dtypes_of(fill):
    if fill in ("every", "spaced", "by-row"):
        return ("int8", "float16", "bfloat16")
    if fill in EXACT_ONLY:
        return EXACT
    return INEXACT if fill in INEXACT_ONLY else (*EXACT, *INEXACT)


def digest(fill):
    """Over several dtypes, with and without a parameter, by rows and as a whole."""
    total = hashlib.sha256()
    for dtype in map(find_dtype, dtypes_of(fill)):
        length = len(landmarks(dtype)) if fill == "landmark" and dtype.name in REAL else 67
        tensors = Tensor((length,), fill), Tensor((35, 9), f"{fill}.1", axis=0, start=2)
        for seed, tensor in enumerate(tensors):
            total.update(tensor.build("input", dtype, seed).tobytes())
    return total.hexdigest()[:16]


if __name__ == "__main__":
    print(json.dumps({name: digest(name) for name in sorted(FILLS)}, indent=2))
