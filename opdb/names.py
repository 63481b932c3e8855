"""The fixed vocabulary, and matching of names as people type them."""

import difflib
from collections.abc import Iterable, Mapping
from typing import Literal, get_args

Check = Literal[
    "values",
    "extremes",
    "layout",
    "promotion",
    "errors",
    "forms",
    "views",
    "grad",
    "jvp",
    "gradgrad",
    "batching",
    "jit",
    "sparse",
    "determinism",
    "distribution",
    "exhaustive",
]
Depth = Literal["quick", "full"]
Profile = Literal["standard", "strict", "relaxed"]
Status = Literal[
    "pass", "fail", "crash", "timeout", "flaky", "fallback", "inconclusive", "unsupported", "error"
]

CHECKS: tuple[Check, ...] = get_args(Check)
EXHAUSTIVE: Check = "exhaustive"
USUAL_CHECKS = CHECKS[:-1]  # `exhaustive` runs only on request, and counts in no score
OF_FAMILIES = CHECKS[:3]  # whose cases each family writes; the others are derived
DEPTHS: tuple[Depth, ...] = get_args(Depth)
PROFILES: tuple[Profile, ...] = get_args(Profile)
STATUSES: tuple[Status, ...] = get_args(Status)
FAILING: tuple[Status, ...] = ("crash", "timeout", "fail", "flaky", "error")  # worst first
FATAL: tuple[Status, ...] = ("crash", "timeout")  # the cell stops at such a case

# Names only: the service must accept these before any worker has offered them.
BUILT_IN_BACKENDS = (
    *("numpy", "jax-cpu", "jax-gpu", "torch-cpu", "torch-cuda", "torch-lazy", "torch-compile"),
    *("native-cpu", "native-cuda", "native-interp", "vulkan"),
)

LONGEST_NAME = 200


class UsageError(ValueError):
    """The caller asked for something that cannot be done, and the message says how to mend it."""


def fold(name: str) -> str:
    """The form in which names are compared: case, outer spaces and `_` against `-` don't count."""
    if not isinstance(name, str):
        raise UsageError(f"a name must be a string, not {name!r}")
    return name.strip().casefold().replace("_", "-")


def split(lists: str | Iterable[str]) -> list[str]:
    """The names in one or more lists, separated by commas or spaces."""
    texts = [lists] if isinstance(lists, str) else lists
    return [name for text in texts for name in text.replace(",", " ").split()]


def choose[T](kind: str, typed: str, spellings: Mapping[str, T]) -> T:
    """What `typed` stands for, or a UsageError that offers the nearest spellings."""
    wanted = fold(typed)
    for spelling, meaning in spellings.items():
        if fold(spelling) == wanted:
            return meaning
    raise unknown(kind, typed, spellings)


def unknown(kind: str, typed: str, valid: Iterable[str]) -> UsageError:
    typed = typed[:LONGEST_NAME]
    folded = {fold(name): name for name in valid}
    near = difflib.get_close_matches(fold(typed), folded, n=3)
    if not near and len(folded) <= 16:
        return UsageError(f"unknown {kind} {typed!r}; choose from {', '.join(folded.values())}")
    near = near or difflib.get_close_matches(fold(typed), folded, n=3, cutoff=0)
    return UsageError(f"unknown {kind} {typed!r}; nearest: {', '.join(folded[n] for n in near)}")


def one_of[T](kind: str, typed: str, valid: Iterable[T]) -> T:
    return choose(kind, typed, {str(name): name for name in valid})
