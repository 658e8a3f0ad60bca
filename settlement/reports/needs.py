"""Everything that waits for a person, each with its reason and the commands that clear it."""

import shlex
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from settlement.billing.inputs import Inputs
from settlement.billing.money import plain
from settlement.billing.readings import Reading
from settlement.bills.bills import INVOICE_CAUSE
from settlement.config.settings import BudgetSettings
from settlement.errors import Cause
from settlement.ledger.presence import ALIVE
from settlement.ledger.sql import Row, Sql
from settlement.notes.held import HeldNote, held_note

Action = Literal["resend", "dismiss", "done", "retry", "adopt", "close"]
Kind = Literal["approval", "held", "unknown", "mail", "refund", "incident"]


@dataclass(frozen=True)
class Need:
    id: str
    kind: Kind
    cause: str
    """The kind of hold, of effect, of message or of incident."""
    account: str
    period: str
    ticket: str | None
    reason: str
    since: datetime
    thread_id: str | None
    subject: str
    """The row that `resolve` acts on: an effect's identity, a message's id, an incident's."""
    actions: tuple[Action, ...]
    commands: tuple[str, ...]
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


_WAITING = f"""
        SELECT 'approval' AS kind, 'bill' AS cause, b.id AS thread_id, b.id AS subject,
            (SELECT reason FROM threads WHERE id = b.id) AS reason
        FROM bills b WHERE state = 'awaiting_approval'
          AND NOT EXISTS (SELECT FROM threads WHERE id = b.id AND hold IS NOT NULL)
      UNION ALL
        SELECT 'approval', 'refund', r.id, r.id, t.reason
        FROM refunds r JOIN threads t USING (id) WHERE state = 'awaiting_approval' AND hold IS NULL
      UNION ALL
        SELECT 'held', hold, id, id, reason FROM threads WHERE hold <> 'unknown'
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
        NULL AS provider_id
    FROM waiting w LEFT JOIN refunds r ON r.id = w.thread_id
        JOIN bills b
          ON b.id = coalesce(r.bill_id, (
              SELECT bill_id FROM messages WHERE thread_id = w.thread_id LIMIT 1), w.thread_id)
  UNION ALL
    SELECT 'incident', kind, NULL, i.id::text, detail, account, period, NULL, b.id,
        coalesce(i.currency, b.currency), coalesce(amount_minor, b.total_minor),
        (SELECT number FROM journal j JOIN bills b ON b.id = j.bill_id
             JOIN documents d ON d.cause = {INVOICE_CAUSE}
         WHERE j.cause = provider_id LIMIT 1), NULL, at, provider_id
    FROM incidents i LEFT JOIN LATERAL (
        SELECT id, currency, total_minor FROM bills
        WHERE (account, period) = (i.account, i.period) ORDER BY revision DESC LIMIT 1) b ON true
    WHERE closed_by IS NULL"""

_RUN = "run {period}"
_REDRAFT = "redraft {bill} --by NAME"
_CANCEL = "cancel {bill} --reason WHY"
_RESET_MONTH = "budgets {period} --reset-month {cause}"
_FOR_HOLDS: dict[str, tuple[str, ...]] = {
    Cause.REJECTED: (_REDRAFT, _CANCEL),
    Cause.DRAFT: (_REDRAFT, _CANCEL),
    Cause.ACCOUNT: ("release {account} --by NAME",),
    Cause.STRAY: ("resolve --all --adopt --by NAME --reason WHY",),
    Cause.REFUSED: (),
    Cause.INPUTS: (_RUN, _CANCEL),
    **dict.fromkeys(BudgetSettings.model_fields, ("budgets {period} --reset {account} --by NAME",)),
    "model_calls_per_month": (_RESET_MONTH + " --by NAME",),
    "charged_per_month": (_RESET_MONTH + " --currency {currency} --by NAME",),
}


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
    """Oldest first. `period` is one month, and `through` is that month and all before it."""
    rows = await sql.all(
        f"""SELECT * FROM ({_NEEDS}) needs
            WHERE coalesce(period = %(period)s::text, true)
              AND coalesce(period <= %(through)s::text, true)
              AND coalesce(account = %(account)s::text, true)
              AND coalesce(kind = %(kind)s::text, true)
            ORDER BY since, account, subject LIMIT %(limit)s OFFSET %(skip)s""",
        period=period,
        through=through,
        account=account,
        kind=kind,
        limit=limit,
        skip=skip,
    )
    notes = await _held_notes(sql, [row.subject for row in rows if row.cause == Cause.NOTE])
    to = await _recipients(sql, [row.subject for row in rows if row.kind in ("mail", "unknown")])
    return [_need(row, notes.get(row.subject), to.get(row.subject)) for row in rows]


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


async def counts(sql: Sql) -> dict[Kind, int]:
    rows = await sql.all(
        f"""SELECT kind, count(*) AS n FROM (
                SELECT kind FROM ({_WAITING}) waiting
                UNION ALL SELECT 'incident' FROM incidents WHERE closed_by IS NULL
            ) kinds GROUP BY 1"""
    )
    return dict(rows)


def _need(row: Row, note: HeldNote | None, recipient: str | None) -> Need:
    account = shlex.quote(row.account)
    bill = f"{account} {row.period}"
    target = f"--ticket {shlex.quote(row.ticket)}" if row.ticket else bill
    actions = _actions(row)
    commands = [
        *(
            each.format(**row._asdict() | {"bill": bill, "account": account, "target": target})
            for each in _ways_on(row)
        ),
        *(f"resolve {target} --{action} --by NAME --reason WHY" for action in actions),
    ]
    if note:
        commands = list(note.commands)
    if row.kind == "refund":
        amount = plain(row.amount_minor, row.currency)
        commands.insert(0, f"refund {row.invoice} --amount {amount} {target}")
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
        actions=actions,
        provider_id=row.provider_id,
        note=note,
        bill_id=row.bill_id,
        amount_minor=row.amount_minor or 0,
        currency=row.currency or "",
        invoice=row.invoice,
        recipient=recipient,
        commands=tuple(f"settlement {command}" for command in commands),
    )


def _actions(row: Row) -> tuple[Action, ...]:
    match row.kind, row.cause:
        case "mail", _:
            return "resend", "dismiss"
        case "unknown", _ if row.hold == Cause.UNKNOWN:  # The provider was asked, and can't say.
            return "done", "retry"
        case "held", Cause.REFUSED:
            return "done", "retry"
        case "held", Cause.PAYMENT:
            return ("close",)
        case "held", Cause.UNWIND:
            return ("done",)
        case "incident", "stray_payment":
            return "adopt", "close"
        case "incident", "stray_refund":
            return ("adopt",)
        case "incident", "refund_failed":
            return "retry", "close"
        case "incident" | "refund", _:
            return ("close",)
    return ()


def _ways_on(row: Row) -> tuple[str, ...]:
    match row.kind:
        case "approval":
            return ("approve {target} --by NAME",)
        case "held":
            return _FOR_HOLDS.get(row.cause, (_RUN,))
        case "incident" if row.cause == "stray_refund":
            return ("refund {invoice} --adopt {provider_id}",)
        case "unknown":
            return ("reconcile",)
    return ()
