"""An entry excuses the failures that it names, and no others."""

import pytest

from opmatrix.opdb.names import UsageError
from opmatrix.opdb.records import CellResult, Target
from opmatrix.runners.expectations import SHIPPED, Expectations, read_entries

TARGET = Target(backend="my-kernels", device="cpu", revision="0", versions={"torch": "2.13.0+cpu"})
FAILED = CellResult(
    backend="my-kernels",
    op="exp2",
    dtype="bfloat16",
    check="values",
    status="fail",
    cause="NaN lost",
)
ENTRY = '[[known]]\nops = "exp2"\nreason = "why"\n'


@pytest.fixture
def expect(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "known.toml").write_bytes(text.encode(encoding))
        entries = read_entries(str(tmp_path / "known.toml"))
        return Expectations(entries, {"src/kernels.py": TARGET}, {TARGET.backend: "standard"})

    return read


@pytest.mark.parametrize(
    ("line", "excused"),
    [
        ("", True),
        ('backend = "My_Kernels"', True),
        ('backend = ["jax-cpu", "kernels.py"]', True),
        ('backend = "my-*"', True),
        ('backend = "jax-cpu"', False),
        ('dtypes = "f32, bf16"', True),
        ('dtype = "*16"', True),
        ('dtypes = ["float*"]', False),
        ('checks = "extremes"', False),
        ('profiles = ["standard", "strict"]', True),
        ('profiles = "strict"', False),
        ('cause = "nan"', True),
        ('cause = "overflow"', False),
        ('cause = "n*lost"', True),
        ('cause = "NaN \N{NO-BREAK SPACE}lost"', True),
        ('cause = "lost*nan"', False),
        ('device = "CPU"', True),
        ('device = ["*H100*", "llvmpipe (LLVM 15, 256 bits)"]', False),
        ('versions = { torch = ">=2.11,<2.14" }', True),
        ('versions = { torch = "<2.13" }', False),
        ('versions = { jax = ">0" }', False),
    ],
)
def test_each_key_narrows_an_entry(expect, line, excused):
    assert expect(ENTRY + line).mark(FAILED).known == ("why" if excused else None)


def test_operators_are_spelled_as_on_the_command_line(expect):
    for ops, known in [("torch.exp2", "why"), ("exp*", "why"), ("unary", "why"), ("exp", None)]:
        assert expect(ENTRY.replace("exp2", ops)).mark(FAILED).known == known


@pytest.mark.parametrize("status", ["error", "pass"])
def test_only_the_backends_failures_are_excused(expect, status):
    assert expect(ENTRY).mark(FAILED.model_copy(update={"status": status})).known is None


@pytest.mark.parametrize("status", ["crash", "timeout"])
def test_only_an_entry_with_a_cause_excuses_a_fatal_failure(expect, status):
    fatal = FAILED.model_copy(update={"status": status, "cause": "ended with SIGSEGV"})
    assert expect(ENTRY).mark(fatal).known is None
    assert expect(ENTRY).near_miss(fatal).endswith(f"needs a `cause_code` to excuse a {status}")
    assert expect(ENTRY + 'cause = "sigsegv"').mark(fatal).known == "why"


def test_an_entry_that_nearly_holds_says_why_it_does_not(expect):
    assert "a new kind of failure" in expect(ENTRY + 'cause = "overflow"').near_miss(FAILED)
    older = expect(ENTRY + 'versions = { torch = "<2.13" }')
    assert older.near_miss(FAILED).endswith("exclude torch 2.13.0+cpu")
    assert expect(ENTRY + 'dtypes = "f32"').near_miss(FAILED) is None


def test_an_entry_now_passes_only_if_it_ran_and_nothing_failed(expect):
    expectations = expect("# a comment\n" + ENTRY)
    passed = FAILED.model_copy(update={"status": "pass", "check": "layout"})
    (entry,) = expectations.now_passing([passed])
    assert entry.place.endswith("known.toml, line 2")
    assert not expectations.now_passing([passed, FAILED])
    assert not expectations.now_passing([FAILED.model_copy(update={"status": "unsupported"})])


@pytest.mark.parametrize(("ops", "mended"), [("exp2, sin", ["sin"]), ("unary", [])])
def test_one_mended_operator_of_a_list_is_reported(expect, ops, mended):
    expectations = expect(ENTRY.replace("exp2", ops) + 'dtypes = "bf16"\nchecks = "values"')
    passed = FAILED.model_copy(update={"status": "pass", "op": "sin"})
    assert [clause.op for clause in expectations.now_passing([FAILED, passed])] == mended


def test_a_quick_run_does_not_clear_an_entry_that_takes_full_depth(expect):
    expectations = expect(ENTRY + 'depth = "Full"')
    passed = FAILED.model_copy(update={"status": "pass"})
    assert not expectations.now_passing([passed], "quick")
    assert expectations.now_passing([passed], "full")
    assert expect(ENTRY).now_passing([passed], "quick")


def test_a_file_saved_on_windows_reads_the_same(expect):
    text = (ENTRY + 'link = "https://example.org/1"\n').replace("\n", "\r\n")
    assert expect(text, "utf-8-sig").mark(FAILED).known == "why (https://example.org/1)"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ENTRY + '[[known]]\nops = "exp"', "line 4: the entry needs a `reason`"),
        ('[[known]]\nreason = "why"', "line 1: the entry needs `ops`"),
        (ENTRY + 'dtpyes = "f32"', "line 4: unknown key 'dtpyes'; nearest: dtypes"),
        (ENTRY + 'dtypes = "flaot32"', "line 4: unknown dtype 'flaot32'; nearest: float32"),
        (ENTRY + "dtypes = []", "line 4: `dtypes` is empty"),
        (ENTRY + "checks = 3", "`checks` must be a string or a list of strings"),
        (ENTRY + 'op = "exp"', "`ops` is given twice"),
        (ENTRY + 'versions = { jax = "0.10" }', "write a range such as"),
        (ENTRY + 'versions = "<1"', "`versions` must be a table"),
        (ENTRY + "cause = overflow", "not valid TOML.*line 4"),
        (ENTRY.replace("[[known]]", "[known]"), "in double brackets"),
        (ENTRY.replace("known", "xfail"), "line 1: found `xfail`"),
        ('reason = "why"\n' + ENTRY, "line 1: found `reason`"),
        (ENTRY + '\n[known.versions]\njax = "new"', "line 5: .*write a range"),
        (ENTRY + 'depth = "deep"', "line 4: unknown depth"),
        pytest.param(ENTRY + "dtypes = " + "[" * 5000, "nested too deeply", id="nested"),
    ],
)
def test_mistakes_are_named_with_their_place(expect, text, message):
    with pytest.raises(UsageError, match=rf"known\.toml.*{message}"):
        expect(text)


def test_shipped_is_a_name_in_any_case():
    assert len(read_entries("Shipped")) == len(read_entries(SHIPPED))


def test_the_shipped_files_each_name_their_backend():
    assert all(entry.backends != ("*",) for entry in read_entries(SHIPPED))
