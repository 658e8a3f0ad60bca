"""A coupon as adjustments.

Stripe discounts the invoices that fall within a coupon's dates. Ours are of days of service, and
of a whole account, so this works out which days those invoices would have been for.
"""

from collections.abc import Iterator, Sequence
from datetime import date
from decimal import Decimal
from fractions import Fraction
from itertools import count
from zoneinfo import ZoneInfo

from settlement.accounts.agreements import Adjustment
from settlement.billing.money import round_half_up, to_major
from settlement.billing.periods import DAY, Period, months_after
from settlement.extras.from_stripe.objects import (
    Coupon,
    Customer,
    Discount,
    NotCarried,
    Subscription,
    SubscriptionItem,
    day_of,
)

DURATIONS = ("forever", "once", "repeating")
_SLACK_SECONDS = 60  # A coupon that comes with a new subscription is dated a moment after it.


def adjustments(
    account: str,
    customer: Customer,
    subscriptions: Sequence[Subscription],
    zone: ZoneInfo,
    ours_from: date,
) -> list[Adjustment]:
    """`ours_from` is the first day of `first_period`."""
    items = [(each, item) for each in subscriptions for item in each.items.data]
    applied = [_applied(customer, *pair) for pair in items]
    if not (discount := next(filter(None, applied), None)) or not discount.source.coupon:
        return []
    coupon, (subscription, item) = discount.source.coupon, items[0]
    if not all(each and each.source == discount.source for each in applied):
        raise _refusal(coupon.id, "covers only some of what the customer buys")
    cycles = {(each.id, own.renews_at, _months(own)) for each, own in items}
    is_for_each_item = len(items) > 1 and any(own.discounts for _, own in items)
    if len(cycles) > 1 and (coupon.amount_off or coupon.duration != "forever"):
        raise _refusal(coupon.id, "is counted over several billing cycles")
    if coupon.amount_off and (is_for_each_item or coupon.currency != subscription.currency):
        raise _refusal(coupon.id, "is an amount for each item, or in another currency")

    began, renews = day_of(item.current_period_start, zone), day_of(item.renews_at, zone)
    last_day = _last_day(discount, coupon, item, zone)
    # Dated before our time, it also counts in what Stripe is taken to have billed.
    earlier = min(began, day_of(discount.start, zone), ours_from - DAY)
    is_running = coupon.duration != "once" and (
        len(cycles) > 1 or discount.start <= item.current_period_start + _SLACK_SECONDS
    )
    currency, reason = subscription.currency.upper(), coupon.name or coupon.id
    kind, value = "percent_off", coupon.percent_off or Decimal(0)
    if coupon.amount_off:
        kind, value = "amount_off", to_major(coupon.amount_off, currency)
    if _months(item) > 1 or len(cycles) > 1:
        first_day = earlier if is_running else renews
        whole = Adjustment(account, kind, value, first_day, last_day, reason)
        return [whole] if first_day <= last_day else []

    # Ours covers all of a calendar month, so for part of one it becomes that part's amount.
    fee_minor = sum((own.price.unit_amount_decimal or 0) * seats_of(own) for _, own in items)
    off_minor = min(Fraction(fee_minor), Fraction(coupon.amount_off or fee_minor * value / 100))
    first_day = earlier.replace(day=1) if is_running and not coupon.amount_off else renews
    found = []
    for first, last, share in _by_months(first_day, last_day):
        if share == 1:
            found.append(Adjustment(account, kind, value, first, last, reason))
        elif last >= renews and (amount := to_major(round_half_up(off_minor * share), currency)):
            found.append(
                Adjustment(account, "amount_off", amount, max(first, renews), last, reason)
            )
    return found


def seats_of(item: SubscriptionItem) -> int:
    """Stripe may count them in packs."""
    quantity, packs = item.quantity or 0, item.price.transform_quantity
    if not packs:
        return quantity
    if packs.round not in ("up", "down"):
        raise NotCarried(f"{item.price.id} rounds its quantity {packs.round}")
    return -(-quantity // packs.divide_by) if packs.round == "up" else quantity // packs.divide_by


def _applied(
    customer: Customer, subscription: Subscription, item: SubscriptionItem
) -> Discount | None:
    """The customer's own counts only for a subscription that has none."""
    shared = subscription.discounts or filter(None, [customer.discount])
    found = []
    for each in (*item.discounts, *shared):
        if isinstance(each, str) or not (coupon := each.source.coupon):
            raise _refusal(each if isinstance(each, str) else each.id, "is not from a coupon")
        if coupon.duration not in DURATIONS:
            raise _refusal(coupon.id, f"has the duration {coupon.duration}")
        if not coupon.applies_to or item.price.of_product.id in coupon.applies_to.products:
            found.append((coupon.id, each))
    if len(found) > 1:
        raise _refusal(found[0][0], f"is compounded with {found[1][0]}")
    return found[0][1] if found else None


def _last_day(discount: Discount, coupon: Coupon, item: SubscriptionItem, zone: ZoneInfo) -> date:
    """Of the last period whose invoice has the discount. One for `once` goes when it is used."""
    renews = day_of(item.renews_at, zone)
    if coupon.duration == "once":
        return months_after(renews, _months(item)) - DAY
    if discount.end is None:
        return date.max
    renewals = (months_after(renews, n * _months(item)) for n in count())
    return next(day for day in renewals if day >= day_of(discount.end, zone)) - DAY


def _by_months(first_day: date, last_day: date) -> Iterator[tuple[date, date, Fraction]]:
    """The run of whole months, and the part of a month at either end, with its share of it."""
    while first_day <= last_day:
        month = Period.of(first_day)
        if first_day.day == 1 and last_day >= month.last_day:
            is_whole = last_day == date.max or (last_day + DAY).day == 1
            until = last_day if is_whole else last_day.replace(day=1) - DAY
            yield first_day, until, Fraction(1)
        else:
            until = min(last_day, month.last_day)
            yield first_day, until, Fraction((until - first_day).days + 1, month.days)
        if until == last_day:
            return
        first_day = until + DAY


def _months(item: SubscriptionItem) -> int:
    recurring = item.price.recurring
    return recurring.interval_count * (12 if recurring.interval == "year" else 1)


def _refusal(name: str, why: str) -> NotCarried:
    fix = "a discount here is the whole account's, so change it at Stripe"
    return NotCarried(f"the discount {name} {why}; {fix}", "discounts")
