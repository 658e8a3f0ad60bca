"""What every form that decides has in common: its signature, its turn, and its answer."""

from collections.abc import Awaitable, Callable
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from settlement.database import old_copy
from settlement.errors import AlreadyRecorded, SettlementError
from settlement.extras.dashboard.previews import Preview
from settlement.extras.dashboard.site import NAME_COOKIE, Outcome, Site
from settlement.gate import Signature

NEXT = "The next run, or a worker, acts on it."
_A_YEAR_SECONDS = 365 * 86400


class Outdated(SettlementError):
    """What the form was about has been dealt with, perhaps by its own first click."""


class PartlyDone(SettlementError):
    """A refusal of some things, whose message says what became of the rest."""


async def answer(
    site: Site,
    request: Request,
    decide: Callable[[Signature], Awaitable[str]],
    *,
    back: str,
    show_again: Callable[[], Awaitable[Response]],
) -> Response:
    """Carry out the form that `site.form` has read, and go `back` with what `decide` says.

    After a refusal or a preview, `show_again` gives the form's own page, with what was typed.
    """
    request.state.back, form = back, request.state.typed
    signed_in = site.gate.signed_in(request)
    try:
        signature = Signature(signed_in or form.get("by", ""), form.get("why", ""))
        person = site.people[signature.by]
        async with person.turn, old_copy.watching(site.database, site.workspace):
            try:
                person.last_news, person.last_form = await decide(signature), form
            except (AlreadyRecorded, Outdated):
                if form != person.last_form:  # Only a double click is told of a success.
                    raise
            news = person.last_news
    except Preview as preview:
        request.state.preview = preview
        return await show_again()
    except SettlementError as refusal:
        said = str(refusal) if type(refusal) is PartlyDone else f"Nothing was recorded. {refusal}"
        request.state.outcome = Outcome(said, form.get("at"), is_refusal=True)
        return await show_again()
    response = RedirectResponse(back, 303)
    Outcome(news, form.get("at")).leave_for_next_page(response)
    if not signed_in:
        response.set_cookie(NAME_COOKIE, quote(signature.by), _A_YEAR_SECONDS, httponly=True)
    return response
