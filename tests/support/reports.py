"""Reports made up for a test."""

from datetime import UTC, datetime

from opmatrix.opdb.records import CellResult, Report, Settings, Target

WRONG = {"status": "fail", "cause": "error of 7.5 ULP, for input from 1 to 2", "failed_cases": 2}


def result(op="exp", dtype="float32", check="values", **fields):
    usual = {"backend": "mine", "status": "pass", "cases": 20, "budget_used": 0.2}
    return CellResult(op=op, dtype=dtype, check=check, **usual | fields)


def report(*results, complete=True, depth="quick", profile="standard", seed=0, **facts):
    facts = {"device": "Test CPU", "revision": "0"} | facts
    backends = dict.fromkeys(result.backend for result in results)
    moment = datetime(2030, 1, 2, tzinfo=UTC)
    return Report(
        started=moment,
        finished=moment,
        complete=complete,
        settings=Settings(depth=depth, profile=profile, seed=seed),
        targets=[Target(backend=backend, **facts) for backend in backends],
        results=list(results),
    )


def saved(path, report):
    path.write_text(report.model_dump_json())
    return str(path)


def stored(api, worker, **outcome):
    run_id = api.start_run()
    worker.drain(**outcome)
    return run_id


def ops(changes):
    return [change["op"] for change in changes]
