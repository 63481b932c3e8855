"""The cache of compiled kernels follows every library that the linker read."""

import ctypes
import shutil
import subprocess
from pathlib import Path

import pytest

from opmatrix.runners.backends.native.compiler import build, find_compiler

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")

SOURCE = '__attribute__((visibility("default"))) int call() { int get(); return get(); }'


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    Path("kernel.c").write_text(SOURCE)


def build_archive(directory, value, modifiers="rcs"):
    Path(directory).mkdir(exist_ok=True)
    command = ["cc", "-c", "-fPIC", "-xc", "-", "-o", f"{directory}/u.o"]
    subprocess.run(command, input=f"int get() {{ return {value}; }}".encode(), check=True)
    subprocess.run(["ar", modifiers, "libu.a", "u.o"], cwd=directory, check=True)


def build_kernel():
    return build(Path("kernel.c").absolute(), find_compiler())


def call_kernel():
    return ctypes.CDLL(str(build_kernel())).call()


@pytest.mark.parametrize(
    ("flags", "library_path", "modifiers"),
    [
        ("-L lib -lu", "", "rcs"),
        ("-Llib -l:libu.a", "", "rcs"),
        ("-lu", "lib", "rcs"),
        ("-Wl,lib/libu.a", "", "rcsT"),  # a thin archive, which stays the same
    ],
)
def test_a_rebuilt_archive_is_linked_again(flags, library_path, modifiers, monkeypatch):
    monkeypatch.setenv("CFLAGS", flags)
    monkeypatch.setenv("LIBRARY_PATH", library_path)
    build_archive("lib", 1, modifiers)
    assert call_kernel() == 1
    assert build_kernel().stat().st_ino == build_kernel().stat().st_ino
    build_archive("lib", 2, modifiers)
    assert call_kernel() == 2


def test_an_archive_that_comes_earlier_in_the_search_path_is_linked(monkeypatch):
    monkeypatch.setenv("CFLAGS", "-L first -L second -lu")
    build_archive("second", 1)
    assert call_kernel() == 1
    build_archive("first", 2)
    assert call_kernel() == 2


def test_recorded_flags_include_the_commands_and_omit_the_source_directory(monkeypatch):
    monkeypatch.setenv("CC", "cc -ffast-math")
    monkeypatch.setenv("CFLAGS", "-I/project/include -L/projects")
    flags = find_compiler().format_flags(Path("/project"))
    assert flags == "-ffast-math -O2 -ffp-contract=off -I./include -L/projects"
