"""From what follows `--backend` to a backend, or to a message that helps."""

import sys

import pytest

from opmatrix.opdb.names import UsageError
from opmatrix.runners.loading import load, resolve, resolve_all
from support.cli import write_backend


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    yield
    for name, module in list(sys.modules.items()):
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


def test_names_as_people_type_them(tmp_path):
    write_backend(tmp_path / "a, b.py", "")
    write_backend(tmp_path / "mine.py", "")
    typed = ["JAX_CPU, numpy,", "a, b.py", "numpy mine"]
    assert resolve_all(typed) == ["jax-cpu", "numpy", "a, b.py", "mine.py"]


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("jax-cpuu", "nearest: jax-cpu"),
        ("missing.py", "there is no file missing.py"),
        ("kernels.cu", "there is no file kernels.cu"),
        ("kernels.h", "name a .py, .c, .cpp, .cu or .so file"),
        ("x" * 5000, "unknown backend"),
    ],
    ids=["misspelled", "missing", "native", "header", "long"],
)
def test_unknown_backends(typed, message):
    with pytest.raises(UsageError, match=message):
        resolve(typed)


@pytest.mark.parametrize(
    ("source", "fragments"),
    [
        ("import no_such_library", ['bad.py", line 5', "No module named 'no_such_library'"]),
        ("def broken(:", ['bad.py", line 5', "SyntaxError"]),
        ("backend.kernel('expp')", ['bad.py", line 5', "unknown operator 'expp'; nearest: exp"]),
        ("sys.exit(1)", ['bad.py", line 5', "SystemExit"]),
        ("mine = backend; del backend", ["does not define `backend`; add `backend = mine`"]),
        ("backend = 'cpu'", ["`backend` in bad.py is a str"]),
    ],
)
def test_a_bad_file_gets_a_message_about_its_own_code(tmp_path, source, fragments):
    write_backend(tmp_path / "bad.py", source)
    with pytest.raises(UsageError) as raised:
        load("bad.py")
    for fragment in fragments:
        assert fragment in str(raised.value)
    assert str(raised.value).count('File "') <= 1


def test_a_file_imports_its_neighbours_and_its_package(tmp_path):
    package = tmp_path / "some_package"
    package.mkdir()
    (package / "__init__.py").write_text("FIRST = 'a'")
    (package / "some_neighbour.py").write_text("SECOND = 'b'")
    source = "from . import FIRST\nfrom some_neighbour import SECOND\nbackend.name = FIRST + SECOND"
    assert load(write_backend(package / "kernels.py", source)).name == "ab"


def test_a_file_saved_on_windows_loads(tmp_path):
    source = "import opmatrix\r\nbackend = opmatrix.Backend('größe')\r\n"
    (tmp_path / "windows.py").write_bytes(source.encode("utf-8-sig"))
    assert load("windows.py").name == "größe"
