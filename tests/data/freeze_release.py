"""Records what this version stores and offers, for the tests of every later one to open.

PYTHONPATH=tests python tests/data/freeze_release.py
"""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from importlib.metadata import version
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

from opmatrix.opdb.cases import cases_of
from opmatrix.opdb.records import Cell, Settings
from opmatrix.opdb.registry import LISTED, checks_of
from opmatrix.service import tables, tokens
from support.releases import FOLDER, TOKEN, case_digest, public_names
from support.service import ScriptedWorker, running_service

KERNELS = """
import numpy as np
import opmatrix

backend = opmatrix.Backend("sample", device="Sample CPU", versions={"sample": "1.2"})
backend.kernel("log1p", dtypes=["float16"], composed=True)(lambda input: np.log(1 + input))
backend.kernel("neg", dtypes=["float16"], strides=False)(lambda input: 0 - input)
"""
KNOWN = """\
[[known]]
backend = "sam*"
device = "*CPU"
ops = ["log1p"]
dtypes = ["f16"]
checks = ["extremes", "exhaustive"]
profiles = ["standard"]
versions = { sample = ">=1,<2" }
depth = "full"
reason = "It adds 1 first."
link = "https://example.org/1"

[[known]]
ops = "neg"
cause = "sign"
reason = "It subtracts from 0."
"""
RUN = "run --backend sample.py --ops log1p,neg --dtypes f16 --expect known.toml --json report.json"
RUN += " --checks values,extremes,layout,exhaustive --jobs 1"
SMALL = 2000  # elements


def report(scratch):
    (scratch / "sample.py").write_text(KERNELS)
    (scratch / "known.toml").write_text(KNOWN)
    subprocess.run([sys.executable, "-m", "opmatrix", *RUN.split()], cwd=scratch, check=False)
    return json.loads((scratch / "report.json").read_text().replace(f"{scratch}/", ""))


def fill_every_table(api, uploaded):
    """Gives the paths whose answers depend on neither the clock nor the operator database."""
    first = api.post("/reports", json=uploaded).raise_for_status().json()["run_id"]
    worker = ScriptedWorker(api, "sample", device="Sample CPU", versions={"sample": "1.3"})
    cells = {"ops": ["neg"], "dtypes": ["float16"], "labels": {"commit": "abc"}}
    second = api.start_run(["sample"], **cells)
    worker.drain(status="crash", cause="SIGSEGV", worst_ulp="nan", launches={"neg": 0.5})
    (crash,) = api.results(second)
    place = {key: crash[key] for key in ("run_id", "target_id", "cell_id")}
    api.post("/known", json=place | {"reason": "Reported."}).raise_for_status()
    api.start_run(["sample"], checks=["exhaustive"])
    worker.deliver(worker.lease(), sweep={"inputs": 1, "wrong": 0}).raise_for_status()
    with api.database.writing() as db:
        token = {"name": "ci", "role": "user", "digest": tokens.digest(TOKEN)}
        db.execute(tables.tokens.insert().values(id=1, created=tables.now(), **token))
        tokens.open_session(db, 1)
    parts = ("", "/results", "/report.json")
    return [
        *(f"/runs/{run}{part}" for run in (first, second) for part in parts),
        f"/diff?base={first}&head={second}",
        f"/history?target_id={crash['target_id']}&op=neg&dtype=float16&check=values",
        "/known",
    ]


def telling_cases():
    """A case of each operator, and any that has a new form, dtype, fill, layout or argument."""
    seen, turns = set(), cycle(range(31))
    for op in LISTED.values():
        dtype = op.dtypes[next(turns) % len(op.dtypes)]
        for check in checks_of(op, dtype):
            for case in cases_of(Cell(op=op.name, dtype=dtype.name, check=check), Settings(seed=3)):
                traits = {op.name, case.op.form, dtype.name, check}
                traits |= {(key, type(value)) for key, value in case.draft.arguments.items()}
                for x in case.draft.tensors.values():
                    traits |= {x.fill.partition(".")[0], x.layout, x.dtype}
                shapes = [x.shape for x in case.draft.tensors.values()]
                if traits - seen and case.size <= SMALL and (not shapes or case.size > 5):
                    seen |= traits
                    yield case.id


def freeze(folder, scratch):
    uploaded = report(scratch)
    with running_service(scratch / "sample.db") as api:
        answers = {path: api.read(path) for path in fill_every_table(api, uploaded)}
        names = public_names(api.read("/openapi.json"))
    lines = {
        "known.toml": KNOWN.splitlines(),
        "report.json": [json.dumps(uploaded)],
        "answers.jsonl": [json.dumps(pair) for pair in answers.items()],
        "public-names.txt": sorted(names),
        "case-ids.txt": [f"{case_digest(x)} {x}" for x in telling_cases()],
    }
    folder.mkdir(parents=True)  # refuses to write over a release
    for name, content in lines.items():
        (folder / name).write_text("\n".join(content) + "\n")
    with closing(sqlite3.connect(scratch / "sample.db")) as db:
        db.execute("VACUUM INTO ?", [str(folder / "database.sqlite")])


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        freeze(FOLDER / version("opmatrix"), Path(scratch))
