"""One bill in full: its arithmetic, its documents, and what happened to it and when."""

from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from typing import Literal

from settlement.billing.drafts import Document
from settlement.bills import bills, service
from settlement.bills.bills import Bill
from settlement.bills.service import Service
from settlement.corrections import refunds
from settlement.corrections.refunds import Ticket
from settlement.documents import documents
from settlement.ledger.sql import Row, Sql
from settlement.reports import narration, needs, status
from settlement.reports.needs import Need

_OURS = """WITH revisions AS (
        SELECT id, currency, inputs -> 'seller' ->> 'timezone' AS zone
        FROM bills WHERE account = %(account)s AND period = %(period)s),
    ours AS (
        SELECT id, currency FROM revisions
        UNION SELECT r.id, currency FROM refunds r JOIN revisions b ON b.id = r.bill_id
        UNION SELECT thread_id, currency FROM messages JOIN revisions b ON b.id = bill_id)"""

_THREADS = """
    SELECT at, event, l.worker, person, l.detail, ours.currency,
        CASE WHEN pays_back THEN 'pay-back'
             WHEN NOT moves_money THEN 'credit_note' ELSE t.kind END AS kind,
        CASE WHEN event IN ('refund_requested', 'credit_requested', 'pay_back_requested')
             THEN r.amount_minor
             WHEN event IN ('approved', 'rejected') THEN (
                 SELECT amount_minor FROM grants WHERE thread_id = t.id AND requested_at <= at
                 ORDER BY requested_at DESC LIMIT 1) END AS amount_minor
    FROM thread_log l JOIN ours ON ours.id = thread_id JOIN threads t ON t.id = thread_id
        LEFT JOIN refunds r ON r.id = t.id
    ORDER BY l.id"""

_QUESTIONS = """
    SELECT requested_at AS at, 'asked' AS event, question, amount_minor, g.currency
    FROM grants g JOIN ours ON ours.id = thread_id WHERE question <> ''"""

# A slow payment is looked up until it ends. That recovers nothing, so it is no replay.
_EFFECTS = """
    SELECT at, event, e.kind, l.worker, key, l.provider_id, ours.currency, recipient,
        CASE WHEN event = e.status THEN e.detail ELSE '' END AS detail,
        replayed AND lag(event, 1, '') OVER attempt <> 'pending' AS replayed,
        lag(event) OVER attempt AS previous,
        request ->> 'document' AS document,
        coalesce(request ->> 'amount_minor', (
            SELECT c.request ->> 'amount_minor' FROM effects c
            WHERE c.thread_id = e.thread_id AND c.kind = 'create'
              AND c.provider_id = e.request ->> 'intent' LIMIT 1))::bigint AS amount_minor
    FROM effect_log l JOIN effects e USING (key) JOIN ours ON ours.id = e.thread_id
        LEFT JOIN messages m ON m.id = identity
    WINDOW attempt AS (PARTITION BY key ORDER BY l.id) ORDER BY l.id"""

_ENTRIES = """
    SELECT at, event, reference, amount_minor, j.currency, 'bank' IN (debit, credit) AS by_bank,
        nullif(day, (at AT TIME ZONE zone)::date) AS other_day
    FROM journal j JOIN revisions b ON b.id = bill_id
    WHERE kind NOT IN ('invoiced', 'credited') ORDER BY j.id"""

_DOCUMENTS = """
    SELECT issued_at AS at, 'issued' AS event, kind, number, total_minor AS amount_minor, currency,
        body ->> 'corrects' AS corrects, body ->> 'replaces' AS replaces
    FROM documents JOIN revisions b ON b.id = bill_id WHERE series <> '' ORDER BY kind"""

Source = Literal["thread", "approval", "effect", "books", "document"]

THREADS = f"""(
    SELECT id, id AS bill_id, account FROM bills WHERE {bills.IN_PERIOD}
    UNION ALL
    SELECT r.id, b.id, account FROM refunds r JOIN bills b ON b.id = r.bill_id
    WHERE {bills.IN_PERIOD}
    UNION ALL
    SELECT thread_id, b.id, account FROM messages m JOIN bills b ON b.id = m.bill_id
        JOIN threads t ON t.id = thread_id
    WHERE {bills.IN_PERIOD} AND t.kind = 'notice'
)"""
"""A subquery: the month's bills, refunds and notices."""


@dataclass(frozen=True)
class Event:
    at: datetime
    source: Source
    event: str
    """A fixed word, such as `taken_over`, `approved` or `succeeded`."""
    text: str
    is_detail: bool
    """Only an engineer would ask about it."""
    amount_minor: int | None = None
    currency: str | None = None
    worker: int | None = None
    person: str | None = None
    detail: str = ""
    key: str | None = None
    provider_id: str | None = None
    replayed: bool = False


@dataclass(frozen=True)
class Story:
    bill: Bill
    summary: status.Summary
    node: str | None
    """The node that ran last, or is running."""
    finished: bool
    documents: list[Document]
    service: list[Service]
    refunds: list[Ticket]
    needs: list[Need]
    timeline: list[Event]
    """Of every revision, with their refunds and notices."""

    def events(self, *, in_detail: bool) -> list[Event]:
        """Without the detail, a command that was repeated is also told only once."""
        if in_detail:
            return self.timeline
        told = (each for each in self.timeline if not each.is_detail)
        runs = groupby(told, lambda each: (each.text, each.person or each.at))
        return [next(run) for _, run in runs]


async def threads(sql: Sql, account: str, period: str) -> list[str]:
    """Of every revision, with their refunds and notices."""
    rows = await sql.all(f"{_OURS} SELECT id FROM ours ORDER BY id", account=account, period=period)
    return [row.id for row in rows]


async def tell(sql: Sql, account: str, period: str, revision: int | None = None) -> Story:
    bill = await bills.find(sql, account, period, revision)
    thread = await sql.one("SELECT node, finished_at FROM threads WHERE id = %(id)s", id=bill.id)
    return Story(
        bill=bill,
        summary=next(each for each in await status.of_account(sql, account) if each.id == bill.id),
        node=thread.node,
        finished=thread.finished_at is not None,
        documents=await documents.all_of_bill(sql, bill.id),
        service=await service.billed(sql, account, bill.id),
        refunds=await refunds.of_bill(sql, bill.id),
        needs=await needs.needs(sql, period=period, account=account),
        timeline=await _events(sql, account, period),
    )


async def _events(sql: Sql, account: str, period: str) -> list[Event]:
    sources: list[tuple[Source, str, narration.Narrator]] = [
        ("thread", _THREADS, narration.of_thread),
        ("approval", _QUESTIONS, narration.of_question),
        ("effect", _EFFECTS, narration.of_effect),
        ("books", _ENTRIES, narration.of_entry),
        ("document", _DOCUMENTS, narration.of_document),
    ]
    events = [
        _event(source, row, narrate(row))
        for source, query, narrate in sources
        for row in await sql.all(f"{_OURS} {query}", account=account, period=period)
    ]
    return sorted(events, key=lambda each: each.at)


def _event(source: Source, row: Row, said: narration.Said) -> Event:
    facts = {name: value for name, value in row._asdict().items() if name in Event.__match_args__}
    if source == "books":  # The words say which way it went.
        facts["amount_minor"] = abs(row.amount_minor)
    return Event(source=source, text=said.text, is_detail=said.is_detail, **facts)
