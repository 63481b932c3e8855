"""Files that a command writes at its end: checked beforehand, and never left half written."""

import os
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path

from opmatrix.opdb.names import UsageError


def check_distinct(outputs: Iterable[Path], inputs: Iterable[str]) -> None:
    """Each output can be written, and is neither an input nor another output."""
    taken = {Path(name).resolve() for name in inputs}
    for path in outputs:
        check_writable(path)
        if path.resolve() in taken and not _is_stream(path):
            raise UsageError(f"cannot write {path}: this command already uses that file")
        taken.add(path.resolve())


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"cannot make the folder {path}: {error.strerror}") from None


def check_writable(path: Path) -> None:
    try:
        if path.is_dir():
            raise UsageError(f"cannot write {path}: it is a folder")
        if not _is_stream(path):
            tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except FileNotFoundError:
        raise UsageError(f"cannot write {path}: there is no folder {path.parent}") from None
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None


def write_whole(path: Path, text: str) -> None:
    try:
        if _is_stream(path):
            path.write_text(text, encoding="utf-8", newline="")
            return
        final = path.resolve()
        draft = final.with_name(f".opmatrix-{os.getpid()}.tmp")
        try:
            draft.write_text(text, encoding="utf-8", newline="")
            if final.exists():
                shutil.copymode(final, draft)
            draft.replace(final)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None


def _is_stream(path: Path) -> bool:
    """Such as /dev/null or a named pipe, which must be written to and not replaced."""
    return path.exists() and (not path.is_file() or path.parent in (Path("/dev"), Path("/dev/fd")))
