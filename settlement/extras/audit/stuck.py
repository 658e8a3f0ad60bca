"""What is stuck, and for how long."""

from datetime import timedelta

from settlement.extras.audit.findings import Finding
from settlement.ledger.presence import ALIVE
from settlement.ledger.sql import Sql
from settlement.reports.needs import needs
from settlement.reports.timeline import THREADS

_APPROVAL_WAIT = timedelta(days=7)
_SETTLING_WAIT = timedelta(minutes=5)  # For a running worker to ask about an unknown outcome.
_WORK_WAIT = timedelta(hours=1)
_POLL_WAIT = timedelta(days=2)  # A daily run is often enough to follow a slow or declined payment.
_MOST_RETRIES = 12  # About ten minutes of backing off.


async def stuck(sql: Sql, period: str) -> list[Finding]:
    return [*await _for_a_person(sql, period), *await _for_a_worker(sql, period)]


async def _for_a_person(sql: Sql, period: str) -> list[Finding]:
    clock = await sql.one(f"SELECT now(), EXISTS {ALIVE} AS anyone_working")
    findings = []
    for need in await needs(sql, through=period):
        waited = clock.now - need.since
        if need.kind == "approval" and waited < _APPROVAL_WAIT:
            continue
        is_being_settled = need.kind == "unknown" and not need.actions and clock.anyone_working
        if is_being_settled and waited < _SETTLING_WAIT:
            continue
        what = {
            "approval": "Awaiting approval",
            "held": "Held",
            "unknown": f"The outcome of its {need.cause.replace('_', ' ')} has been unknown",
            "mail": "Its mail has waited",
            "refund": f"The failed refund {need.ticket} has waited",
        }.get(need.kind, "Open")
        if "" < need.period < period:
            what = f"From {need.period}: {what}"
        findings.append(
            Finding(
                "incident" if need.kind == "incident" else "stuck",
                need.account or None,
                f"{what} for {_spoken(waited)}. {need.reason}",
                need.commands[0],
            )
        )
    return findings


async def _for_a_worker(sql: Sql, period: str) -> list[Finding]:
    """Threads that need no person, and yet aren't getting anywhere."""
    rows = await sql.all(
        f"""SELECT * FROM (
                SELECT account, t.reason, now() - CASE WHEN worker IS NULL AND retries = 0
                        THEN coalesce(due_at, logged_at) ELSE logged_at END AS waited,
                    CASE WHEN worker IN {ALIVE} THEN NULL
                         WHEN worker IS NOT NULL AND NOT EXISTS {ALIVE} THEN 'Its worker was lost'
                         WHEN due_at IS NULL THEN 'It is unfinished, and fell off the queue'
                         WHEN retries >= %(most_retries)s THEN 'It keeps failing, most recently'
                         WHEN due_at < now() - CASE WHEN is_polled OR EXISTS {ALIVE}
                                               THEN %(poll_wait)s ELSE %(work_wait)s END
                         THEN 'No worker has taken it since it fell due' END AS problem
                FROM {THREADS} m JOIN threads t USING (id), LATERAL (
                    SELECT pause IS NOT DISTINCT FROM 'waiting' AND retries = 0 AND NOT woken
                               AS is_polled,
                           coalesce(max(at), clock_started_at) AS logged_at
                    FROM thread_log WHERE thread_id = t.id) l
                WHERE finished_at IS NULL AND hold IS NULL
                  AND (due_at IS NOT NULL OR node IS DISTINCT FROM 'approve')
                  AND NOT EXISTS (SELECT FROM effects WHERE thread_id = t.id
                                  AND status = 'unknown' AND NOT superseded)
            ) unfinished WHERE problem IS NOT NULL""",
        period=period,
        most_retries=_MOST_RETRIES,
        poll_wait=_POLL_WAIT,
        work_wait=_WORK_WAIT,
    )
    return [
        Finding(
            "stuck",
            row.account,
            f"{row.problem} {_spoken(row.waited)} ago. {row.reason}".strip(),
            f"settlement run {period}",
        )
        for row in rows
    ]


def _spoken(waited: timedelta) -> str:
    seconds = max(int(waited.total_seconds()), 0)
    for unit, length in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds // length} {unit}"
    return "1 second" if seconds == 1 else f"{seconds} seconds"
