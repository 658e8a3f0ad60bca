"""Take back a file of balances. Its entries are reversed, and its numbers are free again."""

from settlement.billing.money import spoken
from settlement.bills import bills, states
from settlement.books import journal
from settlement.config import Settings
from settlement.documents import documents
from settlement.errors import SettlementError
from settlement.extras.balances.balances import CREDIT
from settlement.gate import Signature
from settlement.ledger import leases
from settlement.ledger.sql import Row, Sql
from settlement.mail import outbox


async def take_back(
    sql: Sql, settings: Settings, import_id: int, signature: Signature
) -> list[str]:
    debts = await sql.all(
        f"""SELECT id FROM bills WHERE {bills.IS_OPENING} AND last_import = %(id)s
            ORDER BY account, period""",
        id=import_id,
    )
    credits = await sql.all(
        """SELECT * FROM journal WHERE event = %(event)s AND starts_with(cause, %(stem)s)
           ORDER BY id""",
        event=CREDIT,
        stem=f"opening/{import_id}/",
    )
    told = [await _take_back_debt(sql, settings, row.id, signature) for row in debts]
    return told + [await _take_back_credit(sql, row) for row in credits]


async def _take_back_debt(sql: Sql, settings: Settings, bill_id: str, signature: Signature) -> str:
    await leases.lock(sql, bill_id)
    bill = await bills.lock(sql, bill_id)
    position, cause = bill.position, f"undone/{bill.id}"
    if position.received or position.withheld:
        raise SettlementError(
            f"{bill.invoice} has had a payment since, so nothing was taken back. Reverse that "
            "first, with `settlement reverse-payment` or by undoing its bank statement."
        )
    if await sql.run(
        """SELECT FROM journal j JOIN closings c ON c.seller = j.seller AND day <= last_day
           WHERE bill_id = %(id)s""",
        id=bill.id,
    ):
        raise SettlementError(
            f"{bill.invoice} is in a month that has been closed, so nothing was taken back. If it "
            f"isn't owed, run: settlement write-off {bill.invoice} --reason WHY"
        )
    invoice, *_ = await documents.of_bill(sql, bill.id)
    signature.need_approver_if_large(settings, position.owed, bill.currency)
    journal.post(sql, bill.id, "credit_used", -position.credit_used, cause=cause)
    journal.post(sql, bill.id, "written_off", -position.written_off, cause=cause)
    journal.post(
        sql,
        bill.id,
        "invoiced",
        -position.invoiced,
        cause=cause,
        book="opening",
        event="opening_debt",
        day=invoice.issued_on,
    )
    states.move(sql, bill.id, "cancelling", "Its import was taken back.")
    states.move(sql, bill.id, "cancelled", "Its import was taken back.")
    await outbox.withdraw(sql, bill.id)
    documents.drop_restated(sql, bill.id)
    signature.log(sql, bill.id, "cancelled", "Its import was taken back")
    await leases.wake(sql, bill.id)
    chased = ", of which they have had mail" * await outbox.has_told(sql, bill.id)
    return f"{bill.account}: {spoken(bill.total_minor, bill.currency)} on {bill.invoice}{chased}"


async def _take_back_credit(sql: Sql, entry: Row) -> str:
    unspent_minor = max(-await journal.locked_balance(sql, entry.account, entry.currency), 0)
    await journal.grant(
        sql,
        entry.account,
        -entry.amount_minor,
        entry.currency,
        cause=f"undone/{entry.cause}",
        why=entry.reference,
        event=CREDIT,
        book="opening",
        day=entry.day,
    )
    told = f"{entry.account}: {spoken(entry.amount_minor, entry.currency)} of credit"
    if (spent_minor := entry.amount_minor - unspent_minor) > 0:
        told += f". {spoken(spent_minor, entry.currency)} of it was used, and joins its next bill"
    return told
