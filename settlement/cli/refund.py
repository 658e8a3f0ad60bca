"""`refund` and `credit-note`."""

from typing import TYPE_CHECKING, Annotated

import typer

from settlement.billing.money import plain, spoken
from settlement.bills import bills
from settlement.cli import month_report, workers
from settlement.cli.common import (
    NEEDS_A_PERSON,
    AnyByOption,
    ConfigOption,
    Invoice,
    JsonOption,
    YesOption,
    sign,
)
from settlement.cli.output import print_json, say
from settlement.corrections import refunds, tickets
from settlement.corrections.refunds import Ticket
from settlement.decisions import paperwork
from settlement.errors import SettlementError
from settlement.reports import needs

if TYPE_CHECKING:
    from settlement.agent.worker import Worker


def refund(
    invoice: Annotated[str, typer.Argument(metavar="INVOICE", help="The invoice's number.")],
    ticket: Annotated[
        str | None, typer.Option(help="The refund's identity: one ticket, one refund.")
    ] = None,
    amount: Annotated[str | None, typer.Option(help="Including tax.")] = None,
    message: Annotated[
        str | None, typer.Option(help="A support message for the model to propose an amount from.")
    ] = None,
    adopt: Annotated[
        str | None, typer.Option(metavar="REFUND_ID", help="One made in Stripe's dashboard.")
    ] = None,
    by: AnyByOption = None,
    reason: Annotated[str, typer.Option(help="Printed on the credit note.")] = "",
    yes: YesOption = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Refund part or all of a paid invoice.

    The same ticket again gives the recorded result, or tries again if the refund failed.

    Example: settlement refund UK-000012 --amount 10.00 --ticket T-1
    """
    if [amount, message, adopt].count(None) != 2:
        raise typer.BadParameter("give either --amount or --message, or --adopt")
    if ticket is None and not adopt:
        raise typer.BadParameter("give a --ticket, which stops it being paid twice")

    async def job(worker: "Worker") -> bool:
        database, signature, name = worker.database, sign(by, reason), ticket or adopt or ""
        if adopt:
            thread_id = await tickets.adopt_by_invoice(
                database, worker.services, invoice, adopt, name, signature
            )
        else:
            thread_id = await tickets.request(
                database, invoice, name, signature, amount=amount, message=message
            )
        return await see_ticket_through(worker, thread_id, as_json=as_json)

    if workers.with_worker(config, job, doing=f"refund {invoice}", yes=yes):
        raise typer.Exit(NEEDS_A_PERSON)


async def see_ticket_through(worker: "Worker", thread_id: str, *, as_json: bool) -> bool:
    """Say how it ends, and return whether it waits for a person."""
    await worker.work(thread_id)
    async with worker.database.session() as sql:
        result = await refunds.load(sql, thread_id)
        bill = await bills.load(sql, result.bill_id)
    if result.credit_note:  # For its copies, and for a card payment that is now for too much.
        await worker.work_on_bill(bill.account, bill.period)
    async with worker.database.snapshot() as sql:
        waiting = [
            n for n in await needs.needs(sql, account=bill.account) if n.thread_id == thread_id
        ]
    _print_refund(result, as_json=as_json)
    if not as_json:
        month_report.print_needs(waiting)
    if result.state in ("refused", "failed"):
        raise SettlementError(result.detail)
    if error := await workers.outage(worker, thread_id):
        raise error
    return bool(waiting)


def refund_json(result: Ticket) -> dict[str, object]:
    named = ("ticket", "invoice", "currency", "state", "credit_note", "detail")
    amount = plain(result.amount_minor, result.currency) if result.amount_minor else None
    amounts = {"amount": amount, "from_credit": plain(result.from_credit_minor, result.currency)}
    return {name: getattr(result, name) for name in named} | amounts


def _print_refund(result: Ticket, *, as_json: bool) -> None:
    minor, currency = result.amount_minor, result.currency
    if as_json:
        print_json(refund_json(result))
    elif minor:
        note = f" Credit note {result.credit_note}." if result.credit_note else ""
        state = result.state.replace("_", " ")
        if result.credit_note and not result.moves_money:
            state = "credited"
        if result.state == "processing":
            note = " A later run, or a worker, follows it to the end."
        if result.reference:
            state = state.replace("refunded", "paid back by transfer")
        elif result.from_credit_minor and result.state in ("processing", "refunded"):
            note += f" {spoken(result.from_credit_minor, currency)} came off the account's credit."
        source = "credit" if result.reference else result.invoice
        say(f"{result.ticket}: {spoken(minor, currency)} of {source}, {state}.{note}")


def credit_note(
    invoice: Invoice,
    amount: Annotated[str, typer.Option(help="Including tax.")],
    ticket: Annotated[str, typer.Option(help="Its identity: one ticket, one credit note.")],
    reason: Annotated[str, typer.Option("--reason", "--why", help="Printed on the credit note.")],
    by: AnyByOption = None,
    yes: YesOption = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Reduce an invoice, paid or not. No money moves.

    It comes off what is owed. Whatever had been paid becomes credit for later invoices.

    Example: settlement credit-note UK-000012 --amount 12.00 --ticket T-3 --reason "Outage"
    """

    async def job(worker: "Worker") -> bool:
        asked = (invoice, amount, ticket, sign(by, reason))
        thread_id = await paperwork.credit_note(worker.database, worker.workspace.settings, *asked)
        return await see_ticket_through(worker, thread_id, as_json=as_json)

    if workers.with_worker(config, job, doing=f"credit {invoice}", yes=yes):
        raise typer.Exit(NEEDS_A_PERSON)
