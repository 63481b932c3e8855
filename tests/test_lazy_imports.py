"""`__lazy_modules__` names real imports, and spares each process the libraries it does not use."""

import ast
import subprocess
import sys

import pytest

from support import ROOT


def test_each_lazy_module_is_imported_by_the_file_that_declares_it():
    """Python ignores any other name, so a renamed module would silently become eager."""
    paths = [x for name in ("opdb", "runners", "src") for x in (ROOT / name).rglob("*.py")]
    sources = {path: text for path in paths if "__lazy_modules__" in (text := path.read_text())}
    assert sources
    for path, text in sources.items():
        _, declaration, *statements = ast.parse(text).body
        imported = {x.module for x in statements if isinstance(x, ast.ImportFrom)}
        imported |= {x.names[0].name for x in statements if isinstance(x, ast.Import)}
        assert set(ast.literal_eval(declaration.value)) <= imported, path


@pytest.mark.parametrize(
    ("module", "unused"),
    [
        ("opmatrix.cli.ops", {"pydantic", "rich", "scipy"}),
        ("opmatrix.cli.run", {"filelock", "httpx", "jinja2", "scipy", "urllib.request"}),
    ],
)
def test_a_command_imports_no_unused_library(module, unused):
    command = [sys.executable, "-P", "-c", f"import sys, {module}; print(*sys.modules)"]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert module in imported and not unused.intersection(imported)
