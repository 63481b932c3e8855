"""Plots of errors, as SVG that carries no style or script: detail.css colours it."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple
from xml.etree import ElementTree

import pygal
from markupsafe import Markup

from opmatrix.opdb.records import ElementError, Errors, SpecialValue
from opmatrix.web.words import figure

# Errors are drawn by their exponents, so that the axes are logarithmic and still have a zero.
LEAST_ULP = -4  # all smaller errors share the bottom line
MOST_ULP = 64
MOST_TICKS = 6
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_NON_FINITE_LABELS: dict[SpecialValue, str] = {"infinity": "∞", "nan": "NaN"}
_UNWANTED = ("defs", "desc", "script")


class Point(NamedTuple):
    """A cell's worst error in one run."""

    run: int
    budget_used: float
    failing: bool


class _Scale:
    """From a size to its exponent, with a line at the bottom for 0 and one on top for infinity."""

    def __init__(self, sizes: Sequence[float], least: int) -> None:
        finite = [math.log2(size) for size in sizes if 0 < size < 2.0**MOST_ULP]
        highest = math.ceil(max([*finite, 1]))
        step = _step(highest - least)
        self.least = least // step * step
        self.ticks = list(range(self.least, highest + step, step))
        self.endless = not all(size < 2.0**MOST_ULP for size in sizes)
        self.top = self.ticks[-1] + step * self.endless

    def __call__(self, size: float) -> float:
        return math.log2(max(size, 2.0**self.least)) if size < 2.0**MOST_ULP else self.top

    def labels(self, spell: Callable[[int], str]) -> dict[float, str]:
        labels: dict[float, str] = {tick: spell(tick) for tick in self.ticks}
        labels[self.least] = f"≤{labels[self.least]}"
        return labels | ({self.top: "∞"} if self.endless else {})


class _Range(NamedTuple):
    """An interval of the x axis, and the element that is drawn in it."""

    low: float
    high: float
    name: str
    error: ElementError


def error_by_magnitude(errors: Errors) -> Markup:
    """The special values and the largest error have columns of their own, beside the bands."""
    ranges, x_labels = _lay_out_ranges(errors)
    sizes = [_get_plotted_error(x.error) for x in ranges]
    bounds = [x.error.allowed_ulp for x in ranges]
    # The largest error can have a bound so wide that an axis up to it would flatten the rest.
    on_axis = [x for x in bounds[: len(ranges) - bool(errors.largest)] if x < 2.0**MOST_ULP]
    scale = _Scale(sizes + on_axis, LEAST_ULP)
    titles = {"x_title": f"|{errors.magnitude_of}|", "y_title": "error, ULP"}
    chart = _chart(pygal.XY, x_labels, scale.labels(_power), **titles)
    bound: list[tuple[float, float | None]] = []
    for (low, high, _, _), allowed in zip(ranges, bounds, strict=True):
        height = scale(allowed) if allowed <= 2.0 ** scale.ticks[-1] else None
        if bound and bound[-1][0] != low:
            bound.append((low, None))
        bound += [(low, height), (high, height)]
    chart.add("", bound, show_dots=False, allow_interruptions=True)
    for wrong in (False, True):
        dots = [
            {"value": ((x.low + x.high) / 2, scale(size)), "label": _describe_range(x)}
            for x, size in zip(ranges, sizes, strict=True)
            if x.error.is_wrong == wrong
        ]
        chart.add("", dots, stroke=False, dots_size=3)
    counted = errors.worst_elements
    summary = f"over the bound in {sum(x.is_wrong for x in counted)} of {len(counted)} ranges"
    if errors.largest:
        summary += f"; the largest finite error is {figure(errors.largest.worst_ulp)} ULP"
    return _svg(chart, f"Error by magnitude of the {errors.magnitude_of}: {summary}")


def _lay_out_ranges(errors: Errors) -> tuple[list[_Range], dict[float, str]]:
    """From left to right: zero, the bands, infinity, NaN and the largest error. With x labels."""
    bands = sorted(errors.bands, key=lambda band: band.low)
    low = min((band.low for band in bands), default=0)
    high = max([low + 1, *(band.high for band in bands)])
    width = (high - low) / 7  # of a column
    step = _step(2 * (high - low))
    ticks = (x for x in range(low + -low % step, high + 1, step) if bands)
    labels: dict[float, str] = {low: "", high: ""} | {x: _power(x) for x in ticks}

    def add_column(center: float, label: str, name: str, error: ElementError) -> _Range:
        labels[center] = label
        return _Range(center - width / 3, center + width / 3, name, error)

    special = errors.special_values
    ranges = [add_column(low - width, "0", "at 0", special["zero"])] if "zero" in special else []
    ranges += [_Range(x.low, x.high, f"from {_power(x.low)} to {_power(x.high)}", x) for x in bands]
    right = [(label, f"at {label}", special.get(key)) for key, label in _NON_FINITE_LABELS.items()]
    right.append(("max", "the largest finite error", errors.largest))
    center = high + width / 4
    for label, name, error in right:
        if error:
            center += width
            ranges.append(add_column(center, label, name, error))
    return ranges, {ranges[0].low: "", ranges[-1].high: ""} | labels


def _get_plotted_error(error: ElementError) -> float:
    """A wrong element with no error in ULP, such as a zero of the other sign, is beyond all."""
    return math.inf if error.is_wrong and not error.worst_ulp else error.worst_ulp


def _describe_range(x_range: _Range) -> str:
    error = x_range.error
    if error.is_wrong and not error.worst_ulp:
        return f"{x_range.name}: wrong with no error in ULP, as the sign of a zero"
    return f"{x_range.name}: {figure(error.worst_ulp)} ULP, allowed {figure(error.allowed_ulp)}"


def ulp_distribution(errors: Errors) -> Markup:
    """Where the bound differs from element to element, it is drawn as a range."""
    counts = {key: count for key, count in sorted(errors.ulps.items()) if count}
    bounds = [
        math.log2(max(band.allowed_ulp, 0.5))
        for band in errors.bands
        if band.allowed_ulp < 2.0**MOST_ULP
    ]
    highest = max(math.ceil(max([*bounds, 0])) + 1, *counts, 2)
    step = _step(highest + 2)
    across: dict[float, str] = {x: _power(x) for x in range(0, highest + 1, step)}
    across = {-2: "0", highest: ""} | across
    if step == 1:
        across[-1] = _power(-1)
    elif step > 4:
        del across[0]
    if MOST_ULP in counts:
        across[MOST_ULP] = "∞"
    # Heights are one more than the count's logarithm, so that a single element still shows.
    top = len(str(max(counts.values()))) + 1
    up: dict[float, str] = {y: _count(y - 1) for y in range(top, 0, -_step(top))} | {0: ""}
    chart = _chart(pygal.Histogram, across, up, x_title="error, ULP", y_title="elements")
    bars = [
        {
            "value": (math.log10(count) + 1, key - 0.94, key - 0.06),
            "label": f"{count:,} {_bin(key)}",
        }
        for key, count in counts.items()
    ]
    chart.add("", bars)
    hair = (highest + 2) / 2000  # an SVG rectangle of no width has no outline
    chart.add("", [(top, min(bounds), max(bounds) + hair)] if bounds else [])
    return _svg(chart, f"Elements by error: {'; '.join(str(bar['label']) for bar in bars)}")


def error_history(points: Sequence[Point]) -> Markup:
    """Oldest first. The error is a share of the bound, so that 1 is the same line in every run."""
    scale = _Scale([point.budget_used for point in points], -6)
    every = -(-len(points) // MOST_TICKS)
    across: dict[float, str] = {i: str(p.run) for i, p in enumerate(points) if i % every == 0}
    across |= {-0.5: "", len(points) - 0.5: ""}
    chart = _chart(pygal.XY, across, scale.labels(_power), x_title="run", y_title="error / bound")
    chart.add("", [(-0.5, 0), (len(points) - 0.5, 0)], show_dots=False)
    dots = [
        {
            "value": (i, scale(point.budget_used)),
            "label": f"run {point.run}: {figure(point.budget_used)} times the bound",
        }
        for i, point in enumerate(points)
    ]
    for failing in (False, True):
        chosen = [dot for dot, p in zip(dots, points, strict=True) if p.failing == failing]
        chart.add("", chosen, stroke=False, dots_size=3.5)
    chart.add("", [dot["value"] for dot in dots], show_dots=False)
    return _svg(chart, f"Worst error over its bound, in the last {len(points)} runs")


def _step(span: int) -> int:
    return int(2 ** max(0, math.ceil(math.log2(max(span, 1) / MOST_TICKS))))


def _power(exponent: int) -> str:
    if -6 <= exponent <= 12:
        return f"1/{2**-exponent}" if exponent < 0 else f"{2**exponent}"
    return f"2{str(exponent).translate(_SUPERSCRIPTS)}"


def _count(exponent: int) -> str:
    return f"{10**exponent}" if exponent < 4 else f"10{str(exponent).translate(_SUPERSCRIPTS)}"


def _bin(key: int) -> str:
    if key == MOST_ULP:
        return f"beyond {_power(key - 1)} ULP, or wrong with no finite error in ULP"
    return "within 1/2 ULP" if key < 0 else f"from {_power(key - 1)} to {_power(key)} ULP"


def _chart(kind: Any, across: dict[Any, str], up: dict[float, str], **titles: str) -> Any:
    chart = kind(
        width=430,
        height=215,
        margin=6,
        margin_right=16,
        spacing=5,
        show_legend=False,
        show_x_guides=True,
        truncate_label=-1,
        xrange=(min(across), max(across)),
        range=(min(up), max(up)),
        style=pygal.style.Style(label_font_size=11, title_font_size=11),
        css=(),
        js=(),
        no_prefix=True,
        classes=("chart",),
        **titles,
    )
    chart.x_labels = [{"value": at, "label": text} for at, text in sorted(across.items())]
    chart.y_labels = [{"value": at, "label": text} for at, text in sorted(up.items())]
    return chart


def _svg(chart: Any, summary: str) -> Markup:
    """Pygal's own styles and tooltips would break the content security policy, so they go."""
    root = ElementTree.fromstring(chart.render())
    for node in root.iter():
        node.tag = node.tag.rpartition("}")[2]
    for node in list(root.iter()):
        label = node.find("desc[@class='label']")
        for child in list(node):
            if child.tag in (*_UNWANTED, "title") or "style" in child.attrib:
                node.remove(child)
        if label is not None:
            ElementTree.SubElement(node, "title").text = label.text
    del root.attrib["id"]
    root.attrib |= {"role": "img", "aria-label": summary}
    return Markup(ElementTree.tostring(root, encoding="unicode"))
