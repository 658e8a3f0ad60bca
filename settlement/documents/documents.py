"""Invoices and credit notes: numbered in the transaction that issues them, and never changed."""

from datetime import date, timedelta
from logging import getLogger
from typing import Literal
from urllib.parse import quote
from zoneinfo import ZoneInfo

from settlement.billing import deadlines, numbering
from settlement.billing.credits import credit
from settlement.billing.drafts import Document
from settlement.billing.parties import Seller
from settlement.bills import bills, record
from settlement.books import journal
from settlement.config import Settings
from settlement.database import old_copy
from settlement.documents import exchange
from settlement.errors import Cause, SettlementError
from settlement.ledger.pauses import Hold
from settlement.ledger.sql import Row, Sql

log = getLogger(__name__)

COLUMNS = """number, body::text, (
    SELECT received FROM positions p JOIN bills paid ON paid.id = p.bill_id
    WHERE paid.id = d.bill_id AND paid.state = 'paid' AND d.kind = 'invoice') AS paid_minor"""
"""Of `documents d`, for `from_row`."""

IS_OURS = "series <> ''"
"""Of `documents`. An invoice from the system before ours is in no series, and in no tax return."""

INVOICE_THEN = """(SELECT number FROM documents WHERE bill_id = j.bill_id AND kind = 'invoice'
    ORDER BY issued_at > j.at, abs(extract(epoch FROM issued_at - j.at)) LIMIT 1)"""
"""The number that stood when the journal's entry `j` was made, or else the first."""

_NUMBER = "%(before)s || repeat('0', %(width)s - length(n::text)) || n || %(after)s"
# Only a seller's first series continues from elsewhere. A new year's starts at 1.
_FIRST = """CASE WHEN EXISTS (SELECT FROM series WHERE seller = %(seller)s AND kind = %(kind)s)
    THEN 1 ELSE %(first)s::bigint END"""
# An invoice that a restore has lost may get its number back.
_KEPT = "(SELECT adopted_number FROM bills WHERE id = %(cause)s)"


class CannotIssue(Hold):
    """There is no legal number for this document, and trying again won't find one."""

    def __init__(self, cause: Cause, seller: str, kind: str, series: numbering.Series) -> None:
        super().__init__(
            cause,
            f"The series {series_name(series)} is full, or its next number is already in use. "
            f"Give [sellers.{seller}] another invoice_prefix or {kind}_pattern.",
        )


def from_row(row: Row) -> Document:
    unstored = {"number": row.number, "paid_minor": row.paid_minor}
    return Document.model_validate_json(row.body).model_copy(update=unstored)


def day_of_issue(bill: bills.Bill, seller: Seller) -> date:
    """Today's date for the seller.

    It is by the database's clock, so that one worker's wrong clock can't misdate a document.
    """
    return bill.loaded_at.astimezone(ZoneInfo(seller.timezone)).date()


def issue(
    sql: Sql,
    document: Document,
    *,
    cause: str,
    bill_id: str,
    seller: str,
    due_on: date | None = None,
) -> None:
    """Number the document and store it. Call this last: it locks the series until the commit.

    The counter is a row, not a sequence, so a rollback gives the number back.
    """
    old_copy.refuse(sql)
    journal.post_document(sql, bill_id, cause, document)
    series = numbering.series(document.seller, document.kind, document.issued_on)
    sql.queue(
        f"""WITH counted AS (
               INSERT INTO series AS s (seller, kind, name, last)
               SELECT %(seller)s, %(kind)s, %(series)s, coalesce({_KEPT}, {_FIRST})
               ON CONFLICT (seller, kind, name) DO UPDATE
                   SET last = greatest(s.last, coalesce({_KEPT}, s.last + 1))
               RETURNING coalesce({_KEPT}, last) AS n
           ), touched AS (
               INSERT INTO documents (number, kind, cause, bill_id, seller, series, sequence,
                                      issued_on, due_on, total_minor, body)
               SELECT {_NUMBER}, %(kind)s, %(cause)s, %(bill_id)s, %(seller)s, %(series)s, n,
                      %(issued_on)s, %(due_on)s, %(total)s, %(body)s
               FROM counted WHERE n <= %(most)s::bigint
               ON CONFLICT (number) DO NOTHING RETURNING 1
           )""",
        or_else=CannotIssue(Cause.INPUTS, seller, document.kind, series),
        seller=seller,
        kind=document.kind,
        series=series_name(series),
        first=document.seller.first_invoice_number if document.kind == "invoice" else 1,
        cause=cause,
        bill_id=bill_id,
        issued_on=document.issued_on,
        due_on=due_on or document.due_on,
        total=document.draft.total_minor,
        body=document.model_dump_json(exclude_defaults=True),
        **vars(series),
    )


def restate(sql: Sql, invoice: Document, *, bill_id: str, seller: str) -> None:
    """Store another system's invoice under its own number. Its sequence only has to be unique."""
    sql.queue(
        """INSERT INTO documents (number, kind, cause, bill_id, seller, series, sequence, issued_on,
                                  due_on, total_minor, body)
           VALUES (%(number)s, 'invoice', %(id)s, %(id)s, %(seller)s, '',
                   hashtextextended(%(number)s, 0), %(issued_on)s, %(due_on)s, %(total)s,
                   %(body)s)""",
        number=invoice.number,
        id=bill_id,
        seller=seller,
        issued_on=invoice.issued_on,
        due_on=invoice.due_on,
        total=invoice.draft.total_minor,
        body=invoice.model_dump_json(exclude_defaults=True),
    )


def drop_restated(sql: Sql, bill_id: str) -> None:
    """Delete an old invoice's copy. Postgres refuses this for any document that we numbered."""
    sql.queue("DELETE FROM documents WHERE bill_id = %(id)s", id=bill_id)


def check_next_invoice_number(sql: Sql, bill: bills.Bill) -> None:
    """Check that the bill's invoice could be numbered.

    This comes before a charge, so that a slip in the config doesn't charge and refund every
    customer.
    """
    seller = bill.inputs.seller
    series = numbering.series(seller, "invoice", day_of_issue(bill, seller))
    sql.queue(
        f"""SELECT FROM (SELECT coalesce(
                (SELECT last + 1 FROM series
                 WHERE seller = %(seller)s AND kind = %(kind)s AND name = %(series)s),
                {_FIRST}) AS n OFFSET 0) next
            WHERE n <= %(most)s::bigint
              AND NOT EXISTS (SELECT FROM documents WHERE number = {_NUMBER})""",
        or_else=CannotIssue(Cause.DRAFT, bill.seller, "invoice", series),
        seller=bill.seller,
        kind="invoice",
        series=series_name(series),
        first=seller.first_invoice_number,
        **vars(series),
    )


def series_name(series: numbering.Series) -> str:
    return f"{series.before}#{series.after}"


async def caused_by(sql: Sql, cause: str) -> Document | None:
    """The document with this cause, if any. A bill's invoice has the bill's id as its cause."""
    row = await sql.one(f"SELECT {COLUMNS} FROM documents d WHERE cause = %(cause)s", cause=cause)
    return from_row(row) if row else None


async def all_of_bill(sql: Sql, bill_id: str) -> list[Document]:
    """Every document of a bill, in the order of issue."""
    query = f"SELECT {COLUMNS} FROM documents d WHERE bill_id = %(id)s ORDER BY issued_at, kind"
    return list(map(from_row, await sql.all(query, id=bill_id)))


async def of_bill(sql: Sql, bill_id: str) -> list[Document]:
    """The invoice that stands, then its credit notes."""
    issued = await all_of_bill(sql, bill_id)
    invoice = [each for each in issued if each.kind == "invoice"][-1:]
    return invoice + [each for each in issued if each.corrects == invoice[0].number]


async def issue_credit_note(
    sql: Sql,
    bill: bills.Bill,
    settings: Settings,
    *,
    cause: str,
    amount_minor: int | None,
    reason: str,
    is_refunded: bool = True,
    ends: Literal["cancelled", "replaced"] | None = None,
) -> None:
    """Credit that amount with its tax, or with None, all that is left. Hold the bill's lock."""
    if not bill.invoice or await caused_by(sql, cause):
        return
    invoice, *notes = await of_bill(sql, bill.id)
    earlier = [note.draft for note in notes]
    if amount_minor is None:
        amount_minor = invoice.draft.total_minor - sum(note.total_minor for note in earlier)
        if earlier and not amount_minor:
            return
    against = f"the invoice for {invoice.term}" if invoice.term else invoice.number
    note = Document(
        kind="credit_note",
        number="",
        issued_on=day_of_issue(bill, invoice.seller),
        account=invoice.account,
        period=invoice.period,
        seller=settings.sellers.get(bill.seller, invoice.seller),
        customer=invoice.customer,
        draft=credit(invoice.draft, earlier, amount_minor, f"Credit against {against}"),
        term=invoice.term,
        exchange=invoice.exchange,
        corrects=invoice.number,
        corrects_issued_on=invoice.issued_on,
        reason=reason,
        is_refunded=is_refunded,
        ends=ends,
    )
    if warning := deadlines.late_credit_note(note):
        log.warning("%s", warning)
    issue(sql, note, cause=cause, bill_id=bill.id, seller=bill.seller)


async def issue_invoice(sql: Sql, bill: bills.Bill, collection: bills.Collection) -> None:
    today = day_of_issue(bill, bill.inputs.seller)
    terms_days = bill.inputs.seller.terms_days if bill.terms_days is None else bill.terms_days
    invoice = Document(
        kind="invoice",
        number="",
        issued_on=today,
        due_on=today + timedelta(terms_days) if collection.status == "on_terms" else None,
        account=bill.account,
        period=bill.period,
        seller=bill.inputs.seller,
        customer=bill.inputs.customer,
        draft=bill.draft.model_copy(update={"warnings": (), "doubts": ()}),
        exchange=await exchange.on(sql, bill.inputs.seller, bill.currency, today),
        balance_minor=collection.balance_minor,
        carried_forward=collection.status == "carried",
    )
    record.invoice(sql, bill)
    issue(sql, invoice, cause=bill.id, bill_id=bill.id, seller=bill.seller)


def carry_on_after(sql: Sql, seller: str, kind: str, series: str, last: int) -> None:
    """Move a series past numbers that a restore has lost."""
    sql.queue(
        """INSERT INTO series AS s VALUES (%(seller)s, %(kind)s, %(name)s, %(last)s)
           ON CONFLICT (seller, kind, name) DO UPDATE SET last = greatest(s.last, excluded.last)""",
        seller=seller,
        kind=kind,
        name=series,
        last=last,
    )


async def reserve_number(sql: Sql, settings: Settings, bill: bills.Bill, invoice: str) -> int:
    """Move the series past it, so that no other bill is given it first."""
    if not (details := settings.sellers.get(bill.seller)):
        raise SettlementError(
            f"The seller {bill.seller!r} isn't in the config. Import {bill.account} with today's "
            f"seller, then run: settlement run {bill.period}"
        )
    series = numbering.series(details, "invoice", day_of_issue(bill, details))
    if not (sequence := series.sequence(invoice)):
        raise SettlementError(f"{invoice!r} isn't an invoice number like {series.number(1)}.")
    if await sql.run(
        """SELECT FROM documents WHERE number = %(number)s UNION ALL
           SELECT FROM bills WHERE seller = %(seller)s AND adopted_number = %(sequence)s
             AND (state = 'cancelling'
                  OR NOT EXISTS (SELECT FROM documents WHERE cause = bills.id))""",
        number=invoice,
        seller=bill.seller,
        sequence=sequence,
    ):
        raise SettlementError(f"Another bill has {invoice}. Check the number on the receipt.")
    carry_on_after(sql, bill.seller, "invoice", series_name(series), sequence)
    return sequence


def file_name(document: Document) -> str:
    """`invoice-IN_2627_000001.pdf`. Different numbers never share a name."""
    number = quote(document.number, safe="/").replace("_", "%5F").replace("/", "_")
    return f"{document.kind.replace('_', '-')}-{number}.pdf"
