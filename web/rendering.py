"""Templates to pages, and pages that an open browser keeps asking for."""

import hashlib
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus
from typing import Annotated, Any

from fastapi import Depends, Query, Request, Response
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from sqlalchemy import Connection

from opmatrix.opdb import dtypes
from opmatrix.opdb.names import BUILT_IN_BACKENDS, FAILING, PROFILES, Profile, one_of
from opmatrix.opdb.protocol import API, LARGEST_ID, insert_server
from opmatrix.opdb.records import LARGEST_SEED
from opmatrix.opdb.reports.wording import (
    count,
    describe_evidence,
    describe_total_evidence,
    printable,
    sweep_text,
)
from opmatrix.opdb.rule_sentences import ADMITTED
from opmatrix.service.context import Served
from opmatrix.service.openapi import NAVIGATION, ticked
from opmatrix.service.overview import page_stamp
from opmatrix.web import charts, links, looks, words
from opmatrix.web.links import Visiting, Visitor

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "private, no-cache",
}
_PROCESS = secrets.token_hex(4)  # a restart may bring other templates, so it changes every tag


def _by_name(*functions: Callable[..., Any]) -> dict[str, Callable[..., Any]]:
    return {function.__name__: function for function in functions}


_templates = Environment(
    loader=PackageLoader("opmatrix.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
_templates.filters |= {"grouped": "{:,}".format, "counted": count} | _by_name(
    *(words.figure, words.brief, words.percent, words.of_bound, words.failing),
    *(words.moment, words.ago, words.duration, ticked, words.departing),
    *(looks.look, looks.outcome, looks.get_listed_cause, words.count_conclusive),
    *(insert_server, printable, sweep_text, describe_evidence, describe_total_evidence),
)
_templates.globals |= _by_name(
    *(links.url, links.operator_url, links.target_url, links.cell_url, links.badge_url),
    *(links.repro_command, words.by_rule),
    *(charts.error_by_magnitude, charts.ulp_distribution, charts.error_history),
)
_templates.globals |= {
    "ADMITTED": ADMITTED,
    "API": API,
    "BUILT_IN_BACKENDS": BUILT_IN_BACKENDS,
    "DTYPES": {name: dtypes.short_name(dtype) for name, dtype in dtypes.BY_NAME.items()},
    "FAILING": FAILING,
    "LOOKS": looks.LOOKS,
    "MAX_SEED": LARGEST_SEED,
    "NAVIGATION": NAVIGATION,
    "OF_THE_RESULT": looks.OF_THE_RESULT,
    "PROFILES": PROFILES,
}


def render(template: str, visitor: Visitor, tag: str = "", **values: Any) -> HTMLResponse:
    text = _templates.get_template(template).render(values, visitor=visitor, tag=tag)
    return HTMLResponse(text, headers=HEADERS | ({"ETag": tag} if tag else {}))


@dataclass
class _Page:
    service: Served
    request: Request
    visitor: Visiting

    def live(
        self, template: str, load: Callable[[Connection], dict[str, Any]], seconds: int = 0
    ) -> Response:
        """Open pages ask again every second, so an unchanged one must cost next to nothing.

        A page that tells how long ago something was counts as changed after `seconds`.
        """
        with self.service.database.reading() as db:
            facts = page_stamp(db), self.visitor.name, seconds and time.time() // seconds
            tag = f'W/"{_PROCESS}-{hashlib.sha256(repr(facts).encode()).hexdigest()[:16]}"'
            if self.request.headers.get("if-none-match") == tag:
                return Response(status_code=HTTPStatus.NOT_MODIFIED, headers={"ETag": tag})
            values = load(db)
        return render(template, self.visitor, tag, **values)


def _asked_profile(profile: str = "") -> Profile | None:
    return one_of("profile", profile, PROFILES) if profile.strip() else None


Page = Annotated[_Page, Depends()]
AskedProfile = Annotated[Profile | None, Depends(_asked_profile)]
QueryId = Annotated[int | None, Query(ge=1, le=LARGEST_ID)]
