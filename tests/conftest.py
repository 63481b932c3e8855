"""Each test has its own state directory, so none reads another's journals or failing cases.

With OPMATRIX_TEST_NO_SKIPS=1, as in CI, a skip is a failure unless the test needs a GPU.
"""

import os
import uuid

import pytest


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs a GPU, and may skip where there is none")
    config.addinivalue_line("markers", "sweep: too slow for `make test`; `make sweep` runs it")


@pytest.fixture(scope="session", autouse=True)
def state_root(tmp_path_factory):
    """Also the XDG_STATE_HOME of fixtures that outlive one test."""
    root = tmp_path_factory.mktemp("state")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(root))
        yield root


@pytest.fixture(autouse=True)
def state_directory(state_root):
    """opmatrix's state directory for this test. It does not exist until opmatrix writes to it."""
    state_home = state_root / uuid.uuid4().hex
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(state_home))
        yield state_home / "opmatrix"


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    report = yield
    if not item.get_closest_marker("gpu") and not hasattr(report, "wasxfail"):
        _forbid_skip(report)
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    report = yield
    _forbid_skip(report)
    return report


def _forbid_skip(report):
    if report.skipped and os.environ.get("OPMATRIX_TEST_NO_SKIPS") == "1":
        report.outcome = "failed"
        report.longrepr = f"OPMATRIX_TEST_NO_SKIPS forbids this skip. {report.longrepr[-1]}"
