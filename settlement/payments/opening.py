"""A bill that stands for an invoice from the system before ours.

It begins life invoiced and on terms, so no card is ever charged for it. Its entries face the book
`opening`, because that system has counted its revenue and its tax.
"""

from datetime import date

from settlement.billing.drafts import Document
from settlement.billing.periods import is_opening
from settlement.bills import bills, states
from settlement.bills.bills import Bill, Collection
from settlement.bills.open import open_elsewhere
from settlement.books import journal
from settlement.documents import documents
from settlement.ledger import leases
from settlement.ledger.sql import Sql
from settlement.payments import payments, settle


async def next_period(sql: Sql, account: str, day: date) -> str:
    """The period for the account's next old invoice of that day. Hold the account's lock."""
    row = await sql.one(
        f"""SELECT count(*) + 1 AS n FROM bills
            WHERE account = %(account)s AND {bills.IS_OPENING} AND left(period, 10) = %(day)s""",
        account=account,
        day=str(day),
    )
    return f"{day}.{row.n}"


async def add_unpaid(sql: Sql, seller: str, invoice: Document, import_id: int) -> str:
    """Add a bill for what is left to pay of an old invoice, and return its id."""
    bill_id, owed_minor = await _add(sql, seller, invoice, import_id), invoice.draft.total_minor
    payments.commit(sql, bill_id, Collection(owed_minor, 0, "on_terms"))
    states.move(sql, bill_id, "invoiced")
    journal.post(
        sql,
        bill_id,
        "invoiced",
        owed_minor,
        cause=bill_id,
        book="opening",
        event="opening_debt",
        document=bill_id,
        day=invoice.issued_on,
    )
    return bill_id


async def add_paid(sql: Sql, seller: str, invoice: Document) -> str:
    """Add a bill for the part of an old invoice that a credit note is to give back.

    It isn't in the books until then.
    """
    bill_id = await _add(sql, seller, invoice, None)
    payments.commit(sql, bill_id, Collection(0, 0, "not_needed"))
    states.move(sql, bill_id, "paid", "It was billed before Settlement.")
    return bill_id


def post_paid(sql: Sql, bill: Bill) -> None:
    """Two entries that cancel out, and leave room for the credit note."""
    kinds: tuple[journal.Kind, ...] = ("invoiced", "received")
    for kind in kinds:
        journal.post(
            sql, bill.id, kind, bill.total_minor, cause=bill.id, book="opening", event="elsewhere"
        )


async def unpaid(sql: Sql, account: str, currency: str) -> list[Bill]:
    """The account's unpaid old invoices, oldest first, even if they have been written off."""
    old = (each for each in await bills.of_account(sql, account) if is_opening(each.period))
    return [e for e in old if e.state in ("invoiced", "written_off") and e.currency == currency]


async def set_off(sql: Sql, credited: Bill, *, cause: str) -> None:
    """Take a credit for days billed elsewhere off any old debt.

    Those days may never have been paid for, so the debt goes down first.
    """
    balance_minor = await journal.locked_balance(sql, credited.account, credited.currency)
    left_minor = min(credited.total_minor, -balance_minor)
    for each in await unpaid(sql, credited.account, credited.currency):
        await leases.lock(sql, each.id)
        old = await bills.lock(sql, each.id)
        used_minor = min(left_minor, old.position.owed + old.position.written_off)
        if old.collection and used_minor > 0:
            recovered_minor = min(used_minor, old.position.written_off)
            journal.post(sql, old.id, "written_off", -recovered_minor, cause=f"{cause}/{old.id}")
            journal.post(sql, old.id, "credit_used", used_minor, cause=f"{cause}/{old.id}")
            await settle.book(sql, await bills.load(sql, old.id), old.collection)
            await leases.wake(sql, old.id)
            left_minor -= used_minor


async def _add(sql: Sql, seller: str, invoice: Document, import_id: int | None) -> str:
    bill_id = await open_elsewhere(sql, seller, invoice, import_id)
    documents.restate(sql, invoice, bill_id=bill_id, seller=seller)
    return bill_id
