"""Settings of PyTorch, JAX and CUDA that change results, as entries of a target's `versions`."""

import os
import sys
from operator import attrgetter
from types import ModuleType

from opmatrix.runners.identity.versions import abbreviate_version

_VARIABLES = (
    *(
        "NVIDIA_TF32_OVERRIDE",
        "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE",
        "CUBLAS_EMULATE_SINGLE_PRECISION",
    ),
    *("XLA_FLAGS", "ONEDNN_DEFAULT_FPMATH_MODE", "DNNL_DEFAULT_FPMATH_MODE"),
    *("TRITON_F32_DEFAULT", "TRITON_INTERPRET"),
)
# Attributes of `torch.backends`, with their defaults. The value "none" inherits a parent's.
_TORCH_DEFAULTS = {
    "cuda.matmul.fp32_precision": "none",
    "cudnn.conv.fp32_precision": "tf32",
    "cudnn.rnn.fp32_precision": "tf32",
    "cuda.matmul.allow_fp16_reduced_precision_reduction": True,
    "cuda.matmul.allow_bf16_reduced_precision_reduction": True,
    "cuda.matmul.allow_fp16_accumulation": False,
    "cuda.fp16_bf16_reduction_math_sdp_allowed": False,
    "mkldnn.matmul.fp32_precision": "none",
    "mkldnn.conv.fp32_precision": "none",
    "mkldnn.rnn.fp32_precision": "none",
}


def read_precision_settings(*, accelerator: bool) -> dict[str, str]:
    """CUDA's settings are left out for a CPU, and oneDNN's always, while they have the default."""
    # The quotes keep a value such as "0" from being read as a library's version.
    settings = {
        name: abbreviate_version(f'"{os.environ[name]}"')
        for name in _VARIABLES
        if name in os.environ
    }
    if torch := sys.modules.get("torch"):
        settings["float32_matmul_precision"] = _read_matmul_precision(torch)
        for name, default in _TORCH_DEFAULTS.items():
            value = attrgetter(name)(torch.backends)
            value = value() if callable(value) else value
            if value != default or (accelerator and name.startswith("cu")):
                settings[name] = str(value)
    if config := getattr(sys.modules.get("jax"), "config", None):
        settings["jax_default_matmul_precision"] = config.jax_default_matmul_precision or "default"
    return settings


def _read_matmul_precision(torch: ModuleType) -> str:
    try:
        return str(torch.get_float32_matmul_precision())
    except RuntimeError:  # the backends' own settings, which are recorded too, disagree
        return "mixed"
