import json
import os

import pytest

from opmatrix.runners.backends.jax_adapters.compilations import trim
from support.cli import opmatrix


@pytest.mark.sweep
def test_kept_and_damaged_compilations_give_the_verdicts_of_new_ones(tmp_path):
    def results():
        selection = ["--ops", "exp2", "--dtypes", "bf16", "--checks", "extremes", "--jobs", 1]
        report, cache = tmp_path / "report.json", {"XDG_CACHE_HOME": str(tmp_path)}
        opmatrix("run", "--backend", "jax-cpu", *selection, "--json", report, env=cache)
        found = json.loads(report.read_text())["results"]
        return [(x["status"], x["cases"], x["worst_ulp"]) for x in found]

    cold = results()
    entries = sorted(tmp_path.glob("opmatrix/jax/*/*-cache"))
    assert len(entries) > 1
    for entry in entries[::2]:
        entry.write_bytes(entry.read_bytes()[:-100])
    assert results() == cold


def test_the_oldest_entries_go_first(tmp_path):
    (tmp_path / "machine").mkdir()
    for age in range(5):
        entry = tmp_path / "machine" / f"{age}-cache"
        entry.write_bytes(bytes(100))
        os.utime(entry, (1000 - age, 1000 - age))
    trim(tmp_path, most_bytes=250)
    assert sorted(path.name for path in tmp_path.glob("*/*")) == ["0-cache", "1-cache"]
