"""Files that a backend was seen to use inside a call. A target must not change when a call does.

Loading cannot find a source file that a call loads by a computed name. So each is stored with the
digest that it had at first, and enters the identity once it has another.

A file that a call writes, such as an autotuning cache, goes in a second store, with the digest that
it had if it had been read. If loading reads it, the identity keeps that digest.
"""

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Literal

from opmatrix.runners.state import compute_digest, get_absolute_spec, get_state_directory


def get_store_path(
    name: Literal["late-files", "outputs"], spec: str, digests: Iterable[tuple[str, str | None]]
) -> Path:
    key = compute_digest((get_absolute_spec(spec), sorted(digests, key=str)))
    return get_state_directory(name) / f"{key}.jsonl"


def read_first_digests(store_path: Path) -> dict[str, str | None]:
    digests: dict[str, str | None] = {}
    with suppress(OSError):
        for line in store_path.read_bytes().splitlines():
            with suppress(ValueError):  # a line that a full disk truncated
                path, digest = json.loads(line)
                digests.setdefault(path, digest)
    return digests


def record_first_digest(store_path: Path, path: str, digest: str | None) -> bool:
    """False if another process saw `path` with another digest first."""
    if path in (first_digests := read_first_digests(store_path)):
        return first_digests[path] == digest
    with suppress(OSError):  # the file is still watched for as long as the backend is loaded
        store_path.parent.mkdir(parents=True, exist_ok=True)
        with store_path.open("a") as store:
            store.write(f"\n{json.dumps([path, digest])}\n")
    return True
