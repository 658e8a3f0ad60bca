"""Blank the columns that hold personal data or people's own words, table by table."""

from settlement.bills.bills import Bill
from settlement.ledger.sql import Sql
from settlement.notes.read import ERASED


async def erase_account(sql: Sql, account: str, hold: str) -> None:
    """Blank its details. The hold stops any further bill from going out with no name on it."""
    sql.queue("DELETE FROM replaced_rows WHERE account = %(id)s AND was ? 'email'", id=account)
    sql.queue(
        """UPDATE accounts SET name = %(mark)s, address = %(mark)s, email = '', cc = '{}',
               tax_id = NULL, po_number = NULL, payment_method = NULL, mandate = NULL,
               import_id = NULL, hold = %(hold)s
           WHERE id = %(id)s""",
        id=account,
        mark=ERASED,
        hold=hold,
    )


async def erase_words(sql: Sql, account: str) -> None:
    """Erase all that people wrote about the account."""
    for (period,) in await sql.all("SELECT period FROM notes WHERE account = %(id)s", id=account):
        await erase_notes(sql, account, period)
    sql.queue("UPDATE adjustments SET reason = '' WHERE account = %(id)s", id=account)
    sql.queue("DELETE FROM replaced_rows WHERE account = %(id)s AND was ? 'note'", id=account)
    sql.queue(
        """UPDATE replaced_rows SET was = jsonb_set(was, '{reason}', '""', false)
           WHERE account = %(id)s""",
        id=account,
    )


async def erase_notes(sql: Sql, account: str, period: str) -> None:
    """Put one mark in place of all the month's notes, if it has any."""
    await sql.run(
        """WITH replaced AS (
               DELETE FROM replaced_rows
               WHERE account = %(account)s AND was ->> 'period' = %(period)s AND was ? 'note'
           ), erased AS (
               DELETE FROM notes WHERE account = %(account)s AND period = %(period)s
               RETURNING account, period)
           INSERT INTO notes (account, period, note) SELECT DISTINCT *, %(mark)s FROM erased""",
        account=account,
        period=period,
        mark=ERASED,
    )


async def erase_messages(sql: Sql, ids: list[str]) -> int:
    """Erase what the customers wrote to ask for these refunds.

    The model's reason, and its failed proposals, can repeat the message.
    """
    return await sql.run(
        """UPDATE refunds SET message = %(erased)s, quote = '', reason = '',
               detail = CASE WHEN amount_minor IS NULL THEN %(erased)s ELSE detail END
           WHERE id = ANY(%(ids)s)""",
        ids=ids,
        erased=ERASED,
    )


def erase_addresses(sql: Sql, bill_id: str) -> None:
    """Erase who its mail went to, and the mail server's replies, which can quote the address."""
    sql.queue(
        "UPDATE messages SET recipient = NULL, problem = '' WHERE bill_id = %(id)s", id=bill_id
    )


async def erase_pinned_notes(sql: Sql, bill: Bill) -> None:
    """Erase the bill's copy of its notes. Their reading stays, since it explains the amount."""
    if not bill.is_pinned or not bill.inputs.notes:
        return
    unquoted = tuple(each.model_copy(update={"quote": ""}) for each in bill.adjustments)
    reading = bill.reading and bill.reading.model_copy(
        update={"adjustments": unquoted, "problem": bill.reading.problem and ERASED}
    )
    inputs = bill.inputs.model_copy(update={"notes": (ERASED,)})
    await sql.run(
        "UPDATE bills SET inputs = %(inputs)s, reading = %(reading)s WHERE id = %(id)s",
        id=bill.id,
        inputs=inputs.model_dump_json(exclude_none=True),
        reading=reading and reading.model_dump_json(),
    )


def erase_pinned_customer(sql: Sql, bill: Bill) -> None:
    """Erase the bill's copy of the customer, apart from what decides the tax."""
    if not bill.is_pinned:
        return
    unnamed = {"name": ERASED, "address": ERASED, "email": "", "po_number": None}
    inputs = bill.inputs.model_copy(
        update={"customer": bill.inputs.customer.model_copy(update=unnamed)}
    )
    query = "UPDATE bills SET inputs = %(inputs)s WHERE id = %(id)s"
    sql.queue(query, id=bill.id, inputs=inputs.model_dump_json(exclude_none=True))
