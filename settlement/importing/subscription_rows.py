"""One row of subscriptions: a whole one, a change to a stored one, or one of Stripe's."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import date
from decimal import Decimal
from zoneinfo import ZoneInfo

from settlement.accounts.agreements import Subscription
from settlement.billing import inputs
from settlement.billing.inputs import MAIN
from settlement.billing.periods import DAY, Period
from settlement.billing.plans import MONTHS, Plan
from settlement.billing.segments import INHERITED, resolved
from settlement.billing.wording import quoted
from settlement.config import Settings
from settlement.importing.cells import key
from settlement.importing.numbers import currencies_of
from settlement.importing.rows import Invalid, Row, Skipped

MOST_SEATS = 1_000_000

_LIVE = ("active", "live", "trialing", "trial", "intrial", "pastdue", "unpaid", "pending", "future")
_ENDED = ("canceled", "cancelled", "ended", "expired", "terminated", "inactive", "nonrenewing")

_INTERVALS = {
    "month": ("month", "monthly", "months", "1month", "permonth"),
    "quarter": ("quarter", "quarterly", "3months", "every3months"),
    "year": ("year", "yearly", "annual", "annually", "1year", "12months", "peryear"),
}


class Reader:
    def __init__(
        self, settings: Settings, stored: Mapping[str, list[Subscription]], *, replacing: bool
    ) -> None:
        self._settings = settings
        self._stored = stored
        self._replacing = replacing
        self._items: dict[tuple[str, str], str] = {}

    def read(self, row: Row, account: str, zone: ZoneInfo) -> Subscription:
        name = row.subscription() or MAIN
        if row.record.layout.from_a_system:
            return self._from_stripe(row, account, name, zone)
        found = self._basis(row, account, name, zone)
        plan = self._plan(row, found.plan)
        if row.has("seats"):
            found = replace(found, seats=_seats(row))
        if row.has("fee"):
            found = replace(found, fee=_fee(row, plan))
        if row.has("end"):
            found = replace(found, last_day=_end(row, "end", zone, found.first_day))
        if row.has("trial_end"):
            found = replace(found, trial_end=_trial_end(row, zone))
        if row.has("billed_through"):
            found = replace(found, billed_through=_end(row, "billed_through", zone))
        found = replace(found, inherits=tuple(e for e in found.inherits if not row.has(e)))
        others = [each.priced for each in self._stored.get(account, []) if not self._replacing]
        for whole in resolved([*others, found.priced]):
            if (whole.name, whole.start) == (name, found.first_day):
                _check_status(row, whole.end, whole.trial_end)
        return found

    def _basis(self, row: Row, account: str, name: str, zone: ZoneInfo) -> Subscription:
        """The stored row that it changes, or a new one that follows the row before it."""
        is_dated = any(map(row.has, ("start", "plan", "seats", "fee")))
        start = row.day("start", zone) if is_dated else date.max
        before = None if self._replacing else self._in_force(account, name, start)
        if row.has("plan") or self._replacing:
            plan = row.choice("plan", self._settings.plans, "a plan in settlement.toml")
        elif before and not (is_dated and (self._whole(before).end or start) < start):
            plan = self._whole(before).plan
        else:
            raise Invalid("account", "it has no such subscription; add the columns plan, start")
        if before and (before.first_day == start or not is_dated):
            is_same = plan == self._whole(before).plan
            return replace(before, plan=plan, fee=before.fee if is_same else None)
        return Subscription(account, plan, start, None, 1, name, inherits=INHERITED)

    def _whole(self, stored: Subscription) -> inputs.Subscription:
        rows = resolved([each.priced for each in self._stored[stored.account]])
        key = (stored.subscription, stored.first_day)
        return next((each for each in rows if (each.name, each.start) == key), stored.priced)

    def _plan(self, row: Row, name: str) -> Plan:
        """An interval and a currency belong to the plan, so the file's must be the same."""
        if (plan := self._settings.plans.get(name)) is None:
            raise Invalid("plan", f"{quoted(name)} is no longer in settlement.toml; put it back")
        fix = "name another plan, or correct this"
        if (text := row.optional("interval")) and key(text) not in _INTERVALS[plan.interval]:
            reason = f"it is {quoted(text)}, but {name} is billed by the {plan.interval}"
            raise Invalid("interval", f"{reason}; {fix}")
        if (text := row.optional("currency")) and plan.currency not in currencies_of(text):
            raise Invalid(
                "currency", f"it is {quoted(text)}, but {name} is in {plan.currency}; {fix}"
            )
        return plan

    def _from_stripe(self, row: Row, account: str, name: str, zone: ZoneInfo) -> Subscription:
        if key(row.cell("status")).startswith("incomplete"):
            raise Skipped("These subscriptions never began at Stripe:", name)
        start = row.day("start", zone)
        end = _stripes_end(row, zone, start)
        first_period = self._settings.first_period
        if end and first_period and Period.of(end) < Period.parse(str(first_period)):
            raise Skipped(f"These subscriptions ended before {first_period}:", name)
        plan = row.choice("plan", self._settings.plans, "a plan in settlement.toml")
        if self._items.setdefault((account, name), plan) != plan:
            raise Invalid("subscription", "an earlier row has it too; give this item its own id")
        seats, trial_end = _seats(row), _end(row, "trial_end", zone)
        _check_status(row, end, trial_end)
        fee = _stripes_fee(row, self._plan(row, plan), seats)
        latest = self._in_force(account, name, date.max)
        if latest is None or self._replacing:
            self._mention_paid_days(row, self._settings.plans[plan], zone, end)
            return Subscription(account, plan, start, end, seats, name, fee, trial_end)
        if (latest.plan, latest.seats, latest.fee) != (plan, seats, fee):
            raise Invalid(
                "subscription",
                "its plan, seats or price has changed, and the export doesn't say since when; "
                "import the change with its start, or use --replace if it was always so",
            )
        if end and end < latest.first_day:
            raise Invalid(
                "end", f"a stored row starts after it, on {latest.first_day}; remove that"
            )
        return replace(latest, last_day=end, trial_end=trial_end)

    def _mention_paid_days(self, row: Row, plan: Plan, zone: ZoneInfo, end: date | None) -> None:
        """Stripe bills in advance from any day of the month, and our months begin on the first."""
        first_period = self._settings.first_period
        if not first_period or row.is_empty("period_end"):
            return
        ours, last_day = Period.parse(first_period), row.day("period_end", zone) - DAY
        began = Period.of(last_day + DAY).plus(-MONTHS[plan.interval])
        if last_day >= ours.first_day and (plan.interval == "month" or began >= ours):
            row.remark(
                f"Stripe may have charged for these days, and from {first_period} so will "
                "Settlement. So that nobody pays twice, import them as waive_days adjustments:",
                f"{row.cell('account')}, up to {min(last_day, end or last_day)}",
            )

    def _in_force(self, account: str, name: str, day: date) -> Subscription | None:
        stored = (each for each in self._stored.get(account, []) if each.subscription == name)
        begun = (each for each in stored if each.first_day <= day)
        return max(begun, key=lambda each: each.first_day, default=None)


def _stripes_end(row: Row, zone: ZoneInfo, start: date) -> date | None:
    """`Canceled At` is when the customer gave notice, which may be long before the end."""
    column = "end"
    if row.is_empty("end") and key(row.cell("status")) in _ENDED:
        column = "canceled_at"
    elif row.is_empty("end") and (row.yes_or_no("ends_with_period") or row.cell("canceled_at")):
        column = "period_end"
    elif row.is_empty("end"):
        return None
    if row.cell(column) == row.cell("period_end"):
        # The day on which it would have been renewed belongs to the next term.
        return max(start, row.day(column, zone) - DAY)
    return _end(row, column, zone, start)


def _stripes_fee(row: Row, plan: Plan, seats: int) -> Decimal | None:
    if row.has("fee") or row.is_empty("amount"):
        return _fee(row, plan)
    amount = row.money("amount", {plan.currency})
    if amount in (plan.fee, plan.fee * seats):
        return None  # So that it follows the plan when the plan's price changes.
    if seats > 1 or not plan.fee:
        raise Invalid(
            "amount",
            f"the plan's fee is {plan.fee:f}; if this is the fee for one seat, add --map "
            "fee=Amount, and to charge the plan's, add --ignore Amount",
        )
    row.remark(
        "These keep their price at Stripe, in place of the plan's fee:",
        f"{row.cell('account')}, {amount:f}",
    )
    return amount


def _seats(row: Row) -> int:
    # NaN or n/a may be a lookup that failed, and one seat would then be a wrong guess.
    if row.cell("seats").casefold() in ("", "-", "null", "\\n"):
        return 1
    seats = row.number("seats", places=0)
    if not 1 <= seats <= MOST_SEATS or seats != int(seats):
        raise Invalid("seats", f"it is {seats:f}; give a whole number from 1 to {MOST_SEATS:,}")
    return int(seats)


def _fee(row: Row, plan: Plan) -> Decimal | None:
    return None if row.is_empty("fee") else row.money("fee", {plan.currency})


def _end(row: Row, column: str, zone: ZoneInfo, first_day: date = date.min) -> date | None:
    day = date.max if row.is_empty(column) else row.last_day(column, zone, first_day)
    return None if day == date.max else day


def _trial_end(row: Row, zone: ZoneInfo) -> date | None:
    """One in 9999 never ends."""
    return None if row.is_empty("trial_end") else row.last_day("trial_end", zone, date.min)


def _check_status(row: Row, end: date | None, trial_end: date | None) -> None:
    """Only dates decide what is billed, so a status that they don't bear out is refused."""
    if (status := row.optional("status")) is None:
        return
    if key(status) not in _LIVE and end is None:
        cause = "has no end" if key(status) in _ENDED else "would be billed as if active"
        raise Invalid(
            "status", f"it is {quoted(status)}, but {cause}; give its last day, or drop the row"
        )
    if key(status).startswith("incomplete"):
        raise Invalid("status", f"it is {quoted(status)}, so it never began; drop the row")
    if "trial" in key(status) and trial_end is None:
        raise Invalid("status", f"it is {quoted(status)}; give its last free day in trial_end")
