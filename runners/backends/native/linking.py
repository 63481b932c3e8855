"""The files that a linker read, from its own trace."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

# Twice, so that GNU ld also lists the members of archives, which a thin archive only refers to.
TRACE_FLAGS = ("-Xlinker", "-t", "-Xlinker", "-t")

# "libu.a(u.o)", "(libu.a)u.o", or "-lu (libu.a)" in older releases of GNU ld.
_ARCHIVE_AND_MEMBER = re.compile(r"(.*?) ?\((.*)\)(.*)")
_SEARCH_DIRECTORY = re.compile(r"(?:^|[,\0])(?:-L|--library-path=?)(?:\0-Wl,|[,\0])?([^,\0]+)")


def list_link_inputs(trace: str, flags: Sequence[str]) -> list[str]:
    """The files in `trace`, then the missing ones that would replace a library among them.

    Relative paths stay relative, since the same flags name other files in another directory.
    """
    names = []
    for line in trace.splitlines():
        parts = _ARCHIVE_AND_MEMBER.fullmatch(line)
        names += [line, *(parts.groups()[:2] if parts else ())]
    # The compiler has deleted its temporary objects. `Path.is_file` raises for a long name.
    paths = [name for name in dict.fromkeys(names) if os.path.isfile(name)]  # noqa: PTH113
    directories = [
        *_SEARCH_DIRECTORY.findall("\0".join(flags)),
        *filter(None, os.environ.get("LIBRARY_PATH", "").split(os.pathsep)),
    ]
    libraries = [path for path in map(Path, paths) if path.suffix in (".a", ".so")]
    candidates = (
        Path(directory, library.stem + suffix)
        for library in libraries
        for directory in directories
        for suffix in (".so", ".a")
    )
    return list(dict.fromkeys([*paths, *(str(path) for path in candidates if not path.exists())]))
