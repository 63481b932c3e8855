"""The plots put each mark where its number says, and draw whatever a worker sends."""

import math
import re
from xml.etree import ElementTree

from hypothesis import given, settings
from hypothesis import strategies as st

from opmatrix.opdb.records import Band, Errors
from opmatrix.web.charts import Point, error_by_magnitude, error_history, ulp_distribution


def errors(*bands, ulps=None):
    fields = ("low", "high", "worst_ulp", "allowed_ulp")
    found = [Band(**dict(zip(fields, band, strict=True))) for band in bands]
    return Errors(ulps=ulps or {-1: 1}, magnitude_of="input", bands=found)


def series(svg, number, tag):
    groups = ElementTree.fromstring(svg).iter("g")
    own = (group for group in groups if f"serie-{number}" in group.get("class", ""))
    return [node for group in own for node in group.iter(tag)]


def tick(svg, axis, label):
    """Where the grid line with this label lies."""
    guides = ElementTree.fromstring(svg).iterfind(f".//g[@class='axis {axis} always_show']/g")
    [line] = [guide.find("path") for guide in guides if guide.findtext("text") == label]
    return float(re.findall(r"[\d.]+", line.get("d"))["xy".index(axis)])


def near(value, expected):
    return abs(float(value) - expected) < 0.5


def test_errors_and_their_bound_lie_on_the_grid_lines_of_their_values():
    svg = error_by_magnitude(errors((-1, 1, 1, 4), (1, 3, 16, 4), (3, 5, math.inf, 4)))
    [within], (over, endless) = series(svg, 1, "circle"), series(svg, 2, "circle")
    assert near(within.get("cx"), tick(svg, "x", "1"))
    assert near(within.get("cy"), tick(svg, "y", "1"))
    assert near(over.get("cx"), tick(svg, "x", "4"))
    assert near(over.get("cy"), tick(svg, "y", "16"))
    assert near(endless.get("cy"), tick(svg, "y", "∞"))
    [bound] = series(svg, 0, "path")
    heights = re.findall(r"[\d.]+", bound.get("d"))[1::2]
    assert all(near(height, tick(svg, "y", "4")) for height in heights)


def test_a_bar_spans_its_errors_and_reaches_its_count():
    svg = ulp_distribution(errors((0, 1, 1, 2), ulps={-1: 1000, 2: 10}))
    (_, bar), [bound] = series(svg, 0, "rect"), series(svg, 1, "rect")
    assert near(bound.get("x"), tick(svg, "x", "2"))
    left, width = float(bar.get("x")), float(bar.get("width"))
    assert near(left + width / 2, (tick(svg, "x", "2") + tick(svg, "x", "4")) / 2)
    assert near(bar.get("y"), tick(svg, "y", "10"))


def test_a_history_marks_the_runs_that_failed():
    svg = error_history([Point(3, 0.25, False), Point(8, 4, True)])
    [failed] = series(svg, 2, "circle")
    assert near(failed.get("cx"), tick(svg, "x", "8"))
    assert near(failed.get("cy"), tick(svg, "y", "4"))


EXPONENTS = st.integers(-2048, 2048)


@settings(max_examples=15, derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(EXPONENTS, EXPONENTS, st.floats(), st.floats()), min_size=1, max_size=4),
    st.dictionaries(st.integers(-1, 64), st.integers(1, 2**63 - 1), min_size=1),
)
def test_any_record_gives_plain_svg(bands, ulps):
    spread = errors(*bands, ulps=ulps)
    points = [Point(run, band[2], False) for run, band in enumerate(bands)]
    for svg in (error_by_magnitude(spread), ulp_distribution(spread), error_history(points)):
        assert not re.search(
            r'style|script|="[^"]*\b(nan|inf)\b', re.sub('aria-label=".*?"', "", svg)
        )
        assert len(svg) < 40_000
