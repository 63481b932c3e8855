"""`opmatrix run`, from the command line to its output, files and exit status."""

import json
import os
import pty
import signal
from contextlib import suppress
from xml.etree import ElementTree

import psutil
import pytest

from opmatrix.cli.main import main
from support import ROOT
from support.cli import PATIENCE, opmatrix, started, still_running, wait_until, write_backend

EXAMPLE = ROOT / "examples" / "my_kernels.py"
FAULTY = r"""
backend.kernel("sqrt", "float32")(np.sqrt)
backend.kernel("exp", "float32")(lambda x: ctypes.string_at(0))
backend.kernel("sin", "float32")(lambda x: time.sleep(1000))
backend.kernel("log1p", "float32")(lambda x: None)

@backend.kernel("tanh", "float32")
def tanh(x):
    print("noise")
    raise ValueError("[/bold] :smile: \x1b[2J \0 \udc80")
"""
# One cell is finished by the time the second one hangs, in C and with the interpreter's lock.
HANGS_SECOND = """
called = []

def kernel(name):
    def run(x):
        called.append(name)
        if name != called[0]:
            pathlib.Path("hung").touch()
            ctypes.PyDLL(None).sleep(1000)
        return getattr(np, name)(x.astype(np.float64)).astype(x.dtype)
    return run

for name in ("sqrt", "exp"):
    backend.kernel(name, "float32")(kernel(name))
"""


def results_in(path):
    results = json.loads(path.read_text())["results"]
    return {result["op"]: result for result in results if result["status"] != "unsupported"}


def test_the_example_shows_its_planted_fault(tmp_path):
    (tmp_path / "random.py").write_text("raise SystemExit('shadowed by the current directory')")
    ran = opmatrix("run", "--backend", EXAMPLE, "--json", "report.json", cwd=tmp_path)
    assert (ran.returncode, ran.stderr) == (1, "")
    rows = {line.split()[0]: line.split()[1:] for line in ran.stdout.splitlines() if line}
    assert rows["sqrt"] == [".", "."]  # negated views, which only PyTorch has, cost nothing
    assert rows["log1p"][0].startswith("F")
    assert "exp" not in rows
    assert {"cause", "call", "worst", "got", "exact", "error", "shrunk"} <= rows.keys()
    assert rows["repro"][:2] == ["opmatrix", "repro"]
    assert rows["repro"][-2:] == ["--backend", str(EXAMPLE)]
    report = json.loads((tmp_path / "report.json").read_text())
    assert (report["format"], report["complete"]) == (1, True)
    assert {r["op"] for r in report["results"] if r["status"] == "fail"} == {"log1p"}


def test_each_fault_costs_only_its_own_cell(tmp_path):
    write_backend(tmp_path / "faulty.py", FAULTY)
    words = "--checks values --dtypes f32 --timeout 2 --json r.json --junit r.xml"
    ran = opmatrix("run", "--backend", "faulty.py", *words.split(), cwd=tmp_path)
    assert (ran.returncode, ran.stderr) == (1, "")
    results = results_in(tmp_path / "r.json")
    expected = {"sqrt": "pass", "exp": "crash", "sin": "timeout", "log1p": "fail", "tanh": "fail"}
    assert {op: result["status"] for op, result in results.items()} == expected
    assert results["exp"]["case_id"] in ran.stdout
    assert "SIGSEGV" in results["exp"]["cause"]
    assert "returned None" in results["log1p"]["cause"]
    assert r"[/bold] :smile: \x1b[2J \x00 \udc80" in ran.stdout
    junit = ElementTree.parse(tmp_path / "r.xml").getroot()
    assert (junit.get("tests"), junit.get("failures")) == ("5", "4")
    assert "opmatrix repro" in junit.find(".//failure[@type='crash']").text


def test_known_failures_pass_and_mended_ones_are_reported(tmp_path):
    entries = [f'[[known]]\nops = "{op}"\nreason = "about {op}"\n' for op in ("log1p", "sqrt")]
    (tmp_path / "known.toml").write_text("".join(entries))
    words = "--ops log1p, torch.sqrt --dtypes Float32 --checks values -j 1 --expect known.toml"
    ran = opmatrix("run", "--backend", EXAMPLE, *words.split(), "--json", "r.json", cwd=tmp_path)
    assert ran.returncode == 0
    assert results_in(tmp_path / "r.json")["log1p"]["known"] == "about log1p"
    assert "NOW PASSES known.toml, line 4" in ran.stdout
    assert "FAIL" not in ran.stdout


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=lambda number: number.name)
def test_no_process_outlives_a_signal(tmp_path, number):
    write_backend(tmp_path / "hangs.py", HANGS_SECOND)
    words = "run --backend hangs.py --ops sqrt,exp --dtypes f32 --checks values -j 1 --timeout 1000"
    with started(*words.split(), "--json", "r.json", cwd=tmp_path, process_group=0) as process:
        wait_until((tmp_path / "hung").exists)
        tree = psutil.Process(process.pid).children(recursive=True)
        os.killpg(process.pid, number)  # as a terminal sends it
        stdout, stderr = process.communicate(timeout=PATIENCE)
    assert len(tree) >= 2
    wait_until(lambda: not still_running(tree))
    if number == signal.SIGINT:
        assert (process.returncode, stderr) == (130, "")
        assert "Interrupted after 1 of 2 cells" in stdout
        assert json.loads((tmp_path / "r.json").read_text())["complete"] is False
        assert [result["status"] for result in results_in(tmp_path / "r.json").values()] == ["pass"]


def test_a_terminal_gets_a_progress_bar():
    screen, terminal = pty.openpty()
    words = ["--ops", "sqrt", "--dtypes", "f32", "--checks", "values"]
    with started(
        "run", "--backend", EXAMPLE, *words, stderr=terminal, env={"TERM": "xterm"}
    ) as run:
        os.close(terminal)
        shown = b""
        with suppress(OSError):  # how Linux says that the other side has closed
            while chunk := os.read(screen, 4096):
                shown += chunk
        os.close(screen)
        assert run.wait() == 0
    assert b"1/1" in shown


@pytest.mark.sweep
def test_a_log_gets_lines_of_progress_even_while_a_kernel_hangs(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("opmatrix.cli.progress.SECONDS_BETWEEN_LINES", 0.05)
    monkeypatch.chdir(tmp_path)
    spec = write_backend(tmp_path / "k.py", HANGS_SECOND)
    words = ["--ops", "sqrt,exp", "--dtypes", "f32", "--checks", "values", "--jobs", "1"]
    main(["run", "--backend", spec, *words, "--timeout", "1"])
    printed = capsys.readouterr()
    assert "1 of 2 cells; 0 failures" in printed.err.splitlines()
    assert "of 2 cells;" not in printed.out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--backend nmupy", "unknown backend 'nmupy'; nearest: numpy"),
        ("--ops expp", "unknown operator 'expp'; nearest: exp"),
        ("--dtypes flaot32", "unknown dtype 'flaot32'; nearest: float32"),
        ("--checks valeus", "unknown check 'valeus'; nearest: values"),
        ("--profile strcit", "unknown profile 'strcit'; nearest: strict"),
        ("--ops ,", "the list is empty"),
        ("--jobs 0", "'0' is not a whole number from 1"),
        ("--seed -1", "'-1' is not a whole number from 0"),
        ("--timeout nan", "'nan' is not a number of seconds"),
        ("--json missing/r.json", "there is no folder missing"),
        ("--junit .", "it is a folder"),
        ("--json mine.py", "already uses that file"),
        ("--expect missing.toml", "cannot read missing.toml"),
        ("--ops exp -j 1", "nothing was judged"),
        ("--backend twin.py", "mine.py and twin.py are both named 'mine'"),
        ("--backend bad.py", 'bad.py", line 5'),
    ],
)
def test_wrong_usage_exits_with_2(tmp_path, monkeypatch, capsys, words, message):
    monkeypatch.chdir(tmp_path)
    for name, source in {"mine": "", "twin": "", "bad": "1 / 0"}.items():
        write_backend(tmp_path / f"{name}.py", source)
    try:
        status = main(["run", "--backend", "mine.py", *words.split()])
    except SystemExit as ended:
        status = ended.code
    assert status == 2
    assert message in capsys.readouterr().err
