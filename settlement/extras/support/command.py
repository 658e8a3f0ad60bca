"""`support`."""

from typing import Annotated

import typer

from settlement.agent.worker import Worker
from settlement.cli import month_report, workers
from settlement.cli.common import (
    NEEDS_A_PERSON,
    AnyByOption,
    ConfigOption,
    JsonOption,
    YesOption,
    sign,
)
from settlement.cli.output import print_json, say
from settlement.cli.refund import refund_json
from settlement.corrections import refunds
from settlement.extras.support import agent, cases
from settlement.reports import needs


def support(
    message: Annotated[str, typer.Argument(metavar="MESSAGE", help="What the customer wrote.")],
    ticket: Annotated[str, typer.Option(help="One conversation, with at most one refund.")],
    account: Annotated[
        str | None, typer.Option(help="Whose ticket it is. Else, whose invoice it first quotes.")
    ] = None,
    budget: Annotated[
        int, typer.Option(min=0, max=10_000, help="Model calls for the ticket, over all its runs.")
    ] = 40,
    by: AnyByOption = None,
    yes: YesOption = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Have an agent draft a reply to a customer, and request any refund.

    A refund waits for `settlement approve --ticket`. Then give the same message again, to pay it
    and bring the reply up to date. The reply is only printed.

    Example: settlement support "Please refund 10.00 of UK-000012" --ticket T-1 --account acme
    """

    async def job(worker: Worker) -> bool:
        reply = await agent.answer(
            worker, ticket, message, account=account, by=sign(by).by, model_calls=budget
        )
        case, thread_id = reply.case, refunds.thread_of(reply.case.ticket)
        async with worker.database.snapshot() as sql:
            waiting = [need for need in await needs.needs(sql) if need.thread_id == thread_id]
        if as_json:
            about = {"ticket": case.ticket, "account": case.account}
            refund = reply.refund and refund_json(reply.refund)
            print_json(about | {"reply": reply.text, "refund": refund})
        else:
            say(f"A reply to {case.account}, drafted by the model and not sent:", "bold")
            say(f"{reply.text}\n")
            say(cases.in_words(reply.refund))
            if reply.refund and reply.refund.detail:
                say(reply.refund.detail)
            month_report.print_needs(waiting)
        if error := await workers.outage(worker, thread_id):
            raise error
        return bool(waiting)

    if workers.with_worker(config, job, doing="answer this ticket", yes=yes):
        raise typer.Exit(NEEDS_A_PERSON)
