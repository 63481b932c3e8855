"""Timing two sides in turn, so that whatever else the machine does falls on both."""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from typing import Any

OPMATRIX = (sys.executable, "-m", "opmatrix")

Figures = dict[str, Any]


def process(*command: str, environment: Mapping[str, str] | None = None) -> Figures:
    """The seconds of a whole process as `whole`, beside what it printed if that is JSON."""
    start = time.perf_counter()
    ended = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True)
    whole = time.perf_counter() - start
    if ended.returncode not in (0, 1):  # 1 is a run that found failures
        sys.exit(f"{' '.join(command)} ended with status {ended.returncode}")
    return {"whole": whole, **(json.loads(ended.stdout) if ended.stdout.startswith("{") else {})}


def least(rounds: int, **sides: Callable[[], Figures]) -> dict[str, Figures]:
    """For each side, the least of each figure."""
    seen = [{name: side() for name, side in sides.items()} for _ in range(rounds)]
    return {
        name: {key: min(one[name][key] for one in seen) for key in seen[0][name]} for name in sides
    }
