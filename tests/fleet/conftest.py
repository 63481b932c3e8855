import pytest

from opmatrix.opdb.records import Settings
from opmatrix.opdb.selection import plan_shards, select
from opmatrix.runners.pool import Pool
from support.fleet import OPS, Gates, verdicts


@pytest.fixture(scope="session")
def _shared_gates(tmp_path_factory):
    return Gates(tmp_path_factory.mktemp("gates"))


@pytest.fixture
def gates(_shared_gates):
    yield _shared_gates
    _shared_gates.open(*OPS)
    for path in _shared_gates.folder.glob("*.waiting"):
        path.unlink()


@pytest.fixture(scope="session")
def pool(_shared_gates):
    """One warm lane, since starting its processes is most of what these tests cost."""
    with Pool(1, timeout=600) as pool:
        yield pool


@pytest.fixture(scope="session")
def undisturbed(pool, _shared_gates):
    """The `values` of the gated backend, run here."""
    shards = plan_shards(select(OPS, ["float32", "float64"], ["values"]), Settings())
    results = verdicts(r.model_dump() for r in pool.run((s, _shared_gates.spec) for s in shards))
    assert {r["op"] for r in results if r["status"] != "pass"} == {"round"}
    return results
