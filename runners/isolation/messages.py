"""What the processes ask of one another."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from opmatrix.opdb.names import UsageError
from opmatrix.opdb.records import Cell, Settings, Target
from opmatrix.runners.execution import Offer
from opmatrix.runners.identity.files import Stamps
from opmatrix.runners.identity.snapshot import Snapshot


@dataclass(frozen=True)
class Probe:
    """To a judge, which answers with Probed, or a UsageError if `spec` names nothing."""

    spec: str
    restart: bool = False  # replace the kernel process first


@dataclass(frozen=True)
class Probed:
    target: Target | UsageError
    stamps: Stamps  # of the files whose change can change `target`


@dataclass(frozen=True)
class Examine:
    """To a judge, which answers with a CellResult or a UsageError."""

    spec: str
    target: Target  # any other is an error, so that a column never holds results of two edits
    cell: Cell
    settings: Settings
    piece: int | None = None
    recheck_case_ids: tuple[str, ...] = ()


@dataclass(frozen=True)
class Load:
    """The first message to a kernel process, which answers with Loaded or LoadFailed."""

    spec: str
    # For a restart, that of the snapshot. The supervisor then needs no other, and no offers.
    output_store: Path | None = None


@dataclass(frozen=True)
class Loaded:
    target: Target  # without the digests of `snapshot`
    offers: dict[tuple[str, str], Offer] = field(default_factory=dict)  # by operator and dtype
    snapshot: Snapshot | None = None
    preloadable: tuple[str, ...] = ()  # libraries that the fork server can import for the backend
    input_paths: tuple[str, ...] = ()  # of a restart, which may load files that are new


@dataclass(frozen=True)
class LoadFailed:
    error: UsageError
    stamps: Stamps  # of the files read until then


@dataclass(frozen=True)
class Batch:
    """To a kernel process, which answers with any LoadedFiles and an Outcome for each call."""

    dtype: str
    calls: list[tuple[str, dict[str, Any]]]  # the operator, and its placed arguments


@dataclass(frozen=True)
class Abandon:
    """To a kernel process, which skips the rest of its batch and echoes this."""
