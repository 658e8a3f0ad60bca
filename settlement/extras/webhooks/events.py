"""The queue of events.

Triggers write them, in the transaction of their fact: see `webhook_for_row` in the migrations.
"""

import hashlib
import json
import random
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal

from psycopg.errors import ReadOnlySqlTransaction

from settlement.billing.money import plain
from settlement.billing.wording import count
from settlement.bills.bills import INVOICE_CAUSE
from settlement.ledger.sql import Database, Sql
from settlement.reports.choices import Choice
from settlement.reports.needs import Need

Status = Literal["pending", "sent", "failed", "dismissed"]

GONE = "It answered 410 Gone, so nothing more is sent to it."
GIVE_UP_AFTER = timedelta(days=3)
_BACKOFF_SECONDS = (5, 300, 1800, 7200, 18_000, 36_000, 50_400, 72_000, 86_400)

CHOICES = (
    Choice("retry", "Send them again", "Each keeps its id.", "settlement webhooks --retry"),
    Choice("dismiss", "Don't send them", "Your app isn't told.", "settlement webhooks --dismiss"),
)

# A payment can fail just before its invoice is numbered.
_INVOICE = "coalesce(details ->> 'invoice', (SELECT number FROM documents WHERE cause = e.bill_id))"
_SELECT = f"""SELECT id, type, at, account, period, {_INVOICE} AS invoice, currency, amount_minor,
    details, attempts, problem FROM webhook_events e"""


@dataclass(frozen=True)
class Event:
    id: str
    type: str
    at: datetime
    account: str
    period: str
    invoice: str | None
    currency: str
    amount_minor: int
    details: dict[str, object]
    """What only its type has."""
    attempts: int
    problem: str
    """Why the last attempt failed."""

    @property
    def body(self) -> bytes:
        data = self.details | {
            "account": self.account,
            "period": self.period,
            "invoice": self.invoice,
            "currency": self.currency,
            "amount": plain(self.amount_minor, self.currency),
        }
        timestamp = f"{self.at.astimezone(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"
        return json.dumps({"type": self.type, "timestamp": timestamp, "data": data}).encode()


async def follow_config(database: Database, url: str | None) -> None:
    """Turn events on or off, as the config says. A new address gets a fresh start."""
    digest = url and hashlib.sha256(url.encode()).hexdigest()
    with suppress(ReadOnlySqlTransaction):  # A replica records no facts.
        async with database.session() as sql:
            row = await sql.one("SELECT url_digest FROM webhook_endpoint")
            if digest == (row and row.url_digest):
                return
            if not digest:
                await sql.run("DELETE FROM webhook_endpoint")
                return
            await sql.run(
                """WITH waiting AS (UPDATE webhook_events SET due_at = now()
                                    WHERE status = 'pending' AND due_at > now())
                   INSERT INTO webhook_endpoint (url_digest) VALUES (%(digest)s)
                   ON CONFLICT (only_row) DO UPDATE
                       SET url_digest = %(digest)s, paused_until = NULL, is_gone = false""",
                digest=digest,
            )


async def queue_overdue(sql: Sql) -> None:
    """Falling overdue is the one fact that no transaction records, so it has to be looked for."""
    await sql.run(
        f"""SELECT queue_webhook('invoice.overdue', b.id, b.id, owed,
                                 jsonb_build_object('due', due))
            FROM webhook_endpoint, bills b JOIN positions p ON p.bill_id = b.id
                JOIN documents d ON d.cause = {INVOICE_CAUSE}, coalesce(due_on, issued_on) due,
                timezone(body -> 'seller' ->> 'timezone', (due + 1)::timestamp) overdue_at
            WHERE state IN ('invoiced', 'unpaid') AND closing IS NULL AND owed > 0
              AND overdue_at BETWEEN since AND now()"""
    )


async def claim(sql: Sql, most: int) -> list[Event]:
    """Lock the oldest that are due, one for each account, until this transaction ends."""
    sql.queue(
        """UPDATE webhook_events SET status = 'failed', problem = %(gone)s WHERE id IN (
               SELECT id FROM webhook_events
               WHERE status = 'pending' AND (SELECT is_gone FROM webhook_endpoint)
               FOR UPDATE SKIP LOCKED)""",
        gone=GONE,
    )
    rows = await sql.all(
        f"""{_SELECT} WHERE status = 'pending' AND due_at <= now()
              AND (SELECT NOT is_gone AND coalesce(paused_until <= now(), true)
                   FROM webhook_endpoint)
              AND ({_INVOICE} IS NOT NULL
                   OR EXISTS (SELECT FROM bills WHERE id = e.bill_id AND unwinding IS NOT NULL))
              AND NOT EXISTS (
                  SELECT FROM webhook_events earlier
                  WHERE account = e.account AND status = 'pending' AND due_at <= now()
                    AND (at, type <> 'invoice.issued', position)
                        < (e.at, e.type <> 'invoice.issued', e.position)
                    AND (details ->> 'invoice' IS NOT NULL OR bill_id = e.bill_id))
            ORDER BY position LIMIT %(most)s FOR UPDATE OF e SKIP LOCKED""",
        most=most,
    )
    return [Event(**row._asdict()) for row in rows]


def mark_sent(sql: Sql, event: Event) -> None:
    sql.queue(
        """UPDATE webhook_events SET status = 'sent', attempts = attempts + 1, problem = ''
           WHERE id = %(id)s""",
        id=event.id,
    )


def put_off(sql: Sql, event: Event, problem: str, wait: timedelta | None) -> None:
    """Try again after `wait`, or else after a backoff. After three days of this, give up."""
    backoff_seconds = _BACKOFF_SECONDS[min(event.attempts, len(_BACKOFF_SECONDS) - 1)]
    sql.queue(
        """UPDATE webhook_events SET attempts = attempts + 1, problem = %(problem)s,
               due_at = now() + %(wait)s, first_tried_at = coalesce(first_tried_at, now()),
               status = CASE WHEN first_tried_at < now() - %(patience)s::interval
                             THEN 'failed' ELSE status END
           WHERE id = %(id)s""",
        id=event.id,
        problem=problem,
        wait=wait or timedelta(seconds=backoff_seconds * random.uniform(0.8, 1.2)),
        patience=GIVE_UP_AFTER,
    )


def pause(sql: Sql, wait: timedelta) -> None:
    query = "UPDATE webhook_endpoint SET paused_until = greatest(paused_until, now() + %(wait)s)"
    sql.queue(query, wait=wait)


def mark_gone(sql: Sql) -> None:
    sql.queue("UPDATE webhook_endpoint SET is_gone = true")


async def listed(sql: Sql, status: Status, *, limit: int = 100, skip: int = 0) -> list[Event]:
    query = f"{_SELECT} WHERE status = %(status)s ORDER BY position LIMIT %(limit)s OFFSET %(skip)s"
    rows = await sql.all(query, status=status, limit=limit, skip=skip)
    return [Event(**row._asdict()) for row in rows]


async def counts(sql: Sql) -> dict[Status, int]:
    return dict(await sql.all("SELECT status, count(*) AS n FROM webhook_events GROUP BY 1"))


async def retry(sql: Sql, ids: Sequence[str] | None = None) -> int:
    """Make these due now, even if they were sent. With none named, all that haven't got through."""
    return await sql.run(
        """WITH endpoint AS (UPDATE webhook_endpoint SET is_gone = false, paused_until = NULL)
           UPDATE webhook_events SET due_at = now(), status = 'pending',
               attempts = CASE status WHEN 'pending' THEN attempts ELSE 0 END,
               first_tried_at = CASE status WHEN 'pending' THEN first_tried_at END
           WHERE coalesce(id = ANY(%(ids)s::text[]), status IN ('pending', 'failed'))""",
        ids=list(ids) if ids else None,
    )


async def dismiss(sql: Sql, ids: Sequence[str] | None = None) -> int:
    """Leave these unsent. With none named, all that were given up on."""
    return await sql.run(
        """UPDATE webhook_events SET status = 'dismissed' WHERE status IN ('pending', 'failed')
             AND coalesce(id = ANY(%(ids)s::text[]), status = 'failed')""",
        ids=list(ids) if ids else None,
    )


async def needs(sql: Sql) -> list[Need]:
    """One for all that were given up on, since one dead receiver can fail thousands."""
    row = await sql.one(
        """SELECT problem, count(*) OVER () AS failed, min(at) OVER () AS since
           FROM webhook_events WHERE status = 'failed' ORDER BY position DESC LIMIT 1"""
    )
    if row is None:
        return []
    reason = f"{count(row.failed, 'webhook')} could not be delivered to your app. {row.problem}"
    about = ("webhook:failed", "webhook", "undelivered", "", "", None)
    return [Need(*about, reason, row.since, None, "", CHOICES)]
