"""`reissue` and `resend`."""

from typing import TYPE_CHECKING, Annotated

import typer

from settlement.bills import bills
from settlement.cli import workers
from settlement.cli.common import AnyByOption, ConfigOption, Invoice, ReasonOption, YesOption, sign
from settlement.cli.output import say
from settlement.errors import SettlementError
from settlement.extras.paperwork import decisions

if TYPE_CHECKING:
    from settlement.agent.worker import Worker


def reissue(
    invoice: Invoice,
    reason: Annotated[str, typer.Option("--reason", "--why", help="Printed on the credit note.")],
    by: AnyByOption = None,
    yes: YesOption = False,
    config: ConfigOption = None,
) -> None:
    """Replace an invoice with one that has today's names and addresses.

    Its amounts, its due date and its payments stay the same. The customer gets a credit note and
    the new invoice.

    Example: settlement reissue UK-000012 --reason "Company name corrected"
    """

    async def job(worker: "Worker") -> None:
        settings, signature = worker.workspace.settings, sign(by, reason)
        bill_id = await decisions.reissue(worker.database, settings, invoice, signature)
        async with worker.database.session() as sql:
            bill = await bills.load(sql, bill_id)
        say(f"{bill.invoice} replaces {invoice}.")
        threads = await worker.work_on_bill(bill.account, bill.period)
        if error := await workers.outage(worker, *threads):
            raise error

    workers.with_worker(config, job, doing=f"replace {invoice}", yes=yes)


def resend(
    number: Annotated[str, typer.Argument(metavar="NUMBER", help="An invoice or a credit note.")],
    to: Annotated[str | None, typer.Option(metavar="ADDRESS", help="If not the account's.")] = None,
    by: AnyByOption = None,
    reason: ReasonOption = "",
    yes: YesOption = False,
    config: ConfigOption = None,
) -> None:
    """Mail a document again, at most once a day to each address.

    Example: settlement resend UK-000012 --to payables@example.com
    """

    async def job(worker: "Worker") -> None:
        thread_id = await decisions.resend(worker.database, number, to, sign(by, reason))
        await worker.work(thread_id)
        if error := await workers.outage(worker, thread_id):
            raise error
        async with worker.database.session() as sql:
            query = "SELECT status, problem, recipient FROM messages WHERE thread_id = %(id)s"
            mail = await sql.one(query, id=thread_id)
        if mail.status != "sent":
            raise SettlementError(
                f"The mail is {mail.status}. {mail.problem} See: settlement resolve"
            )
        say(f"{number} has been sent to {mail.recipient} today.")

    workers.with_worker(config, job, doing=f"send {number} again", yes=yes)
