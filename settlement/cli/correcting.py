"""Refunds, cancellations, debts and credit."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from settlement.cli.common import (
    NEEDS_A_PERSON,
    Account,
    AnyByOption,
    ConfigOption,
    JsonOption,
    Month,
    ReasonOption,
    YesOption,
    sign,
    with_database,
)
from settlement.cli.output import print_json, say
from settlement.errors import SettlementError

if TYPE_CHECKING:
    from settlement.cli.shifts import Crew
    from settlement.ledger.sql import Database
    from settlement.store.refunds import Ticket


def refund(
    invoice: Annotated[str, typer.Argument(metavar="INVOICE", help="The invoice's number.")],
    ticket: Annotated[str, typer.Option(help="The refund's identity: one ticket, one refund.")],
    amount: Annotated[str | None, typer.Option(help="Including tax.")] = None,
    message: Annotated[
        str | None, typer.Option(help="A support message for the model to propose an amount from.")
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
    from settlement.cli import month_report, shifts
    from settlement.operations import needs, refunding
    from settlement.store import refunds

    if (amount is None) == (message is None):
        raise typer.BadParameter("give either --amount or --message")

    async def job(crew: "Crew") -> bool:
        database, signature = crew.shift.database, sign(by, reason)
        thread_id = await refunding.request(
            database, invoice, ticket, signature, amount=amount, message=message
        )
        await crew.shift.work(thread_id)
        async with database.snapshot() as sql:
            result = await refunds.load(sql, thread_id)
            waiting = [need for need in await needs.needs(sql) if need.thread_id == thread_id]
        _print_refund(result, as_json=as_json)
        if not as_json:
            month_report.print_needs(waiting)
        if result.state in ("refused", "failed"):
            raise SettlementError(result.detail)
        if error := await shifts.outage(crew.shift, thread_id):
            raise error
        return bool(waiting)

    if shifts.with_crew(config, job, doing=f"refund {invoice}", yes=yes):
        raise typer.Exit(NEEDS_A_PERSON)


def _print_refund(result: "Ticket", *, as_json: bool) -> None:
    from settlement.billing.money import plain, spoken

    minor, currency = result.amount_minor, result.currency
    if as_json:
        named = ("ticket", "invoice", "currency", "state", "credit_note", "detail")
        amount = plain(minor, currency) if minor else None
        print_json({name: getattr(result, name) for name in named} | {"amount": amount})
    elif minor:
        note = f" Credit note {result.credit_note}." if result.credit_note else ""
        state = result.state.replace("_", " ")
        if result.state == "processing":
            note = " A later run, or a worker, follows it to the end."
        say(f"{result.ticket}: {spoken(minor, currency)} of {result.invoice}, {state}.{note}")


def cancel(
    account: Account,
    month: Month,
    reason: ReasonOption,
    by: AnyByOption = None,
    yes: YesOption = False,
    config: ConfigOption = None,
) -> None:
    """Unwind a bill, at whatever stage it is.

    Drops its unsent mail, credits its invoice, cancels or refunds its payment, and gives back any
    balance that it used. This can't be undone, but the month can be billed again with `rebill`.

    Example: settlement cancel acme 2026-10 --reason "Billed on the wrong plan"
    """
    from settlement.operations import correcting

    signature = sign(by, reason)
    _act(
        "cancel",
        account,
        month,
        lambda db: correcting.cancel(db, account, month, signature),
        yes,
        config,
    )


def rebill(
    account: Account,
    month: Month,
    by: AnyByOption = None,
    reason: ReasonOption = "",
    config: ConfigOption = None,
) -> None:
    """Open a new revision of a cancelled bill.

    Example: settlement rebill acme 2026-10
    """
    from settlement.operations import correcting

    with_database(config, lambda _, db: correcting.rebill(db, account, month, sign(by, reason)))
    say(f"Opened. A worker will bill it, or run: settlement run {month}")


def retry(
    account: Account,
    month: Month,
    by: AnyByOption = None,
    yes: YesOption = False,
    config: ConfigOption = None,
) -> None:
    """Try a declined payment now, ahead of its schedule.

    Example: settlement retry acme 2026-10
    """
    from settlement.operations import correcting

    _act(
        "charge",
        account,
        month,
        lambda db: correcting.retry(db, account, month, sign(by)),
        yes,
        config,
    )


def record_payment(
    account: Account,
    month: Month,
    reference: Annotated[
        str, typer.Option(help="How it was paid, such as a transfer's reference.")
    ],
    by: AnyByOption = None,
    yes: YesOption = False,
    config: ConfigOption = None,
) -> None:
    """Record that a bill was paid in full another way.

    Its payment at Stripe is cancelled first. If that has succeeded meanwhile, you are told.

    Example: settlement record-payment acme 2026-10 --reference "Bank transfer 0042"
    """
    from settlement.operations.correcting import close_debt

    signature = sign(by, reference)
    _act(
        "close",
        account,
        month,
        lambda db: close_debt(db, account, month, "paid", signature),
        yes,
        config,
    )


def write_off(
    account: Account,
    month: Month,
    reason: ReasonOption,
    by: AnyByOption = None,
    yes: YesOption = False,
    config: ConfigOption = None,
) -> None:
    """Stop collecting an unpaid bill. Its invoice stands.

    Example: settlement write-off acme 2026-10 --reason "In liquidation"
    """
    from settlement.operations.correcting import close_debt

    signature = sign(by, reason)
    _act(
        "write off",
        account,
        month,
        lambda db: close_debt(db, account, month, "written_off", signature),
        yes,
        config,
    )


def _act(
    verb: str,
    account: str,
    month: str,
    decide: Callable[["Database"], Awaitable[list[str]]],
    yes: bool,
    config: Path | None,
) -> None:
    """Record the decision, carry it out for this bill alone, and say how the bill stands."""
    from settlement.cli import month_report, shifts
    from settlement.operations import story
    from settlement.store import bills, outbox

    async def job(crew: "Crew") -> bool:
        threads = await decide(crew.shift.database)
        await crew.shift.work(*threads)
        async with crew.shift.database.session() as sql:
            notices = await outbox.waiting_threads(sql, (await bills.find(sql, account, month)).id)
        if notices := [each for each in notices if each not in threads]:
            await crew.shift.work(*notices)
        async with crew.shift.database.snapshot() as sql:
            told = await story.tell(sql, account, month)
        state = told.standing.state.replace("_", " ")
        say(f"{account} {month}: {state}. {told.standing.reason or ''}".strip())
        for note in told.documents[1:]:
            say(f"Credit note {note.number}.")
        month_report.print_needs(told.needs)
        if error := await shifts.outage(crew.shift, *threads, *notices):
            raise error
        return bool(told.needs)

    if shifts.with_crew(config, job, doing=f"{verb} {account}'s bill for {month}", yes=yes):
        raise typer.Exit(NEEDS_A_PERSON)


def credit(
    account: Account,
    amount: Annotated[str, typer.Option(help="It comes off later bills, after tax.")],
    currency: Annotated[str, typer.Option(help="Such as GBP.")],
    ticket: Annotated[str, typer.Option(help="The credit's identity: one ticket, one credit.")],
    reason: ReasonOption,
    by: AnyByOption = None,
    config: ConfigOption = None,
) -> None:
    """Add to an account's credit balance.

    Example: settlement credit acme --amount 25.00 --currency GBP --ticket T-2 --reason Prepaid
    """
    from settlement.billing.money import spoken
    from settlement.operations.accounts import give_credit

    code, signature = currency.upper(), sign(by, reason)
    owed = with_database(
        config, lambda _, db: give_credit(db, account, amount, code, ticket, signature)
    )
    say(f"{account} now {'owes' if owed > 0 else 'has credit of'} {spoken(abs(owed), code)}.")


def hold(
    account: Account, reason: ReasonOption, by: AnyByOption = None, config: ConfigOption = None
) -> None:
    """Stop all charges to an account, even approved ones.

    Example: settlement hold acme --reason "Contract under review"
    """
    from settlement.operations.accounts import set_hold

    with_database(config, lambda _, db: set_hold(db, account, sign(by, reason), held=True))
    say(f"{account} won't be charged until you use `settlement release`.")


def release(account: Account, by: AnyByOption = None, config: ConfigOption = None) -> None:
    """Lift the hold on an account.

    Example: settlement release acme
    """
    from settlement.operations.accounts import set_hold

    with_database(config, lambda _, db: set_hold(db, account, sign(by), held=False))
    say(f"{account} is no longer on hold. The next run, or a worker, goes on with its bills.")
