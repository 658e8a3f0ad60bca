"""Replace an invoice, or mail a document again. Neither moves money."""

import hashlib

from settlement.config import Settings
from settlement.decisions.paperwork import find_document, month_of
from settlement.documents import documents
from settlement.errors import SettlementError
from settlement.extras.paperwork.reissue import reissue as replace_invoice
from settlement.gate import Overtaken, Signature, deciding
from settlement.ledger.sql import Database
from settlement.mail import mime, outbox


async def reissue(
    database: Database, settings: Settings, invoice: str, signature: Signature
) -> str:
    """Returns the bill's id."""
    signature.need_reason()
    found = await find_document(database, invoice, "invoice")
    async with deciding(database, month_of(found), signature, "reissued", invoice) as (sql, bill):
        if bill.id != found.bill_id or bill.unwinding:
            raise SettlementError(f"{invoice} was cancelled. `settlement rebill` makes a new one.")
        if bill.invoice != invoice:
            raise Overtaken(f"{invoice} has been replaced by {bill.invoice}.")
        await replace_invoice(sql, settings, bill, signature.why)
        return bill.id


async def resend(database: Database, number: str, to: str | None, signature: Signature) -> str:
    """Once a day for each address, so that repeating a command that was killed sends one copy."""
    found, to = await find_document(database, number), to and mime.ascii_address(to.strip())
    async with deciding(database, month_of(found), signature, "resent", number) as (sql, bill):
        if found.kind == "invoice" and (bill.unwinding or bill.invoice != number):
            raise SettlementError(
                f"{number} has been cancelled or replaced, so it isn't sent again. "
                f"For a copy, run: settlement export {found.period}"
            )
        day = documents.day_of_issue(bill, bill.inputs.seller)
        address = hashlib.sha256((to or bill.email).lower().encode()).hexdigest()[:8]
        thread_id = f"{found.cause}/resent-{day}-{address}"
        await outbox.notify(
            sql, thread_id, found.kind, found.bill_id, found.cause, recipient=to or bill.email
        )
        return thread_id
