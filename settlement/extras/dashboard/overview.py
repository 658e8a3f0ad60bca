"""What only the dashboard asks: which months there are, who is working, and what interrupted it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Literal

from settlement.billing.drafts import Document
from settlement.billing.periods import Period
from settlement.bills.bills import IS_OPENING
from settlement.config import Settings
from settlement.documents import documents
from settlement.errors import SettlementError
from settlement.ledger.attempts import Request
from settlement.ledger.presence import ALIVE
from settlement.ledger.sql import Sql


@dataclass(frozen=True)
class Worker:
    id: int
    name: str
    state: Literal["alive", "finished", "drained", "lost"]
    """`lost` was killed, froze or was cut off: it went without a word."""
    started_at: datetime


@dataclass(frozen=True)
class Interruptions:
    """How many of a month's bills have met each kind."""

    drained: int
    taken_over: int
    retrying: int
    failed: int
    latest_taken_over: Sequence[str]
    """A few of their accounts."""


@dataclass(frozen=True)
class Doubt:
    """A call whose answer was lost, and what has been found out since."""

    account: str
    name: str
    kind: str
    amount_minor: int | None
    currency: str
    state: Literal["unknown", "checking", "succeeded", "pending", "rejected", "unsent", "dropped"]

    @property
    def is_open(self) -> bool:
        return self.state in ("unknown", "checking")


@dataclass(frozen=True)
class Holder:
    worker: int
    is_alive: bool


@dataclass(frozen=True)
class Evidence:
    """The ledger's record of the current attempt at an effect."""

    identity: str
    key: str
    request: Request
    provider_id: str | None
    detail: str
    sent_at: datetime
    resend_until: datetime | None


async def today(sql: Sql, settings: Settings, seller: str) -> date:
    zone = settings.sellers[seller].timezone if seller in settings.sellers else "UTC"
    day: date = (await sql.one("SELECT (now() AT TIME ZONE %(zone)s)::date AS day", zone=zone)).day
    return day


async def months(sql: Sql) -> list[str]:
    """Those with bills, latest first. It hops along the index, where DISTINCT reads every bill."""
    rows = await sql.all(
        f"""WITH RECURSIVE months AS (
               SELECT left(max(period), 7) AS period FROM bills WHERE NOT {IS_OPENING}
             UNION ALL
               SELECT (SELECT left(max(period), 7) FROM bills
                       WHERE period < m.period AND NOT {IS_OPENING})
               FROM months m WHERE m.period IS NOT NULL)
           SELECT period FROM months WHERE period IS NOT NULL ORDER BY period DESC"""
    )
    return [row.period for row in rows]


async def days(sql: Sql, period: str) -> list[tuple[str, int]]:
    """Each day of the period's month that has bills of its own, with how many."""
    rows = await sql.all(
        """SELECT period, count(DISTINCT account) AS bills FROM bills
           WHERE period BETWEEN %(month)s || '-01' AND %(month)s || '-31' AND length(period) = 10
           GROUP BY 1 ORDER BY 1""",
        month=str(Period.holding(period)),
    )
    return [(row.period, row.bills) for row in rows]


async def workers(sql: Sql, *, most_gone: int) -> list[Worker]:
    """All that are alive, then the latest that have gone."""
    rows = await sql.all(
        f"""(SELECT id, name, 'alive' AS state, started_at FROM workers
             WHERE id IN {ALIVE} ORDER BY id DESC)
          UNION ALL
            (SELECT id, name, CASE WHEN stopped_at IS NULL THEN 'lost'
                                   WHEN drained THEN 'drained' ELSE 'finished' END, started_at
             FROM workers WHERE id NOT IN {ALIVE} ORDER BY id DESC LIMIT %(most)s)""",
        most=most_gone,
    )
    return [Worker(**row._asdict()) for row in rows]


async def interruptions(sql: Sql, period: str) -> Interruptions:
    row = await sql.one(
        """WITH met AS (
               SELECT event, account, max(l.id) AS latest
               FROM thread_log l JOIN bills b ON b.id = l.thread_id
               WHERE event IN ('drained', 'taken_over', 'retrying', 'failed')
                 AND period = %(period)s
               GROUP BY 1, 2)
           SELECT count(*) FILTER (WHERE event = 'drained') AS drained,
                  count(*) FILTER (WHERE event = 'taken_over') AS taken_over,
                  count(*) FILTER (WHERE event = 'retrying') AS retrying,
                  count(*) FILTER (WHERE event = 'failed') AS failed,
                  ARRAY(SELECT account FROM met WHERE event = 'taken_over'
                        ORDER BY latest DESC LIMIT 4) AS latest_taken_over
           FROM met""",
        period=period,
    )
    return Interruptions(**row._asdict())


async def doubts(sql: Sql, period: str, *, cleared_within: timedelta) -> list[Doubt]:
    """Those that are open, and those that a recent takeover found open. In order of account."""
    rows = await sql.all(
        f"""WITH doubted AS (
                SELECT key FROM effects e JOIN threads t ON t.id = thread_id
                WHERE status = 'unknown' AND NOT superseded
                  AND (worker IS NULL OR worker NOT IN {ALIVE})
              UNION
                SELECT key FROM thread_log l JOIN effects e USING (thread_id)
                WHERE event = 'taken_over' AND at > now() - %(within)s AND 'claimed' = (
                    SELECT event FROM effect_log WHERE key = e.key AND at < l.at
                    ORDER BY id DESC LIMIT 1))
            SELECT account, name, e.kind, b.currency,
                CASE WHEN e.kind IN ('create', 'confirm') THEN p.amount_minor
                     ELSE (request ->> 'amount_minor')::bigint END AS amount_minor,
                CASE WHEN e.status <> 'unknown' THEN e.status WHEN superseded THEN 'dropped'
                     WHEN worker IN {ALIVE} THEN 'checking' ELSE 'unknown' END AS state
            FROM doubted JOIN effects e USING (key) JOIN threads t ON t.id = e.thread_id
                LEFT JOIN refunds r ON r.id = t.id LEFT JOIN messages m ON m.id = identity
                JOIN bills b ON b.id = coalesce(r.bill_id, m.bill_id, t.id)
                JOIN accounts a ON a.id = account LEFT JOIN payments p ON p.bill_id = b.id
            WHERE period = %(period)s ORDER BY account, key""",
        period=period,
        within=cleared_within,
    )
    return [Doubt(**row._asdict()) for row in rows]


async def mail_status(sql: Sql, message_id: str) -> str:
    row = await sql.one("SELECT status FROM messages WHERE id = %(id)s", id=message_id)
    return str(row.status)


async def holder(sql: Sql, thread_id: str) -> Holder | None:
    """The worker that has the thread. A lost one has it until the next claim."""
    row = await sql.one(
        f"""SELECT worker, worker IN {ALIVE} AS is_alive FROM threads
            WHERE id = %(id)s AND worker IS NOT NULL""",
        id=thread_id,
    )
    return Holder(**row._asdict()) if row else None


async def evidence(sql: Sql, identities: Sequence[str]) -> Mapping[str, Evidence]:
    rows = await sql.all(
        """SELECT identity, key, request, provider_id, detail, sent_at, resend_until
           FROM effects WHERE identity = ANY(%(identities)s) AND NOT superseded""",
        identities=list(identities),
    )
    return {row.identity: Evidence(**row._asdict()) for row in rows}


async def names(sql: Sql, accounts: Sequence[str]) -> Mapping[str, str]:
    query = "SELECT id, name FROM accounts WHERE id = ANY(%(accounts)s)"
    return dict(await sql.all(query, accounts=list(accounts)))


async def plans(sql: Sql, bill_ids: Sequence[str]) -> Mapping[str, list[str]]:
    """Those that each bill's notes could move it to."""
    query = """SELECT id, ARRAY(SELECT json_object_keys(inputs -> 'plans')) AS plans
               FROM bills WHERE id = ANY(%(ids)s)"""
    return dict(await sql.all(query, ids=list(bill_ids)))


async def hold(sql: Sql, account: str) -> str:
    """Why its charges are stopped, if they are."""
    return (await sql.one("SELECT hold FROM accounts WHERE id = %(id)s", id=account)).hold or ""


async def owed(sql: Sql, account: str) -> Mapping[str, int]:
    """By currency, over all months and after any credit."""
    query = """SELECT currency, sum(amount_minor * ((debit = ANY(books))::int
                                                    - (credit = ANY(books))::int))::bigint
               FROM journal, (SELECT ARRAY['receivable', 'balance'] AS books) theirs
               WHERE account = %(account)s GROUP BY 1 ORDER BY 1"""
    return dict(await sql.all(query, account=account))


async def document(sql: Sql, number: str) -> Document:
    row = await sql.one(
        f"SELECT {documents.COLUMNS} FROM documents d WHERE number = %(number)s", number=number
    )
    if row is None:
        raise SettlementError(f"There is no document {number!r}. Open it from its bill's page.")
    return documents.from_row(row)
