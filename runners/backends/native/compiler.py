"""Compiling C, C++ or CUDA to a shared library, once for each source, compiler and set of flags."""

import hashlib
import os
import re
import shlex
import shutil
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from opmatrix.runners.arrays import cpu_model
from opmatrix.runners.backend import BackendUnavailable
from opmatrix.runners.backends.native.cache import cached, write_link_inputs
from opmatrix.runners.backends.native.linking import TRACE_FLAGS, list_link_inputs
from opmatrix.runners.identity.files import compute_file_digest, read_stamp
from opmatrix.runners.identity.versions import abbreviate_version

INCLUDE = Path(__file__).parent / "include"

_LONGEST_MESSAGE = 4000
_FOR_MAKE = ("-MD", "-MMD", "-MP")  # they would divert the list of headers to a file
# Compilers read these themselves.
_NVCC_FLAG_VARIABLES = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS")
_VARIABLES = (*_NVCC_FLAG_VARIABLES, "NVCC_CCBIN", "LIBRARY_PATH", "LD_RUN_PATH")
# Hidden, or a kernel named `step` or `select` would be taken for the C library's.
_SHARED = ("-fPIC", "-fvisibility=hidden")
_C_FLAGS = ("-O2", "-ffp-contract=off")


@dataclass(frozen=True)
class Language:
    title: str
    name: str  # after -x
    variable: str
    flags_variable: str
    programs: tuple[str, ...]
    flags: tuple[str, ...]
    plumbing: tuple[str, ...]  # flags that change no result, and so are not recorded
    remedy: str


_GET_GCC = "install gcc or clang (`apt install build-essential`, `xcode-select --install`)"
_C = Language(
    "C",
    "c",
    "CC",
    "CFLAGS",
    ("cc", "gcc", "clang"),
    _C_FLAGS,
    (*_SHARED, "-g", "-Werror=implicit-function-declaration"),
    _GET_GCC,
)
_CXX = Language(
    "C++", "c++", "CXX", "CXXFLAGS", ("c++", "g++", "clang++"), _C_FLAGS, (*_SHARED, "-g"), _GET_GCC
)
_CUDA = Language(
    "CUDA",
    "cu",
    "NVCC",
    "NVCCFLAGS",
    ("nvcc", "/usr/local/cuda/bin/nvcc"),
    ("-O2",),
    (f"-Xcompiler={','.join(_SHARED)}",),
    "install the CUDA toolkit",
)
LANGUAGES = {".c": _C, ".cc": _CXX, ".cpp": _CXX, ".cxx": _CXX, ".cu": _CUDA}


@dataclass(frozen=True)
class Compiler:
    language: Language
    command: tuple[str, ...]
    flags: tuple[str, ...]
    version: str

    def format_flags(self, source_directory: Path) -> str:
        """Every flag that can change a result, the same wherever the source directory is."""
        names = _NVCC_FLAG_VARIABLES if self.language is _CUDA else ()
        text = " ".join([*self.command[1:], *self.flags, *filter(None, map(os.environ.get, names))])
        directory = re.escape(str(source_directory))
        return abbreviate_version(re.sub(rf"{directory}(?=[/ ,]|$)", ".", text))

    def run(self, source: Path, *arguments: str) -> bytes:
        forced = () if source.suffix in LANGUAGES else ("-x", self.language.name)  # as in `.CU`
        # The flags follow the source, as libraries among them must.
        flags = (*self.language.plumbing, *self.flags, *arguments)
        command = [*self.command, f"-I{INCLUDE}", *forced, str(source), *flags]
        settings = f"{self.language.variable} and {self.language.flags_variable}"
        return _run(command, f"{source.name} does not compile; mend it, or check {settings}")


def find_compiler(suffix: str = ".c", architecture: str | None = None) -> Compiler:
    """`architecture` is a CUDA device's, such as "sm_90a". The user's flags override all others."""
    language = LANGUAGES[suffix.casefold()]
    variable = language.variable
    own = [flag for flag in _words(language.flags_variable) if flag not in _FOR_MAKE]
    # A path with spaces may be given without quotes.
    whole = os.environ.get(variable, "").strip()
    command = (whole,) if shutil.which(whole) else _words(variable)
    if command and not shutil.which(command[0]):
        raise BackendUnavailable(
            f"{variable} names {command[0]!r}, which is no program; mend or unset {variable}"
        )
    command = command or next(((name,) for name in language.programs if shutil.which(name)), ())
    if not command:
        raise BackendUnavailable(
            f"no {language.title} compiler was found; {language.remedy}, or set {variable}"
        )
    complaint = f"the {language.title} compiler does not run; check {variable}"
    banner = _run([*command, "--version"], complaint).decode(errors="replace").splitlines()
    version = next((line for line in banner if re.search(r"\d\.\d", line)), command[0])
    chosen = any(re.match("-arch|-gencode|--gpu-architecture|--generate-code", x) for x in own)
    target = (_get_target_flag(command, architecture),) if architecture and not chosen else ()
    return Compiler(language, command, (*language.flags, *target, *own), version)


def _get_target_flag(command: tuple[str, ...], architecture: str) -> str:
    """`-arch=sm_90a` would also compile for plain compute_90, which rejects `wgmma`."""
    complaint = "the CUDA compiler does not list its architectures; check NVCC"
    supported = _run([*command, "--list-gpu-code"], complaint).decode().split()
    if architecture.removesuffix("a") not in supported:
        raise BackendUnavailable(
            f"this nvcc cannot compile for the GPU's architecture, {architecture}; it supports "
            f"{', '.join(supported)}. Set NVCC to the nvcc of a toolkit that supports this GPU"
        )
    return f"-gencode=arch={architecture.replace('sm_', 'compute_')},code={architecture}"


def build(source: Path, compiler: Compiler, files: list[Path] | None = None) -> Path:
    """The shared library for `source`, from the cache if it is there and whole."""
    files = files or files_read(source, compiler)
    key = _key(files, compiler)

    def make(library: Path) -> None:
        start_ns = time.time_ns()
        trace = compiler.run(source, "-shared", "-o", str(library), "-lm", *TRACE_FLAGS)
        inputs = list_link_inputs(os.fsdecode(trace), compiler.flags)
        write_link_inputs(
            library, {x: compute_file_digest(str(Path(x).absolute())) for x in inputs}
        )
        stamps = filter(None, map(read_stamp, inputs))
        if _key(files, compiler) != key or any(stamp.ctime_ns > start_ns for stamp in stamps):
            raise BackendUnavailable(f"{source.name} changed while it was compiled; run again")

    return cached(key, make)


def files_read(source: Path, compiler: Compiler) -> list[Path]:
    """These key the cache, as the preprocessed text of CUDA has one side of an #if only."""
    rules = os.fsdecode(compiler.run(source, "-M")).replace("\\\n", " ")
    if not rules.strip():
        variable = compiler.language.flags_variable
        raise BackendUnavailable(
            f"the compiler lists no headers; take any -o or -M option out of {variable}"
        )
    words = re.findall(r"(?:\\ |\S)+", rules)
    headers = [re.sub(r"\\([ #])|\$(\$)", r"\1\2", word) for word in words]
    # As in `util.c`, `@options`, `-Wl,-T,script` and `-fplugin=pass.so`.
    flags = [part for flag in compiler.flags for part in (flag, *re.split("[@,=]", flag)[1:])]
    named = dict.fromkeys([str(source), *headers, *flags])
    # `Path.is_file` raises for a flag that is too long to be a file's name.
    return [Path(name) for name in named if os.path.isfile(name)]  # noqa: PTH113


def _key(files: list[Path], compiler: Compiler) -> str:
    contents = [(str(path), hashlib.sha256(path.read_bytes()).digest()) for path in files]
    variables = [os.environ.get(name) for name in _VARIABLES]
    # The processor, for -march=native.
    return hashlib.sha256(ascii((compiler, variables, cpu_model(), contents)).encode()).hexdigest()


def _words(variable: str) -> tuple[str, ...]:
    try:
        return tuple(shlex.split(os.environ.get(variable, "")))
    except ValueError as error:
        raise BackendUnavailable(f"{variable} cannot be split into words ({error})") from error


def _run(command: list[str], complaint: str) -> bytes:
    try:
        done = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, check=False)
    except OSError as error:
        raise BackendUnavailable(f"{complaint}\n{command[0]}: {error.strerror}") from error
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip() or f"exit status {done.returncode}"
        raise BackendUnavailable(f"{complaint}\n$ {shlex.join(command)}\n{said[:_LONGEST_MESSAGE]}")
    return done.stdout
