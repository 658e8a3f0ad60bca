"""What a person sees when a page goes wrong: the cause, and what to do about it."""

import asyncio
from logging import getLogger

import psycopg
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from settlement.database import faults
from settlement.errors import SettlementError
from settlement.extras.dashboard.rendering import render
from settlement.extras.dashboard.site import Site

log = getLogger(__name__)

_TITLES = {
    401: "You aren't signed in",
    404: "Not found",
    409: "Nothing was recorded",
    503: "The database isn't available",
}


async def explain(site: Site, request: Request, error: Exception) -> Response:
    is_form = request.method == "POST"
    match error:
        case HTTPException(status_code=404, detail="Not Found"):
            status, message = 404, "There is no page at this address."
        case HTTPException():
            status, message = error.status_code, error.detail
        case SettlementError():
            status, message = 409 if is_form else 500, str(error)
        case psycopg.DataError():
            status, message = 400, "That has a character that can't be stored. Type it again."
        case psycopg.Error() if faults.is_outage(error):
            status, message = 503, await _outage(site, error)
            if is_form:
                message += " Your decision may or may not be recorded. Look before you repeat it."
        case _:
            log.error("Unexpected %s in the dashboard.", type(error).__name__)
            log.debug("The traceback:", exc_info=error)
            status = 500
            message = (
                f"Unexpected {type(error).__name__}. To see where it came from, restart with "
                "`settlement --debug dashboard`."
            )
    page = render(
        "error.html",
        title=_TITLES.get(status, "That didn't work"),
        message=message,
        is_admitted=hasattr(request.state, "is_admitted"),
        retries=status == 503 and not is_form,
        back=getattr(request.state, "back", None),
        reason=getattr(request.state, "typed", {}).get("why", ""),
    )
    return HTMLResponse(page, status)


async def _outage(site: Site, error: psycopg.Error) -> str:
    """Mend what can be mended. The pool hides why it can't connect, so ask afresh."""
    if fault := faults.named(error):
        await site.database.pool.drain()
        return fault
    try:
        await asyncio.to_thread(site.revive_database)
        await (await site.database.connect()).connection.close()
    except SettlementError as problem:
        return str(problem)
    except psycopg.OperationalError as problem:
        cause = str(problem).partition("\n")[0].rstrip(".")
        return f"Can't connect: {cause}. If it goes on, run `settlement doctor`."
    await site.database.pool.check()
    return "The connection to the database was lost, and it is answering again."
