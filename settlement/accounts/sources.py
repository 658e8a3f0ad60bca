"""From imported rows, the config and what has been billed, to a bill's inputs."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time
from zoneinfo import ZoneInfo

from psycopg.types.json import Jsonb
from pydantic import TypeAdapter

from settlement.accounts import changes
from settlement.billing.drafts import Unbillable
from settlement.billing.inputs import DailyUsage, History, Inputs, Subscription
from settlement.billing.parties import real_tax_id
from settlement.billing.periods import Period, day_in
from settlement.billing.segments import resolved
from settlement.config import Settings
from settlement.ledger.sql import Row, Sql

_BATCH = 1000
_DAYS = TypeAdapter(tuple[DailyUsage, ...])
_ROWS = TypeAdapter(list[Subscription])

# Every part of `gather` is a look-up by account. Planning or compiling it each time would take
# far longer than running it.
_BY_INDEX = """SELECT set_config('jit', 'off', true), set_config('enable_seqscan', 'off', true),
    set_config('plan_cache_mode', 'force_generic_plan', true)"""

_IS_OPENING = "length(period) > 10"  # As `periods.is_opening`.

_ZONE = "LATERAL (SELECT coalesce(a.timezone, %(zones)s::jsonb ->> a.seller, 'UTC') AS zone) z"

# The window `w` of the month that starts on `{0}`. It meets its billed neighbours exactly, so a
# change of zone neither repeats nor drops usage.
_WINDOW = """LATERAL (
    SELECT coalesce(own.timezone, z.zone) AS zone, {0} AS first_day, n.next_day,
        coalesce(own.usage_from, before.usage_until, {0}::timestamp AT TIME ZONE z.zone)
            AS usage_from,
        coalesce(own.usage_until, after.usage_from, n.next_day::timestamp AT TIME ZONE z.zone)
            AS usage_until,
        own.plans
    FROM (SELECT ({0} + interval '1 month')::date AS next_day) n
        LEFT JOIN billed_months own ON (own.account, own.first_day) = (a.id, {0})
        LEFT JOIN billed_months after ON (after.account, after.first_day) = (a.id, n.next_day)
        LEFT JOIN billed_months before
            ON (before.account, before.first_day) = (a.id, ({0} - interval '1 month')::date)
    OFFSET 0) w"""
_OWN_WINDOW = _WINDOW.format("%(first_day)s::date")

_DAILY_USAGE = """(
    SELECT coalesce(json_agg(days ORDER BY meter, day, subscription), '[]') FROM (
        SELECT meter, subscription,
               least(greatest((at AT TIME ZONE w.zone)::date, w.first_day), w.next_day - 1) AS day,
               sum(quantity)::text AS sum, count(*) AS count, max(quantity)::text AS max,
               (array_agg(quantity ORDER BY at DESC, quantity DESC))[1]::text AS latest
        FROM usage
        WHERE account = a.id AND at >= w.usage_from AND at < w.usage_until AND %(with_usage)s
        GROUP BY 1, 2, 3
    ) days
)"""

# From the month after the last that was billed, or from the first that has changed since.
_SINCE = f"""LATERAL (SELECT least(%(since)s::date, {changes.SINCE}, coalesce(
    (SELECT (max(first_day) + interval '1 month')::date FROM billed_months
     WHERE account = a.id AND first_day < %(first_day)s), '2000-01-01')) AS since OFFSET 0) s"""

# The months that have been run. One that the account missed is made up for, if it came before this
# one and nothing keeps it for a bill of its own.
_MONTHS = f"""(
    SELECT coalesce(json_object_agg(period, json_build_object(
        'plans', coalesce(w.plans, '{{}}'), 'usage', {_DAILY_USAGE}, 'timezone', w.zone,
        'usage_from', w.usage_from, 'usage_until', w.usage_until)), '{{}}')
    FROM (SELECT period FROM months UNION SELECT to_char(first_day, 'YYYY-MM') FROM billed_months
          WHERE account = a.id AND first_day >= since) m,
        {_WINDOW.format("(m.period || '-01')::date")}
    WHERE m.period >= to_char(s.since, 'YYYY-MM') AND (w.plans IS NOT NULL OR (
        m.period < %(month)s AND m.period >= coalesce(%(first_period)s, '')
        AND w.usage_until <= now()
        AND NOT EXISTS (SELECT FROM bills WHERE account = a.id AND period = m.period)
        AND NOT EXISTS (SELECT FROM notes WHERE account = a.id AND period = m.period))))"""

# `rebill` reverses all that the bill before it charged, credited or settled.
_IS_REBILLED = """EXISTS (SELECT FROM bills later
    WHERE (later.account, later.period) = (b.account, b.period) AND later.revision > b.revision)"""
_ITEM = """to_jsonb(i) - '{id,account,cause,net_minor,tax_minor,day}'::text[] || jsonb_build_object(
    'quantity', i.quantity::text, 'price', i.price::text,
    'source', CASE WHEN source = 'document' AND b.unwinding IS NOT NULL THEN 'cancelled'
                   ELSE source END,
    'other_seller', coalesce(b.seller <> a.seller, false),
    'corrects_elsewhere', coalesce(length(b.period) > 10 AND source = 'document', false),
    'keeps_price', NOT EXISTS (
        SELECT FROM bills old JOIN items o ON o.bill_id = old.id
        WHERE (old.account, old.period) = (a.id, %(period)s) AND old.unwinding IS NOT NULL
          AND (o.plan, o.term_start) = (i.plan, i.term_start) AND o.id < i.id AND %(is_bill)s))"""
_ITEMS = f"""FROM items i LEFT JOIN bills b ON b.id = i.bill_id
    WHERE i.account = a.id AND NOT {_IS_REBILLED}"""

_OTHER_OPEN_BILLS = """FROM bills o
    WHERE account = a.id AND period <> %(period)s AND state IN ('pending', 'awaiting_approval')"""

# A day's bill and another can both be due the same service. After a restore, it goes to the one
# whose lost payment came first. Stripe lists the newest first, so that has the later incident.
_TURN = """coalesce((SELECT max(i.id) FROM bills b JOIN incidents i ON provider_id = adopted_payment
    WHERE (b.account, b.period) = (a.id, {0}) AND kind = 'stray_payment' AND unwinding IS NULL
      AND 10 IN (length(o.period), length(%(period)s))), 0)"""
_OWN_TURN, _ITS_TURN = _TURN.format("%(period)s"), _TURN.format("o.period")

_HISTORY = f"""json_build_object(
    'since', since,
    'first_period', coalesce(%(first_period)s, least(
        (SELECT min(period) FROM months), %(month)s,
        (SELECT left(min(period), 7) FROM bills WHERE account = a.id AND NOT {_IS_OPENING}))),
    'has_first_period', %(first_period)s::text IS NOT NULL,
    'months', {_MONTHS},
    'open_months', array(SELECT period {_OTHER_OPEN_BILLS} AND inputs IS NULL
                         AND {_OWN_TURN} <= {_ITS_TURN}),
    'billed', array(SELECT {_ITEM} {_ITEMS} AND term_end >= since ORDER BY i.id) || array(
        SELECT i || jsonb_build_object('bill_id', b.id, 'source', 'draft')
        FROM bills b, jsonb_array_elements(b.items) i
        WHERE b.account = a.id AND b.items IS NOT NULL AND (i ->> 'term_end')::date >= since),
    'noted', array(SELECT jsonb_array_elements(adjustments) FROM billed_months
                   WHERE account = a.id AND adjustments IS NOT NULL ORDER BY first_day),
    'timings', array(
        SELECT jsonb_build_object('subscription', subscription, 'plan', plan, 'cadence', cadence,
                                  'until', term_end)
        {_ITEMS} AND kind = 'fee' AND sign > 0 AND EXISTS (
            SELECT FROM items WHERE account = a.id AND kind = 'fee'
              AND cadence IS DISTINCT FROM %(cadences)s::jsonb ->> plan)
        GROUP BY term_end, subscription, plan, cadence ORDER BY term_end),
    'anchors', (SELECT coalesce(json_object_agg(first_paid_day, anchor), '{{}}')
                FROM anchors WHERE account = a.id),
    'unseen', array(SELECT to_char(since, 'YYYY-MM') FROM changes c
                    WHERE account = a.id AND unseen))"""

_LIVE_ROWS = """SELECT FROM subscriptions s
    WHERE s.account = a.id AND s.first_day <= %(last_day)s
      AND coalesce(s.last_day >= %(first_day)s, true)
      AND NOT EXISTS (SELECT FROM subscriptions later
                      WHERE (later.account, later.subscription) = (a.id, s.subscription)
                        AND later.first_day > s.first_day AND later.first_day <= %(first_day)s)"""
# Of the live row `s`: nothing could make its fee come to nothing, or be another bill's.
_HAS_FEE = """NOT EXISTS (SELECT FROM subscriptions WHERE account = a.id
                    AND (trial_end >= %(first_day)s OR billed_through IS NOT NULL OR fee = 0
                         OR s.inherits <> '{}' AND first_day < s.first_day))
    AND NOT EXISTS (SELECT FROM items WHERE account = a.id AND term_end >= %(first_day)s)
    AND NOT EXISTS (SELECT FROM billed_months
                    WHERE account = a.id AND first_day >= %(first_day)s)"""

_MAY_OWE_FOR_A_MONTH = """subscribed
    OR EXISTS (SELECT FROM subscriptions WHERE account = a.id) AND NOT EXISTS (
        SELECT FROM billed_months WHERE account = a.id AND first_day >= %(first_day)s)
    OR EXISTS (SELECT FROM usage WHERE account = a.id AND at >= %(first_day)s::date - 1
               AND at < %(last_day)s::date + 2)
    OR EXISTS (SELECT FROM charges WHERE account = a.id AND day <= %(last_day)s)
    OR EXISTS (SELECT FROM items WHERE account = a.id AND term_end >= %(first_day)s)
    OR EXISTS (SELECT FROM changes WHERE account = a.id)
    OR EXISTS (SELECT FROM usage_changes WHERE account = a.id)"""

# What stops an earlier day's bill from being drafted would stop one more every day.
_HAS_A_HELD_DAY = """a.id IN (SELECT account FROM threads JOIN bills USING (id)
    WHERE hold IS NOT NULL AND inputs IS NULL AND length(period) = 10 AND period < %(period)s)"""

_SAME = "FROM subscriptions o WHERE (o.account, o.subscription) = (a.id, s.subscription)"
# The column `{0}` of the row `s`, or of the earlier row from which it inherits the field `{1}`.
_KEPT = f"""(SELECT o.{{0}} {_SAME} AND o.first_day <= s.first_day AND '{{1}}' <> ALL(o.inherits)
    ORDER BY o.first_day DESC LIMIT 1)"""

# Narrow, so that a daily run with nothing due prices nobody: a change, a charge with no item, or a
# row in advance whose latest paid day has none.
_MAY_OWE_BY_A_DAY = f"""EXISTS (SELECT FROM changes WHERE account = a.id)
    OR EXISTS (SELECT FROM charges c WHERE account = a.id AND day <= %(last_day)s AND amount <> 0
        AND NOT EXISTS (SELECT FROM billed_months
                        WHERE account = a.id AND first_day >= date_trunc('month', c.day)::date)
        AND NOT EXISTS (SELECT FROM items WHERE account = a.id AND term_end >= c.day
                        AND kind = 'charge' AND subject = c.id::text))
    OR EXISTS (SELECT FROM subscriptions s, LATERAL (SELECT least(
            %(last_day)s, (SELECT min(o.first_day) - 1 {_SAME} AND o.first_day > s.first_day),
            (SELECT day FROM {_KEPT.format("last_day", "end")} kept (day) WHERE day >= s.first_day)
        ) AS day OFFSET 0) latest
        WHERE account = a.id AND first_day <= %(last_day)s AND plan = ANY(%(in_advance)s::text[])
          AND latest.day >= %(ours_from)s
          AND NOT EXISTS (
            SELECT FROM items WHERE account = a.id AND kind = 'fee' AND cadence <> 'arrears'
              AND subscription = s.subscription AND term_end >= latest.day
            GROUP BY first_day, last_day
            HAVING sum(sign) > 0 AND latest.day BETWEEN first_day AND last_day)
          AND (coalesce({_KEPT.format("trial_end", "trial_end")} < latest.day, true)
               OR EXISTS (SELECT {_SAME} AND o.last_day < s.first_day)))"""


@dataclass(frozen=True)
class Candidate:
    """An account that may have something to pay for a month or a day."""

    account: str
    seller: str
    subscribed: bool
    has_fee: bool
    """Surely, in arrears. If not, only pricing it will show whether it has a bill."""
    due_at: datetime
    """When its month ends, or its day begins."""
    billed: bool


@dataclass(frozen=True)
class Gathered:
    inputs: Inputs
    seller: str
    last_import: int
    has_earlier_reading: bool
    """An earlier month's bill, still to be charged, may change its subscription."""
    goes_after: str | None
    """The period of a bill that has adopted a payment, and must be invoiced first."""


def _parameters(settings: Settings, period: str) -> dict[str, object]:
    month = Period.holding(period)
    return {
        "period": period,
        "month": str(month),
        "first_day": month.first_day,
        "last_day": day_in(period) or month.last_day,
        "zones": Jsonb({name: seller.timezone for name, seller in settings.sellers.items()}),
    }


async def candidates(
    sql: Sql, settings: Settings, period: str, account: str | None = None
) -> AsyncIterator[list[Candidate]]:
    """The accounts that may need a bill for this period, in batches so that memory stays flat."""
    month, day, after = Period.holding(period), day_in(period), ""
    plans = {name: plan.on(month.first_day) for name, plan in settings.plans.items()}
    first_run = (await sql.one("SELECT min(period) FROM months")).min or str(month)
    while rows := await sql.all(
        f"""SELECT * FROM (
                SELECT a.id, a.seller, z.zone,
                    EXISTS (SELECT FROM bills WHERE account = a.id AND period = %(period)s)
                        OR {_HAS_A_HELD_DAY if day else "false"} AS billed,
                    EXISTS ({_LIVE_ROWS}) AS subscribed,
                    EXISTS ({_LIVE_ROWS} AND plan = ANY(%(with_fee)s::text[]) AND {_HAS_FEE})
                        AS has_fee
                FROM accounts a, {_ZONE}
                WHERE a.id > %(after)s AND a.id = coalesce(%(account)s, a.id) ORDER BY a.id OFFSET 0
            ) a
            WHERE billed OR {_MAY_OWE_BY_A_DAY if day else _MAY_OWE_FOR_A_MONTH}
            ORDER BY id LIMIT {_BATCH}""",
        after=after,
        account=account,
        with_fee=[n for n, p in plans.items() if p.billed == "arrears" and p.fee and not day],
        ours_from=Period.parse(settings.first_period or min(first_run, str(month))).first_day,
        in_advance=[name for name, plan in plans.items() if plan.billed == "advance"],
        **_parameters(settings, period),
    ):
        yield [
            Candidate(r.id, r.seller, r.subscribed, r.has_fee, due_at(period, r.zone), r.billed)
            for r in rows
        ]
        after = rows[-1].id


def due_at(period: str, zone: str) -> datetime:
    """When it may be run: a day once it has begun, and a month once it has ended."""
    day = day_in(period)
    return (
        datetime.combine(day, time(), ZoneInfo(zone)) if day else Period.parse(period).ends_at(zone)
    )


async def gather(
    sql: Sql,
    settings: Settings,
    period: str,
    accounts: Sequence[str],
    *,
    since: date | None = None,
    is_bill: bool = True,
    with_usage: bool = True,
) -> dict[str, Gathered | Unbillable]:
    """Read all that these accounts' bills depend on.

    It is one statement, so an import is either wholly in a bill or wholly after it.

    To act on it, hold the account's lock, or two bills could both take one difference. `since`
    rates more than has changed. Only a bill that is made again reads the config's prices again.
    """
    sql.queue(_BY_INDEX)
    rows = await sql.all(
        f"""SELECT a.id, a.seller, w.zone, usage_from, usage_until,
                json_build_object('name', name, 'email', email, 'address', address,
                    'country', country, 'state', state, 'tax_id', tax_id, 'business', business,
                    'sez', sez, 'po_number', po_number) AS customer,
                (SELECT coalesce(json_agg(json_build_object('plan', plan, 'start', first_day,
                            'end', last_day, 'seats', seats, 'name', subscription, 'fee', fee::text,
                            'trial_end', trial_end, 'billed_through', billed_through,
                            'inherits', inherits)), '[]')
                 FROM subscriptions WHERE account = a.id) AS subscriptions,
                (SELECT coalesce(json_agg(json_build_object('id', id, 'kind', kind,
                            'value', value::text, 'first_day', first_day, 'last_day', last_day,
                            'reason', reason, 'months', months, 'reach', reach)
                        ORDER BY first_day, kind, value, reason), '[]')
                 FROM adjustments WHERE account = a.id) AS adjustments,
                (SELECT coalesce(json_agg(json_build_object('id', id, 'day', day, 'description',
                            description, 'amount', amount::text, 'quantity', quantity::text,
                            'currency', currency) ORDER BY day, description, amount), '[]')
                 FROM charges WHERE account = a.id AND day >= since) AS charges,
                EXISTS (SELECT FROM bills WHERE account = a.id AND period < %(period)s
                        AND state IN ('pending', 'awaiting_approval') AND reading IS NOT NULL)
                    AS has_earlier_reading,
                (SELECT min(period) {_OTHER_OPEN_BILLS} AND {_OWN_TURN} < {_ITS_TURN})
                    AS goes_after,
                array(SELECT note FROM notes WHERE account = a.id AND period = %(period)s
                      ORDER BY id) AS notes,
                {_DAILY_USAGE}::text AS usage, {_HISTORY}::text AS history,
                (SELECT coalesce(max(id), 0) FROM imports) AS last_import
            FROM accounts a, {_ZONE}, {_OWN_WINDOW}, {_SINCE} WHERE a.id = ANY(%(accounts)s)""",
        accounts=list(accounts),
        since=(since or Period.holding(period).first_day).replace(day=1),
        is_bill=is_bill,
        with_usage=with_usage,
        first_period=settings.first_period,
        cadences=Jsonb({name: plan.cadence for name, plan in settings.plans.items()}),
        **_parameters(settings, period),
    )
    return {row.id: _gathered(row, settings, period) for row in rows}


async def gather_one(
    sql: Sql, settings: Settings, period: str, account: str, *, is_bill: bool = True
) -> Gathered:
    found = (await gather(sql, settings, period, [account], is_bill=is_bill))[account]
    if isinstance(found, Unbillable):
        raise found
    return found


async def furthest(sql: Sql, period: str = "") -> str:
    """The latest month or day that has been run, counting `period`. Before any run, today."""
    row = await sql.one(
        f"""SELECT coalesce(max(period), '') AS month, now()::date::text AS today,
               (SELECT coalesce(max(period), '') FROM bills WHERE NOT {_IS_OPENING}) AS bill
           FROM months"""
    )
    # A month reaches further than any of its days.
    known = filter(None, (row.month, row.bill, period))
    return str(max(known, key=lambda each: f"{each}-99"[:10], default=row.today))


def _gathered(row: Row, settings: Settings, period: str) -> Gathered | Unbillable:
    if row.seller not in settings.sellers:
        return Unbillable(
            f"The seller {row.seller!r} is not in the config. Add it under [sellers], or import "
            "the account with the right seller."
        )
    history = History.model_validate_json(row.history)
    used = {each["plan"] for each in row.subscriptions} | {each.value for each in history.noted}
    inputs = Inputs(
        account=row.id,
        period=period,
        timezone=row.zone,
        usage_from=row.usage_from,
        usage_until=row.usage_until,
        seller=settings.sellers[row.seller],
        customer=row.customer | {"tax_id": real_tax_id(row.customer["tax_id"])},
        subscriptions=resolved(_ROWS.validate_python(row.subscriptions)),
        plans={name: plan for name, plan in settings.plans.items() if row.notes or name in used},
        usage=() if day_in(period) else _DAYS.validate_json(row.usage),
        adjustments=row.adjustments,
        charges=row.charges,
        notes=row.notes,
        history=history,
    )
    return Gathered(inputs, row.seller, row.last_import, row.has_earlier_reading, row.goes_after)
