"""From a signal's context to the line of the kernel that it interrupted."""

import ctypes as c
import os
import platform
import shutil
import subprocess
from functools import cache
from pathlib import Path

# Where Linux's ucontext_t keeps the address of the instruction.
_PROGRAM_COUNTER = {"x86_64": 168}.get(platform.machine())


class _Symbol(c.Structure):
    _fields_ = (
        ("library", c.c_char_p),
        ("base", c.c_size_t),
        ("name", c.c_char_p),
        ("address", c.c_size_t),
    )


def interrupted_at(context: int) -> int | None:
    return _PROGRAM_COUNTER and c.c_size_t.from_address(context + _PROGRAM_COUNTER).value


@cache
def source_line(instruction: int | None) -> str:
    """Such as "in relu at /src/kernels.c:14", or else the library alone, or nothing."""
    symbol = _Symbol()
    if not (instruction and c.CDLL(None).dladdr(c.c_void_p(instruction), c.byref(symbol))):
        return ""
    library = os.fsdecode(symbol.library)
    if shutil.which("addr2line"):
        options = ("--functions", "--inlines", "--demangle", "--pretty-print")
        command = ["addr2line", *options, "-e", library, hex(instruction - symbol.base)]
        found = subprocess.run(command, capture_output=True, check=False).stdout
        if found and b"??" not in found and b":?" not in found:
            return f"in {found.decode(errors='replace').strip()}"
    return f"in {Path(library).name}"
