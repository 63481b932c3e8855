import pytest

from opmatrix.runners.backends import load_built_in


@pytest.fixture(scope="session")
def control():
    return load_built_in("numpy")


@pytest.fixture(scope="session")
def jax_cpu():
    return load_built_in("jax-cpu")


@pytest.fixture(scope="session")
def native_cpu():
    return load_built_in("native-cpu")


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache of compiled kernels, and no settings from the caller's shell."""
    for variable in ("XDG_CACHE_HOME", "HOME"):
        monkeypatch.setenv(variable, str(tmp_path / "cache"))
    monkeypatch.delenv("CFLAGS", raising=False)
    return tmp_path / "cache"
