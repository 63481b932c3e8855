"""The CUDA path without a GPU: a stand-in driver, which the loader finds as it would NVIDIA's."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

DRIVER_SOURCE = Path(__file__).with_name("cuda_driver.c")


def needs_nvcc(test):
    """The toolkit comes with a GPU, so such a test may skip as one that needs a GPU may."""
    skip = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
    return pytest.mark.gpu(skip(test))


def has_gpu():
    return shutil.which("nvidia-smi") and not subprocess.run(["nvidia-smi", "-L"]).returncode


def stand_in_driver(folder):
    """Builds it in `folder`, and gives the variables with which a new process finds it."""
    library = folder / "libcuda.so.1"
    flags = "-shared", "-fPIC", "-O1", f"-Wl,-soname,{library.name}"
    subprocess.run(["cc", *flags, DRIVER_SOURCE, "-o", library], check=True)
    path = os.pathsep.join(filter(None, (str(folder), os.environ.get("LD_LIBRARY_PATH"))))
    return {"LD_LIBRARY_PATH": path, "CUDA_VISIBLE_DEVICES": "0"}
