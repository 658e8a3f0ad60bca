"""What every page is given, and how it reads a request."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.parse import parse_qsl, quote, unquote

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from settlement.billing.periods import parse_period
from settlement.config import Workspace
from settlement.errors import SettlementError
from settlement.extras.dashboard import overview
from settlement.extras.dashboard.access import Gate
from settlement.extras.dashboard.rendering import render
from settlement.ledger.sql import Database, Sql
from settlement.reports import needs

NAME_COOKIE = "settlement_name"
_NEWS_COOKIE = "settlement_news"
_MOST_NEWS = 400  # Characters, so that any script fits a cookie.


@dataclass(frozen=True)
class Outcome:
    """What came of a form. It is shown where the form was."""

    message: str
    at: str | None = None
    """The place of its card in the list."""
    is_refusal: bool = False

    def leave_for_next_page(self, response: Response) -> None:
        news = quote(f"{self.at or ''} {self.message}"[:_MOST_NEWS], safe="")
        response.set_cookie(_NEWS_COOKIE, news, max_age=60, httponly=True)


@dataclass(frozen=True)
class Site:
    workspace: Workspace
    database: Database
    gate: Gate
    revive_database: Callable[[], None]

    def workspace_now(self) -> Workspace:
        """With the settings as they are on disk, since approvers change while we run."""
        return Workspace.load(self.workspace.config_path, self.workspace.environment)

    async def page(
        self, request: Request, sql: Sql, template: str, /, **shown: object
    ) -> HTMLResponse:
        """Render `template` inside the frame that all pages share."""
        at, _, news = unquote(request.cookies.get(_NEWS_COOKIE, "")).partition(" ")
        outcome = getattr(request.state, "outcome", Outcome(news, at) if news else None)
        response = HTMLResponse(
            render(
                template,
                region=self.workspace.settings.region,
                months=await overview.months(sql),
                waiting=await needs.counts(sql),
                signed_in=self.gate.signed_in(request),
                form_key=self.gate.form_key(request),
                remembered_name=unquote(request.cookies.get(NAME_COOKIE, "")),
                outcome=outcome,
                typed=getattr(request.state, "typed", {}),
                address=getattr(request.state, "back", None),
                **shown,
            ),
            409 if outcome and outcome.is_refusal else 200,
        )
        if news:
            response.delete_cookie(_NEWS_COOKIE)
        return response

    async def form(self, request: Request, *, most_kb: int = 32) -> Mapping[str, str]:
        """The only way to read a POST, so none can skip the check against forgery."""
        body = b""
        async for chunk in request.stream():
            body += chunk
            if len(body) > most_kb * 1000:
                raise HTTPException(413, f"That form is over {most_kb} kB. Shorten the reason.")
        fields = dict(parse_qsl(body.decode(errors="replace"), keep_blank_values=True))
        self.gate.check_form(request, fields.get("key", ""))
        return fields


@contextmanager
def or_not_found() -> Iterator[None]:
    """Around a look-up of what the address names. Any other error is not the address's fault."""
    try:
        yield
    except SettlementError as error:
        raise HTTPException(404, str(error)) from None


def period_in(request: Request) -> str:
    with or_not_found():
        return parse_period(request.path_params["period"])


def download(pdf: bytes, name: str) -> Response:
    name = re.sub(r"[^A-Za-z0-9_-]", "-", name)
    headers = {"Content-Disposition": f'attachment; filename="{name}.pdf"'}
    return Response(pdf, media_type="application/pdf", headers=headers)
