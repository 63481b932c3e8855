"""`opmatrix judge` on each file format, and on dtypes that only hold another's bits or values."""

import gzip
import json
import os
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest

from opmatrix.cli.array_files.reading import read_arrays
from opmatrix.cli.main import main
from opmatrix.cli.sources import read_report
from opmatrix.opdb.dtypes import BFLOAT16, FLOAT8_E4M3, FLOAT8_E5M2, WITH_FLOAT8
from opmatrix.opdb.names import UsageError
from opmatrix.runners.arrays import to_numpy
from support import ROOT, needs_torch

X = np.array([1.5, -2.25, 3], BFLOAT16)


def write_safetensors(path, **tensors):
    """Each tensor is a pair of the format's dtype name and an array."""
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for name, (dtype_name, array) in tensors.items():
        offsets = [len(data), len(data) + array.nbytes]
        header[name] = {"dtype": dtype_name, "shape": array.shape, "data_offsets": offsets}
        data += array.tobytes()
    encoded = json.dumps(header).encode()
    Path(path).write_bytes(len(encoded).to_bytes(8, "little") + encoded + data)


@pytest.fixture(autouse=True)
def saved_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, array in {"x": X, "y": -X}.items():
        np.save(f"{name}.npy", array)
        for dtype in ("int16", "uint16"):
            np.save(f"{name}-{dtype}.npy", array.view(dtype))
        for dtype in ("float32", "float64", FLOAT8_E4M3.name, FLOAT8_E5M2.name):
            np.save(f"{name}-{dtype}.npy", array.astype(dtype))
    np.save("inexact.npy", -X.astype(np.float32) + np.float32(1e-4))
    np.save("empty.npy", X[:0])
    np.savez("named.npz", x=X, y=-X)
    np.savez_compressed("pair.npz", X, X)
    np.savez("objects.npz", np.array([None]))
    write_safetensors("t.safetensors", x=("BF16", X), y=("BF16", -X), wide=("F32", -X.astype("f4")))
    Path("cut.safetensors").write_bytes(Path("t.safetensors").read_bytes()[:-1])
    Path("cut.npz").write_bytes(Path("named.npz").read_bytes()[:-30])


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("neg named.npz:x --got t.safetensors:y", 0, "neg(bfloat16[3])"),
        ("neg t.safetensors:x --got named.npz:x", 1, "FAIL"),
        ("maximum pair.npz --got x.npy", 0, "other=bfloat16[3]"),
        ("minimum x.npy other=named.npz:x --got x.npy", 0, "PASS"),
        ("neg named.npz --got y.npy", 2, "name one of x, y, as in named.npz:x"),
        ("neg named.npz:z --got y.npy", 2, "has no tensor 'z'"),
        ("neg objects.npz --got y.npy", 2, "cannot read objects.npz"),
        ("neg cut.npz:x --got y.npy", 2, "cannot read cut.npz"),
        ("neg x.npy --got cut.safetensors:wide", 2, "it is truncated"),
        ("neg x-int16.npy --dtype bf16 --got y.npy", 2, "x-int16.npy:bits=bfloat16 or"),
        ("neg x-uint16.npy --got y.npy", 2, "x-uint16.npy:bits=bfloat16 or"),
        ("neg x-int16.npy --got y.npy", 2, "x-int16.npy:bits=bfloat16 or"),
        ("exp x-int16.npy --got y-int16.npy", 2, "x-int16.npy:bits=bfloat16 or"),
        ("neg x-int16.npy:bits=bf16 --dtype bf16 --got y-uint16.npy", 0, "as the bits of bfloat16"),
        ("neg x-int16.npy:cast=bf16 --got y.npy", 1, "FAIL"),
        ("neg x.npy --got x-int16.npy", 1, "FAIL"),
        ("neg x-float32.npy:bits=bf16 --got y.npy", 2, "32 bits, not 16"),
        ("neg x-float32.npy --dtype bf16 --got y-float32.npy", 0, "holds each value exactly"),
        ("neg x.npy --got inexact.npy", 2, "not all of whose values are exact"),
        ("neg x.npy --got inexact.npy:cast=bf16", 0, "PASS"),
        ("neg x.npy --got t.safetensors:wide", 2, "t.safetensors:wide:cast=bfloat16"),
        ("neg x-float32.npy --got y-float64.npy", 2, "y-float64.npy:cast=float32"),
        ("neg x-float32.npy --got y.npy", 1, "wrong dtype"),
        ("to x.npy dtype=e4m3 --got x-float8_e4m3fn.npy", 0, "PASS"),
        ("to x.npy dtype=e5m2 --got x-float8_e5m2.npy", 0, "PASS"),
        ("to x-float8_e4m3fn.npy dtype=bf16 --got x.npy", 2, "bits=float8_e4m3fn or"),
        ("to x-float8_e4m3fn.npy:bits=e4m3 dtype=bf16 --got x.npy", 0, "PASS"),
        ("neg empty.npy --got empty.npy", 2, "no element was judged"),
    ],
)
def test_a_file_is_read_correctly_or_its_ambiguity_is_named(capsys, words, status, message):
    assert main(["judge", *words.split()]) == status
    assert message in "".join(capsys.readouterr())


@needs_torch
def test_torch_files_hold_what_torch_loads():
    import torch

    base = torch.arange(24.0).reshape(4, 6)
    tensors = {x.name: base.to(getattr(torch, x.name))[1:, ::2].T for x in WITH_FLOAT8}
    tensors["parameter"] = torch.nn.Parameter(base)
    tensors["conjugate"] = (base * (1 + 2j)).conj()
    tensors["negated"] = (base * (1 + 2j)).conj().imag
    tensors |= {"scalar": base[2, 2], "empty": base[4:], "expanded": base[1].expand(2, 6)}
    tensors["scalar"].note = "a tensor with an attribute"
    layer, ordered = torch.nn.Linear(2, 2), base.sort(descending=True)
    torch.save(tensors | {"model": layer.state_dict(), "step": 3, "dtype": torch.half}, "all.bin")
    for name, tensor in (tensors | {"model.weight": layer.weight}).items():
        (saved,) = read_arrays(f"all.bin:{name}")
        np.testing.assert_array_equal(saved.array, to_numpy(tensor), strict=True)
    torch.save(base, "base.pt")
    torch.save(ordered, "sorted.pt")
    assert main(["judge", "sort", "base.pt", "descending=true", "--got", "sorted.pt"]) == 0


@pytest.mark.parametrize("filename", ["archive.pt", "plain.pt"])
def test_a_pickle_is_not_executed(filename):
    class MakesDirectory:
        def __reduce__(self):
            return os.mkdir, ("executed",)

    Path("plain.pt").write_bytes(pickle.dumps(MakesDirectory()))
    with zipfile.ZipFile("archive.pt", "w") as archive:
        archive.write("plain.pt", "archive/data.pkl")
    with pytest.raises(UsageError, match="never loaded"):
        read_arrays(filename)
    assert not Path("executed").exists()


def test_a_gzipped_report_is_read():
    plain, path = ROOT / "tests/data/releases/0.1.0/report.json", Path("report.json.gz")
    path.write_bytes(gzip.compress(plain.read_bytes()))
    assert read_report(path) == read_report(plain)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(UsageError, match="truncated or corrupt gzip"):
        read_report(path)


def test_an_invalid_value_in_a_report_is_named():
    report = json.loads((ROOT / "tests/data/releases/0.1.0/report.json").read_text())
    report["results"][1]["check"] = "Values "
    Path("report.json").write_text(json.dumps(report))
    with pytest.raises(UsageError, match=r"results\.1\.check: .*, got 'Values '"):
        read_report(Path("report.json"))
