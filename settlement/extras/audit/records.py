"""Check our own tables against each other: documents, numbers, keys and mail."""

from collections.abc import Iterator
from functools import partial

from settlement.billing.money import spoken
from settlement.bills.bills import IN_PERIOD
from settlement.documents.documents import IS_OURS
from settlement.extras.audit.findings import Finding
from settlement.ledger.sql import Row, Sql
from settlement.reports.timeline import THREADS

_INVOICED = ("invoiced", "processing", "unpaid", "paid", "carried", "written_off")


async def documents(sql: Sql, period: str) -> list[Finding]:
    bills = await sql.all(
        f"""SELECT account, state, closing, currency, b.total_minor, p.status, p.amount_minor,
               p.round,
               d.number, d.total_minor AS invoiced_minor,
               coalesce((d.body ->> 'balance_minor')::bigint, 0) AS balance_minor,
               coalesce(credited.minor, 0) AS credited_minor,
               coalesce(refunded.minor, 0) AS refunded_minor, unwinding IS NOT NULL AS unwinding
           FROM bills b LEFT JOIN payments p ON p.bill_id = b.id
               LEFT JOIN documents d ON d.cause = b.id
               LEFT JOIN (SELECT bill_id, sum(total_minor)::bigint AS minor FROM documents
                          WHERE kind = 'credit_note'
                            AND body ->> 'ends' IS DISTINCT FROM 'replaced'
                          GROUP BY 1) credited ON credited.bill_id = b.id
               LEFT JOIN (SELECT bill_id, sum(amount_minor - from_credit_minor)::bigint AS minor
                          FROM refunds r
                          WHERE state = 'refunded'
                             OR EXISTS (SELECT FROM documents WHERE cause = r.id)
                          GROUP BY 1) refunded ON refunded.bill_id = b.id
           WHERE {IN_PERIOD}""",
        period=period,
    )
    return [
        *(Finding("invoice_mismatch", b.account, p) for b in bills for p in _invoice_problems(b)),
        *(
            Finding("credit_note_mismatch", b.account, p)
            for b in bills
            for p in _credit_problems(b)
        ),
    ]


def _invoice_problems(bill: Row) -> Iterator[str]:
    if bill.number is None:
        if bill.state in _INVOICED:
            yield f"The bill is {bill.state}, and has no invoice."
        return
    if bill.invoiced_minor != bill.total_minor:
        yield (
            f"{bill.number} is for {spoken(bill.invoiced_minor, bill.currency)}, and its bill for "
            f"{spoken(bill.total_minor or 0, bill.currency)}."
        )
    due_minor = max(bill.invoiced_minor + bill.balance_minor, 0)
    if due_minor != bill.amount_minor and not bill.round:
        yield (
            f"{bill.number} asks for {spoken(due_minor, bill.currency)}, and its payment is for "
            f"{spoken(bill.amount_minor or 0, bill.currency)}."
        )


def _credit_problems(bill: Row) -> Iterator[str]:
    if bill.number is None or (bill.unwinding and bill.state != "cancelled"):
        return
    why = "cancelled" if bill.unwinding else "refunded"
    owed_minor = bill.invoiced_minor if bill.unwinding else bill.refunded_minor
    if bill.credited_minor != owed_minor:
        yield (
            f"{spoken(owed_minor, bill.currency)} of {bill.number} was {why}, and its credit "
            f"notes come to {spoken(bill.credited_minor, bill.currency)}."
        )


async def books(sql: Sql, period: str) -> list[Finding]:
    """Promise 7: the journal agrees with the documents, with its sums, and with each state."""
    rows = await sql.all(
        f"""SELECT account, currency, state, coalesce(owed, 0) AS owed,
               coalesce(j.minor, 0) AS summed,
               coalesce(invoiced - credited, 0) AS net, coalesce(d.minor, 0) AS issued,
               EXISTS (SELECT FROM refunds WHERE bill_id = b.id
                       AND state NOT IN ('refunded', 'refused'))
               OR EXISTS (SELECT FROM incidents WHERE (account, period) = (b.account, b.period)
                          AND closed_by IS NULL)
               OR (SELECT finished_at IS NULL FROM threads WHERE id = b.id) AS is_open
           FROM bills b LEFT JOIN positions p ON p.bill_id = b.id
               LEFT JOIN (SELECT bill_id, sum(CASE debit WHEN 'receivable' THEN amount_minor
                                              ELSE -amount_minor END)::bigint AS minor
                          FROM journal GROUP BY 1) j ON j.bill_id = b.id
               LEFT JOIN (SELECT bill_id, sum(CASE kind WHEN 'invoice' THEN total_minor
                                              ELSE -total_minor END)::bigint AS minor
                          FROM documents GROUP BY 1) d ON d.bill_id = b.id
           WHERE {IN_PERIOD}""",
        period=period,
    )
    return [Finding("books_mismatch", b.account, p) for b in rows for p in _book_problems(b)]


def _book_problems(bill: Row) -> Iterator[str]:
    amount = partial(spoken, currency=bill.currency)
    if bill.owed != bill.summed:
        yield f"Its entries come to {amount(bill.summed)} owed, not {amount(bill.owed)}."
    if bill.net != bill.issued:
        yield f"Its documents come to {amount(bill.issued)}, and the books have {amount(bill.net)}."
    if bill.owed and not bill.is_open:
        yield f"The bill is {bill.state}, and the books say that it owes {amount(bill.owed)}."


async def number_gaps(sql: Sql, period: str) -> list[Finding]:
    """A series runs across months. A gap belongs to the months on either side of it."""
    gaps = await sql.all(
        f"""WITH numbered AS (
               SELECT d.seller, d.kind, series, sequence, number, period,
                   lag(sequence) OVER run AS before, lag({IN_PERIOD}) OVER run AS follows_ours,
                   lead(sequence) OVER run IS NULL AS is_last
               FROM documents d JOIN bills b ON b.id = d.bill_id WHERE {IS_OURS}
               WINDOW run AS (PARTITION BY d.seller, d.kind, series ORDER BY sequence)
           ), gaps AS (
               SELECT seller, kind, series, 'before ' || number AS place, sequence - 1 AS last,
                   coalesce(before + 1, (
                       -- Only a seller's first series of invoices continues from elsewhere.
                       SELECT CASE WHEN n.kind = 'invoice' AND series = n.series
                              THEN (body -> 'seller' ->> 'first_invoice_number')::bigint END
                       FROM documents WHERE seller = n.seller AND kind = n.kind AND {IS_OURS}
                       ORDER BY issued_at, sequence LIMIT 1), 1) AS first
               FROM numbered n WHERE {IN_PERIOD} OR follows_ours
             UNION ALL
               SELECT n.seller, n.kind, series, 'after ' || number, s.last, sequence + 1
               FROM numbered n JOIN series s
                   ON (s.seller, s.kind, s.name) = (n.seller, n.kind, n.series)
               WHERE is_last AND {IN_PERIOD}
           )
           SELECT * FROM gaps WHERE first <= last AND NOT EXISTS (  -- Lost in a recorded restore.
               SELECT FROM restores
               WHERE (numbers ->> concat_ws(' ', kind, series, seller))::bigint >= last)
           ORDER BY seller, series, first""",
        period=period,
    )
    return [
        Finding(
            "number_gap",
            None,
            f"The series {gap.series} of {gap.seller} skips "
            f"{gap.first if gap.first == gap.last else f'{gap.first} to {gap.last}'}, {gap.place}.",
        )
        for gap in gaps
    ]


async def unstable_keys(sql: Sql, period: str) -> list[Finding]:
    """Every line of a key's log must carry the hash of the one request that is stored with it."""
    rows = await sql.all(
        f"""SELECT account, key FROM {THREADS} t JOIN effects e ON e.thread_id = t.id
            WHERE regexp_replace(key, '@[0-9a-f.]+$', '') <> concat(identity, '/', attempt)
               OR EXISTS (
                SELECT FROM effect_log WHERE key = e.key AND request_hash
                    <> left(encode(sha256(convert_to(request::text, 'UTF8')), 'hex'), 16))""",
        period=period,
    )
    return [
        Finding("unstable_key", account, f"The key {key} has not stood for one request throughout.")
        for account, key in rows
    ]


async def double_mail(sql: Sql, period: str) -> list[Finding]:
    """A second send needs leave: a sure failure, a relay that drops repeats, or a person's word."""
    rows = await sql.all(
        f"""WITH sends AS (
                SELECT account, thread_id, identity, sum(
                    CASE WHEN resend_until IS NOT NULL OR status = 'rejected'
                         THEN least(l.sends, 1) ELSE l.sends END) AS sends
                FROM {THREADS} t JOIN effects e ON e.thread_id = t.id,
                    LATERAL (
                        SELECT count(*) FILTER (WHERE event = 'claimed')
                             - count(*) FILTER (WHERE event IN ('unsent', 'rejected')) AS sends
                        FROM effect_log WHERE key = e.key) l
                WHERE identity IN (SELECT id FROM messages) GROUP BY 1, 2, 3
            )
            SELECT account, identity, sends FROM sends s
            WHERE sends > 1 AND sends > 1 + (  -- Only a person supersedes a send.
                SELECT count(*) FROM effects WHERE identity = s.identity AND superseded)""",
        period=period,
    )
    return [
        Finding("double_mail", account, f"{identity} was handed to the mail server {sends} times.")
        for account, identity, sends in rows
    ]
