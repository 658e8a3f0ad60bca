"""`reconcile` and `resolve`."""

from typing import TYPE_CHECKING, Annotated

import typer

from settlement.cli import month_report, shapes, workers
from settlement.cli.common import (
    NEEDS_A_PERSON,
    AnyAccount,
    AnyByOption,
    AnyMonth,
    ConfigOption,
    JsonOption,
    ReasonOption,
    TicketOption,
    YesOption,
    sign,
    with_database,
)
from settlement.cli.output import count, print_json, say
from settlement.config import Workspace
from settlement.decisions import restore
from settlement.decisions.resolve import resolve as record
from settlement.errors import SettlementError
from settlement.gate import Target, check_repeat
from settlement.ledger.sql import Database
from settlement.reports import needs
from settlement.reports.needs import Need

if TYPE_CHECKING:
    from settlement.agent.worker import Worker


def reconcile(
    month: AnyMonth = None,
    yes: YesOption = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Ask Stripe about every payment in doubt, and list what is left.

    A bill or refund whose outcome is settled is then finished. Also looks for disputes, refunds
    that failed later, and payments that the database doesn't know. MONTH narrows the list only.

    Example: settlement reconcile
    """
    from settlement.agent.reconcile import settle_all

    async def job(worker: "Worker") -> bool:
        settled = await settle_all(worker)
        async with worker.database.snapshot() as sql:
            left = [
                need for need in await needs.needs(sql, period=month) if need.kind != "approval"
            ]
        if as_json:
            print_json({"settled": settled, "waiting": list(map(shapes.need, left))})
        else:
            say(f"Settled {count(settled, 'outcome')}.{'' if left else ' Nothing is in doubt.'}")
            month_report.print_needs(left, most=None)
        return bool(left)

    if workers.with_worker(config, job, doing="finish what is under way", yes=yes):
        raise typer.Exit(NEEDS_A_PERSON)


def resolve(
    account: AnyAccount = None,
    month: AnyMonth = None,
    ticket: TicketOption = None,
    every: Annotated[
        bool, typer.Option("--all", help="Everything that the choice applies to.")
    ] = False,
    resend: Annotated[bool, typer.Option("--resend", help="Mail: send it again.")] = False,
    dismiss: Annotated[bool, typer.Option("--dismiss", help="Mail: leave it.")] = False,
    done: Annotated[bool, typer.Option("--done", help="An effect: it did happen.")] = False,
    provider_id: Annotated[
        str | None, typer.Option(metavar="ID", help="With --done: the provider's id for it.")
    ] = None,
    retry: Annotated[bool, typer.Option("--retry", help="An effect: it didn't. Try anew.")] = False,
    adopt: Annotated[
        bool, typer.Option("--adopt", help="A stray payment: it is this bill's.")
    ] = False,
    invoice: Annotated[
        str | None, typer.Option(help="With --adopt: the number that the bill had before.")
    ] = None,
    close: Annotated[
        bool, typer.Option("--close", help="An incident: it is dealt with. A payment: give it up.")
    ] = False,
    restored: Annotated[
        bool, typer.Option("--restored", help="An old copy of the database: billing may go on.")
    ] = False,
    last_number: Annotated[
        list[str] | None,
        typer.Option(metavar="NUMBER", help="With --restored: the last of a series that was sent."),
    ] = None,
    by: AnyByOption = None,
    reason: ReasonOption = "",
    config: ConfigOption = None,
) -> None:
    """Record your decision on something in doubt.

    With no choice, lists everything that waits for a person.

    Example: settlement resolve --all --resend --by finance-lead --reason "Not in the relay's log"
    """
    flags: dict[str, bool] = {
        "resend": resend,
        "dismiss": dismiss,
        "done": done,
        "retry": retry,
        "adopt": adopt,
        "close": close,
        "restored": restored,
    }
    chosen = [action for action, given in flags.items() if given]
    if provider_id and chosen != ["done"]:
        raise typer.BadParameter("--provider-id goes with --done")
    if last_number and not restored:
        raise typer.BadParameter("--last-number goes with --restored")
    if restored and (account or ticket):
        raise typer.BadParameter("--restored is about the whole database, so name no bill")
    _check_usage(
        chosen,
        named=bool(ticket or month or restored),
        every=every,
        signed=bool(by and reason),
        invoice=invoice,
    )

    async def job(workspace: Workspace, database: Database) -> None:
        if restored:
            await restore.finish(database, workspace, sign(by, reason), last_number or ())
            say("Recorded. Billing goes on with the next run, or a worker.")
            return
        async with database.snapshot() as sql:
            found = await needs.needs(sql, account=account, period=month)
        found = [need for need in found if ticket in (None, need.ticket)]
        if not chosen:
            month_report.print_needs(found, most=None)
            if not found:
                say("Nothing waits for a person.")
            return
        action, signature, refusals = chosen[0], sign(by, reason), []
        if not (every or any(action in need.actions for need in found)):
            target = Target(account or "", month or "", ticket)
            if invoice:
                await restore.keep_number(database, workspace.settings, target, invoice, signature)
                say(f"The {target} keeps {invoice}.")
                return
            async with database.session() as sql:
                await check_repeat(sql, target, signature, "resolved", action)
        found = _applying(found, action, every=every)
        for need in found:
            try:
                await record(
                    database,
                    workspace,
                    need,
                    action,
                    signature,
                    invoice=invoice,
                    provider_id=provider_id,
                )
            except SettlementError as refusal:
                refusals.append(str(refusal))
            else:
                if not every:
                    say(next(each.result for each in need.choices if each.action == action))
        if recorded := len(found) - len(refusals):
            say(f"Recorded {count(recorded, 'decision')}. A run, or a worker, does the rest.")
        if refusals:
            raise SettlementError(" ".join(dict.fromkeys(refusals)))

    with_database(config, job)


def _applying(found: list[Need], action: str, *, every: bool) -> list[Need]:
    instead = found[-1].commands[0] if found else "settlement check"
    found = [need for need in found if action in need.actions]
    if not found:
        raise SettlementError(f"--{action} applies to nothing here. Try: {instead}")
    if action in ("done", "retry") and len(found) > 1:
        # ACCOUNT and MONTH name the bill's own effect. A refund's is named by its ticket.
        found = [need for need in found if not need.ticket]
        if len(found) != 1:
            raise SettlementError("That matches more than one effect. Name one with --ticket.")
    if (
        action == "close"
        and every
        and any(need.cause in ("stray_payment", "payment") for need in found)
    ):
        raise SettlementError(
            "Closing a payment lets its bill be charged afresh, so close them one at a time, with "
            "ACCOUNT and MONTH. One that the database has forgotten usually needs --adopt."
        )
    if action == "adopt":  # They were reported newest first, and a rebill's payment is the newer.
        found.sort(key=lambda need: (need.cause != "stray_payment", int(need.subject)))
    return found


def _check_usage(
    chosen: list[str], *, named: bool, every: bool, signed: bool, invoice: str | None
) -> None:
    if len(chosen) > 1:
        raise typer.BadParameter(f"choose one of --{' and --'.join(chosen)}")
    if chosen and not (named or every):
        raise typer.BadParameter("name ACCOUNT and MONTH, or --ticket, or give --all")
    if chosen and not signed:
        raise typer.BadParameter("a decision needs --by and --reason")
    if every and chosen and chosen[0] in ("done", "retry"):
        raise typer.BadParameter("money in doubt is decided one at a time, so leave out --all")
    if invoice and (every or chosen != ["adopt"]):
        raise typer.BadParameter("--invoice goes with --adopt, for one bill")
