"""`opmatrix expect` writes entries that excuse a run's failures, and nothing else."""

import random
from pathlib import Path

import pytest

from opmatrix.opdb.reports.gist import fits, gist
from opmatrix.opdb.selection import select
from opmatrix.runners.expectations import read_entries, with_expectations
from support.reports import WRONG, report, result, saved

CAUSES = {
    "error of 3.21 ULP, for input from -1e-05 to 2": "error of * ULP",
    "accuracy of about 8 bits, like bfloat16": "accuracy of about * bits",
    "only the last 3 elements wrong, of 4,099": "only the last * elements wrong",
    "got (nan+nanj) for (-0-2e-05j) at input = 3j": "got (nan+nanj) for * at input = *",
    "wrong shape: [3, 4], expected [3]": "wrong shape: [*], expected [*]",
    "wrong dtype: float64, expected float32": "wrong dtype: float64, expected float32",
    "step 2, stem (conv2d): NaN dropped; not when run again": "step *, stem (conv2d): NaN dropped",
    'raised OSError: "\x1b\\" at 0x7f3a\nmore': 'raised OSError: "\x1b\\" at *',
}


def excused(run):
    return [bool(x.known) for x in with_expectations(run, read_entries("known.toml")).results]


@pytest.mark.parametrize(("cause", "expected"), CAUSES.items())
def test_a_gist_drops_what_changes_with_the_inputs(cause, expected):
    assert gist(cause) == expected
    assert [other for other in CAUSES if fits(other, expected)] == [cause]


@pytest.mark.parametrize("seed", range(3))
def test_the_entries_cover_exactly_the_cells_that_failed(cli, tmp_path, seed):
    chance = random.Random(seed)
    cells = [cell.model_dump() for cell in select("exp,sort,matmul,softmax", "f32,bf16,f64")]
    causes = [chance.choice([None, None, *list(CAUSES)[seed::3]]) for _ in cells]

    def failing(cause_of):
        pairs = zip(cells, causes, strict=True)
        return report(*(result(**x, backend="a[1], b", **cause_of(cause)) for x, cause in pairs))

    run = failing(lambda cause: {"status": "fail", "cause": cause} if cause else {})
    assert cli("expect", saved(tmp_path / "r.json", run)).status == 0
    assert excused(run) == [bool(cause) for cause in causes]
    for new in CAUSES:
        everywhere = failing(lambda _, new=new: {"status": "fail", "cause": new})
        assert excused(everywhere) == [cause == new for cause in causes]


def test_cells_that_fail_alike_share_an_entry_with_its_conditions(cli, tmp_path):
    cells = [x.model_dump() for x in select("exp,sin", "f32,bf16", "values,layout")]
    versions = {"torch": "2.13.0+cu130", "my lib": "1.0a2", "cc": "gcc 12", "source": "20481024"}
    facts = {"versions": versions, "accelerator": True, "device": "GPU", "depth": "full"}

    def run(**changes):
        return report(*(result(**cell, **WRONG) for cell in cells), **facts | changes)

    cli("expect", saved(tmp_path / "r.json", run()), "--reason", "A short polynomial.")
    (entry,) = read_entries("known.toml")
    assert (entry.reason, entry.depth) == ("A short polynomial.", "full")
    assert all(excused(run()) + excused(run(versions=versions | {"torch": "3.0", "source": "1"})))
    older = versions | {"torch": "2.12"}
    for changes in ({"versions": older}, {"device": "Other"}, {"profile": "relaxed"}):
        assert not any(excused(run(**changes)))


def test_what_a_user_wrote_stays_byte_for_byte(cli, tmp_path):
    own = '\ufeff# Mine\r\n[[known]]\r\nops = "exp, tan"  # note\r\nreason = "mine"'.encode()
    own += b'\r\n[[known]]\r\nops = "cos"\r\nreason = "mended"'
    Path("known.toml").write_bytes(own)
    run = report(result(**WRONG), result("sin", **WRONG), result("cos"))
    ran = cli("expect", saved(tmp_path / "r.json", run))
    assert "Added 1 entry for 1 cell" in ran.err
    assert "NOW PASSES known.toml, line 5" in ran.err
    written = Path("known.toml").read_bytes()
    assert written.startswith(own)
    assert written.count(b"\n") == written.count(b"\r\n")
    assert excused(run) == [True, True, False]
    assert "Nothing to add" in cli("expect", "r.json").err
    assert Path("known.toml").read_bytes() == written


@pytest.mark.parametrize("own", ["[[known]]\nops = 3", 'known = [{ops = "sin", reason = "x"}]'])
def test_a_file_that_cannot_take_entries_is_left_alone(cli, tmp_path, own):
    Path("known.toml").write_text(own)
    assert cli("expect", saved(tmp_path / "r.json", report(result(**WRONG)))).status == 2
    assert Path("known.toml").read_text() == own


def test_a_fault_of_the_harness_is_not_written_as_known(cli, tmp_path):
    ran = cli("expect", saved(tmp_path / "r.json", report(result(status="error"))))
    assert (ran.status, read_entries("known.toml")) == (1, [])
