"""Who may do what: tokens under `serve`, and only this machine's own pages under `up`."""

import re

import pytest

from opmatrix.cli.main import main
from opmatrix.service.context import COOKIE
from opmatrix.service.tables import metadata
from opmatrix.service.tokens import create_token
from support.service import SQLITE_IN_SWEEP, Api, ScriptedWorker, registration

RUN = {"backends": ["jax-cpu"], "ops": ["exp"]}


@pytest.fixture
def guarded(kind, services):
    return services(kind, local=False)


@pytest.fixture
def token(guarded, capsys):
    """Runs `opmatrix token`, and gives its exit status and what it printed."""

    def command(*words):
        status = main(["token", *words, "--database", guarded.location])
        printed = capsys.readouterr()
        return status, printed.err if status else printed.out

    return command


@pytest.fixture
def client(guarded, token):
    def holding_a_new_token(name, role):
        _, secret = token("create", name, "--role", role)
        return Api(guarded.root, secret.removesuffix("\n"))

    return holding_a_new_token


@SQLITE_IN_SWEEP
def test_anyone_reads_and_nobody_writes_without_a_token(guarded):
    assert guarded.page("/").status_code == guarded.get("/runs").status_code == 200
    writes = [
        path.removeprefix("/api/v1").format(run_id=1, mark_id=1, key="0" * 32)
        for path, methods in guarded.read("/openapi.json")["paths"].items()
        if "post" in methods and not path.endswith("/session")
    ]
    assert "/runs/1/cancel" in writes
    for path in writes:
        for headers in ({}, {"Authorization": "Bearer guess"}, {"Authorization": b"Bearer \xff"}):
            response = guarded.post(path, json={}, headers=headers)
            assert (response.status_code, response.headers["WWW-Authenticate"]) == (401, "Bearer")


@pytest.mark.parametrize(
    ("role", "starting", "registering"),
    [("user", 201, 403), ("worker", 403, 201), ("Admin", 201, 201)],
)
def test_a_role_decides_what_a_token_may_do(client, role, starting, registering):
    with client("name", role) as api:
        assert api.post("/runs", json=RUN).status_code == starting
        offer = registration("jax-cpu").model_dump(mode="json")
        assert api.post("/workers", json=offer).status_code == registering


def test_a_worker_cannot_act_as_another(client):
    with client("one", "worker") as one, client("other", "worker") as other:
        worker = ScriptedWorker(one)
        assert worker.key not in other.get("/workers").text
        assert other.post(f"/workers/{worker.key}/leave").status_code == 403


def test_a_revoked_token_stops_working_at_once(client, token):
    with client("nightly", "user") as api:
        assert api.post("/runs", json=RUN).status_code == 201
        assert token("revoke", "nightly") == (0, "")
        assert api.post("/runs", json=RUN).status_code == 401
    assert "revoked" in token("list")[1]


def test_a_token_is_printed_once_and_never_stored(guarded, token):
    _, printed = token("create", "nightly", "--role", "user")
    [secret] = printed.split()
    _, listed = token("list")
    assert listed.split()[:2] == ["nightly", "user"]
    assert secret not in listed
    guarded.post("/session", json={"token": secret}).raise_for_status()
    with guarded.database.reading() as db:
        stored = str([db.execute(table.select()).all() for table in metadata.sorted_tables])
    assert "nightly" in stored
    assert secret not in stored and guarded.cookies[COOKIE] not in stored


def test_a_token_file_is_filled_once_and_again_after_a_revocation(guarded, token, tmp_path):
    path = tmp_path / "token"
    create = ["create", "first", "--role", "user", "--file", str(path)]
    assert token(*create) == (0, "")
    first = path.read_text().strip()
    path.write_bytes(f"{first}\r\n".encode("utf-8-sig"))
    assert token(*create) == (0, "") and first in path.read_text()
    assert "'first'" in token("create", "second", *create[2:])[1]
    token("revoke", "first")
    token(*create)
    assert path.stat().st_mode & 0o777 == 0o600
    for secret, status in ((first, 401), (path.read_text().strip(), 200)):
        assert guarded.post("/session", json={"token": secret}).status_code == status
    path.write_text("my notes")
    assert token("create", "third", *create[2:])[0] == 2 and path.read_text() == "my notes"
    assert token("create", "third", *create[2:-1], str(path / "under"))[0] == 2
    assert "third" not in token("list")[1]


@SQLITE_IN_SWEEP
def test_a_browsers_log_in_counts_only_on_the_services_own_pages(guarded, token):
    def starting(**headers):
        return guarded.post("/runs", json=RUN, headers=headers).status_code

    own, other_port = {"Origin": guarded.root}, {"Origin": "http://127.0.0.1:1"}
    user, worker = ({"token": token("create", r, "--role", r)[1]} for r in ("user", "worker"))
    assert guarded.post("/session", json=worker).status_code == 403
    assert guarded.post("/session", json=user, headers=other_port).status_code == 403
    cookie = guarded.post("/session", json=user, headers=own).headers["Set-Cookie"]
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie
    assert (starting(**own), starting(**other_port), starting()) == (201, 403, 403)
    assert starting(**own, **{"Sec-Fetch-Site": "same-site"}) == 403
    guarded.delete("/session", headers=own)
    assert starting(**own, Cookie=cookie.partition(";")[0]) == 401
    guarded.post("/session", json=user)
    token("revoke", "user")
    assert starting(**own) == 401


@SQLITE_IN_SWEEP
def test_a_private_service_shows_nothing_without_a_users_token(kind, services):
    api = services(kind, local=False, private=True)
    with api.database.writing() as db:
        user, worker = (create_token(db, role, role) for role in ("user", "worker"))
    paths = [p for p, methods in api.read("/openapi.json")["paths"].items() if "get" in methods]
    paths.remove("/healthz")
    assert {"/metrics", "/api/v1/diff"} < set(paths)
    for path in paths:
        assert api.get(api.root + re.sub("{.*?}", "1", path)).status_code == 401, path
    for secret, status in ((worker, 403), (user, 200)):
        assert api.get("/runs", headers={"Authorization": f"Bearer {secret}"}).status_code == status
    assert api.page("/healthz").status_code == 200
    api.post("/session", json={"token": user})
    assert api.page("/runs").status_code == 200


def test_a_revoked_worker_can_do_nothing_more(client, token):
    with client("rack", "worker") as rack, client("nightly", "user") as api:
        worker = ScriptedWorker(rack)
        api.start_run()
        lease = worker.lease()
        assert rack.post("/reports", json={}).status_code == 403
        token("revoke", "rack")
        offer = registration("jax-cpu").model_dump(mode="json")
        answers = worker.deliver(lease), worker.call("leave"), rack.post("/workers", json=offer)
        assert [answer.status_code for answer in answers] == [401] * 3


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        (["create", "nightly", "--role", "user"], "revoke it"),
        (["create", "new", "--role", "wroker"], "worker"),
        (["create", "\x1b[2J", "--role", "user"], "one line"),
        (["revoke", "nigthly"], "nightly"),
    ],
)
@SQLITE_IN_SWEEP
def test_a_mistaken_token_command_gets_advice(token, words, advice):
    token("create", "nightly", "--role", "user")
    status, message = token(*words)
    assert status == 2
    assert advice in message


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:9000", "Origin": "http://localhost:9000"}, 201),
        ({"Host": "rebound.example"}, 403),
        ({"Host": "localhost.rebound.example"}, 403),
        ({"Origin": "https://elsewhere.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_without_log_in_only_its_own_pages_are_answered(any_api, headers, status):
    assert any_api.post("/runs", json=RUN, headers=headers).status_code == status
    assert any_api.page("/runs", **headers).is_success == (status == 201)
