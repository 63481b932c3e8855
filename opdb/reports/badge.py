"""A target's counts as a small SVG image."""

__lazy_modules__ = ["xml.sax.saxutils"]

from collections.abc import Mapping
from xml.sax.saxutils import escape, quoteattr

from opmatrix.opdb.names import FAILING, Profile
from opmatrix.opdb.reports.wording import KNOWN, printable

_NARROW = " ,.()-fijlrt"  # about 4 pixels wide, where other letters take 7
_PADDING = 7
_LONGEST_LABEL = 60


def badge_svg(
    backend: str, profile: Profile, tally: Mapping[str, int], complete: bool = True
) -> str:
    """Counts and no share, since a share of the cells that ran would rise by skipping some."""
    errors = tally.get("error", 0)  # of the harness, and so no fault of the backend
    failing = sum(tally.get(status, 0) for status in FAILING) - errors
    counts = {
        "pass": tally.get("pass", 0),
        "inconclusive": tally.get("inconclusive", 0),
        "fail": failing,
        "known": tally.get(KNOWN, 0),
        "fallback": tally.get("fallback", 0),
        "unjudged": errors,
        "outdated": tally.get("outdated", 0),  # correct, but not run on the newest code
    }
    parts = [f"{number:,} {word}" for word, number in counts.items() if number] or ["no results"]
    message = ", ".join(parts + ["incomplete"] * (not complete))
    unproven = errors or counts["inconclusive"] or counts["outdated"]
    if failing:
        colour = "#c62828"
    elif unproven or not (complete and any(counts.values())):
        colour = "#6b7280"
    else:
        colour = "#946200" if counts["known"] or counts["fallback"] else "#1b7f3b"
    label = " ".join(printable(backend).split())[:_LONGEST_LABEL]
    label += "" if profile == "standard" else f" ({profile})"
    left, right = map(_width, (label, message))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{left + right}" height="20" role="img" '
        f"aria-label={quoteattr(f'{label}: {message}')}>"
        f'<rect width="{left + right}" height="20" rx="3" fill="{colour}"/>'
        f'<path d="M3 0H{left}V20H3A3 3 0 0 1 0 17V3A3 3 0 0 1 3 0" fill="#3f4650"/>'
        '<g fill="#fff" font-family="Verdana,DejaVu Sans,sans-serif" font-size="11">'
        f"{_text(label, 0, left)}{_text(message, left, right)}</g></svg>\n"
    )


def _width(text: str) -> int:
    return sum(4 if letter in _NARROW else 7 for letter in text) + 2 * _PADDING


def _text(text: str, start: int, width: int) -> str:
    return (
        f'<text x="{start + _PADDING}" y="14" textLength="{width - 2 * _PADDING}" '
        f'lengthAdjust="spacingAndGlyphs">{escape(text)}</text>'
    )
