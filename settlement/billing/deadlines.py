"""The time limits that tax law puts on documents. Passing one is a warning, never a refusal."""

from datetime import date, timedelta

from settlement.billing import wording
from settlement.billing.drafts import Document
from settlement.billing.parties import Seller
from settlement.billing.periods import Period

INVOICE_DAYS = 30
"""After a supply of services, for UK VAT and for GST alike."""


def is_late(seller: Seller, month: Period, issued_on: date) -> bool:
    return seller.tax.scheme != "flat" and issued_on > month.last_day + timedelta(INVOICE_DAYS)


def late_invoices(month: Period) -> str:
    return (
        f"Invoices for {month.name} are dated over {INVOICE_DAYS} days after it ended, which is "
        "late for VAT and GST. Ask your accountant which return they belong in."
    )


def late_credit_note(note: Document) -> str:
    """A warning if this credit note is too late to reduce the tax, or "".

    Under GST, a credit note reduces tax only until 30 November after its invoice's year.
    """
    invoiced_on = note.corrects_issued_on
    if note.seller.tax.scheme != "gst" or not invoiced_on or not note.draft.tax_minor:
        return ""
    last_day = date(invoiced_on.year + (invoiced_on.month >= 4), 11, 30)
    if note.issued_on <= last_day:
        return ""
    return (
        f"A credit note against {note.corrects} is dated after {wording.days([last_day])}, so it "
        "can no longer reduce the GST that is due. Tell your accountant."
    )
