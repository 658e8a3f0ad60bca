"""What every page is given, and how it reads a request."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import date
from urllib.parse import parse_qsl, quote, unquote

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from settlement.billing.periods import parse_period
from settlement.config import Workspace
from settlement.errors import SettlementError
from settlement.extras.dashboard import overview
from settlement.extras.dashboard.access import Gate
from settlement.extras.dashboard.additions import Cards, Form, Pages
from settlement.extras.dashboard.rendering import render
from settlement.ledger.sql import Database, Sql
from settlement.reports import needs

NAME_COOKIE = "settlement_name"
_NEWS_COOKIE = "settlement_news"
_MOST_NEWS = 400  # Characters, so that any script fits a cookie.
_KINDS = {
    "restore": "Old copy",
    "unknown": "Outcome unknown",
    "incident": "Incident",
    "refund": "Failed refund",
    "held": "Held",
    "approval": "Approval",
    "mail": "Mail",
}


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


@dataclass
class Person:
    """Their forms take turns, so that a second click finds the first one recorded."""

    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    last_form: Form | None = None
    last_news: str = ""


@dataclass(frozen=True)
class Site:
    workspace: Workspace
    database: Database
    gate: Gate
    revive_database: Callable[[], None]
    closing: AsyncExitStack
    """Unwound when the dashboard stops."""
    added: list[Pages] = field(default_factory=list)
    people: dict[str, Person] = field(default_factory=lambda: defaultdict(Person))

    @property
    def added_cards(self) -> dict[str, Cards]:
        return {kind: cards for pages in self.added for kind, cards in pages.cards.items()}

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
                preview=getattr(request.state, "preview", None),
                links=[link for pages in self.added for link in pages.links],
                kinds=_KINDS | {kind: cards.title for kind, cards in self.added_cards.items()},
                typed=getattr(request.state, "typed", {}),
                address=getattr(request.state, "back", None),
                **shown,
            ),
            409 if outcome and outcome.is_refusal else 200,
        )
        if news:
            response.delete_cookie(_NEWS_COOKIE)
        return response

    async def form(self, request: Request, *, most_kb: int = 32) -> Form:
        """The only way to read a POST, so none can skip the check against forgery."""
        body = b""
        async for chunk in request.stream():
            body += chunk
            if len(body) > most_kb * 1000:
                raise HTTPException(413, f"That form is over {most_kb} kB. Shorten the reason.")
        fields = dict(parse_qsl(body.decode(errors="replace"), keep_blank_values=True))
        self.gate.check_form(request, fields.get("key", ""))
        request.state.typed = fields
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


def day_in(form: Form, name: str) -> date | None:
    text = form.get(name, "").strip()
    try:
        return date.fromisoformat(text) if text else None
    except ValueError:
        raise SettlementError(f"{text[:40]!r} is not a day. Write it like 2026-10-03.") from None


def download(pdf: bytes, name: str) -> Response:
    name = re.sub(r"[^A-Za-z0-9_-]", "-", name)
    headers = {"Content-Disposition": f'attachment; filename="{name}.pdf"'}
    return Response(pdf, media_type="application/pdf", headers=headers)
