"""Answer from data: does a month agree with the provider's own books, and with itself?"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import get_args

from providers.contracts import Payments
from settlement.bills.bills import IN_PERIOD
from settlement.config import Settings
from settlement.extras.audit import money, records, service, sides, sign_off, stuck
from settlement.extras.audit.findings import Finding, Kind
from settlement.ledger.sql import Database, Sql
from settlement.reports.timeline import THREADS

# Just after a run, the planner takes a month for a few rows, and would join it by nested loops.
_WHOLE_MONTHS = "SET LOCAL enable_nestloop = off; SET LOCAL jit = off"

_NEVER_CHECKED = (
    "Money that was recorded as paid or returned outside Stripe. Compare it with the bank.",
    "What the mail server delivered. Mail is judged from our log of handovers.",
    "Stripe's fees and payouts, which `settlement payouts` checks.",
)


@dataclass(frozen=True)
class Totals:
    bills: int
    invoices: int
    credit_notes: int
    payments: int
    """That have succeeded, by the provider's count. So are `refunds`."""
    refunds: int
    mails: int
    keys: int
    sends: int
    replays: int
    """Times that an effect was answered from a record, looked up, or resent under its key."""
    drains: int
    kills: int
    """Threads taken over from a worker that died or froze."""
    retries: int
    """Back-offs from a provider that was down or slow."""
    failures: int
    """Unexpected errors of our own."""


@dataclass(frozen=True)
class Audit:
    period: str
    findings: list[Finding]
    totals: Totals
    not_checked: list[str]
    signed_off: list[str]


async def audit(
    database: Database, settings: Settings, payments: Mapping[str, Payments], period: str
) -> Audit:
    """`payments` is by seller. This changes nothing, and is safe beside running workers.

    The provider is read first. We record an intent before we act, so whatever its lists show
    is in the snapshot that follows them. Whatever we did after they began is left for next time.
    """
    async with database.snapshot() as sql:
        await sql.run(_WHOLE_MONTHS)
        began_at = (await sql.one("SELECT now()")).now
        stored = await sides.stored_intents(sql, period)
        # No snapshot covers who is alive, so one look can mistake a departure for a death.
        suspects = {finding.account for finding in await stuck.stuck(sql, period)}
    theirs = await sides.read_theirs(payments, period, stored)

    async with database.snapshot() as sql:
        await sql.run(_WHOLE_MONTHS)
        ours = await sides.read_ours(sql, period, began_at)
        await sides.keep_ours(sql, theirs, ours, payments)
        findings = [
            *money.double_charges(theirs, ours),
            *money.unknown_payments(theirs, ours, await sides.reported_strays(sql, period)),
            *await records.documents(sql, period),
            *await records.books(sql, period),
            *await money.outside_payments(sql, theirs, period),
            *await records.number_gaps(sql, period),
            *await records.unstable_keys(sql, period),
            *await records.double_mail(sql, period),
            *[each for each in await stuck.stuck(sql, period) if each.account in suspects],
        ]
        totals = await _totals(sql, period, theirs)

    async with database.snapshot() as sql:
        findings += await service.days(sql, settings, period)
    for entry in ours:
        if entry.seller in payments:
            findings += money.compare(theirs, entry)
    for seller in {entry.seller for entry in ours if entry.intent_id} - payments.keys():
        detail = f"The seller {seller!r} has left the config, so Stripe was not asked about it."
        findings.append(Finding("unchecked", None, detail))
    gravity = get_args(Kind).index
    findings.sort(key=lambda finding: (gravity(finding.kind), finding.account or ""))
    not_checked = [*_NEVER_CHECKED, *theirs.unread]
    if moved := sorted({entry.account for entry in ours if entry.moved}):
        not_checked.append(f"Payments that changed while this ran: {', '.join(moved[:20])}.")
    if given_up := sorted({entry.account for entry in ours if entry.given_up}):
        not_checked.append(f"Payments that were given up: {', '.join(given_up[:20])}.")
    async with database.session() as sql:
        findings, signed_off = await sign_off.sift(sql, findings, period)
    return Audit(period, findings, totals, not_checked, signed_off)


async def _totals(sql: Sql, period: str, theirs: sides.Theirs) -> Totals:
    ours = await sql.one(
        f"""WITH month AS {THREADS}
            SELECT * FROM
                (SELECT count(*) AS bills FROM bills WHERE {IN_PERIOD}) bills,
                (SELECT count(*) FILTER (WHERE kind = 'invoice') AS invoices,
                        count(*) FILTER (WHERE kind = 'credit_note') AS credit_notes
                 FROM documents d JOIN month ON month.id = d.bill_id) documents,
                (SELECT count(*) AS mails FROM messages JOIN month ON month.id = thread_id
                 WHERE status = 'sent') mails,
                (SELECT count(DISTINCT key) AS keys,
                        count(*) FILTER (WHERE event = 'claimed') AS sends,
                        count(*) FILTER (WHERE replayed) AS replays
                 FROM effect_log JOIN effects USING (key) JOIN month ON month.id = thread_id) sends,
                (SELECT count(*) FILTER (WHERE event = 'drained') AS drains,
                        count(*) FILTER (WHERE event = 'taken_over') AS kills,
                        count(*) FILTER (WHERE event = 'retrying') AS retries,
                        count(*) FILTER (WHERE event = 'failed') AS failures
                 FROM thread_log JOIN month ON month.id = thread_id) turns""",
        period=period,
    )
    return Totals(
        payments=sum(each.status == "succeeded" for each in theirs.payments.values()),
        refunds=sum(
            each.status == "succeeded" for paid in theirs.payments for each in theirs.refunds[paid]
        ),
        **ours._asdict(),
    )
