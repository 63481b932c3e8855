"""A failing case is stored until a later run of its cell has run it."""

from concurrent.futures import ThreadPoolExecutor

from opmatrix.opdb.cases import cases_of
from opmatrix.opdb.records import CellResult, Settings, Shard, Target
from opmatrix.opdb.selection import select
from opmatrix.runners.failure_store import FailureStore

(CELL,) = select("neg", "float32", "values")
TARGET = Target(backend="mine", device="CPU", revision="1")
SETTINGS = Settings()
EXTRA_ID = "v1/neg/float32/values/ordinary:12345/0"


def make_result(status, **fields):
    return CellResult(**dict(CELL), backend="mine", status=status, **fields)


def test_a_case_is_deleted_only_by_a_result_that_ran_it():
    store, generated_id = FailureStore("k.py", TARGET, SETTINGS), cases_of(CELL, SETTINGS)[0].id
    store.record_result(make_result("fail", case_id=EXTRA_ID))
    store.record_result(make_result("fail", case_id=generated_id))
    (shard,) = store.add_rechecks([Shard(cells=(CELL,), settings=SETTINGS)])
    assert shard.recheck_case_ids == (EXTRA_ID,)
    for status in ("error", "unsupported"):
        store.record_result(make_result(status))
    assert store.read_case_ids(CELL) == [generated_id, EXTRA_ID]
    store.record_result(make_result("pass"))
    assert store.read_case_ids(CELL) == [EXTRA_ID]
    store.record_result(make_result("pass", rechecked_case_ids=(EXTRA_ID,)))
    assert store.read_case_ids(CELL) == []


def test_cases_belong_to_one_file_device_and_profile(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FailureStore("k.py", TARGET, SETTINGS).record_result(make_result("fail", case_id=EXTRA_ID))
    monkeypatch.chdir(tmp_path.parent)
    spec, edited = f"{tmp_path.name}/k.py", TARGET.model_copy(update={"versions": {"source": "2"}})
    assert FailureStore(spec, edited, Settings(seed=3)).read_case_ids(CELL) == [EXTRA_ID]
    for other in (
        FailureStore("k.py", TARGET, SETTINGS),
        FailureStore(spec, TARGET.model_copy(update={"device": "GPU"}), SETTINGS),
        FailureStore(spec, TARGET, Settings(profile="strict")),
    ):
        assert other.read_case_ids(CELL) == []


def test_concurrent_writers_lose_no_case():
    case_ids = [f"v1/neg/float32/values/ordinary:12345/{seed}" for seed in range(16)]

    def record_crash(case_id):
        FailureStore("k.py", TARGET, SETTINGS).record_result(make_result("crash", case_id=case_id))

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(record_crash, case_ids))
    assert sorted(FailureStore("k.py", TARGET, SETTINGS).read_case_ids(CELL)) == sorted(case_ids)


def test_an_unwritable_state_directory_is_reported_once(state_directory, caplog):
    state_directory.parent.write_text("a file in place of the directory")
    store = FailureStore("k.py", TARGET, SETTINGS)
    for _ in range(2):
        store.record_result(make_result("fail", case_id=EXTRA_ID))
    assert caplog.text.count("failing cases are not carried") == 1
