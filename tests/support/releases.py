"""What a release promises, in the form in which `tests/data/freeze_release.py` records it."""

import argparse
import dataclasses
import hashlib
import inspect
from importlib import import_module
from pathlib import Path

import opmatrix
from opmatrix.cli.main import COMMANDS
from opmatrix.opdb.calls import map_leaves
from opmatrix.opdb.cases import parse_case
from opmatrix.opdb.layouts import Strided
from opmatrix.opdb.names import BUILT_IN_BACKENDS, CHECKS, DEPTHS, PROFILES, STATUSES
from opmatrix.opdb.records import Element
from opmatrix.opdb.registry import LISTED
from opmatrix.pytest_plugin import conformance_tests

FOLDER = Path(__file__).parents[1] / "data" / "releases"
RELEASES = sorted(FOLDER.glob("*/"))
TOKEN = "sample"
INTERNAL_ROUTES = ("For workers", "Browsers")


def case_digest(case_id):
    """Of all that a kernel is given: arguments, bytes, strides and offsets."""

    def spelled(label, x):
        return x.storage.dtype.name, x.shape, x.strides, x.offset, x.layout, x.storage.tobytes()

    call = parse_case(case_id).call()
    given = map_leaves(call.placed(), Strided, spelled)
    return hashlib.sha256(repr((call.op, given)).encode()).hexdigest()[:12]


def public_names(openapi):
    """One line for each thing that a program can rely on, so that a release only adds lines."""
    vocabulary = {"backend": BUILT_IN_BACKENDS, "check": CHECKS, "depth": DEPTHS}
    vocabulary |= {"profile": PROFILES, "status": STATUSES}
    lines = {f"{kind} {name}" for kind, names in vocabulary.items() for name in names}
    lines |= {f"operator {name}" for op in LISTED.values() for name in (op.name, *op.aliases)}
    for command in COMMANDS:
        import_module(f"opmatrix.cli.{command}").configure(parser := argparse.ArgumentParser())
        lines |= set(_options(f"opmatrix {command}", parser))
    return lines | set(_python()) | set(_routes(openapi))


def _python():
    yield from (f"opmatrix.{name}" for name in opmatrix.__all__)
    yield from (f"Verdict.{field.name}" for field in dataclasses.fields(opmatrix.Verdict))
    yield from (f"Verdict.worst.{name}" for name in Element.model_fields)
    functions = opmatrix.judge, opmatrix.assert_conforms, opmatrix.operator, conformance_tests
    for function in (*functions, opmatrix.Backend, opmatrix.Backend.kernel):
        name, parameters = function.__qualname__, inspect.signature(function).parameters.values()
        yield f"{name} needs {', '.join(x.name for x in parameters if x.default is x.empty)}"
        for place, x in enumerate(parameters):
            yield f"{name} takes {x.name}" + ("" if x.default is x.empty else f"={x.default!r}")
            if x.kind is x.POSITIONAL_OR_KEYWORD:
                yield f"{name} takes {x.name} in place {place}"


def _options(command, parser):
    needed = [(x.option_strings or [x.dest.upper()])[0] for x in parser._actions if x.required]
    yield " ".join([command, "needs", *(needed or ["nothing"])])
    for action in parser._actions:
        yield from (f"{command} {flag}" for flag in action.option_strings)
        if isinstance(action, argparse._SubParsersAction):
            for name, inner in action.choices.items():
                yield from _options(f"{command} {name}", inner)


def _routes(openapi):
    for path, methods in openapi["paths"].items():
        for method, route in methods.items():
            if not set(route.get("tags", ())) & set(INTERNAL_ROUTES):
                name = f"{method.upper()} {path}"
                yield from (f"{name} takes {x['name']}" for x in route.get("parameters", ()))
                yield from (f"{name} takes {x}" for x in _fields(route.get("requestBody"), openapi))
                for status, answer in route["responses"].items():
                    if status.startswith("2"):
                        yield f"{name} answers {status}"
                        yield from (f"{name} gives {x}" for x in _fields(answer, openapi))


def _fields(node, openapi):
    """The outermost ones. Those inside are in the recorded answers."""
    if isinstance(node, dict):
        if "$ref" in node:
            node = openapi["components"]["schemas"][node["$ref"].rpartition("/")[2]]
        if "properties" in node:
            yield from node["properties"]
        else:
            yield from (name for inner in node.values() for name in _fields(inner, openapi))


def as_far_as(recorded, now):
    """`now` without the fields that were added after `recorded` was written."""
    if isinstance(recorded, dict) and isinstance(now, dict):
        return {key: as_far_as(recorded[key], now[key]) for key in recorded if key in now}
    if isinstance(recorded, list) and isinstance(now, list) and len(recorded) == len(now):
        return list(map(as_far_as, recorded, now))
    return now
