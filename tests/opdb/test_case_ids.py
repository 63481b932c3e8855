"""A case id names one call, and gives the same bytes on any machine."""

import json
import math
import os
import random
import re
import shlex
import string
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opmatrix.opdb.cases import LONGEST_ID, Case, cases_of, check_case_limits, parse_case
from opmatrix.opdb.cost import estimate_cost
from opmatrix.opdb.drafts import Tensor
from opmatrix.opdb.judge import Question
from opmatrix.opdb.names import UsageError
from opmatrix.opdb.records import LARGEST_SEED, Cell, Settings
from opmatrix.opdb.registry import OPERATORS
from support import ROOT

DATA = ROOT / "tests/data"
EXAMPLES = [
    "v1/sum/float32/values/spike:3x17:axis1,dim=1/0",
    "v1/add/int8/layout/ordinary:3x4:sliced,other=ties:4:from2,alpha=3/7",
    "v1/cat/bfloat16/values/tensors=ordinary:2x3+ordinary:1x3,dim=0/0",
    "v1/nn.functional.conv2d/float64/values/whole.2:1x2x5x5,weight=huge:2x2x3x3,padding=1+2/0",
    "v1/nn.functional.avg_pool2d/float16/extremes/offset.30:2x5x5,kernel_size=2,ceil_mode=True/1",
    "v1/gather/complex64/values/ordinary:3x4,dim=1,index=below.4:3x2/0",
    "v1/fft.rfft/float32/values/binades.12:8,n=6,norm=ortho/0",
    "v1/topk/int64/values/ordinary:9,k=3/0",
]
OVERSIZED_RESULTS = """
add/float32/values/ordinary:20000x1,other=ordinary:1x20000
add@vmap/float32/batching/ordinary:9000x1,other=ordinary:9000,batched=input+
add@grad/float32/grad/ordinary:9000x1,other=ordinary:9000,cotangent=ordinary:1
sum/float32/values/ordinary:0x9000x9000,dim=0
sum@repeated/float32/determinism/ordinary:3,calls=1000000
mse_loss/float32/values/ordinary:9000x1,target=ordinary:9000
mm/float32/values/ordinary:9000x1,mat2=ordinary:1x9000
mm/float64/values/ordinary:2048x2048,mat2=ordinary:2048x2048
einsum/float32/values/equation=i%j%k@,operands=ordinary:9000+ordinary:9000+ordinary:9000
kron/float32/values/ordinary:99x99,other=ordinary:99x99
cdist/float32/values/x1=ordinary:2000x99,x2=ordinary:2000x99
sdpa/float32/values/query=ordinary:9000x2,key=ordinary:9000x2,value=ordinary:9000x2
conv2d/float32/values/ordinary:1x1x3x3,weight=ordinary:1x1x1x1,padding=9000
conv2d/float32/values/ordinary:1x1x500x500,weight=ordinary:1x1x60x60
conv_transpose2d/float32/values/ordinary:1x1x3x3,weight=ordinary:1x1x1x1,stride=9000
max_pool2d/float32/values/ordinary:1x3x3,kernel_size=9000,padding=4500
adaptive_avg_pool2d/float32/values/ordinary:1x3x3,output_size=9000
interpolate/float32/values/ordinary:1x1x3x3,scale_factor=3000.0
pad/float32/values/ordinary:3,pad=0+99999999
repeat/float32/values/ordinary:3,repeats=9000+9000
repeat_interleave/float32/values/ordinary:9000,repeats=below.9000:9000:int64
expand/float32/values/ordinary:1,size=9000+9000
diag/float32/values/ordinary:9000
index_select/float32/values/ordinary:1x9000,dim=0,index=below.1:9000
__getitem__/float32/values/ordinary:2x2,indices=below.2:9000x1:int64+below.2:9000:int64
embedding/float32/values/below.1:9000:int64,weight=ordinary:1x9000
one_hot/int64/values/below.99999999:9
zeros/float32/values/size=9000+9000,dtype=float32
arange/float32/values/end=1.0,step=1e-9
eye/float32/values/n=9000
fft.fft/float32/values/ordinary:3,n=99999999
linalg.svd/float32/values/A=ordinary:9000x2
linalg.eigh/float32/values/ordinary:4000x4000
mvlgamma/float32/values/ordinary:3,p=99999999
"""


def contents(call):
    arrays = {label: (x.dtype, x.shape, x.tobytes()) for label, x in call.arrays.items()}
    return str(call), arrays


def written(draft):
    """Unlike `==`, this tells 1 from 1.0 and True. It leaves tensors as they are, for speed."""
    return frozenset((k, x if type(x) is Tensor else repr(x)) for k, x in draft.arguments.items())


@pytest.fixture(scope="module")
def cases():
    """Every call at full depth, for each operator. One dtype stands for all that share a call."""
    found = {}
    for op in OPERATORS.values():
        distinct = {
            written(draft): (dtype, check, draft)
            for dtype in op.dtypes
            for check in op.checks
            for draft in op.generators[check](dtype)
        }
        found[op.name] = [Case(op, *rest, LARGEST_SEED) for rest in distinct.values()]
    return found


def test_ids_tell_all_calls_apart_and_need_no_quotes(cases):
    for name, of_operator in cases.items():
        ids = [case.id for case in of_operator]
        assert len({case_id.split("/")[4] for case_id in ids}) == len(ids) > 0, name
        assert [x for x in ids if shlex.quote(x) != x or x.count("/") != 5] == []
        assert max(map(len, ids)) + len("complex128") <= LONGEST_ID


def test_quick_cases_are_among_the_full_ones():
    rng = random.Random(0)
    for op in OPERATORS.values():
        cell = Cell(op=op.name, dtype=rng.choice(op.dtypes).name, check=rng.choice(op.checks))
        quick, full = ([x.id for x in cases_of(cell, Settings(depth=d))] for d in ("quick", "full"))
        assert quick and set(quick) <= set(full), cell
        assert len(set(full)) == len(full), cell


def test_an_id_reads_back_as_the_same_call(cases):
    """For each operator, a case with each set of argument names and types, and a few more."""
    rng = random.Random(0)
    for of_operator in cases.values():
        small = [case for case in of_operator if case.size < 2000]
        rng.shuffle(small)
        kinds = {frozenset((k, type(x)) for k, x in c.draft.arguments.items()): c for c in small}
        for case in [*kinds.values(), *small[:4]]:
            parsed = parse_case(case.id)
            assert parsed.id == case.id
            assert contents(parsed.call()) == contents(case.call()), case.id


@pytest.mark.parametrize("count", [2, pytest.param(None, marks=pytest.mark.sweep)])
def test_generated_cases_are_within_the_limits(cases, count):
    """The `count` largest of each operator."""
    for of_operator in cases.values():
        for case in sorted(of_operator, key=lambda case: -case.size)[:count]:
            check_case_limits(case)


def test_the_estimated_cost_covers_each_operators_result(cases):
    """A new operator whose result can outgrow its operands needs an estimator."""
    rng = random.Random(0)
    for of_operator in cases.values():
        small = [x for x in of_operator if x.size < 300 and x.check == "values"]
        for case in rng.sample(small, min(3, len(small))):
            estimate = estimate_cost(case.op, case.draft, case.dtype, case.seed)
            if case.op.family != "model" and estimate.elements < 10_000:
                sizes = (math.prod(shape) for _, shape in Question(case.call()).signature)
                # `nonzero` returns an index for each dimension.
                assert max(sizes, default=0) <= 5 * estimate.elements, case.id


def test_an_id_survives_quotes_and_line_breaks():
    assert parse_case(f" '{EXAMPLES[0][:20]}\n  {EXAMPLES[0][20:]}'\n").id == EXAMPLES[0]


def test_seeds_and_operands_get_their_own_numbers():
    stem = "v1/add/float32/values/ordinary:9,other=ordinary:9"
    arrays = [x for seed in (0, 1) for x in parse_case(f"{stem}/{seed}").call().arrays.values()]
    assert np.unique(arrays).size == 4 * 9


WORDS = st.sampled_from(
    [
        *("", "0", "-1", "2", "0d", "1.5", "nan", "inf", "1j", "none", "true", "axis9", "\u0663"),
        *(str(2**62), str(-(10**30)), "1e999", f"from{10**30}", "ordinary", "every", "landmark"),
        *("negated", "overlapping", "bool", "complex128", "dtype", "dim", "input", "ordinary:2"),
        *"/,:=+x.",
    ]
)


@st.composite
def damaged_ids(draw):
    pieces = re.split(r"([/,:=+.]|(?<=\d)x)", draw(st.sampled_from(EXAMPLES)))
    for _ in range(draw(st.integers(1, 2))):
        pieces[draw(st.integers(4, len(pieces) - 1))] = draw(WORDS)
    return "".join(pieces)


@settings(derandomize=True, database=None, deadline=None, max_examples=400)
@given(
    damaged_ids()
    | st.text(string.printable + "\0\u0663", max_size=40).map("v1/exp/float32/values/{}/0".format)
)
def test_a_damaged_id_is_a_usage_error_or_another_good_id(text):
    try:
        case = parse_case(text)
    except UsageError as error:
        assert str(error)
    else:
        assert contents(parse_case(case.id).call()) == contents(case.call())


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("", "one looks like"),
        ("v9/exp/float32/values/ordinary:3/0", "version"),
        ("v1/expp/float32/values/ordinary:3/0", "nearest: exp"),
        ("v1/hypot/int8/values/ordinary:3,other=ordinary:3/0", "not defined for int8"),
        ("v1/exp/float32/values/ordinery:3/0", "nearest: ordinary"),
        ("v1/exp/float32/values/ordinary:3/-1", "seed"),
        ("v1/sum/float32/values/ordinary:3,dim=1/0", "no valid call"),
        (f"v1/exp/float32/values/ordinary:3/{'0' * LONGEST_ID}", "no case id"),
    ],
    ids=lambda text: text[:40],
)
def test_a_bad_id_says_what_is_wrong(text, advice):
    with pytest.raises(UsageError, match=advice):
        parse_case(text)


@pytest.mark.parametrize(
    "call",
    [
        "exp/float32/values/ordinary:4097x4097",
        "exp/float32/values/ordinary:99999999999999",
        *OVERSIZED_RESULTS.split(),
    ],
)
def test_an_oversized_case_is_refused_before_it_is_built(call):
    tracemalloc.start()
    try:
        with pytest.raises(UsageError, match=r"at most|the limit for a case"):
            parse_case(f"v1/{call}/0")
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("simd", [True, False], ids=["simd", "baseline"])
def test_fills_give_the_recorded_bytes_with_and_without_simd(simd):
    """A deliberate change needs a new version of case ids, and `fill_digests.py` run again."""
    optional = np.show_config("dicts")["SIMD Extensions"].get("found", [])
    env = os.environ | ({} if simd else {"NPY_DISABLE_CPU_FEATURES": " ".join(optional)})
    command = [sys.executable, DATA / "fill_digests.py"]
    printed = subprocess.run(command, env=env, capture_output=True, text=True, check=True).stdout
    assert json.loads(printed) == json.loads((DATA / "fill-digests.json").read_text())
