"""An `exhaustive` cell on the service: many shards, and one result once all of them are in."""

from sqlalchemy import func, select

from opmatrix.opdb.records import PIECES
from opmatrix.service.tables import pieces
from support.service import ScriptedWorker


def deliver(worker, lease):
    number = lease.shard.piece
    outcome = {"status": "fail", "cause": "error of 9 ULP", "case_id": "id"} if number == 5 else {}
    worst = {"ulp": 9 if number == 5 else 1, "at": {"input": str(number)}}
    return worker.deliver(
        lease,
        elements=10,
        worst_ulp=worst["ulp"],
        errors={"ulps": {0: 10}, "magnitude_of": "input", "bands": []},
        sweep={"inputs": 10, "wrong": int(number == 5), "worst": worst},
        **outcome,
    ).raise_for_status()


def test_pieces_from_two_workers_become_one_cell_with_the_last(api):
    workers = ScriptedWorker(api), ScriptedWorker(api)
    run = api.start_run(checks=["exhaustive"])
    held = [(workers[n % 2], workers[n % 2].lease()) for n in range(PIECES)]
    assert [lease.shard.piece for _, lease in held] == list(range(PIECES))
    for worker, lease in [*held[1:], held[5]]:
        deliver(worker, lease)
    assert api.results(run) == []
    assert api.run(run)["pieces"] == {"total": PIECES, "completed": PIECES - 1}
    assert f"{PIECES - 1} of {PIECES} pieces" in api.page(f"/runs/{run}").text
    cell_page = f"/cells/{api.run(run)['columns'][0]['target_id']}/exp/float32?check=exhaustive"
    assert "This check has not run" in api.page(cell_page).text

    deliver(*held[0])
    (result,) = api.finished(run)
    assert result["cause"] == "error of 9 ULP; in all, 1 of the 640 inputs judged are wrong"
    assert result["sweep"]["worst"] == {"ulp": 9, "at": {"input": "5"}}
    assert (result["worst_ulp"], api.run(run)["counts"]) == (9, {"fail": 1})
    assert api.columns()["jax-cpu"]["coverage"] == 0
    assert "at input = 5" in api.page(cell_page).text
    assert result["cause"] in api.page("/ops/exp").text
    with api.database.reading() as db:
        assert db.scalar(select(func.count()).select_from(pieces)) == 0

    again = api.post(f"/runs/{run}/rerun", json={}).raise_for_status().json()
    assert (again["checks"], again["pieces"]["total"]) == (["exhaustive"], PIECES)
