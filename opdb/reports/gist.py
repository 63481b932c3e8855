"""What stays the same in a cause from one run to the next, so that a failure can be recognised."""

import re

LONGEST_GIST = 120

# Ranges, guesses and sizes follow these words, and change with the inputs.
_PARTICULARS = re.compile(r", (?:for|like|where|of|in self)\b|;|\n")
_REAL = r"\d(?:[.,]?\d)*(?:e[+-]?\d+)?"
_NUMBERS = re.compile(rf"0x[0-9a-f]+|\(-?{_REAL}[+-]{_REAL}j\)|(?<![\w.])-?{_REAL}j?")


def gist(cause: str | None) -> str:
    """The start of `cause` with `*` for each number, as in "error of * ULP"."""
    start = _PARTICULARS.split((cause or "").strip(), maxsplit=1)[0][:LONGEST_GIST]
    start = re.sub(r"\[[\d, ]+\]", "[*]", start)
    return _NUMBERS.sub("*", start).strip()


def fits(cause: str | None, pattern: str) -> bool:
    """Whether `cause` contains `pattern`, in any case and spacing; `*` stands for any text."""
    text, position = _plain(cause or ""), 0
    for piece in _plain(pattern).split("*"):
        position = text.find(piece, position)
        if position < 0:
            return False
        position += len(piece)
    return True


def _plain(text: str) -> str:
    return " ".join(text.casefold().split())
