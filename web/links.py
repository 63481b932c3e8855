"""The addresses of pages, and the commands that pages offer to copy."""

import shlex
from typing import Annotated, NamedTuple
from urllib.parse import quote, urlencode

from fastapi import Depends, Request

from opmatrix.opdb.names import Profile
from opmatrix.opdb.protocol import API
from opmatrix.opdb.records import Cell, FailureKind
from opmatrix.opdb.reports import wording
from opmatrix.service.context import Served, who
from opmatrix.service.overview import Column
from opmatrix.service.tokens import Caller


def url(path: str, **query: object) -> str:
    given = {name: value for name, value in query.items() if value is not None}
    return f"{path}?{urlencode(given)}" if given else path


def operator_url(op: str, **query: object) -> str:
    return url(f"/ops/{quote(op, safe='')}", **query)


def target_url(column: Column) -> str:
    return url(f"/targets/{column.id}", profile=column.source)


def cell_url(target_id: int, cell: Cell, source: int | Profile | None = None) -> str:
    """`source` is a run's id, or a profile other than the target's own."""
    path = f"/cells/{target_id}/{quote(cell.op, safe='')}/{quote(cell.dtype, safe='')}"
    return url(path, check=cell.check, **{"run" if isinstance(source, int) else "profile": source})


def badge_url(column: Column) -> str:
    named = column.target.model_dump(include={"backend", "device"})
    return url(f"{API}/badge.svg", **named, profile=column.source)


def repro_command(kind: FailureKind, spec: str, profile: Profile | None) -> str:
    replay = ["--backend", spec, *(["--profile", profile] if profile else [])]
    return wording.repro_command(kind.case_id or "", replay, kind.after_case_id)


class Visitor(NamedTuple):
    """Who asks for a page, and by which address."""

    root: str
    path: str
    needs_token: bool
    name: str | None

    @property
    def may_write(self) -> bool:
        return not self.needs_token or self.name is not None

    @property
    def login_url(self) -> str:
        return url("/login", then=self.path)

    def command(self, name: str, *words: str) -> str:
        """`opmatrix NAME`, aimed at this service."""
        token = "OPMATRIX_TOKEN=... " if self.needs_token else ""
        return token + shlex.join(["opmatrix", name, "--server", self.root, *words])

    def submit_command(self, backends: list[str], **options: str | None) -> str:
        flags = [*(("backend", name) for name in backends or ["jax-cpu"]), *options.items()]
        return self.command("submit", *(x for k, v in flags if v for x in (f"--{k}", v)))


def visitor_of(request: Request, needs_token: bool, caller: Caller | None = None) -> Visitor:
    query = request.url.query
    path = request.url.path + (f"?{query}" if query else "")
    name = caller.name if caller and caller.role != "worker" else None
    return Visitor(str(request.base_url).rstrip("/"), path, needs_token, name)


def _visitor(
    service: Served, request: Request, caller: Annotated[Caller | None, Depends(who)]
) -> Visitor:
    return visitor_of(request, not service.local, caller)


Visiting = Annotated[Visitor, Depends(_visitor)]
