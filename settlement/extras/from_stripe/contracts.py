"""What one Stripe customer has agreed to, as our rows. It does no I/O."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from zoneinfo import ZoneInfo

from settlement.accounts.accounts import Account
from settlement.accounts.agreements import Adjustment
from settlement.accounts.agreements import Subscription as Row
from settlement.billing.periods import DAY
from settlement.config import Settings
from settlement.extras.from_stripe import discounts, tax
from settlement.extras.from_stripe.objects import (
    OVER,
    Customer,
    NotCarried,
    Subscription,
    day_of,
    source_of,
)
from settlement.extras.from_stripe.plans import Plans
from settlement.importing.options import Options

CARRIED = ("active", "past_due", "trialing")
COLLECTIONS = {"charge_automatically": "automatic", "send_invoice": "invoice"}
FOR_A_PERSON = (
    "application_fee_percent",
    "billing_schedules",
    "billing_thresholds",
    "on_behalf_of",
    "pause_collection",
    "pending_update",
    "schedule",
    "transfer_data",
)

COUPONS_LEFT = "These have moved in already, so their coupons at Stripe were not read again:"

_AT_STRIPE = "settle that at Stripe first"
_ENDS = (
    "These are set to end at Stripe, so they end here too. If you cancelled one only to move in, "
    "undo this import, withdraw the cancellation, and import before you cancel:"
)
_ENDS_APART = (
    "These end differently at Stripe, and were left as they are here. That is right if you "
    "cancelled them to move in. For a customer who has left, import account,subscription,end:"
)


@dataclass
class Contract:
    """An account, as it is to be stored."""

    account: Account
    zone: ZoneInfo
    subscriptions: list[Subscription]
    rows: list[Row] = field(default_factory=list)
    """One for each item."""
    dropped: list[Row] = field(default_factory=list)
    """The stored rows that they replace."""
    discounts: list[Adjustment] | None = None
    """None leaves the stored ones."""
    remarks: list[tuple[str, str]] = field(default_factory=list)
    """For the report, each under its topic."""


@dataclass(frozen=True)
class Translator:
    settings: Settings
    options: Options
    plans: Plans
    ours_from: date

    def contract(
        self,
        account: Account,
        customer: Customer,
        subscriptions: list[Subscription],
        stored: Sequence[Row],
    ) -> Contract:
        """Raises NotCarried unless all of it can be billed here."""
        zone = ZoneInfo(account.timezone or self.settings.sellers[account.seller].timezone)
        found = Contract(account, zone, subscriptions)
        if len({each.currency for each in subscriptions}) > 1:
            raise NotCarried("it pays in several currencies; give each its own account, by file")
        for each in subscriptions:
            _check(each)
            self._merge(found, each, list(self._rows(found, customer, each)), stored)
        is_new = {row.subscription for row in found.rows}.isdisjoint(r.subscription for r in stored)
        self._weigh_other_rows(found, stored, is_new=is_new)
        for step in (self._check_tax, self._add_discounts, *[self._set_collection] * is_new):
            try:
                step(found, customer)
            except NotCarried as problem:
                if problem.topic not in self.options.ignore:
                    raise
                what = problem.reason.partition(";")[0]
                found.remarks.append(("Passed over, as you asked:", what))
        return found

    def _rows(self, found: Contract, customer: Customer, own: Subscription) -> Iterator[Row]:
        zone, start = found.zone, day_of(own.start_date, found.zone)
        trial_end = day_of(own.trial_end, zone) - DAY if own.trial_end else None
        end = day_of(own.ends_at, zone) - DAY if own.ends_at else None
        if _lapses_with_trial(own, customer):
            end = trial_end
            topic = "These trials have no payment method, so they end with the trial, as at Stripe:"
            found.remarks.append((topic, own.id))
        items = sorted(own.items.data, key=lambda e: (e.price.is_metered, e.created, e.id))
        for index, item in enumerate(items):
            name = f"{own.id}/{item.price.id}".casefold() if index else own.name
            plan_name, plan = self.plans.of(own, item)
            through = own.billed_through(item, zone)
            row = Row(found.account.id, plan_name, start, end, 1, name, billed_through=through)
            if item.price.is_metered:  # Stripe bills the usage of its last period.
                row = replace(row, first_day=through + DAY)
            else:
                listed = self.settings.plans.get(plan_name, plan).on(through).fee
                fee = None if plan.fee == listed else plan.fee
                row = replace(row, seats=discounts.seats_of(item), fee=fee, trial_end=trial_end)
            if row.seats:
                yield row
            else:
                found.remarks.append(("These items have a quantity of 0, so were left out:", name))

    def _merge(
        self, found: Contract, own: Subscription, rows: list[Row], stored: Sequence[Row]
    ) -> None:
        """Once it is stored, Stripe only moves its dates on. Cancelling it there ends nothing."""
        known = [row for row in stored if source_of(row.subscription) == own.name]
        if not known:
            found.rows += [row for row in rows if not _is_void(row, row.last_day)]
            found.remarks += [(_ENDS, own.id)] * bool(own.ends_at)
            return
        latest = max(known, key=lambda row: (row.subscription == own.name, row.first_day))
        ends_at_stripe = own.status in OVER or any(row.last_day for row in rows)
        if ends_at_stripe != bool(latest.last_day):
            found.remarks.append((_ENDS_APART, own.id))
        pairs = [(_same_as(row, known), row) for row in rows]
        # An item for usage has no row if it ended before any day was ours.
        pairs = [(old, new) for old, new in pairs if old or not _is_void(new, latest.last_day)]
        running = {row.subscription for row in known} - {
            r.subscription for r in known if r.last_day
        }
        if all(old for old, _ in pairs) and running <= {row.subscription for row in rows}:
            for old, new in pairs:
                assert old
                found.rows.append(moved := _moved_on(old, new))
                found.dropped += [old] * (moved != old)
        elif self.options.overlap == "replace":
            found.rows += [replace(new, last_day=latest.last_day) for _, new in pairs]
            found.dropped += [row for row in known if row not in found.rows]
        else:
            raise NotCarried(
                f"{own.id} has changed its items, seats or price, and Stripe doesn't say since "
                "when; import the change with its start, or add --replace if Stripe has billed it"
            )

    def _weigh_other_rows(self, found: Contract, stored: Sequence[Row], *, is_new: bool) -> None:
        names = {each.name for each in found.subscriptions}
        others = [row for row in stored if source_of(row.subscription) not in names]
        running = [row for row in others if (row.last_day or date.max) >= self.ours_from]
        if is_new and self.options.overlap == "replace":
            found.dropped += others
        elif is_new and running and self.options.overlap == "refuse":
            raise NotCarried(
                f"it already has {running[0].priced}, which may be the same subscription; add "
                "--add to bill both, or --replace to keep only Stripe's"
            )

    def _check_tax(self, found: Contract, customer: Customer) -> None:
        tax.check_exemption(customer.tax_exempt, found.account, self.settings)

    def _add_discounts(self, found: Contract, customer: Customer) -> None:
        live = [each for each in found.subscriptions if each.status not in OVER]
        given = discounts.adjustments(found.account.id, customer, live, found.zone, self.ours_from)
        if live == found.subscriptions:
            found.discounts = given
        elif given:  # It may not be for the cancelled ones, which go on here.
            found.remarks.append((COUPONS_LEFT, given[0].reason))

    def _set_collection(self, found: Contract, customer: Customer) -> None:
        """A subscription's own payment method comes before its customer's."""
        ways = {
            (each.collection_method, each.days_until_due, _method(each, customer))
            for each in found.subscriptions
        }
        if len(ways) > 1:
            reason = "its subscriptions are paid in different ways; make them alike at Stripe"
            raise NotCarried(reason, "collection")
        collection, terms_days, method = ways.pop()
        if COLLECTIONS[collection] == "invoice":
            found.account = found.account._replace(collection="invoice", terms_days=terms_days)
        elif method != customer.default_method and not found.account.payment_method:
            found.account = found.account._replace(payment_method=method)


def _check(own: Subscription) -> None:
    if own.status not in (*CARRIED, *OVER):
        raise NotCarried(f"{own.id} is {own.status}; {_AT_STRIPE}")
    if own.collection_method not in COLLECTIONS:
        raise NotCarried(f"{own.id} is collected by {own.collection_method}; {_AT_STRIPE}")
    held = [name for name in FOR_A_PERSON if getattr(own, name)]
    held += ["managed_payments"] * bool(own.managed_payments and own.managed_payments.enabled)
    for item in own.items.data:
        held += [name for name in ("billing_thresholds", "current_trial") if getattr(item, name)]
    if held and own.status not in OVER:
        raise NotCarried(f"{own.id} has {' and '.join(dict.fromkeys(held))}; {_AT_STRIPE}")


def _method(own: Subscription, customer: Customer) -> str | None:
    if own.collection_method == "send_invoice":
        return None
    return own.default_payment_method or own.default_source or customer.default_method


def _lapses_with_trial(own: Subscription, customer: Customer) -> bool:
    """Then Stripe would never invoice it, and nor must we."""
    if own.status != "trialing" or not own.trial_settings or _method(own, customer):
        return False
    return own.trial_settings.end_behavior.missing_payment_method != "create_invoice"


def _same_as(row: Row, known: Sequence[Row]) -> Row | None:
    def pricing(each: Row) -> object:
        return each.subscription, each.plan, each.seats, each.fee

    same = (each for each in known if pricing(each) == pricing(row))
    return max(same, key=lambda each: each.first_day, default=None)


def _is_void(row: Row, last_day: date | None) -> bool:
    return last_day is not None and last_day < row.first_day


def _moved_on(old: Row, new: Row) -> Row:
    through = max(old.billed_through or date.min, new.billed_through or date.min)
    is_for_usage = new.first_day > (new.billed_through or date.min)
    first_day = max(old.first_day, new.first_day) if is_for_usage else old.first_day
    first_day = min(first_day, old.last_day or first_day)
    return replace(old, first_day=first_day, trial_end=new.trial_end, billed_through=through)
