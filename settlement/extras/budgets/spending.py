"""How much of each budget is spent."""

from dataclasses import dataclass

from settlement.billing.approval import limit_minor
from settlement.billing.periods import Period
from settlement.bills.bills import IN_PERIOD
from settlement.config.settings import BudgetSettings
from settlement.ledger.sql import Sql
from settlement.reports.timeline import THREADS

MONTH_WIDE = ("model_calls_per_month", "charged_per_month")
_NEAR = 0.8

# What each thread has spent. A finished one's clock no longer matters, and only bills have one.
_SPENDS = f"""
    SELECT t.id AS thread_id, account, finished_at IS NULL AS is_open, name, spent,
           coalesce(hold = name, false) AS tripped
    FROM {THREADS} m JOIN threads t USING (id), LATERAL (VALUES
        ('model_calls_per_bill', coalesce((
            SELECT spent FROM budgets WHERE name = 'model_calls_per_bill' AND scope = t.id), 0)),
        ('steps_per_thread', steps),
        ('entries_per_thread', entries),
        ('deadline_days', CASE WHEN finished_at IS NULL AND kind = 'bill'
                          THEN extract(day FROM now() - clock_started_at)::int ELSE 0 END)
    ) AS spends (name, spent)"""


@dataclass(frozen=True)
class Spend:
    """With a currency, `spent` and `cap` are in its minor unit."""

    name: str
    spent: int
    cap: float | None
    held: int
    """How many threads it is holding."""
    currency: str | None = None
    account: str | None = None
    thread_id: str | None = None


@dataclass(frozen=True)
class Spending:
    month: list[Spend]
    per_thread: list[Spend]
    """The most that any one thread has spent."""
    at_risk: list[Spend]
    """Unfinished threads that have tripped a cap, or used four fifths of it."""


async def spending(sql: Sql, caps: BudgetSettings, period: str) -> Spending:
    most = await sql.all(
        f"""SELECT name, max(spent) AS spent, count(*) FILTER (WHERE tripped) AS held
            FROM ({_SPENDS}) s GROUP BY 1""",
        period=period,
    )
    found = {row.name: row for row in most}
    per_thread = [
        Spend(name, row.spent if row else 0, getattr(caps, name), row.held if row else 0)
        for name in BudgetSettings.model_fields
        if name not in MONTH_WIDE
        for row in [found.get(name)]
    ]
    near = await sql.all(
        f"""SELECT * FROM ({_SPENDS}) s
                JOIN unnest(%(names)s::text[], %(caps)s::float8[]) AS caps (name, cap) USING (name)
            WHERE is_open AND (tripped OR spent > 0 AND spent >= {_NEAR} * cap)
            ORDER BY tripped DESC, account, thread_id, name""",
        period=period,
        names=[each.name for each in per_thread],
        caps=[float(each.cap or 0) for each in per_thread],
    )
    at_risk = [
        Spend(r.name, r.spent, getattr(caps, r.name), int(r.tripped), None, r.account, r.thread_id)
        for r in near
    ]
    return Spending(await _month_wide(sql, caps, str(Period.holding(period))), per_thread, at_risk)


async def _month_wide(sql: Sql, caps: BudgetSettings, period: str) -> list[Spend]:
    """Their scopes are the month, and the month with a currency."""
    rows = await sql.all(
        """SELECT split_part(scope, ' ', 2) AS currency, spent FROM budgets
           WHERE name = ANY(%(names)s) AND split_part(scope, ' ', 1) = %(period)s""",
        names=list(MONTH_WIDE),
        period=period,
    )
    spent = dict(rows)
    held = len(await held_by(sql, "model_calls_per_month", period, None))
    month = [Spend("model_calls_per_month", spent.pop("", 0), caps.model_calls_per_month, held)]
    for currency in sorted({*spent, *caps.charged_per_month}):
        held = len(await held_by(sql, "charged_per_month", period, currency))
        cap = limit_minor(caps.charged_per_month, currency)
        month.append(Spend("charged_per_month", spent.get(currency, 0), cap, held, currency))
    return month


async def held_by(sql: Sql, name: str, period: str, currency: str | None) -> list[str]:
    rows = await sql.all(
        f"""SELECT id FROM threads t JOIN bills USING (id)
           WHERE hold = %(name)s AND {IN_PERIOD}
             AND coalesce(currency = %(currency)s::text, true)""",
        name=name,
        period=period,
        currency=currency,
    )
    return [row.id for row in rows]
