"""Which operator database this is. Results from different revisions are never mixed."""

import hashlib
import inspect
from functools import cache
from pathlib import Path

from opmatrix.opdb import custom


@cache
def revision() -> str:
    root = Path(__file__).resolve().parent
    digest = hashlib.sha256()
    for path in sorted({*root.rglob("*.py")} - {*root.glob("reports/*.py")}):  # no verdict there
        digest.update(path.relative_to(root).as_posix().encode())
        digest.update(path.read_text(encoding="utf-8").encode())
    for op in custom.installed():
        if module := inspect.getmodule(op.reference):
            digest.update(inspect.getsource(module).encode())
    return digest.hexdigest()[:12]
