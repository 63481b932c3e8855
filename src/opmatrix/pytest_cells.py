"""The pytest plugin's work: finding a backend's cells, and running one as a test."""

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pytest
from pydantic import ValidationError

from opmatrix.opdb.names import BUILT_IN_BACKENDS, DEPTHS, PROFILES, UsageError, fold, one_of
from opmatrix.opdb.records import Cell, Settings, Shard
from opmatrix.opdb.reports.wording import (
    describe_evidence,
    failure_text,
    get_leading_kind,
    printable,
)
from opmatrix.opdb.selection import get_named_operators, select
from opmatrix.pytest_plugin import ENTRY_PROPERTY, EVIDENCE_PROPERTY, VALUES_PROPERTY
from opmatrix.runners.backend import Backend
from opmatrix.runners.examine import offers_for
from opmatrix.runners.expectations import SHIPPED, Expectations, read_entries
from opmatrix.runners.failure_store import FailureStore
from opmatrix.runners.isolation.supervisor import DEFAULT_TIMEOUT, Supervisor
from opmatrix.runners.lane import Lane
from opmatrix.runners.loading import is_file, resolve

Test = Callable[[pytest.FixtureRequest], None]

_LANES = pytest.StashKey[dict[float, Lane]]()


@dataclass(frozen=True)
class _Suite:
    spec: str
    settings: Settings
    timeout: float
    expectations: Expectations
    replay: Sequence[str]
    failure_store: FailureStore

    def run(self, cell: Cell, request: pytest.FixtureRequest) -> None:
        lane = _lane(request.config, self.timeout)
        (shard,) = self.failure_store.add_rechecks([Shard(cells=(cell,), settings=self.settings)])
        (result,) = lane.run(shard, self.spec)
        self.failure_store.record_result(result)
        result = self.expectations.mark(result)
        for clause in self.expectations.tried_by(result, self.settings.depth):
            request.node.user_properties.append((ENTRY_PROPERTY, clause.place))
        request.node.user_properties.append((EVIDENCE_PROPERTY, describe_evidence(result)))
        if result.check == "values":
            subject = f"{result.op} on {result.backend}"
            request.node.user_properties.append((VALUES_PROPERTY, [subject, result.status]))
        if result.known and result.shortfall and result.backend not in BUILT_IN_BACKENDS:
            message = f"too little was judged beside the known failure: {result.shortfall}"
            pytest.fail(printable(message), pytrace=False)
        if result.known:
            pytest.xfail(printable(result.known))
        if result.failing:
            title = f"{result.status.upper()}: {get_leading_kind(result).cause.partition('\n')[0]}"
            lines = [title, failure_text(result, self.replay)]
            if why := self.expectations.near_miss(result):
                lines.append(f"NOT EXCUSED: {why}")
            pytest.fail(printable("\n".join(lines)), pytrace=False)
        if result.status != "pass":
            pytest.skip(printable(f"{result.status}: {result.cause}"))


def parametrize(metafunc: pytest.Metafunc) -> None:
    marker = metafunc.definition.get_closest_marker("opmatrix")
    try:
        if marker is None:
            raise UsageError("make these tests with opmatrix.pytest_plugin.conformance_tests")
        tests = _tests(**marker.kwargs)
    except UsageError as error:
        # One failing test: `skipif` can spare it, and the project's other tests still run.
        tests = {"load": partial(_refuse, str(error))}
    metafunc.parametrize("opmatrix_cell", list(tests.values()), ids=list(tests), indirect=True)


def _tests(folder: Path, backend: Any, expect: Any, timeout: Any, **asked: Any) -> dict[str, Test]:
    cells = select(asked["ops"], asked["dtypes"], asked["checks"])
    sources = [expect] if isinstance(expect, str | os.PathLike) else expect
    files = (SHIPPED if fold(str(x)) == SHIPPED else str(folder / x) for x in sources)
    entries = read_entries(*files)
    timeout = DEFAULT_TIMEOUT if timeout is None else timeout
    if not (isinstance(timeout, int | float) and 0 < timeout <= 1e6):
        raise UsageError(f"`timeout` must be a number of seconds above 0, not {timeout!r}")
    spec = _spec(backend, folder)
    with Supervisor(spec, timeout) as executor:
        target = executor.target
        cells = [cell for cell in cells if offers_for(cell, executor)]
        registered = backend.kernels if isinstance(backend, Backend) else ()
        if lost := [op for op, dtype in registered if not executor.offer(op, dtype)]:
            raise UsageError(
                f"loading {spec} registers no kernel for {lost[0]}; "
                "name a file that imports `backend` and every module with kernels"
            )
    if not cells:
        raise UsageError(f"{target.backend} has no kernel for these operators, dtypes and checks")
    profile = one_of("profile", asked["profile"] or target.profile, PROFILES)
    try:
        depth = one_of("depth", asked["depth"], DEPTHS)
        settings = Settings(depth=depth, profile=profile, seed=asked["seed"])
    except ValidationError as error:
        raise UsageError(f"seed: {error.errors()[0]['msg']}") from None
    replay = ["--backend", os.path.relpath(spec) if os.sep in spec else spec]
    replay += [] if profile == target.profile else ["--profile", profile]
    expectations = Expectations(entries, {spec: target}, {target.backend: profile})
    suite = _Suite(
        spec, settings, timeout, expectations, replay, FailureStore(spec, target, settings)
    )
    tests: dict[str, Test] = {
        f"{cell.op}-{cell.dtype}-{cell.check}": partial(suite.run, cell) for cell in cells
    }
    for op in get_named_operators(asked["ops"]):
        if not any(cell.op == op for cell in cells):
            message = f"{target.backend} has no kernel for {op} in these dtypes and checks"
            tests[op] = partial(_refuse, message)
    return tests


def _spec(backend: Any, folder: Path) -> str:
    """With an absolute path, since other tests may change the directory."""
    if isinstance(backend, Backend):
        backend = _home(backend)
    if not isinstance(backend, str | os.PathLike):
        raise UsageError(f"a backend is a file, a name or an opmatrix.Backend, not {backend!r}")
    typed = str(backend)
    beside = folder / Path(typed).expanduser()
    spec = resolve(str(beside) if beside.suffix and is_file(str(beside)) else typed)
    return str(Path(spec).absolute()) if Path(spec).suffix and is_file(spec) else spec


def _home(backend: Backend) -> str:
    """The file that another process can load to have the same backend."""
    # A module enters `sys.modules` for good after those that it imports from.
    for module in list(sys.modules.values()):
        names = getattr(module, "__dict__", {})
        if names.get("backend") is backend and names.get("__file__"):
            return str(names["__file__"])
    raise UsageError(
        f"no module has {backend.name} as its `backend`; give it that name at the top level of a "
        "file, so that the kernels' own process can load it"
    )


def _lane(config: pytest.Config, timeout: float) -> Lane:
    lanes = config.stash.setdefault(_LANES, {})
    if timeout not in lanes:
        lanes[timeout] = Lane(timeout)
        config.add_cleanup(lanes[timeout].close)
    return lanes[timeout]


def _refuse(message: str, request: pytest.FixtureRequest) -> None:
    pytest.fail(printable(f"opmatrix: {message}"), pytrace=False)
