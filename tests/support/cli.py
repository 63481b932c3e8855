"""Run the command line as a user would, in a process of its own."""

import os
import subprocess
import sys
import textwrap
import time
from contextlib import contextmanager, suppress

import psutil

PATIENCE = 300  # only so that a broken test ends

_PREAMBLE = """\
import ctypes, os, pathlib, sys, time
import numpy as np
import opmatrix
backend = opmatrix.Backend({name!r}, arrays={arrays!r})
"""


@contextmanager
def started(*words, cwd=None, env=None, **popen):
    """`opmatrix WORDS` in the background, killed at the end if it still runs."""
    command = [sys.executable, "-P", "-m", "opmatrix", *map(str, words)]
    environment = {name: value for name, value in os.environ.items() if name != "FORCE_COLOR"}
    environment |= env or {}
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **popen}
    with subprocess.Popen(command, cwd=cwd, env=environment, text=True, **streams) as process:
        try:
            yield process
        finally:
            process.kill()


def opmatrix(*words, cwd=None, env=None):
    """The CompletedProcess of `opmatrix WORDS`."""
    with started(*words, cwd=cwd, env=env) as process:
        stdout, stderr = process.communicate(timeout=PATIENCE)
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def write_backend(path, kernels, name="mine", arrays="numpy"):
    """A kernel file: four lines of imports and `backend`, then `kernels`. Returns its spec."""
    text = _PREAMBLE.format(name=name, arrays=arrays) + textwrap.dedent(kernels).lstrip("\n")
    path.write_text(text, encoding="utf-8")
    return str(path)


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)


def still_running(processes):
    """Those of psutil's `processes` that live. A zombie only waits for init to notice it."""
    running = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                running.append(process)
    return running
