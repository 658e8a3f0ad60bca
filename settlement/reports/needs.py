"""Everything that waits for a person, each with its reason and the commands that clear it."""

import shlex
from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from settlement import plugins
from settlement.billing.inputs import Inputs
from settlement.billing.money import CURRENCIES, plain, spoken
from settlement.billing.readings import Reading
from settlement.bills import bills
from settlement.bills.bills import INVOICE_CAUSE, Bill
from settlement.config.settings import BudgetSettings
from settlement.corrections.refunds import IS_CREDITED
from settlement.database.old_copy import IS_OLD_COPY
from settlement.errors import Cause
from settlement.ledger.presence import ALIVE
from settlement.ledger.sql import Row, Sql
from settlement.notes.held import HeldNote, held_note
from settlement.payments.adopt import place_of
from settlement.reports.choices import CHOICES, Choice

OLD_COPY = "restore:old_copy"
"""The id of the need that an old copy of the database has."""


@dataclass(frozen=True)
class Need:
    id: str
    kind: str
    """`approval`, `held`, `unknown`, `mail`, `refund`, `incident`, `restore`, or an extra's."""
    cause: str
    """The kind of hold, of effect, of message or of incident."""
    account: str
    period: str
    """Like `account`, empty if it is about no one bill."""
    ticket: str | None
    reason: str
    since: datetime
    thread_id: str | None
    subject: str
    """The row that `resolve` acts on: an effect's identity, a message's id, an incident's."""
    choices: tuple[Choice, ...]
    provider_id: str | None = None
    """Of an incident."""
    note: HeldNote | None = None
    bill_id: str | None = None
    amount_minor: int = 0
    """The money that it is about."""
    currency: str = ""
    invoice: str | None = None
    recipient: str | None = None
    """Of mail: where it would go now, since an account's address may have been corrected."""

    @property
    def actions(self) -> tuple[str, ...]:
        """The flags of `resolve` that apply to it."""
        return tuple(each.action for each in self.choices if each.is_resolve)

    @property
    def commands(self) -> tuple[str, ...]:
        if self.note:  # These are worked out from what the note says.
            return tuple(f"settlement {command}" for command in self.note.commands)
        return tuple(each.command for each in self.choices)


_WAITING = f"""
        SELECT 'approval' AS kind, 'bill' AS cause, b.id AS thread_id, b.id AS subject,
            (SELECT reason FROM threads WHERE id = b.id) AS reason
        FROM bills b WHERE state = 'awaiting_approval'
          AND NOT EXISTS (SELECT FROM threads WHERE id = b.id AND hold IS NOT NULL)
      UNION ALL
        SELECT 'approval', 'refund', r.id, r.id, t.reason
        FROM refunds r JOIN threads t USING (id) WHERE state = 'awaiting_approval' AND hold IS NULL
      UNION ALL
        SELECT 'held', hold, id, id, reason FROM threads
        WHERE hold <> 'unknown'  -- An old copy holds every thread, and is listed once for all.
          AND NOT (hold = 'restored' AND {IS_OLD_COPY} AND %(account)s::text IS NULL)
      UNION ALL
        SELECT 'unknown', e.kind, t.id, identity, concat(
            'Sent as ', key, '. ', coalesce(nullif(t.reason, ''), nullif(detail, ''),
                                            'Its worker was lost before the reply was recorded.'))
        FROM effects e JOIN threads t ON t.id = e.thread_id
        WHERE status = 'unknown' AND NOT superseded
          AND (worker IS NULL OR worker NOT IN {ALIVE})
          AND NOT EXISTS (SELECT FROM messages WHERE id = identity AND status <> 'sending')
      UNION ALL
        SELECT 'mail', kind, thread_id, id, concat(
            CASE kind WHEN 'payment_failed' THEN 'A notice'
                      ELSE 'The ' || replace(kind, '_', ' ') END,
            ' to ' || recipient,
            CASE status WHEN 'failed' THEN ' was refused. ' ELSE ' may or may not have gone. ' END,
            problem)
        FROM messages WHERE status IN ('unknown', 'failed')
      UNION ALL
        SELECT 'refund', state, id, id, detail FROM refunds WHERE state = 'failed'"""

_NEEDS = f"""
    WITH waiting AS ({_WAITING})
    SELECT w.*, b.account, b.period, r.ticket, b.id AS bill_id, b.currency,
        coalesce((SELECT (request ->> 'amount_minor')::bigint FROM effects
                  WHERE identity = w.subject AND NOT superseded),
                 (SELECT amount_minor FROM payments
                  WHERE bill_id = b.id AND w.cause IN ('confirm', 'cancel', 'payment')),
                 r.amount_minor, b.total_minor) AS amount_minor,
        (SELECT number FROM documents WHERE cause = {INVOICE_CAUSE}) AS invoice,
        (SELECT hold FROM threads WHERE id = w.thread_id) AS hold,
        coalesce((SELECT sent_at FROM effects WHERE identity = w.subject AND NOT superseded),
                 (SELECT max(at) FROM thread_log WHERE thread_id = w.thread_id), now()) AS since,
        NULL AS provider_id, NULL AS status, NULL::int AS revision,
        {IS_CREDITED} AS is_credited
    FROM waiting w LEFT JOIN refunds r ON r.id = w.thread_id
        JOIN bills b
          ON b.id = coalesce(r.bill_id, (
              SELECT bill_id FROM messages WHERE thread_id = w.thread_id LIMIT 1), w.thread_id)
  UNION ALL
    SELECT 'incident', kind, NULL, i.id::text, detail, account, period, NULL, b.id,
        coalesce(i.currency, b.currency), coalesce(amount_minor, b.total_minor),
        (SELECT number FROM journal j JOIN bills b ON b.id = j.bill_id
             JOIN documents d ON d.cause = {INVOICE_CAUSE}
         WHERE j.cause = provider_id LIMIT 1), NULL, at, provider_id, status, revision, false
    FROM incidents i LEFT JOIN LATERAL (
        SELECT id, currency, total_minor FROM bills
        WHERE (account, period) = (i.account, i.period) ORDER BY revision DESC LIMIT 1) b ON true
    WHERE closed_by IS NULL"""


async def needs(
    sql: Sql,
    *,
    period: str | None = None,
    through: str | None = None,
    account: str | None = None,
    kind: str | None = None,
    limit: int | None = None,
    skip: int = 0,
) -> list[Need]:
    """Return the one list: an old copy, what extras add, and then the rest, oldest first.

    `period` is a bill's own. `through` is a month or a day, with all that is in it or before it.
    """
    others = [
        need
        for need in await _others(sql)
        if need.period in ("", period or need.period)
        and need.period <= f"{through or need.period}-99"
        and account in (None, need.account)
        and kind in (None, need.kind)
    ]
    first = others[skip:][:limit]
    rows = await sql.all(
        f"""SELECT * FROM ({_NEEDS}) needs
            WHERE coalesce(period = %(period)s::text, true)
              AND coalesce(period <= %(through)s::text || '-99', true)
              AND coalesce(account = %(account)s::text, true)
              AND coalesce(kind = %(kind)s::text, true)
            ORDER BY since, account, subject LIMIT %(limit)s OFFSET %(skip)s""",
        period=period,
        through=through,
        account=account,
        kind=kind,
        limit=limit and limit - len(first),
        skip=max(skip - len(others), 0),
    )
    notes = await _held_notes(sql, [row.subject for row in rows if row.cause == Cause.NOTE])
    to = await _recipients(sql, [row.subject for row in rows if row.kind in ("mail", "unknown")])
    strays = [row for row in rows if row.cause == "stray_payment"]
    theirs = {
        bill.id: bill
        for month in {row.period for row in strays}
        for bill in (await bills.of_month(sql, month, [row.account for row in strays])).values()
    }
    return first + [
        _need(row, notes.get(row.subject), to.get(row.subject), theirs.get(row.bill_id))
        for row in rows
    ]


async def _others(sql: Sql) -> list[Need]:
    found = await _old_copy(sql)
    for more in plugins.installed().hook.needs(sql=sql):
        found += await more
    return found


async def _old_copy(sql: Sql) -> list[Need]:
    rows = await sql.all("SELECT at, finding FROM restores WHERE closed_by IS NULL ORDER BY id")
    if not rows:
        return []
    reason = " ".join(["The database is an old copy.", *(row.finding for row in rows)])
    choices = tuple(each.filled() for each in CHOICES["old_copy"])
    return [
        Need(OLD_COPY, "restore", "old_copy", "", "", None, reason, rows[-1].at, None, "", choices)
    ]


async def _recipients(sql: Sql, message_ids: list[str]) -> dict[str, str]:
    query = """SELECT m.id, coalesce(recipient, email) FROM messages m
               JOIN bills b ON b.id = bill_id JOIN accounts a ON a.id = account
               WHERE m.id = ANY(%(ids)s)"""
    return dict(await sql.all(query, ids=message_ids)) if message_ids else {}


async def _held_notes(sql: Sql, bill_ids: list[str]) -> dict[str, HeldNote]:
    if not bill_ids:
        return {}
    rows = await sql.all(
        "SELECT id, inputs, reading FROM bills WHERE id = ANY(%(ids)s) AND inputs IS NOT NULL",
        ids=bill_ids,
    )
    return {
        id: held_note(Inputs.model_validate(inputs), reading and Reading.model_validate(reading))
        for id, inputs, reading in rows
    }


async def counts(sql: Sql) -> dict[str, int]:
    rows = await sql.all(
        f"""SELECT kind, count(*) AS n FROM (
                SELECT kind FROM ({_WAITING}) waiting
                UNION ALL SELECT 'incident' FROM incidents WHERE closed_by IS NULL
            ) kinds GROUP BY 1""",
        account=None,
    )
    return dict(Counter(dict(rows)) + Counter(need.kind for need in await _others(sql)))


def _need(row: Row, note: HeldNote | None, recipient: str | None, bill: Bill | None) -> Need:
    account, amount_minor = shlex.quote(row.account), row.amount_minor or 0
    named, is_money = f"{account} {row.period}", row.currency in CURRENCIES
    facts = row._asdict() | {
        "account": account,
        "bill": named,
        "target": f"--ticket {shlex.quote(row.ticket)}" if row.ticket else named,
        "amount": spoken(amount_minor, row.currency) if is_money else "payment",
        "figure": plain(amount_minor, row.currency) if is_money else "",
    }
    return Need(
        id=f"{row.kind}:{row.subject}",
        kind=row.kind,
        cause="budget" if row.cause in BudgetSettings.model_fields else row.cause,
        account=row.account,
        period=row.period,
        ticket=row.ticket,
        reason=row.reason.strip(),
        since=row.since,
        thread_id=row.thread_id,
        subject=row.subject,
        choices=tuple(each.filled(**facts) for each in CHOICES[_situation(row, bill)]),
        provider_id=row.provider_id,
        note=note,
        bill_id=row.bill_id,
        amount_minor=amount_minor,
        currency=row.currency or "",
        invoice=row.invoice,
        recipient=recipient,
    )


def _situation(row: Row, bill: Bill | None) -> str:
    """Its key in the table of choices."""
    match row.kind:
        case "unknown":  # A person may say only once the provider has been asked, and can't.
            return "unknown" if row.hold == Cause.UNKNOWN else "unasked"
        case "refund":
            return "refund_owed" if row.is_credited else "refund_unpaid"
        case "incident" if row.cause == "stray_payment":
            return _of_stray(row, bill) if bill else "stray_with_no_bill"
        case "held" | "incident" if row.cause in CHOICES:
            return str(row.cause)
        case "held" if row.cause in BudgetSettings.model_fields:
            return "budget"
    return str(row.kind)


def _of_stray(stray: Row, bill: Bill) -> str:
    if (place := place_of(bill, stray.provider_id, stray.revision)) != "this":
        return "stray_of_a_rebill" if place == "next" else "stray_beside_another"
    if bill.collection and bill.collection.intent_id:
        return "stray_under_way"
    due_minor = max(bill.total_minor + (bill.balance_minor or 0), 0)
    due_minor = bill.collection.amount_minor if bill.collection else due_minor
    if bill.is_priced and (due_minor, bill.currency) != (stray.amount_minor, stray.currency):
        return "stray_for_another_amount"
    by_status = {"succeeded": "stray", "processing": "stray_processing"}
    return by_status.get(stray.status, "stray_unpaid")
