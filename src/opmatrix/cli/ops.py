"""`opmatrix ops`: list the operators."""

__lazy_modules__ = ["opmatrix.opdb.selection"]

import argparse
import json

from opmatrix.cli.terminal import short_dtype
from opmatrix.opdb.dtypes import ALL, COMPLEXES, FLOATS, INTEGERS
from opmatrix.opdb.operator import Operator
from opmatrix.opdb.registry import LISTED
from opmatrix.opdb.selection import summary

_GROUPS = {"all": ALL, "integers": INTEGERS, "floats": FLOATS, "complex": COMPLEXES}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print a JSON list")


def main(options: argparse.Namespace) -> int:
    if options.json:
        print(json.dumps([summary(op) for op in LISTED.values()], indent=1))
        return 0
    rows = [("operator", "family", "dtypes", "parameters")]
    rows += [(op.name, op.family, _dtypes(op), _parameters(op)) for op in LISTED.values()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
    return 0


def _dtypes(op: Operator) -> str:
    complete = {name: group for name, group in _GROUPS.items() if set(group) <= set(op.dtypes)}
    names = (
        next((name for name, group in complete.items() if dtype in group), short_dtype(dtype.name))
        for dtype in op.dtypes
    )
    return " ".join(dict.fromkeys(names))


def _parameters(op: Operator) -> str:
    return ", ".join(
        name if parameter.default is parameter.empty else f"{name}={parameter.default!r}"
        for name, parameter in op.signature.parameters.items()
    )
