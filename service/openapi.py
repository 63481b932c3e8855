"""The OpenAPI document, and a page that shows it with no script and nothing from elsewhere."""

import json
import re
from functools import cache
from importlib.resources import files
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader
from markupsafe import Markup, escape
from pydantic.json_schema import models_json_schema

from opmatrix.opdb.protocol import Delivery
from opmatrix.opdb.records import Record, Report
from opmatrix.service.bodies import SCHEMAS

POLICY = "default-src 'none'; style-src 'self'; img-src 'self'; frame-ancestors 'none'"
LIMITS = {
    "minimum": "at least {}",
    "maximum": "at most {}",
    "maxLength": "up to {} characters",
    "maxItems": "up to {} entries",
    "maxProperties": "up to {} entries",
    "default": "by default {}",
}
# The dashboard's pages by name. This page is one of them, and the others import the list.
NAVIGATION = {
    "Matrix": "/",
    "Runs": "/runs",
    "Changes": "/diff",
    "Known": "/known",
    "Workers": "/workers",
    "API": "/docs",
}

router = APIRouter(include_in_schema=False)


class Error(Record):
    detail: str


REFUSALS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Error, "description": "Refused, for the reason given"},
    503: {
        "model": Error,
        "description": "The database is unreachable, or a disk is full; try again",
    },
}


class Described(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """With the bodies that routes read themselves."""
        document = super().openapi()
        schemas = document["components"]["schemas"]
        if "Delivery" not in schemas:
            bodies = [(Delivery, "validation"), (Report, "validation")]
            _, added = models_json_schema(bodies, ref_template=SCHEMAS)  # type: ignore[arg-type]
            schemas.update(added["$defs"] | schemas)
        return document


@router.get("/docs")
def reference(request: Request) -> Response:
    page = _templates().get_template("page.html").render(api=request.app.openapi(), app=request.app)
    return HTMLResponse(page, headers={"Content-Security-Policy": POLICY})


@router.get("/docs.css")
def style() -> Response:
    text = files("opmatrix.service").joinpath("reference/page.css").read_bytes()
    return Response(text, media_type="text/css")


def ticked(text: str) -> Markup:
    """`text`, with what it has in backticks set as code."""
    return Markup(re.sub("`([^`]*)`", r"<code>\1</code>", str(escape(text))))


def _limits(schema: dict[str, Any]) -> str:
    found = {
        key: value for part in (*schema.get("anyOf", ()), schema) for key, value in part.items()
    }
    return ", ".join(
        words.format(json.dumps(found[key]).removesuffix(".0"))
        for key, words in LIMITS.items()
        if key in found and found[key] not in (None, "", [], {})
    )


@cache
def _templates() -> Environment:
    loader = PackageLoader("opmatrix.service", "reference")
    templates = Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    templates.filters |= {"limits": _limits, "ticked": ticked}
    templates.globals["NAVIGATION"] = NAVIGATION
    return templates
