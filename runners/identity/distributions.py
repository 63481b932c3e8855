"""The contents of installed packages, from their RECORD files and any edits made since."""

import csv
import os
import sys
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.metadata import Distribution
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from opmatrix.runners.identity.files import Stamps, compute_file_digest, read_stamp
from opmatrix.runners.identity.locations import get_site_directory


@dataclass
class InstalledCode:
    digests: set[tuple[str, str | None]] = field(default_factory=set)  # by path in site-packages
    stamps: Stamps = field(default_factory=dict)  # of RECORD files, which a reinstall replaces


@dataclass(frozen=True)
class _Package:
    name: str
    record: Path
    files: dict[str, tuple[str, str]]  # the digest and the size, by absolute path


def describe_installed_code(loaded_paths: Collection[str]) -> InstalledCode:
    """Of the packages that own `loaded_paths`, and of all that those require."""
    directories = map(get_site_directory, (*(f"{entry}/" for entry in sys.path), *loaded_paths))
    packages = [x for site in dict.fromkeys(directories) if site for x in _list_packages(site)]
    by_name = {package.name: package for package in reversed(packages)}
    pending = [x for x in packages if any(path in x.files for path in loaded_paths)]
    code, unowned_paths = InstalledCode(), set(loaded_paths)
    while pending:
        package = pending.pop()
        if str(package.record) not in code.stamps and package.name != "opmatrix":
            code.stamps[str(package.record)] = read_stamp(str(package.record))
            code.digests.update(_list_digests(package, loaded_paths))
            unowned_paths.difference_update(package.files)
            pending += filter(None, map(by_name.get, _list_requirements(package)))
    code.digests.update((_get_name(path), compute_file_digest(path)) for path in unowned_paths)
    return code


def _list_packages(site_directory: str) -> Iterator[_Package]:
    for record in sorted(Path(site_directory).glob("*.dist-info/RECORD")):
        with suppress(OSError, ValueError), record.open(encoding="utf-8", newline="") as file:
            files = {
                site_directory + name: (digest.removeprefix("sha256="), size)
                for name, digest, size in filter(None, csv.reader(file))
                # Scripts, metadata and the files of an editable install name the machine's paths.
                if not name.startswith(("..", "__editable__", record.parent.name))
                and not name.endswith((".pyc", ".pth"))
            }
            yield _Package(canonicalize_name(record.parent.name.partition("-")[0]), record, files)


def _list_digests(
    package: _Package, loaded_paths: Collection[str]
) -> Iterator[tuple[str, str | None]]:
    """Only a file that may have been edited since the installation is read."""
    installed = package.record.stat()
    for path, (digest, size) in package.files.items():
        with suppress(OSError):
            status = os.stat(path)  # noqa: PTH116 (a Path would cost more than the call)
            may_differ = (
                status.st_mtime_ns > installed.st_mtime_ns
                or str(status.st_size) != size
                or (path in loaded_paths and status.st_ctime_ns >= installed.st_ctime_ns)
            )
            yield _get_name(path), compute_file_digest(path) if may_differ else digest


def _list_requirements(package: _Package) -> Iterator[str]:
    """Without those of extras."""
    for text in Distribution.at(package.record.parent).requires or ():
        with suppress(InvalidRequirement):
            requirement = Requirement(text)
            if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
                yield canonicalize_name(requirement.name)


def _get_name(path: str) -> str:
    return path.rpartition("-packages/")[2]
