"""Deciding on bills and refunds before money moves."""

from datetime import date
from typing import Annotated, Literal

import typer

from settlement.billing.inputs import Adjustment, AdjustmentKind
from settlement.billing.money import ungrouped
from settlement.cli import approvals_report
from settlement.cli.common import (
    Account,
    AnyAccount,
    AnyByOption,
    AnyMonth,
    ByOption,
    ConfigOption,
    JsonOption,
    Month,
    ReasonOption,
    TicketOption,
    sign,
    with_database,
)
from settlement.cli.output import say
from settlement.decisions import redraft as drafts
from settlement.decisions.approvals import CORRECTION_REJECTED, decide, limit_discount
from settlement.decisions.approvals import revoke as withdraw
from settlement.decisions.redraft import describe
from settlement.gate import Target

DraftOption = Annotated[
    str | None, typer.Option(help="Refuse unless it is still this draft, from `approvals --json`.")
]
_NEXT = "The next run, or a worker, acts on it."


def approvals(
    month: AnyMonth = None,
    review: Annotated[bool, typer.Option("--review", help="Decide on each in turn.")] = False,
    by: AnyByOption = None,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """List what waits for approval, and why.

    Example: settlement approvals --review --by finance-lead
    """
    if review:
        approvals_report.walk_through(config, month, sign(by).by)
    else:
        approvals_report.list_all(config, month, as_json=as_json)


def approve(
    by: ByOption,
    account: AnyAccount = None,
    month: AnyMonth = None,
    ticket: TicketOption = None,
    reason: ReasonOption = "",
    draft: DraftOption = None,
    config: ConfigOption = None,
) -> None:
    """Approve one exact draft of a bill, a refund or a credit note.

    Example: settlement approve acme 2026-10 --by finance-lead
    """
    _decide("approved", _target(account, month, ticket), by, reason, draft, config)
    say(_NEXT)


def reject(
    by: ByOption,
    account: AnyAccount = None,
    month: AnyMonth = None,
    ticket: TicketOption = None,
    reading: Annotated[
        bool, typer.Option("--reading", help="Reject only the reading, and bill without it.")
    ] = False,
    discount: Annotated[
        bool, typer.Option("--discount", help="Limit a discount to its dates, and bill the rest.")
    ] = False,
    reason: ReasonOption = "",
    draft: DraftOption = None,
    config: ConfigOption = None,
) -> None:
    """Reject a bill, a refund, a credit note, or what the model made of a note.

    A rejected bill is held, uncharged, until you redraft it, cancel it or revoke the rejection.
    But if it waits over a correction, that alone is dropped, and the rest is billed.

    Example: settlement reject acme 2026-10 --by finance-lead --reason "Usage looks doubled"
    """
    target = _target(account, month, ticket)
    if reading and account and month:
        dismiss_note(account, month, by, reason, draft, config)
        return
    if discount:
        signature = sign(by, reason)
        with_database(
            config, lambda ws, db: limit_discount(db, ws.settings, target, signature, draft=draft)
        )
        say(f"The discount is limited to its dates. {_NEXT}")
        return
    covered = _decide("rejected", target, by, reason, draft, config)
    if not ticket and covered != CORRECTION_REJECTED:
        say(
            "It is held. Correct its data and use `settlement redraft`, or use `settlement cancel`."
        )


def revoke(
    by: ByOption,
    account: AnyAccount = None,
    month: AnyMonth = None,
    ticket: TicketOption = None,
    reason: ReasonOption = "",
    config: ConfigOption = None,
) -> None:
    """Withdraw a decision that hasn't been acted on.

    Example: settlement revoke acme 2026-10 --by finance-lead
    """
    target = _target(account, month, ticket)
    with_database(config, lambda place, db: withdraw(db, place.settings, target, sign(by, reason)))
    say(f"The {target} waits for approval again.")


def adjust(
    account: Account,
    month: Month,
    by: ByOption,
    waive: Annotated[
        list[str] | None, typer.Option(metavar="FROM..TO", help="Days not to charge a fee for.")
    ] = None,
    percent_off: Annotated[str | None, typer.Option(metavar="PERCENT")] = None,
    amount_off: Annotated[str | None, typer.Option(metavar="AMOUNT", help="Before tax.")] = None,
    plan: Annotated[
        list[str] | None, typer.Option(metavar="PLAN@FROM[..TO]", help="Change the plan.")
    ] = None,
    seats: Annotated[
        list[str] | None, typer.Option(metavar="N@FROM[..TO]", help="Change the seats.")
    ] = None,
    end: Annotated[str | None, typer.Option(metavar="DAY", help="The last day to bill.")] = None,
    reason: ReasonOption = "",
    config: ConfigOption = None,
) -> None:
    """Enter a bill's adjustments yourself.

    They replace the model's reading of its notes, and any that were entered before.

    Example: settlement adjust acme 2026-10 --waive 2026-10-03..2026-10-05 --by finance-lead
    """
    found = []
    for days in waive or ():
        first, _, last = days.partition("..")
        found.append(
            Adjustment(kind="waive_days", first_day=_day(first), last_day=_day(last or first))
        )
    if percent_off:
        found.append(Adjustment(kind="percent_off", value=percent_off.rstrip("%")))
    if amount_off:
        found.append(Adjustment(kind="amount_off", value=ungrouped(amount_off)))
    found += [_change("change_plan", each) for each in plan or ()]
    found += [_change("change_seats", each) for each in seats or ()]
    if end:
        found.append(Adjustment(kind="end_subscription", last_day=_day(end)))
    if not found:
        raise typer.BadParameter("give an adjustment, or use `settlement dismiss-note`")
    signature = sign(by, reason)
    with_database(
        config,
        lambda place, db: drafts.adjust(db, place.settings, account, month, found, signature),
    )
    say(f"Recorded: {'; '.join(map(describe, found))}. {_NEXT}")


def dismiss_note(
    account: Account,
    month: Month,
    by: ByOption,
    reason: ReasonOption = "",
    draft: DraftOption = None,
    config: ConfigOption = None,
) -> None:
    """Bill an account as if its notes asked for nothing.

    Example: settlement dismiss-note acme 2026-10 --by finance-lead
    """
    signature = sign(by, reason)
    with_database(
        config,
        lambda place, db: drafts.adjust(
            db, place.settings, account, month, (), signature, draft=draft
        ),
    )
    say(f"{account} will be billed for {month} with no adjustment from its notes. {_NEXT}")


def redraft(
    account: Account,
    month: Month,
    by: AnyByOption = None,
    reason: ReasonOption = "",
    config: ConfigOption = None,
) -> None:
    """Work an uncharged bill out again from today's data.

    Example: settlement redraft acme 2026-10 --reason "Usage corrected"
    """
    with_database(
        config,
        lambda place, db: drafts.redraft(db, place.settings, account, month, sign(by, reason)),
    )
    say(f"The draft is dropped, with its reading and any decision on it. {_NEXT}")


def _decide(
    decision: Literal["approved", "rejected"],
    target: Target,
    by: str,
    reason: str,
    draft: str | None,
    config: ConfigOption,
) -> str:
    signature = sign(by, reason)
    covered = with_database(
        config,
        lambda workspace, db: decide(
            db, workspace.settings, target, decision, signature, draft=draft
        ),
    )
    say(f"{decision.capitalize()} the {target}: {covered}")
    return covered


def _target(account: str | None, month: str | None, ticket: str | None) -> Target:
    if account and month and not ticket:
        return Target(account, month)
    if ticket and not account:
        return Target(ticket=ticket)
    raise typer.BadParameter("name a bill with ACCOUNT and MONTH, or a refund with --ticket")


def _change(kind: AdjustmentKind, text: str) -> Adjustment:
    value, _, days = text.rpartition("@")
    first, _, last = days.partition("..")
    last_day = _day(last) if last else None
    return Adjustment(kind=kind, value=value, first_day=_day(first), last_day=last_day)


def _day(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise typer.BadParameter(f"{text!r} is not a day; write it like 2026-10-03") from None
