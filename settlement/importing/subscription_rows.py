"""One row of subscriptions: a whole one, or a change to a stored one."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import date
from decimal import Decimal
from zoneinfo import ZoneInfo

from settlement.accounts.agreements import Subscription
from settlement.billing import inputs
from settlement.billing.inputs import MAIN
from settlement.billing.plans import Plan
from settlement.billing.segments import INHERITED, resolved
from settlement.billing.wording import quoted
from settlement.config import Settings
from settlement.importing.cells import key
from settlement.importing.numbers import currencies_of
from settlement.importing.rows import Invalid, Row

MOST_SEATS = 1_000_000

_LIVE = ("active", "live", "trialing", "trial", "intrial", "pastdue", "unpaid", "pending", "future")
ENDED = ("canceled", "cancelled", "ended", "expired", "terminated", "inactive", "nonrenewing")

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

    def read(self, row: Row, account: str, zone: ZoneInfo) -> Subscription:
        name = row.subscription() or MAIN
        found = self._basis(row, account, name, zone)
        plan = self._plan(row, found.plan)
        if row.has("seats"):
            found = replace(found, seats=read_seats(row))
        if row.has("fee"):
            found = replace(found, fee=read_fee(row, plan))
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
                check_status(row, whole.end, whole.trial_end)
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
        if (text := row.optional("interval")) and not self._is_billed_by(plan, text):
            reason = f"it is {quoted(text)}, but {name} is billed by the {plan.interval}"
            raise Invalid("interval", f"{reason}; {fix}")
        if (text := row.optional("currency")) and plan.currency not in currencies_of(text):
            raise Invalid(
                "currency", f"it is {quoted(text)}, but {name} is in {plan.currency}; {fix}"
            )
        return plan

    def _is_billed_by(self, plan: Plan, interval: str) -> bool:
        return key(interval) in _INTERVALS[plan.interval]

    def _in_force(self, account: str, name: str, day: date) -> Subscription | None:
        stored = (each for each in self._stored.get(account, []) if each.subscription == name)
        begun = (each for each in stored if each.first_day <= day)
        return max(begun, key=lambda each: each.first_day, default=None)


def read_seats(row: Row) -> int:
    # NaN or n/a may be a lookup that failed, and one seat would then be a wrong guess.
    if row.cell("seats").casefold() in ("", "-", "null", "\\n"):
        return 1
    seats = row.number("seats", places=0)
    if not 1 <= seats <= MOST_SEATS or seats != int(seats):
        raise Invalid("seats", f"it is {seats:f}; give a whole number from 1 to {MOST_SEATS:,}")
    return int(seats)


def read_fee(row: Row, plan: Plan) -> Decimal | None:
    return None if row.is_empty("fee") else row.money("fee", {plan.currency})


def _end(row: Row, column: str, zone: ZoneInfo, first_day: date = date.min) -> date | None:
    day = date.max if row.is_empty(column) else row.last_day(column, zone, first_day)
    return None if day == date.max else day


def _trial_end(row: Row, zone: ZoneInfo) -> date | None:
    """One in 9999 never ends."""
    return None if row.is_empty("trial_end") else row.last_day("trial_end", zone, date.min)


def check_status(row: Row, end: date | None, trial_end: date | None) -> None:
    """Only dates decide what is billed, so a status that they don't bear out is refused."""
    if (status := row.optional("status")) is None:
        return
    if key(status) not in _LIVE and end is None:
        cause = "has no end" if key(status) in ENDED else "would be billed as if active"
        raise Invalid(
            "status", f"it is {quoted(status)}, but {cause}; give its last day, or drop the row"
        )
    if key(status).startswith("incomplete"):
        raise Invalid("status", f"it is {quoted(status)}, so it never began; drop the row")
    if "trial" in key(status) and trial_end is None:
        raise Invalid("status", f"it is {quoted(status)}; give its last free day in trial_end")
