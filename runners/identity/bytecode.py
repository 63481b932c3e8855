"""Python accepts a .pyc file if its source has the same size, and the same time to the second."""

from importlib.machinery import SourceFileLoader
from pathlib import Path

from opmatrix.runners.identity.locations import Location, get_location


def reject_stale_bytecode() -> None:
    """Make this process compile each module whose source changed after its .pyc was written."""
    get_location("/")  # its first call imports modules, which would call it again
    read_file = SourceFileLoader.get_data

    def get_data(loader: SourceFileLoader, path: str) -> bytes:
        if str(path).endswith(".pyc") and _is_stale(Path(path), Path(loader.path)):
            raise FileNotFoundError(path)  # the loader then compiles the source
        return read_file(loader, path)

    SourceFileLoader.get_data = get_data  # type: ignore[method-assign, assignment]


def _is_stale(bytecode: Path, source: Path) -> bool:
    location = get_location(str(source))
    if location is Location.SOURCE:
        return source.stat().st_ctime_ns >= bytecode.stat().st_ctime_ns
    # Unpacking a container image sets every ctime, in no particular order.
    return location is Location.PACKAGE and source.stat().st_mtime_ns > bytecode.stat().st_mtime_ns
