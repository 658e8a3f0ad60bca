"""Replace an invoice with one that has today's names and addresses. No amount changes."""

from collections.abc import Mapping

from settlement.accounts import accounts
from settlement.billing.drafts import Draft, Line
from settlement.billing.tax import levy
from settlement.bills import bills
from settlement.bills.bills import Bill
from settlement.config import Settings
from settlement.documents import documents
from settlement.errors import SettlementError
from settlement.gate import Overtaken
from settlement.ledger.sql import Sql
from settlement.mail import outbox


async def reissue(sql: Sql, settings: Settings, bill: Bill, reason: str) -> None:
    """Payments are entered against the bill, not the number, so they stay where they are."""
    bill.check_is_ours()
    old, *notes = await documents.of_bill(sql, bill.id)
    customer = await accounts.customer(sql, bill.account)
    today = settings.sellers.get(bill.seller, old.seller)
    seller = today.model_copy(update={"tax": old.seller.tax})
    draft = _remainder(old.draft, {note.number: note.draft for note in notes})
    if not customer.email:
        raise SettlementError(f"{bill.account} has been erased, so {old.number} stays as it is.")
    if (seller, customer) == (old.seller, old.customer):
        raise Overtaken(
            f"{old.number} has today's details already. Import the corrected account first, or for "
            f"another copy, run: settlement resend {old.number}"
        )
    if levy(seller, customer) != levy(old.seller, old.customer):
        raise SettlementError(
            f"Today's details change the tax on {old.number}. To correct that, use `settlement "
            "cancel` and then `settlement rebill`."
        )
    if notes and not draft.total_minor:
        raise SettlementError(f"{old.number} is wholly credited, so there is nothing to replace.")

    cause, day = f"{bill.id}/replaces-{old.number}", documents.day_of_issue(bill, seller)
    changes = {"seller": seller, "customer": customer, "draft": draft, "issued_on": day}
    new = old.model_copy(update=changes | {"replaces": old.number, "paid_minor": None})
    await documents.issue_credit_note(
        sql,
        bill,
        settings,
        cause=f"{cause}/credit",
        amount_minor=None,
        reason=reason,
        is_refunded=False,
        ends="replaced",
    )
    due_on = bill.due_on or old.issued_on
    documents.issue(sql, new, cause=cause, bill_id=bill.id, seller=bill.seller, due_on=due_on)
    bills.note_reissue(sql, bill.id, cause)
    detail = f"It replaces invoice {old.number}. Whatever you paid of that counts towards this."
    await outbox.notify(sql, f"{cause}/credit", "credit_note", bill.id, f"{cause}/credit")
    await outbox.notify(sql, cause, "invoice", bill.id, cause, detail=detail)


def _remainder(invoice: Draft, notes: Mapping[str, Draft]) -> Draft:
    """The invoice less its credit notes, which are by number. Each shows as a discount."""
    credited = (
        Line.single("discount", f"Credit note {number}", note.net_minor, invoice.currency)
        for number, note in notes.items()
    )
    taxes = tuple(
        tax.model_copy(
            update={
                "amount_minor": tax.amount_minor
                - sum(note.taxes[index].amount_minor for note in notes.values())
            }
        )
        for index, tax in enumerate(invoice.taxes)
    )
    return invoice.model_copy(update={"discounts": (*invoice.discounts, *credited), "taxes": taxes})
