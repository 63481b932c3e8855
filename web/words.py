"""Numbers, times and causes as the pages word them."""

import math
from collections.abc import Iterable, Mapping
from datetime import datetime

from markupsafe import Markup

from opmatrix.opdb.names import FAILING, Profile, Status
from opmatrix.opdb.operator import Operator
from opmatrix.opdb.reports.wording import grouped
from opmatrix.opdb.rule_sentences import rule_sentences
from opmatrix.service.summaries import CONCLUSIVE
from opmatrix.service.tables import now

_AGES = ((86400, "d"), (3600, "h"), (60, "min"), (1, "s"))


def figure(number: float | None) -> str:
    """Four significant digits, with no exponent where people would not write one."""
    if number is None:
        return "n/a"
    if math.isinf(number):
        return "∞"
    return f"{number:,.0f}" if 1000 <= abs(number) < 1e9 else f"{number:.4g}"


def brief(number: float) -> str:
    """For a narrow column."""
    if not math.isfinite(number) or 100 <= number < 1e5:
        return figure(round(number, 0))
    return f"{number:.2f}" if number < 100 else f"{number:.0e}".replace("e+0", "e").replace("+", "")


def percent(share: float | None) -> str:
    """Rounded down, so that only everything is 100%, but only nothing is 0%."""
    if share is None:
        return "n/a"
    return "<0.1%" if 0 < share < 0.001 else f"{math.floor(share * 1000 + 1e-9) / 10:.1f}%"


def of_bound(budget_used: float) -> str:
    if budget_used <= 1:
        return f"{budget_used:.1%} of the bound"
    if not math.isfinite(budget_used):
        return "beyond any bound"
    shown = figure(budget_used)
    return "just over the bound" if shown == "1" else f"{shown} times the bound"


def moment(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S} UTC"


def ago(time: datetime) -> str:
    seconds = (now() - time).total_seconds()
    if not -60 < seconds < 30 * 86400:
        return f"{time:%Y-%m-%d}"
    ages = (f"{int(seconds // size)} {unit} ago" for size, unit in _AGES if seconds >= max(size, 5))
    return next(ages, "just now")


def duration(seconds: float) -> str:
    if not 60 <= seconds < math.inf:
        return f"{seconds * 1000:.3g} ms" if seconds < 0.5 else f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def failing(counts: Mapping[Status, int]) -> int:
    return sum(counts.get(status, 0) for status in FAILING)


def count_conclusive(counts: Mapping[Status, int]) -> int:
    return sum(counts.get(status, 0) for status in CONCLUSIVE)


def by_rule(op: Operator, profiles: Iterable[Profile]) -> dict[str, list[Profile]]:
    return grouped(profiles, lambda profile: " ".join(rule_sentences(op, profile)))


def departing(got: str, exact: str) -> Markup:
    """`got`, marked from its first character that is not the exact value's."""
    same = next(
        (i for i, pair in enumerate(zip(got, exact, strict=False)) if pair[0] != pair[1]), 0
    )
    if got.partition("e")[2] != exact.partition("e")[2]:
        same = 0
    return Markup("{}<mark>{}</mark>").format(got[:same], got[same:])
