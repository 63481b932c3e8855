"""The source of `native-cuda`, for the host. It needs the stand-in driver, and is no GPU run.

python -m support.cuda_emulation [OPTION...]  runs `opmatrix run` on it with those options.
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from opmatrix.runners.backends.native.kernels.source import cuda_source
from support.cuda import stand_in_driver

HEADER = Path(__file__).resolve().with_suffix(".h")


def emulated(folder):
    """A C++ file in `folder` to give as a backend, and the variables that its process needs."""
    path = folder / "emulated-cuda.cc"
    path.write_text(f'#include "{HEADER}"\n{cuda_source()}')
    return path, stand_in_driver(folder)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        backend, variables = emulated(Path(scratch))
        command = [sys.executable, "-m", "opmatrix", "run", "--backend", backend, *sys.argv[1:]]
        sys.exit(subprocess.run(command, env=os.environ | variables, check=False).returncode)
