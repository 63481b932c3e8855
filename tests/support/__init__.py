"""Helpers that several test folders share."""

import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

needs_torch = pytest.mark.skipif(
    find_spec("torch") is None, reason="needs PyTorch: pip install torch"
)
needs_compiler = pytest.mark.skipif(
    shutil.which("cc") is None, reason="needs a C compiler: install gcc or clang"
)
