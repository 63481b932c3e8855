"""The header and its ctypes mirror, as someone who writes a kernel meets them."""

import ctypes
import os
import re
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from backends.samples import call, floats, outcome, outputs

from opmatrix.opdb.dtypes import ALL, BFLOAT16, FLOAT8S, FLOAT32
from opmatrix.runners.backend import BackendUnavailable
from opmatrix.runners.backends.native import abi
from opmatrix.runners.backends.native.cache import cached
from opmatrix.runners.backends.native.compiler import INCLUDE, build, find_compiler
from opmatrix.runners.backends.native.guard_pages import HostMemory
from opmatrix.runners.backends.native.loading import load_file, load_source
from opmatrix.runners.execution import Broke, Unsupported
from support.cells import results

pytestmark = pytest.mark.usefixtures("cache")

HEADER = (INCLUDE / "opmatrix.h").read_text()
EXPORTED = '__attribute__((visibility("default")))'
EXAMPLE = textwrap.dedent("\n".join(re.findall(r"^ \*     (.*)", HEADER, re.MULTILINE)))


@pytest.fixture
def source(tmp_path):
    def write(text):
        path = tmp_path / "my kernels.c"
        path.write_text(f'#include "opmatrix.h"\n{text}\n')
        return path

    return write


@pytest.fixture
def kernel(source):
    def load(body, op="neg"):
        table = f'OM_LIBRARY({{"{op}", "f32", OM_STRIDES, run}})'
        return load_source("mine", source(f"om_status run(om_call *call) {{{body}}}\n{table}"))

    return load


def test_the_example_in_the_header_works(source):
    backend, x = load_source("mine", source(EXAMPLE)), floats(3, 5)
    np.testing.assert_array_equal(outputs(backend, call("neg", x))[0], -x, strict=True)
    assert not backend.kernels["neg", "float32"].strides
    assert backend.versions["compiler"] == find_compiler().version


def test_ctypes_mirrors_the_header(source):
    structs = {
        "om_device": abi.Device,
        "om_dtype": abi.DataType,
        "om_tensor": abi.Tensor,
        "om_arg": abi.Arg,
        "om_call": abi.Call,
        "om_kernel": abi.Kernel,
        "om_library": abi.Library,
    }
    facts = {"OM_ABI_VERSION": abi.VERSION, "OM_CPU": abi.CPU, "OM_STRIDES": abi.STRIDES}
    facts |= {f"OM_ARG_{kind.name}": kind.value for kind in abi.Kind}
    facts |= {f"OM_{status.name}": status.value for status in abi.Status}
    facts |= {"OM_CUDA": abi.CUDA, "OM_BFLOAT": abi.data_type(BFLOAT16).code}
    facts |= {f"OM_{dtype.name.upper()}": abi.data_type(dtype).code for dtype in FLOAT8S}
    for name, struct in structs.items():
        facts[f"sizeof({name})"] = ctypes.sizeof(struct)
        for field, _ in struct._fields_:
            facts[f"offsetof({name}, {field})"] = getattr(struct, field).offset
    text = f"#include <stddef.h>\n{EXPORTED} int64_t facts[] = {{{', '.join(facts)}}};"
    library = ctypes.CDLL(str(build(source(text), find_compiler())))
    in_c = (ctypes.c_int64 * len(facts)).in_dll(library, "facts")
    assert dict(zip(facts, in_c, strict=True)) == facts


@pytest.mark.parametrize("dtype", [dtype for dtype in ALL if dtype != BFLOAT16], ids=str)
def test_a_tensor_reads_as_numpys_own_dlpack_export(dtype):
    array = np.zeros((4, 6), dtype)[1:, ::2].T
    pointer = ctypes.PYFUNCTYPE(ctypes.POINTER(abi.Tensor), ctypes.py_object, ctypes.c_char_p)
    capsule = array.__dlpack__()
    theirs = pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor").contents

    def fields(t):
        return t.data + t.byte_offset, bytes(t.device), bytes(t.dtype), t.shape[:2], t.strides[:2]

    assert fields(abi.tensor(array, array.ctypes.data, abi.Device(abi.CPU))) == fields(theirs)


def test_arguments_arrive_by_name_and_outputs_return_in_order(kernel):
    conv2d = kernel(
        """
        int64_t four = 4;
        double *seen = om_data(call->allocate(call, (om_dtype){OM_FLOAT, 64, 1}, 1, &four));
        seen[0] = om_find(call, "stride")->value.ints[1];
        seen[1] = strcmp(om_find(call, "padding")->value.string, "same");
        seen[2] = om_float_arg(call, "groups", -1);
        seen[3] = om_find(call, "bias") == NULL;
        int64_t *step = om_data(call->allocate(call, (om_dtype){OM_INT, 64, 1}, 0, NULL));
        *step = om_tensor_arg(call, "weight")->strides[0];
        return OM_OK;
        """,
        "conv2d",
    )
    sample = call("conv2d", floats(2), floats(3), None, stride=(2, 7), padding="same", groups=5)
    seen, step = outputs(conv2d, replace(sample, layouts={"weight": "sliced"}))
    assert (seen.tolist(), step.tolist()) == ([7, 0, 5, 1], 2)


def test_a_list_of_tensors_arrives_whole(kernel):
    cat = kernel(
        """
        const om_arg *all = om_find(call, "tensors");
        const om_tensor *last = &all->value.tensors[all->count - 1];
        return call->allocate(call, last->dtype, last->ndim, last->shape) ? OM_OK : OM_ERROR;
        """,
        "cat",
    )
    (unwritten,) = outputs(cat, call("cat", [floats(1), floats(2), floats(3, 4)]))
    assert unwritten.shape == (3, 4)
    assert np.isnan(unwritten).all()


def test_a_kernel_that_gives_no_result_says_why(kernel):
    endings = {
        'return om_unsupported(call, "too short");': "too short",
        'return om_error(call, "no memory");': "returned OM_ERROR: no memory",
        "return 7;": "unknown status 7",
        "return OM_OK;": "never asked",
        "return !call->allocate(call, (om_dtype){9, 9, 1}, 0, 0);": "code 9",
        "return !call->allocate(call, f32, 2, 0);": "no shape",
        "return !call->allocate(call, f32, 1, (int64_t[]){-3});": "float32[-3]",
        "return !call->allocate(call, f32, 1, (int64_t[]){1LL << 50});": "impossible output",
        "return !call->scratch(call, -1);": "-1 bytes of scratch",
    }
    cases = " ".join(f"case {size}: {ending}" for size, ending in enumerate(endings))
    backend = kernel(
        f"""om_dtype f32 = {{OM_FLOAT, 32, 1}};
        switch (om_size(om_tensor_arg(call, "input"))) {{{cases}}} return OM_OK;"""
    )
    for size, message in enumerate(endings.values()):
        found = outcome(backend, call("neg", floats(size)))
        assert isinstance(found, Broke if size else Unsupported)
        assert message in (found.summary if size else found.reason)


FORMS = r"""
static om_status into(om_tensor const *from, const om_tensor *to) {
    if (!to || to->dtype.code != OM_FLOAT || to->dtype.bits != 32) return OM_UNSUPPORTED;
    if (from->ndim != to->ndim || memcmp(from->shape, to->shape, 8 * to->ndim)) return OM_ERROR;
    float *x = om_data(from), *y = om_data(to);
    for (int64_t i = 0; i < om_size(to); i++) y[i] = -x[i];
    return OM_OK;
}
static om_status fresh(om_call *call, const om_tensor *x) {
    return into(x, call->allocate(call, x->dtype, x->ndim, x->shape));
}
/* The C library has a `step` too. */
om_status step(om_call *call) { return fresh(call, om_tensor_arg(call, "input")); }
om_status backward(om_call *call) { return fresh(call, om_tensor_arg(call, "cotangent")); }
om_status in_place(om_call *call) {
    return into(om_tensor_arg(call, "input"), om_tensor_arg(call, "input"));
}
om_status out(om_call *call) {
    return into(om_tensor_arg(call, "input"), om_tensor_arg(call, "out"));
}

OM_LIBRARY({"neg", "float32", 0, step, .waive = "extremes"},
           {"neg", "float32", 0, backward, .form = "grad"},
           {"neg", "float32", 0, in_place, .form = "inplace"},
           {"neg", "float32", 0, out, .form = "out"})
"""


def test_a_table_declares_forms_waivers_a_name_and_flushing(source, monkeypatch):
    monkeypatch.setenv("CFLAGS", """-Wall -Wextra -Werror -DOM_FLUSH_SUBNORMALS='"float32"' """)
    path = source(FORMS)
    path.write_text(f'#define OM_NAME "own name"\n{path.read_text()}')
    backend = load_file(path)
    found = {
        x.check: x.status for x in results(backend, "neg", "f32", "values,extremes,grad,forms")
    }
    assert found == {"values": "pass", "extremes": "unsupported", "grad": "pass", "forms": "pass"}
    assert (backend.name, backend.flush_subnormals) == ("own name", (FLOAT32,))


COPY = r"""
static om_status copy(om_call *call) {
    const om_tensor *x = om_tensor_arg(call, "input");
    const om_arg *dtype = om_find(call, "dtype");
    if (dtype && memcmp(dtype->value.dtypes, &x->dtype, sizeof x->dtype)) return OM_UNSUPPORTED;
    om_tensor *y = call->allocate(call, x->dtype, x->ndim, x->shape);
    memcpy(om_data(y), om_data(x), om_size(x) * x->dtype.bits / 8);
    return OM_OK;
}

OM_LIBRARY({"to", "float32 e4m3 e5m2", 0, copy})
"""


def test_float8_crosses_the_abi_and_no_view_is_demanded(source):
    found = results(load_file(source(COPY)), "to", "float32,e4m3,e5m2", "values,views")
    # The kernel takes only the few casts to the same dtype, and is right on them.
    outcomes = {(x.check, x.status, x.cases > 0) for x in found}
    assert outcomes == {("values", "inconclusive", True), ("views", "unsupported", False)}


def test_the_time_is_the_kernels_own(source, monkeypatch):
    clock, fill = [0], HostMemory.fill

    def slowly(*arguments):
        clock[0] += 1
        fill(*arguments)

    backend = load_source("mine", source(EXAMPLE))
    monkeypatch.setattr(HostMemory, "fill", slowly)
    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])
    assert (outcome(backend, call("neg", floats(3))).seconds, clock) == (0, [2])


def grown(last):
    """As a later header would lay a table out."""
    return f"""
    {EXAMPLE.partition("OM_LIBRARY")[0]}
    static const struct {{ om_kernel known; int64_t added; }} kernels[] = {{
        {{{{"neg", "float32", 0, negate}}, 0}}, {{{{"neg", "float64", 0, negate}}, {last}}}}};
    static const om_library table = {{1, sizeof table, sizeof *kernels, 2, &kernels->known,
                                      .device_type = OM_CPU}};
    const om_library *opmatrix_library(void) {{ return &table; }}
    """


def test_a_table_may_grow_while_its_new_fields_are_left_out(source):
    assert len(load_source("mine", source(grown(0))).kernels) == 2


def entry(fields):
    return f"om_status run(om_call *call) {{ return 0; }}\nOM_LIBRARY({{{fields}}})"


UNUSABLE = {
    "int broken(void) { return undeclared; }": r"(?s)does not compile.*undeclared",
    '#include "absent.h"': r"(?s)does not compile.*absent\.h",
    "int nothing;": "exports no table",
    f"#undef OM_ABI_VERSION\n#define OM_ABI_VERSION 99\n{EXAMPLE}": "version 99.*--include-dir",
    "int elsewhere(void); int (*use)(void) = elsewhere;": "undefined symbol: elsewhere; define",
    "const om_library *opmatrix_library(void) { return NULL; }": "returned NULL",
    grown(1): "newer opmatrix.h",
    entry('"neg", "float32", 0, NULL'): "entry 0 .* lacks",
    entry('"nge", "float32", 0, run'): "entry 0 .* unknown operator",
    entry('"neg", "float32", 8, run'): "only OM_STRIDES",
    entry('"neg", "float32", 0, run, .alignment = 12'): "power of two",
    entry('"linear", "float32", 0, run, .form = "prepacked"'): "in Python",
}


@pytest.mark.parametrize(("text", "message"), UNUSABLE.items(), ids=UNUSABLE.values())
def test_an_unusable_library_says_why(text, message, source):
    with pytest.raises(BackendUnavailable, match=message):
        load_source("mine", source(text))


def test_cpp_works_and_a_mangled_table_is_explained(source, tmp_path):
    path = source(EXAMPLE).rename(tmp_path / "KERNELS.CPP")
    assert load_file(path).name == "KERNELS.CPP"
    path.write_text("const void *opmatrix_library() { return 0; }")
    with pytest.raises(BackendUnavailable, match='without extern "C"'):
        load_file(path)


def test_a_file_that_is_no_library_says_so(tmp_path):
    (tmp_path / "kernels.so").write_text("not one " * 99)
    with pytest.raises(BackendUnavailable, match=r"kernels\.so cannot be loaded: invalid ELF"):
        load_file(tmp_path / "kernels.so")


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("PATH", "", "install gcc or clang"),
        ("CC", "no-such-cc", "CC names 'no-such-cc'"),
        ("CFLAGS", "--no-such-flag", r"(?s)check CC and CFLAGS.*no-such-flag"),
        ("CFLAGS", "-MF /dev/null", "lists no headers"),
        ("CFLAGS", "-D'open", "CFLAGS cannot be split"),
    ],
)
def test_a_missing_or_misconfigured_compiler_says_why(
    variable, value, message, source, monkeypatch
):
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv(variable, value)
    with pytest.raises(BackendUnavailable, match=message):
        load_source("mine", source(EXAMPLE))


def test_an_unwritable_cache_says_why(source, cache):
    cache.write_text("a file, where a directory should be")
    with pytest.raises(BackendUnavailable, match="XDG_CACHE_HOME"):
        load_source("mine", source(EXAMPLE))


def test_the_cache_is_keyed_on_headers_and_flags(source, tmp_path, monkeypatch):
    (tmp_path / "own.h").write_text("int value = 1;")
    path = source('#include "own.h"')
    first = build(path, find_compiler())
    written = first.stat().st_ino
    assert build(path, find_compiler()).stat().st_ino == written
    (tmp_path / "own.h").write_text(f"{EXPORTED} int value = 2;")
    second = build(path, find_compiler())
    monkeypatch.setenv("CFLAGS", "-O0 -MMD")
    assert len({first, second, build(path, find_compiler())}) == 3
    assert ctypes.c_int.in_dll(ctypes.CDLL(str(second)), "value").value == 2


def test_a_library_that_was_cut_off_is_built_again(source):
    library = build(source(EXAMPLE), find_compiler())
    library.write_bytes(library.read_bytes()[:1000])
    assert load_source("mine", source(EXAMPLE)).kernels


def test_of_several_first_users_one_compiles(source):
    path, compiler = source(EXAMPLE), find_compiler()
    with ThreadPoolExecutor(4) as pool:
        files = set(pool.map(lambda _: build(path, compiler).stat().st_ino, range(4)))
    assert len(files) == 1


def test_the_cache_follows_a_header_with_an_awkward_name_and_a_linked_file(source, monkeypatch):
    path = source('#include "a $b #c.h"')
    header, linked = path.with_name("a $b #c.h"), path.with_name("linked.a")
    monkeypatch.setenv("CFLAGS", str(linked))
    built = set()
    for value, padding in ((1, ""), (2, ""), (2, "\n")):
        header.write_text(f"int value = {value};")
        linked.write_text(f"/* a linker script */{padding}")
        built.add(build(path, find_compiler()).name[:32])
    assert len(built) == 3


def test_a_build_that_was_cut_off_leaves_nothing_to_load():
    def cut_off(library):
        library.write_text("half")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached("ab" * 32, cut_off)
    assert cached("ab" * 32, lambda library: library.write_text("whole")).read_text() == "whole"


def test_the_least_recently_used_libraries_make_room(monkeypatch):
    def use(key):
        return cached(key * 64, lambda library: library.write_text("ten bytes."))

    monkeypatch.setattr("opmatrix.runners.backends.native.cache.LIMIT", 35)
    libraries = [use(key) for key in "abc"]
    for age, library in enumerate(libraries):
        os.utime(library, (age, age))
    use("a"), use("d")
    assert [library.exists() for library in libraries] == [True, False, True]
