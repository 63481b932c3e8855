"""Where local runs keep the state of a backend between commands."""

import hashlib
from pathlib import Path

from platformdirs import user_state_path

from opmatrix.runners.loading import backend_names


def get_state_directory(name: str) -> Path:
    return user_state_path("opmatrix") / name


def get_absolute_spec(spec: str) -> str:
    """The same string for a kernel file from any working directory."""
    return spec if spec in backend_names() else str(Path(spec).resolve())


def compute_digest(value: object) -> str:
    """Of a value whose `repr` is deterministic."""
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:24]
