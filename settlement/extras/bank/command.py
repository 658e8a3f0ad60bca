"""`match-line`, `dismiss-line` and `pay-back`."""

from typing import TYPE_CHECKING, Annotated

import typer

from settlement.cli import workers
from settlement.cli.common import (
    NEEDS_A_PERSON,
    Account,
    AnyByOption,
    ConfigOption,
    JsonOption,
    ReasonOption,
    YesOption,
    sign,
    with_database,
)
from settlement.cli.output import print_json, say
from settlement.cli.payments import FeeOption
from settlement.cli.refund import see_ticket_through
from settlement.extras.bank import decisions
from settlement.extras.bank.pay_back import request

if TYPE_CHECKING:
    from settlement.agent.worker import Worker

LineId = Annotated[int, typer.Argument(metavar="LINE", help="From `settlement check`.")]


def match_line(
    line: LineId,
    invoices: Annotated[list[str], typer.Argument(metavar="INVOICE...", help="What it pays.")],
    fee: FeeOption = None,
    amount: Annotated[
        str | None, typer.Option(help="If the bank converted it: its worth in their currency.")
    ] = None,
    by: AnyByOption = None,
    reason: ReasonOption = "",
    config: ConfigOption = None,
) -> None:
    """Say which invoices a bank line pays.

    The oldest is paid first. A surplus pays the account's other invoices, and then becomes credit.

    Example: settlement match-line 7 UK-000012 UK-000019
    """
    signature = sign(by, reason)
    said = with_database(
        config,
        lambda place, db: decisions.match(
            db, place.settings, line, invoices, signature, fee=fee, amount=amount
        ),
    )
    for each in said.splitlines():
        say(each)


def dismiss_line(
    line: LineId, reason: ReasonOption, by: AnyByOption = None, config: ConfigOption = None
) -> None:
    """Leave a bank line out of the books.

    For money that is no customer's, or that is recorded already. It won't be listed again.

    Example: settlement dismiss-line 8 --reason Interest
    """
    signature = sign(by, reason)
    say(
        with_database(
            config, lambda place, db: decisions.dismiss(db, place.settings, line, signature)
        )
    )


def pay_back(
    account: Account,
    amount: Annotated[str, typer.Option(help="How much of its credit.")],
    ticket: Annotated[str, typer.Option(help="Its identity: one ticket, one payment.")],
    reference: Annotated[
        str | None, typer.Option(help="Of a transfer that you have sent. No card is refunded.")
    ] = None,
    currency: Annotated[str | None, typer.Option(help="If it has credit in several.")] = None,
    by: AnyByOption = None,
    reason: ReasonOption = "",
    yes: YesOption = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
) -> None:
    """Return an account's credit, to the card that paid it or by transfer.

    No credit note is issued. The same ticket again gives the recorded result, or tries again if
    the refund failed.

    Example: settlement pay-back acme --amount 108.00 --ticket T-7
    """

    async def job(worker: "Worker") -> bool:
        asked = (account, amount, ticket, sign(by, reason))
        thread_id = await request(
            worker.database,
            worker.workspace.settings,
            *asked,
            reference=reference,
            currency=currency and currency.upper(),
        )
        if thread_id:
            return await see_ticket_through(worker, thread_id, as_json=as_json)
        if as_json:
            print_json({"ticket": ticket, "state": "refunded", "amount": amount})
        else:
            say(f"{ticket}: {amount} of credit, paid back.")
        return False

    if workers.with_worker(config, job, doing=f"pay {account} back", yes=yes):
        raise typer.Exit(NEEDS_A_PERSON)
