"""A report tells its targets apart by name, but a stored run can have a backend on two devices."""

from zlib import crc32

from opmatrix.opdb.names import LONGEST_NAME
from opmatrix.opdb.records import Target

_TAG_LENGTH = 11


def column_name(target: Target) -> str:
    """Such as "torch-cuda @ NVIDIA H100", for a report that has several of this backend."""
    name = f"{target.backend} @ {target.device}"
    if len(name) <= LONGEST_NAME:
        return name
    return target.backend[: LONGEST_NAME - _TAG_LENGTH] + _tag(target)


def as_offered(target: Target) -> Target:
    """A report's target, under the backend's own name."""
    name = target.backend.removesuffix(f" @ {target.device}").removesuffix(_tag(target))
    return target.model_copy(update={"backend": name})


def _tag(target: Target) -> str:
    return f" @ {crc32(target.device.encode()):08x}"
