"""What the REST routes accept, and how they refuse the rest."""

import json
import socket

import pytest

from opmatrix.opdb.registry import LISTED
from opmatrix.service.guards import LARGEST_BODY
from opmatrix.service.interning import existing_cells
from support.service import SQLITE_IN_SWEEP, ScriptedWorker, registration


def test_only_backends_are_required(any_api):
    response = any_api.post("/runs", json={"backends": ["numpy", "jax-cpu"]})
    run = response.json()
    assert response.status_code == 201
    assert (run["state"], run["depth"], run["profile"]) == ("queued", "quick", None)
    assert run["total"] == 2 * len(existing_cells())
    assert any_api.read(response.headers["Location"]) == run


def test_names_work_as_people_spell_them(any_api):
    run_id = any_api.start_run(
        ["JAX-CPU", " jax_cpu, Numpy,"],
        ops="torch.add, aten::mul",
        dtypes=["fp32, bf16", "torch.float32", "Half"],
        checks="Values",
        depth="FULL",
        profile=" Strict",
        labels={"build": 17},
    )
    run = any_api.run(run_id)
    assert run["backends"] == ["jax-cpu", "numpy"]
    assert sorted(run["ops"]) == ["add", "mul"]
    assert run["dtypes"] == ["float32", "bfloat16", "float16"]
    assert (run["checks"], run["depth"], run["profile"]) == (["values"], "full", "strict")
    assert (run["total"], run["labels"]) == (12, {"build": "17"})


def test_a_monitor_may_ask_for_the_head_of_healthz(api):
    assert api.head(api.base_url.join("/healthz")).status_code == 200


def test_curl_needs_no_content_type(any_api):
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    body = '{"backends": "numpy", "ops": "exp"}'
    assert any_api.post("/runs", content=body, headers=form).status_code == 201


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        ({"ops": ["exp22"]}, "exp2"),
        ({"dtypes": ["flaot32"]}, "float32"),
        ({"checks": ["valeus"]}, "values"),
        ({"depth": "fast"}, "quick"),
        ({"profile": "strikt"}, "strict"),
        ({"backends": ["jax-cpuu"]}, "jax-cpu"),
        ({"backends": ["kernels.py"]}, "native-cpu"),
        ({"dtype": ["float32"]}, "dtypes"),
        ({"backends": []}, "at least 1"),
        ({"backends": [","]}, "native-cpu"),
        ({"ops": [" , "]}, "leave it out"),
        ({"dtypes": " "}, "leave it out"),
        ({"checks": ""}, "at least 1"),
        ({"seed": -1}, "seed"),
        ({"ops": ["add"] * 1001}, "at most 1000"),
        ({"ops": ["a " * 99] * 20}, "at most 1000"),
        ({"backends": ["numpy"] * 33}, "at most 32"),
    ],
)
def test_a_mistake_is_answered_with_advice(any_api, mistake, advice):
    response = any_api.post("/runs", json={"backends": ["numpy"]} | mistake)
    assert response.status_code == 422
    assert advice in response.json()["detail"]


def test_a_backend_becomes_valid_when_a_worker_offers_it(api):
    assert api.post("/runs", json={"backends": ["my, kernels"]}).status_code == 422
    ScriptedWorker(api, "my, kernels")
    assert api.run(api.start_run(["my, kernels"]))["backends"] == ["my, kernels"]


ODD_VALUES = ["\0", "\ud800", "x" * 300, "[", 10**30, float("nan"), {"\ud800": "\0"}, [[]], None]


@SQLITE_IN_SWEEP
@pytest.mark.parametrize("odd", ODD_VALUES, ids=lambda odd: ascii(odd)[:20])
def test_odd_values_cause_no_server_error(api, odd):
    fields = (
        "backends",
        "ops",
        "dtypes",
        "checks",
        "depth",
        "profile",
        "seed",
        "labels",
        "worker_labels",
    )
    bodies = [
        ("/runs", {"backends": ["numpy"], "ops": ["exp"], field: value})
        for field in fields
        for value in (odd, [odd], {"label": odd})
        if (field, value) != ("ops", None)  # which asks for every operator, and takes a second
    ]
    usual = registration("odd").model_dump(mode="json")
    offer = usual["offers"][0]
    bodies += [("/workers", usual | {field: odd}) for field in usual]
    bodies += [
        ("/workers", usual | {"offers": [offer | {"target": offer["target"] | {field: value}}]})
        for field in offer["target"]
        for value in (odd, {"name": odd})
    ]
    for path, body in [*bodies, ("/runs", odd), ("/workers", odd)]:
        assert api.post(path, content=json.dumps(body)).status_code in (201, 409, 422), body
    for path in ("/runs", "/workers", "/matrix"):
        assert api.get(path).status_code == 200
    assert api.page("/runs").status_code == api.page("/").status_code == 200


@pytest.mark.parametrize(
    "body",
    [b"", b"{", b"\xff\xfe\xfd", b"[" * 200_000, b'{"seed": ' + b"9" * 9000 + b"}"],
    ids=["empty", "cut", "binary", "deep", "long-number"],
)
def test_a_malformed_body_is_refused_briefly(any_api, body):
    response = any_api.post("/runs", content=body)
    assert response.status_code in (400, 422)
    assert len(response.json()["detail"]) < 200


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/api/v1/runs/999999", 404),
        ("/api/v1/runs/999999/results", 404),
        ("/api/v1/runs/" + "9" * 30, 422),
        ("/api/v1/runs/%00", 422),
        ("/api/v1/runs?limit=0", 422),
        ("/api/v1/runs/1/results?after=" + "9" * 30 + "-1", 422),
        ("/api/v1/matrix?profile=%ED%A0%80%00", 422),
        ("/runs/999999", 404),
        ("/cells/7/exp/float32", 404),
        ("/cells/1/%00/float32", 404),
        ("/static/%00", 404),
    ],
)
def test_a_bad_address_is_refused(api, path, status):
    assert api.get(api.root + path).status_code == status
    assert api.page(path).status_code == status


def test_a_large_body_is_refused_before_it_is_sent(any_api):
    address = any_api.base_url
    with socket.create_connection((address.host, address.port)) as connection:
        head = f"POST /api/v1/runs HTTP/1.1\r\nHost: localhost\r\nContent-Length: {10**12}\r\n\r\n"
        connection.sendall(head.encode())
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_a_large_body_of_undeclared_size_is_refused(any_api):
    response = any_api.post("/runs", content=iter([b" " * LARGEST_BODY, b"{}"]))
    assert response.status_code == 413
    assert "1 MiB" in response.json()["detail"]


def test_nesting_is_limited_and_a_byte_order_mark_is_not_a_mistake(any_api):
    assert (
        "recursion limit" in any_api.post("/runs", content="[" * 202 + "]" * 202).json()["detail"]
    )
    body = '{"backends": "numpy", "ops": "exp"}\r\n'.encode("utf-8-sig")
    assert any_api.post("/runs", content=body).status_code == 201


def test_runs_are_paged_newest_first(api):
    ids = [api.start_run() for _ in range(3)]
    first = api.read("/runs", limit=2)
    second = api.read(first["next"])
    assert [run["id"] for run in first["runs"] + second["runs"]] == ids[::-1]
    assert second["next"] is None


def test_operators_health_and_schema_are_served(any_api):
    assert [op["name"] for op in any_api.read("/ops")] == list(LISTED)
    following = any_api.get("/ops?limit=2").links["next"]["url"]
    assert [op["name"] for op in any_api.read(following)] == list(LISTED)[2:4]
    assert any_api.read(any_api.root + "/healthz")["status"] == "ok"
    assert "/api/v1/runs/{run_id}/results" in any_api.read("/openapi.json")["paths"]
