"""Entries of a target's `versions`."""

import hashlib

from opmatrix.opdb.names import LONGEST_NAME


def abbreviate_version(text: str) -> str:
    """`text` in at most LONGEST_NAME characters, which still differ where the texts do."""
    if len(text) <= LONGEST_NAME:
        return text
    suffix = f"... {hashlib.sha256(ascii(text).encode()).hexdigest()[:12]}"
    return text[: LONGEST_NAME - len(suffix)] + suffix
