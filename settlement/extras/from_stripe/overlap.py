"""Hold a bill for days that Stripe has charged for, or is going to."""

import shlex
from collections.abc import Sequence
from datetime import date
from zoneinfo import ZoneInfo

from providers.contracts import Refused
from providers.stripe_connection import Forbidden
from providers.stripe_payments import StripePayments
from settlement.billing.inputs import Subscription as Row
from settlement.billing.periods import DAY
from settlement.bills.bills import Bill
from settlement.errors import Cause
from settlement.extras.from_stripe import PREFIX, api
from settlement.extras.from_stripe.objects import Subscription, day_of, source_of
from settlement.job import Job
from settlement.ledger.pauses import Hold


def last_day_at_stripe(own: Subscription, zone: ZoneInfo) -> date:
    """The last day of service that Stripe has charged for, or will if it is left alone."""
    if own.will_renew:
        return day_of(own.ends_at, zone) - DAY if own.ends_at else date.max
    if own.status == "incomplete_expired":
        return date.min
    return min(own.billed_through(item, zone) for item in own.items.data)


async def hold_if_stripe_charges(job: Job, bill: Bill) -> None:
    """An outage is raised like any other, so the bill is tried again and isn't let through."""
    charged = [
        item
        for item in bill.items
        if item.subscription.startswith(PREFIX) and item.amount_minor > 0 and item.sign > 0
    ]
    if not charged or not bill.stripe_customer:
        return
    zone = ZoneInfo(bill.inputs.timezone)
    for own in await _at_stripe(job, bill):
        rows = [row for row in bill.inputs.subscriptions if source_of(row.name) == own.name]
        known = min(filter(None, _billed_through(rows)), default=date.min)
        until = last_day_at_stripe(own, zone)
        if not any(
            max(item.first_day, known + DAY) <= min(item.last_day, until)
            for item in charged
            if source_of(item.subscription) == own.name
        ):
            continue
        if own.will_renew:
            raise Hold(
                Cause.INPUTS,
                f"{own.id} is still {own.status} at Stripe, which would charge for these days "
                "too. Cancel it there at the end of its period, and run again.",
                seconds=job.poll_seconds,
            )
        raise Hold(
            Cause.DRAFT,
            f"Stripe has billed {own.id} through {until}, which is further than this bill knows. "
            "Run `settlement import subscriptions --from-stripe`, and then: settlement redraft "
            f"{shlex.quote(bill.account)} {bill.period}",
        )


def _billed_through(rows: Sequence[Row]) -> list[date | None]:
    """For each item, the furthest that its rows give."""
    return [
        max(filter(None, (r.billed_through for r in rows if r.name == name)), default=None)
        for name in {row.name for row in rows}
    ]


async def _at_stripe(job: Job, bill: Bill) -> list[Subscription]:
    """By customer, because our names are in lower case and Stripe's ids are not."""
    workspace, payments = job.services.workspace, job.services.payments.get(bill.seller)
    if not (key_name := api.key_of(workspace, bill.seller)):
        return []
    try:
        if isinstance(payments, StripePayments):
            return await api.Billing(payments).subscriptions(customer=bill.stripe_customer)
        # The worker has no client for a seller whose customers all pay on terms.
        async with api.connect(workspace, job.claim.database, key_name) as billing:
            return await billing.subscriptions(customer=bill.stripe_customer)
    except Forbidden as error:
        reason = f"It came from Stripe, which may still be charging for it. {error}"
        raise Hold(Cause.INPUTS, reason, seconds=job.poll_seconds) from None
    except Refused as error:
        if error.code == "resource_missing":
            return []
        raise Hold(Cause.INPUTS, f"Its subscriptions at Stripe can't be read. {error}") from None
