"""pytest loads this in every project that has opmatrix installed, so it imports nothing heavy."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from opmatrix.api import Backend

__all__ = ["conformance_tests"]

Names = str | Iterable[str]
Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

ENTRY_PROPERTY = "opmatrix_entry"
EVIDENCE_PROPERTY = "opmatrix_cases"  # such as "12 of 50 cases judged"
VALUES_PROPERTY = "opmatrix_values"  # of a `values` cell: its operator and backend, and its status
_MAX_LISTED = 20


def conformance_tests(
    backend: "Backend | str | os.PathLike[str]",
    *,
    ops: Names = (),
    dtypes: Names = (),
    checks: Names = (),
    expect: Paths = (),
    depth: str = "quick",
    profile: str | None = None,
    seed: int = 0,
    timeout: float | None = None,
) -> Callable[..., None]:
    """A test for each cell of `backend`: write `test_kernels = conformance_tests("kernels.py")`.

    The arguments are the options of `opmatrix run`, with paths relative to the calling file.
    `backend` may also be the `backend` of an imported module. Kernels run in another process.
    """
    arguments = dict(locals())
    folder = Path(sys._getframe(1).f_globals.get("__file__", "tests.py")).absolute().parent

    @pytest.mark.opmatrix(folder=folder, **arguments)
    def test(opmatrix_cell: Callable[[], None]) -> None:
        __tracebackhide__ = True
        opmatrix_cell()

    return test


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "opmatrix: a cell from conformance_tests")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "opmatrix_cell" in metafunc.fixturenames:
        from opmatrix.pytest_cells import parametrize

        parametrize(metafunc)


@pytest.fixture
def opmatrix_cell(request: pytest.FixtureRequest) -> Callable[[], None]:
    """Used by the tests of `conformance_tests`."""
    return lambda: request.param(request)


def _get_properties(reporter: Any, name: str) -> Iterator[tuple[str, Any, Any]]:
    """Each outcome, report and value. Reports are all that reaches this process under xdist."""
    for outcome in ("passed", "failed", "xfailed", "skipped"):
        for report in reporter.stats.get(outcome, ()):
            properties = getattr(report, "user_properties", ())
            yield from ((outcome, report, value) for key, value in properties if key == name)


def _find_unjudged_kernels(reporter: Any) -> list[str]:
    """Those for which `opmatrix run` exits with 2: `values` is conclusive in no dtype."""
    statuses: dict[str, set[str]] = {}
    for _, _, (kernel, status) in _get_properties(reporter, VALUES_PROPERTY):
        statuses.setdefault(kernel, set()).add(status)
    return sorted(x for x, found in statuses.items() if found - {"unsupported"} == {"inconclusive"})


def pytest_sessionfinish(session: pytest.Session) -> None:
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if reporter and session.exitstatus == pytest.ExitCode.OK and _find_unjudged_kernels(reporter):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def pytest_terminal_summary(terminalreporter: Any) -> None:
    clear: dict[str, bool] = {}
    for outcome, _, entry in _get_properties(terminalreporter, ENTRY_PROPERTY):
        clear[entry] = clear.get(entry, True) and outcome in ("passed", "skipped")
    for entry in sorted(filter(clear.get, clear)):
        terminalreporter.write_line(f"NOW PASSES {entry}: no failure in the cells that ran")
    partial = [
        f"PASSED IN PART {report.nodeid}: {evidence}"
        for outcome, report, evidence in _get_properties(terminalreporter, EVIDENCE_PROPERTY)
        if outcome == "passed" and not evidence.endswith("judged")
    ]
    for line in partial[:_MAX_LISTED]:
        terminalreporter.write_line(line)
    if rest := partial[_MAX_LISTED:]:
        terminalreporter.write_line(f"PASSED IN PART: {len(rest):,} more tests")
    for kernel in _find_unjudged_kernels(terminalreporter):
        terminalreporter.write_line(f"INCONCLUSIVE too little was judged of {kernel}", red=True)
