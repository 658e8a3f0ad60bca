"""The agent's three tools. The account comes from the context, where the model can't change it."""

from datetime import timedelta
from decimal import Decimal
from typing import Annotated

from langchain.tools import BaseTool, ToolRuntime, tool
from pydantic import Field, WithJsonSchema

from settlement.agent.worker import Worker
from settlement.billing.money import parse_amount, plain
from settlement.bills import bills
from settlement.bills.bills import Bill
from settlement.corrections import limits, tickets
from settlement.errors import SettlementError
from settlement.extras.support.cases import Case, refund_of
from settlement.gate import Signature
from settlement.ledger.tools import Declined, Ledger, TryLater, once

Amount = Annotated[Decimal, Field(gt=0, max_digits=14), WithJsonSchema({"type": "string"})]

# The same words for another customer's invoice as for one that doesn't exist.
_NOT_THEIRS = "This customer has no such invoice."


def tools_for(worker: Worker, ledger: Ledger) -> list[BaseTool]:
    database = worker.database

    async def invoices_of(case: Case) -> dict[str, Bill]:
        async with database.session() as sql:
            return {b.invoice: b for b in await bills.of_account(sql, case.account) if b.invoice}

    @tool
    async def list_invoices(runtime: ToolRuntime[Case]) -> list[dict[str, str]]:
        """List this customer's invoices, oldest first."""
        return [
            {
                "invoice": number,
                "month": bill.period,
                "total": plain(bill.total_minor, bill.currency),
                "currency": bill.currency,
                "state": bill.state,
            }
            for number, bill in (await invoices_of(runtime.context)).items()
        ]

    @tool
    async def check_entitlement(invoice: str, runtime: ToolRuntime[Case]) -> dict[str, str] | str:
        """Find how much of an invoice can still be refunded."""
        if not (bill := (await invoices_of(runtime.context)).get(invoice)):
            return _NOT_THEIRS
        async with database.session() as sql:
            left_minor = min(await limits.returnable(sql, bill), await limits.creditable(sql, bill))
        return {"refundable": plain(left_minor, bill.currency), "currency": bill.currency}

    # Our own books are the receiver here, and they never forget a ticket.
    @once(ledger, "runtime.context.ticket", resend_within=timedelta(days=36500))
    async def refund(invoice: str, amount: Amount, runtime: ToolRuntime[Case]) -> str:
        """Request this ticket's one refund, like "10.00", tax included. A person decides on it."""
        case = runtime.context
        if not (bill := (await invoices_of(case)).get(invoice)):
            raise Declined(_NOT_THEIRS)
        if bill.collection and bill.collection.is_open:  # `Declined` would outlast the payment.
            raise TryLater("This invoice's payment has not come in yet.")
        made = await refund_of(database, case)
        try:
            amount_minor = parse_amount(f"{amount:f}", bill.currency)
            if not made or made.state == "refused":  # Only a person may retry one that failed.
                # With a message it is a model's proposal, and those always wait for a person.
                thread_id = await tickets.request(
                    database,
                    invoice,
                    case.ticket,
                    Signature(case.by),
                    amount=f"{amount:f}",
                    message=case.message,
                )
            else:
                thread_id = made.id
        except SettlementError as error:
            raise Declined(str(error)) from None
        await worker.work(thread_id)
        made = await refund_of(database, case)
        if not made or made.state == "refused":
            raise Declined("That much can't be refunded on this ticket.")
        if (made.invoice, made.amount_minor) != (invoice, amount_minor):
            raise Declined("This ticket has another refund already.")
        # A replay returns this too, so it says nothing that time could make false.
        return "The request was recorded. Your instructions say how it stands now."

    return [list_invoices, check_entitlement, refund]
