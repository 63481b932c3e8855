"""Options that several commands share."""

import argparse
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, closing
from importlib.util import find_spec
from itertools import takewhile
from typing import Any

from opmatrix.opdb.names import (
    DEPTHS,
    EXHAUSTIVE,
    LONGEST_NAME,
    PROFILES,
    USUAL_CHECKS,
    Depth,
    Profile,
    UsageError,
    fold,
    one_of,
    split,
)
from opmatrix.opdb.protocol import MOST_LABELS
from opmatrix.opdb.records import LARGEST_SEED, Settings, Target
from opmatrix.runners.isolation.supervisor import DEFAULT_TIMEOUT
from opmatrix.runners.loading import resolve_all
from opmatrix.runners.pool import Lanes, Pool, default_jobs

_MOST_JOBS = 1024
_LONGEST_TIMEOUT = 1e6


class _LocalCores(int):
    """The default of `--jobs`, which says nothing about a cluster."""


def add_backends(
    parser: argparse.ArgumentParser, required: bool, until: Callable[[str], object] | None = None
) -> None:
    """`options.backends` is a list of specs, as a Lane takes them; empty if none was given."""
    parser.add_argument(
        "--backend",
        "--backends",
        dest="backends",
        action=name_list(resolve_all, until),
        nargs="+",
        default=[],
        required=required,
        metavar="B",
        help="a name from `opmatrix backends`, or a .py, .c, .cpp, .cu or .so file",
    )


def add_limits(parser: argparse.ArgumentParser) -> None:
    """`options.jobs` and `options.timeout`."""
    add_jobs(parser)
    add_timeout(parser)


def add_scheduler(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--scheduler",
        metavar="ADDRESS",
        help="run the shards on this Dask cluster: tcp://HOST:PORT, or a scheduler's JSON file",
    )


def open_pool(options: argparse.Namespace) -> AbstractContextManager[Lanes]:
    """Where shards run, by the options of `add_limits` and `add_scheduler`."""
    if options.scheduler is None:
        return closing(Pool(options.jobs, options.timeout))
    if not find_spec("distributed"):
        raise UsageError("--scheduler needs Dask; install opmatrix with its `dask` extra")
    from opmatrix.runners.cluster import Cluster

    jobs = _MOST_JOBS if isinstance(options.jobs, _LocalCores) else options.jobs
    return closing(Cluster(options.scheduler, jobs, options.timeout))


def add_jobs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--jobs",
        "-j",
        type=_whole_number(1, _MOST_JOBS),
        default=_LocalCores(default_jobs()),
        metavar="N",
        help="how many cells to run at once (default: the usable cores, %(default)s)",
    )


def add_timeout(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--timeout",
        type=_seconds,
        default=DEFAULT_TIMEOUT,
        metavar="SECONDS",
        help="the limit for one call of a kernel (default: %(default)g)",
    )


def add_selection(parser: argparse.ArgumentParser, depth: Depth = "quick") -> None:
    """`options.ops`, `.dtypes` and `.checks` for `select`, and what `settings_from` reads."""
    group = parser.add_argument_group("selection", "Lists take commas. The default is everything.")
    for flags, meaning in (
        (("--ops", "--op"), "operators, aliases, families or globs, such as add,unary,'log*'"),
        (("--dtypes", "--dtype"), "such as float32,bf16"),
        (("--checks", "--check"), f"{', '.join(USUAL_CHECKS)}; only if named, {EXHAUSTIVE}"),
    ):
        group.add_argument(
            *flags, action=name_list(split), nargs="+", default=[], metavar="LIST", help=meaning
        )
    _add_choice(group, "depth", DEPTHS, depth)
    add_profile(group)
    group.add_argument(
        "--seed",
        type=_whole_number(0, LARGEST_SEED),
        default=Settings().seed,
        metavar="N",
        help="chooses the random inputs (default: %(default)s)",
    )


def add_profile(parser: argparse._ActionsContainer) -> None:
    """`options.profile` is None unless given."""
    _add_choice(parser, "profile", PROFILES, None, "the backend's own, which is mostly standard")


def profile_from(options: argparse.Namespace, target: Target | None = None) -> Profile:
    return options.profile or (target or Settings()).profile


def settings_from(options: argparse.Namespace, target: Target | None = None) -> Settings:
    return Settings(depth=options.depth, profile=profile_from(options, target), seed=options.seed)


def add_labels(parser: argparse.ArgumentParser, flag: str, meaning: str) -> None:
    """A repeatable option, whose values `labels_from` takes."""
    parser.add_argument(flag, action="append", default=[], metavar="NAME[=VALUE]", help=meaning)


def labels_from(typed: Iterable[str]) -> dict[str, str]:
    labels: dict[str, str] = {}
    for text in typed:
        name, _, value = map(str.strip, text.partition("="))
        if not name or not text.strip().isprintable() or max(len(name), len(value)) > LONGEST_NAME:
            raise UsageError(
                f"a label is NAME or NAME=VALUE, each one line of up to {LONGEST_NAME} characters, "
                f"not {text[:LONGEST_NAME]!r}"
            )
        name = next((earlier for earlier in labels if fold(earlier) == fold(name)), name)
        if labels.setdefault(name, value) != value:
            raise UsageError(f"the label {name!r} is given twice, with different values")
        if len(labels) > MOST_LABELS:
            raise UsageError(f"there can be at most {MOST_LABELS} labels")
    return labels


def name_list(
    parse: Callable[[Iterable[str]], list[str]], until: Callable[[str], object] | None = None
) -> type[argparse.Action]:
    """argparse gives a list option every word that follows it, positional arguments included.

    So the list ends at the first word for which `until` holds, and the rest join `options.words`.
    """

    class Extend(argparse.Action):
        def __call__(
            self,
            parser: argparse.ArgumentParser,
            namespace: argparse.Namespace,
            values: Any,
            option_string: str | None = None,
        ) -> None:
            if until:
                own = [values[0], *takewhile(lambda word: not until(word), values[1:])]
                namespace.words = [*namespace.words, *values[len(own) :]]
                values = own
            # An unset shell variable must not quietly select everything.
            if not (names := parse(values)):
                raise argparse.ArgumentError(self, "the list is empty")
            earlier = getattr(namespace, self.dest)
            setattr(namespace, self.dest, list(dict.fromkeys([*earlier, *names])))

    return Extend


def _add_choice(
    parser: argparse._ActionsContainer,
    kind: str,
    valid: Sequence[str],
    default: str | None,
    meaning: str = "",
) -> None:
    def parse(typed: str) -> str:
        try:
            return one_of(kind, typed, valid)
        except UsageError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    parser.add_argument(
        f"--{kind}",
        type=parse,
        default=default,
        metavar="|".join(valid),
        help=f"(default: {meaning or default})",
    )


def _whole_number(least: int, most: int) -> Callable[[str], int]:
    def parse(typed: str) -> int:
        if typed.strip().isdecimal() and least <= int(typed) <= most:
            return int(typed)
        raise argparse.ArgumentTypeError(f"{typed!r} is not a whole number from {least} to {most}")

    return parse


def _seconds(typed: str) -> float:
    problem = f"{typed!r} is not a number of seconds above 0 and up to {_LONGEST_TIMEOUT:.0f}"
    try:
        seconds = float(typed.strip().removesuffix("s"))
    except ValueError:
        raise argparse.ArgumentTypeError(problem) from None
    if not 0 < seconds <= _LONGEST_TIMEOUT:
        raise argparse.ArgumentTypeError(problem)
    return seconds
