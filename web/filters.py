"""The matrix's filters: what each offers, and what an address asks for in any spelling."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from starlette.datastructures import QueryParams

from opmatrix.opdb.dtypes import BY_NAME, find_dtype
from opmatrix.opdb.names import (
    LONGEST_NAME,
    STATUSES,
    USUAL_CHECKS,
    UsageError,
    choose,
    fold,
    split,
    unknown,
)
from opmatrix.opdb.registry import LISTED
from opmatrix.opdb.suites import SUITES

_SWITCH = dict.fromkeys(("1", "true", "yes", "on", ""), True)
_SWITCH |= dict.fromkeys(("0", "false", "no", "off"), False)


class Choice(NamedTuple):
    value: str
    label: str
    about: str = ""


class Menu(NamedTuple):
    name: str
    choices: Sequence[Choice]
    chosen: set[str]


class Filters(NamedTuple):
    search: str
    menus: list[Menu]
    disagree: bool
    fold: bool
    missing_targets: list[str]  # selected, but with no column under this profile


def _plain(names: Iterable[str]) -> list[Choice]:
    return [Choice(name, name) for name in names]


_STATUSES = (
    Choice("failing", "failing", "in any way"),
    Choice("new", "new", "failing, and not known"),
    Choice("known", "known", "failing, and marked so"),
    Choice("offered", "offered", "ran, and is not unsupported"),
    *_plain(STATUSES),
    Choice("pending", "not run"),
    Choice("in-part", "in part", "passes, with unsupported or inconclusive cases"),
    Choice("outdated", "outdated", "from other versions than the newest"),
)


def read_filters(
    query: QueryParams, targets: Sequence[Choice], column_ids: Collection[str]
) -> Filters:
    """`targets` are all that the service knows, of which `column_ids` have a column."""

    def menu(name: str, choices: Sequence[Choice], spell: Callable[[str], str] = str) -> Menu:
        values = {choice.value: choice.value for choice in choices}
        typed = set(split(query.getlist(name)))
        return Menu(name, choices, {choose(name, spell(text), values) for text in typed})

    def switch(name: str) -> bool:
        return name in query and choose(f"value of {name}", query[name], _SWITCH)

    selected_ids = {
        target.value for text in query.getlist("target") for target in _find_targets(text, targets)
    }
    listed = [x for x in targets if x.value in column_ids or x.value in selected_ids]
    menus = [
        menu("family", _plain(dict.fromkeys(op.family for op in LISTED.values()))),
        menu("dtype", _plain(BY_NAME), lambda text: find_dtype(text).name),
        menu("check", _plain(USUAL_CHECKS)),
        menu("status", _STATUSES),
        menu("suite", [Choice(name, name, suite.about) for name, suite in SUITES.items()]),
        Menu("target", listed, selected_ids),
    ]
    missing = [x.label for x in listed if x.value not in column_ids]
    search = query.get("q", "")[:LONGEST_NAME]
    return Filters(search, menus, switch("disagree"), switch("fold"), missing)


def _find_targets(text: str, targets: Sequence[Choice]) -> list[Choice]:
    """By ids or backends. A backend's name can itself contain a comma or a space."""

    def match(name: str) -> list[Choice]:
        return [target for target in targets if fold(name) in (target.value, fold(target.label))]

    if whole := match(text):
        return whole
    for name in split(text):
        if not targets:
            raise UsageError(f"unknown target {name[:LONGEST_NAME]!r}; the service has none yet")
        if not match(name):
            raise unknown("target", name, [target.label for target in targets])
    return [target for name in split(text) for target in match(name)]
