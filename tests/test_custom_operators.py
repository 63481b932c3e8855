"""Operators from a user's own package."""

import json
import os
import tomllib

import numpy as np
import pytest

import opmatrix
from opmatrix.opdb.revision import revision
from support import ROOT
from support.cli import opmatrix as command

EXAMPLE = ROOT / "examples/acme"
BACKWARD = """
import numpy as np
import opmatrix

backend = opmatrix.Backend("backward")


@backend.kernel("acme.gated_tanh", dtypes=["float32"], form="grad")
def gated_tanh(cotangent, input, gate):
    if input.shape != gate.shape:
        raise NotImplementedError
    return cotangent * np.tanh(gate), cotangent * input * (1 - np.tanh(gate))


@backend.kernel("acme.add_rms_norm", dtypes=["float32"], form="grad")
def add_rms_norm(cotangent, input, residual, weight, eps=1e-6):
    x, g = input + residual, cotangent * weight
    scale = 1 / np.sqrt(np.mean(x * x, -1, keepdims=True) + eps)
    of_x = scale * (g - x * scale**2 * np.mean(g * x, -1, keepdims=True))
    return of_x, of_x, (cotangent * x * scale).reshape(-1, weight.size).sum(0)
"""
FORMULAS = """
import numpy as np
import opmatrix

PAIR = {"input": "ordinary", "gate": "ordinary"}
MASKED = {"tensors": {"input": "ordinary", "mask": "ordinary"}, "constant": ["mask"]}


def swiglu(input, gate):
    return input * (gate / (1 + np.exp(-gate)))


def masked(input, mask):
    return np.where(mask, np.tanh(input), 0 * input)


def share(input, mask):
    return np.exp(input - input.max()) * mask / np.exp(input - input.max()).sum()


def cubic(input, gate):
    return 1 + (input + gate) ** 3


a = opmatrix.operator("own.swiglu", tensors=PAIR)(swiglu)
b = opmatrix.operator("own.masked", **MASKED)(masked)
c = opmatrix.operator("own.share", calls=[{"input": (5, 9), "mask": (9,)}], **MASKED)(share)
d = opmatrix.operator("own.cubic", tensors=PAIR)(cubic)
e = opmatrix.operator("own.cubic_cut_off", tensors=PAIR)(cubic)
"""
THEIR_KERNELS = """
import numpy as np
import formulas
import opmatrix

backend = opmatrix.Backend("formulas")
for name in ("swiglu", "masked", "share", "cubic"):
    backend.kernel(f"own.{name}")(getattr(formulas, name))
backend.kernel("own.cubic_cut_off")(lambda input, gate: 1 + np.maximum(input + gate, 0) ** 3)
"""


def installed(folder, **more):
    """The environment in which the example's package is found, as pip would have left it."""
    declared = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]["entry-points"]
    ((group, entries),) = declared.items()
    info = folder / "acme_operators-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: acme-operators\nVersion: 1\n")
    lines = [f"[{group}]", *(f"{name} = {x}" for name, x in (entries | more).items())]
    (info / "entry_points.txt").write_text("\n".join(lines))
    paths = [folder, EXAMPLE, *filter(None, [os.environ.get("PYTHONPATH")])]
    return {"PYTHONPATH": os.pathsep.join(map(str, paths))}


def test_the_example_finds_its_bug_and_a_broken_package_costs_only_itself(tmp_path):
    done = command(
        *("run", "--backend", EXAMPLE / "kernels.py", "--ops", "custom", "--dtypes", "f32"),
        *("--jobs", "1", "--json", tmp_path / "report.json"),
        env=installed(tmp_path, broken="no_such_module"),
    )
    assert "no operator from no_such_module is loaded" in done.stderr
    report = json.loads((tmp_path / "report.json").read_text())
    found = {(x["op"], x["check"]): (x["status"], x["cause"]) for x in report["results"]}
    for check in ("values", "extremes", "layout", "errors"):
        assert found["acme.gated_tanh", check][0] == "pass"
    assert found["acme.add_rms_norm", "values"] == ("fail", "argument `eps` ignored")
    assert report["targets"][0]["revision"] != revision()


def test_a_backward_kernel_is_judged_by_the_formula_alone(tmp_path):
    (tmp_path / "backward.py").write_text(BACKWARD)
    command(
        *("run", "--backend", tmp_path / "backward.py", "--checks", "grad"),
        *("--ops", "custom", "--dtypes", "f32"),
        *("--jobs", "1", "--json", tmp_path / "report.json"),
        env=installed(tmp_path),
    )
    found = {x["op"]: x for x in json.loads((tmp_path / "report.json").read_text())["results"]}
    assert found["acme.add_rms_norm"]["status"] == "pass"
    assert found["acme.gated_tanh"]["cause"].startswith("the gradient of gate is")


def test_a_formula_is_a_right_kernel_and_an_odd_power_hides_no_wrong_one(tmp_path):
    (tmp_path / "formulas.py").write_text(FORMULAS)
    (tmp_path / "theirs.py").write_text(THEIR_KERNELS)
    command(
        *("run", "--backend", tmp_path / "theirs.py", "--checks", "values,extremes"),
        *("--ops", "own.*", "--dtypes", "f32", "--jobs", "1", "--json", tmp_path / "report.json"),
        env=installed(tmp_path, own="formulas"),
    )
    found = json.loads((tmp_path / "report.json").read_text())["results"]
    assert len(found) == 10
    for x in found:
        assert x["status"] == ("fail" if x["op"] == "own.cubic_cut_off" else "pass"), x


ONE_AND_TWO = {"calls": [{"input": (3,)}, {"input": (4,), "flag": True}]}


@pytest.mark.parametrize(
    ("name", "options", "formula", "complaint"),
    [
        ("swiglu", {}, lambda input: input, "as in acme.swiglu"),
        ("a.b", {}, lambda x: x, "no parameter `input`"),
        ("a.b", {"tensors": {"input": "positiv"}}, lambda input: input, "nearest: positive"),
        ("a.b", {"constant": ["mask"]}, lambda input: input, "unknown tensor 'mask'"),
        ("a.b", {"rule": "ulp"}, lambda input: input, "choose from propagated, exact"),
        ("a.b", {}, lambda input: np.arctan(input), "no error bound is known for .*arctan"),
        ("a.b", {}, lambda input: (input, input), "one array"),
        ("a.b", {}, lambda input: input.__iadd__(1), "read-only"),
        ("a.b", {}, lambda input: 2**input, "exponent must be a constant"),
        ("a.b", ONE_AND_TWO, lambda input, flag=0: np.cos(input) if flag else input, "for .*cos"),
        ("a.b", {"calls": [{"input": (3,), "n": 1}]}, lambda input: input, "unexpected keyword"),
    ],
)
def test_a_mistake_shows_where_the_operator_is_declared(name, options, formula, complaint):
    with pytest.raises(ValueError, match=complaint):
        opmatrix.operator(name, **{"tensors": {"input": "ordinary"}} | options)(formula)
