"""Every export holds the verdicts, and a worker's text stays text in it."""

import csv
import io
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from opmatrix.opdb.reports.comparison import compare
from opmatrix.opdb.reports.exports import FORMATS
from opmatrix.opdb.reports.markdown import diff_markdown, report_markdown
from support.reports import WRONG, report, result, saved

ODD = '=1+1 @team <img src=x> ` | \\| [a](http://b) </details> "\x1b[2J\n# title'
NAME = '../<b>&"'
MIXED = report(
    result(backend=NAME),
    result("sin", backend=NAME, **WRONG | {"cause": ODD, "case_id": ODD, "budget_used": 1e999}),
    result("cos", backend=NAME, **WRONG, known=ODD),
    result("tan", backend=NAME, status="unsupported"),
    result("my_own_operator", backend="gpu"),
    result("cosh", backend="gpu", status="error", cause="a fault in opmatrix"),
    result("sinh", backend="gpu", status="fallback"),
    device=ODD,
).model_copy(update={"profiles": {"gpu": "relaxed"}})


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text, self.addresses = set(), "", []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("href", "src")]

    def handle_data(self, data):
        self.text += data


def test_one_command_writes_every_format(cli, tmp_path):
    words = "--json r.json --junit r.xml --csv r.csv --markdown r.md --html r.html --badges out"
    assert cli("export", saved(tmp_path / "in.json", MIXED), *words.split()).status == 0
    assert MIXED.model_validate_json((tmp_path / "r.json").read_text()) == MIXED

    junit = ElementTree.parse(tmp_path / "r.xml").getroot()
    assert [junit.get(name) for name in ("tests", "failures", "skipped")] == ["6", "1", "2"]
    profiles = junit.findall(".//property[@name='profile']")
    assert [x.get("value") for x in profiles] == ["standard", "relaxed"]

    page = Page((tmp_path / "r.html").read_text())
    assert not page.tags & {"img", "script"}
    assert all(address.startswith(("#", "data:")) for address in page.addresses)
    assert all(x in page.text for x in ("<img src=x>", "2 unexpected failures", "relaxed profile"))

    badges = {x.name: ElementTree.parse(x).getroot() for x in (tmp_path / "out").iterdir()}
    assert {name: svg.get("aria-label") for name, svg in badges.items()} == {
        "b.svg": f"{NAME}: 1 pass, 1 fail, 1 known",
        "gpu.svg": "gpu (relaxed): 1 pass, 1 fallback, 1 unjudged",
    }


def test_with_no_file_to_write_the_report_is_printed(cli, tmp_path):
    shown = cli("export", saved(tmp_path / "in.json", MIXED)).out
    assert all(x in shown for x in ("FAIL sin", "my_own_operator", "relaxed profile"))
    assert "\x1b" not in shown


@pytest.mark.parametrize("start", ["=", "+", "-", "@", " =", "\n=", "\uff1d"])
def test_a_spreadsheet_sees_no_formula(start):
    text = FORMATS["csv"].render(
        report(result(**WRONG | {"cause": f"{start}1,2", "budget_used": 2.5}))
    )
    (row,) = csv.DictReader(io.StringIO(text))
    assert row["cause"].startswith("'")
    assert (row["op"], row["profile"], row["budget_used"]) == ("exp", "standard", "2.5")


def test_markdown_has_a_workers_text_only_in_code_spans():
    passing = [x.model_copy(update={"status": "pass", "known": None}) for x in MIXED.results]
    diff = compare(report(*passing), MIXED)
    for text in (report_markdown(MIXED), diff_markdown(diff)):
        html = MarkdownIt("commonmark").enable("table").render(text)
        assert "@team" in html
        outside = re.sub(r"<code>[^<]*</code>", "", html)
        assert not any(x in outside for x in ("@", "<img", "<a", "title", "<b>", "`"))


def test_markdown_fits_into_a_comment_and_says_what_it_left_out():
    def many(**fields):
        return report(*(result(f"op{n}", **fields) for n in range(600)))

    failing = many(**WRONG | {"cause": "\N{SNOWMAN}" * 2000})
    for text in (report_markdown(failing), diff_markdown(compare(many(), failing))):
        assert 50_000 < len(text.encode()) < 65_536
        left_out = int(re.search(r"(\d+) more rows", text)[1])
        assert text.count(" float32 values") + left_out == 600


def test_no_export_presents_an_unfinished_run_as_a_pass(cli, tmp_path):
    source = saved(tmp_path / "in.json", report(result(), complete=False))
    cli(
        "export",
        source,
        *["--junit", "r.xml", "--markdown", "r.md", "--html", "r.html", "--badges", "."],
    )
    assert ElementTree.parse(tmp_path / "r.xml").getroot().get("errors") == "1"
    assert all("did not finish" in (tmp_path / name).read_text() for name in ("r.md", "r.html"))
    assert "incomplete" in (tmp_path / "mine.svg").read_text()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("[" * 5000, "no report from"),
        (report(result()).model_dump_json().replace('"pass"', '"fine"'), "results.0.status"),
        (report(result(), result()).model_dump_json(), "twice"),
        (report(result()).model_dump_json().replace("mine", "other", 1), "none of its targets"),
    ],
    ids=range(5),
)
def test_a_damaged_report_is_refused(cli, tmp_path, text, message):
    (tmp_path / "r.json").write_text(text)
    ran = cli("export", "r.json")
    assert (ran.status, message in ran.err) == (2, True)
