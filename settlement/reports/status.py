"""How a month stands, with the bills for its days, from our own tables."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass
from datetime import date
from typing import NamedTuple

from settlement.bills.bills import IN_PERIOD, INVOICE_CAUSE
from settlement.books.journal import Position
from settlement.ledger.presence import ALIVE
from settlement.ledger.sql import Sql

STATES = (
    *("pending", "awaiting_approval", "held", "invoiced", "processing", "unpaid"),
    *("paid", "carried", "written_off", "cancelled"),
)

# A hold is laid over whatever state the bill had reached. A carried bill ends as the one it joined.
_STATE = """CASE WHEN t.hold IS NOT NULL THEN 'held' WHEN b.state = 'cancelling' THEN 'pending'
    WHEN b.state = 'carried' THEN coalesce((
        SELECT state FROM bills WHERE id = b.joined AND state IN ('paid', 'written_off')), b.state)
    ELSE b.state END"""
_REASON = """coalesce(nullif(t.reason, ''), CASE b.state
    WHEN 'cancelling' THEN 'Being cancelled.'
    WHEN 'invoiced' THEN 'Due on ' || d.due_on || '.'
    WHEN 'carried' THEN (SELECT 'Too small to collect by itself, so it went with ' || number || '.'
                         FROM documents WHERE cause = b.joined)
    END, nullif(b.reason, ''))"""
_LATEST = f"""{IN_PERIOD} AND (b.state <> 'cancelled' OR NOT EXISTS (
    SELECT FROM bills later
    WHERE later.account = b.account AND later.period = b.period AND later.revision > b.revision))"""


Filter = tuple[str, Mapping[str, object]]
"""A condition on the bill `b` and its account `a`, and the values that it names."""


class Summary(NamedTuple):
    """One bill as a list shows it. Its amounts are None until it has been priced."""

    id: str
    account: str
    name: str
    state: str
    reason: str | None
    invoice: str | None
    receipt: str | None
    currency: str | None
    subtotal_minor: int | None
    discount_minor: int | None
    tax_minor: int | None
    total_minor: int | None
    draft_json: str | None
    owed_minor: int | None = None
    due: date | None = None
    period: str = ""


@dataclass(frozen=True)
class Totals:
    """A month's invoices, cancelled ones too. What was billed, less the rest, is what is owed."""

    currency: str
    billed_minor: int
    credited_minor: int
    collected_minor: int
    returned_minor: int
    withheld_minor: int
    written_off_minor: int
    credit_used_minor: int
    carried_minor: int
    owed_minor: int
    not_invoiced_minor: int

    @property
    def sum(self) -> list[tuple[str, int]]:
        return sum_of(Position(*astuple(self)[1:-1]))


def sum_of(position: Position) -> list[tuple[str, int]]:
    """The figures in order, each with the sign that it has in what is owed."""
    return [
        ("Billed", position.invoiced),
        ("Credited", -position.credited),
        ("Collected", -position.received),
        ("Returned", position.returned),
        ("Tax withheld", -position.withheld),
        ("Written off", -position.written_off),
        ("Credit used", -position.credit_used),
        ("Carried", -position.carried),
    ]


async def summaries(
    sql: Sql,
    period: str,
    *,
    state: str | None = None,
    account: str | None = None,
    narrowed: Filter | None = None,
    after: str = "",
    limit: int | None = None,
    with_drafts: bool = False,
) -> list[Summary]:
    """Each bill's latest revision, in order of account. `after` names the last account seen."""
    # Spelt out, since no index can answer a comparison with `_STATE`.
    in_state = {
        "held": "t.hold IS NOT NULL",
        "pending": "b.state IN ('pending', 'cancelling')",
        **dict.fromkeys(("paid", "written_off"), "b.state IN (%(state)s, 'carried')"),
    }.get(state or "", "b.state = %(state)s")
    narrowing, values = narrowed or ("", {})
    filters = [
        condition
        for given, condition in (
            (state, f"{in_state} AND {_STATE} = %(state)s"),
            (account, "b.account = %(account)s"),
            (narrowing, narrowing),
        )
        if given
    ]
    rows = await sql.all(
        f"""{_summaries(with_drafts=with_drafts)}
            WHERE {" AND ".join([_LATEST, "b.account > %(after)s", *filters])}
            ORDER BY b.account, b.period LIMIT %(limit)s""",
        period=period,
        state=state,
        account=account,
        after=after,
        limit=limit,
        **values,
    )
    return list(map(Summary._make, rows))


async def of_account(sql: Sql, account: str) -> list[Summary]:
    """Every revision of every month, latest first."""
    query = f"{_summaries()} WHERE b.account = %(account)s ORDER BY period DESC, revision DESC"
    return list(map(Summary._make, await sql.all(query, account=account)))


def _summaries(*, with_drafts: bool = False) -> str:
    """In the order of `Summary`."""
    return f"""SELECT b.id, b.account, a.name, {_STATE} AS state, {_REASON} AS reason,
            d.number AS invoice,
            CASE WHEN m.status = 'sending' THEN
                     CASE WHEN t.worker IN {ALIVE} THEN 'pending' ELSE 'unknown' END
                 ELSE nullif(m.status, 'dropped') END AS receipt,
            b.currency, b.subtotal_minor, b.discount_minor, b.tax_minor, b.total_minor,
            {"b.draft::text" if with_drafts else "NULL"} AS draft_json,
            p.owed AS owed_minor, coalesce(d.due_on, d.issued_on) AS due, b.period
        FROM bills b JOIN threads t USING (id) JOIN accounts a ON a.id = b.account
            LEFT JOIN documents d ON d.cause = {INVOICE_CAUSE}
            LEFT JOIN positions p ON p.bill_id = b.id AND d.cause IS NOT NULL
            LEFT JOIN messages m ON m.id = b.id || '/receipt'"""


async def counts(sql: Sql, period: str) -> dict[str, int]:
    """By state, in the order of `STATES`, without those that no bill is in."""
    found = dict(
        await sql.all(
            f"""SELECT {_STATE} AS state, count(*) AS n
                FROM bills b LEFT JOIN threads t ON t.id = b.id AND t.hold IS NOT NULL
                WHERE {_LATEST} GROUP BY 1""",
            period=period,
        )
    )
    return {state: found[state] for state in STATES if state in found}


async def totals(sql: Sql, period: str) -> list[Totals]:
    rows = await sql.all(
        f"""SELECT currency, sum(invoiced) AS billed, sum(credited) AS credited,
               sum(received) AS collected, sum(returned) AS returned, sum(withheld) AS withheld,
               sum(written_off) AS written_off, sum(credit_used) AS credit_used,
               sum(carried) AS carried, sum(owed) AS owed,
               sum(total_minor) FILTER (WHERE state IN ('pending', 'awaiting_approval'))
                   AS not_invoiced
           FROM bills b LEFT JOIN positions p ON p.bill_id = b.id
           WHERE {IN_PERIOD} AND total_minor IS NOT NULL GROUP BY 1 ORDER BY 1""",
        period=period,
    )
    return [
        Totals(row.currency, **{f"{n}_minor": int(getattr(row, n) or 0) for n in row._fields[1:]})
        for row in rows
    ]


async def progress(sql: Sql, period: str) -> tuple[int, int]:
    """How many bills need no worker just now, and how many there are."""
    row = await sql.one(
        f"""SELECT (SELECT count(*) FROM bills WHERE {IN_PERIOD}) AS bills,
                  (SELECT count(*) FROM threads t JOIN bills b USING (id)
                   WHERE due_at <= now() AND {IN_PERIOD}) AS due""",
        period=period,
    )
    return row.bills - row.due, row.bills


async def outages(sql: Sql, only: list[str] | None = None) -> list[tuple[str, int]]:
    """Why threads are backing off, and how many for each reason, commonest first."""
    rows = await sql.all(
        """SELECT reason, count(*) AS n FROM threads
           WHERE due_at IS NOT NULL AND retries > 0 AND worker IS NULL
             AND coalesce(id = ANY(%(only)s::text[]), true)
           GROUP BY 1 ORDER BY 2 DESC""",
        only=only,
    )
    return [(row.reason, row.n) for row in rows]
