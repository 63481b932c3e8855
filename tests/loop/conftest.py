from types import SimpleNamespace

import pytest

from opmatrix.cli.main import main


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """`opmatrix WORDS` in this process, in `tmp_path`."""
    monkeypatch.chdir(tmp_path)
    for name in ("OPMATRIX_SERVER", "OPMATRIX_TOKEN", "FORCE_COLOR"):
        monkeypatch.delenv(name, raising=False)

    def run(*words):
        try:
            status = main(list(map(str, words)))
        except SystemExit as ended:
            status = ended.code
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return run
