import json
from datetime import UTC, datetime

import pytest

from opmatrix.cli.main import main
from opmatrix.opdb.records import Report, Settings
from support.fleet import verdicts
from support.service import running_service


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with running_service(tmp_path_factory.mktemp("upload") / "service.db") as api:
        yield api


@pytest.fixture
def text(pool, gates, undisturbed):
    moment = datetime(2026, 1, 1, tzinfo=UTC)
    targets = list(pool.probe([gates.spec]).values())
    facts = {"started": moment, "finished": moment, "complete": True, "settings": Settings()}
    return Report(**facts, targets=targets, results=undisturbed).model_dump_json(indent=1)


def upload(api, path, content):
    path.write_text(content, encoding="utf-8")
    return main(["upload", str(path), "--server", api.root])


def test_a_report_is_one_run_however_it_is_saved(api, tmp_path, text, undisturbed, capsys):
    assert upload(api, tmp_path / "report.json", text) == 0
    assert f"Stored 16 results as run 1: {api.root}/runs/1" in capsys.readouterr().out
    sorted_and_indented = json.dumps(json.loads(text), indent="\t", sort_keys=True)
    for again in (text, "\ufeff" + text.replace("\n", "\r\n"), sorted_and_indented):
        assert upload(api, tmp_path / "copy.txt", again) == 0
        assert "Already stored as run 1" in capsys.readouterr().out
    assert len(api.read("/runs")["runs"]) == 1
    assert verdicts(api.results(1)) == undisturbed


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda text: text[: len(text) // 2], "cut off"),
        (lambda text: "", "empty"),
        (lambda text: '{"name": "left-pad"}', "no report"),
        (lambda text: "<testsuites/>", "no report"),
        (lambda text: text.replace('"format": 1', '"format": 2'), "upgrade opmatrix"),
    ],
)
def test_a_cut_or_foreign_file_is_refused(api, tmp_path, text, damage, words, capsys):
    before = api.read("/runs")["runs"]
    assert upload(api, tmp_path / "report.json", damage(text)) == 2
    assert words in capsys.readouterr().err.partition("report.json")[2]
    assert api.read("/runs")["runs"] == before
