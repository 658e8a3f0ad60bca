"""The closing report: Stripe's next bill beside ours, and what is still to be cancelled there."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date

from settlement.accounts import sources
from settlement.accounts.sources import Gathered
from settlement.billing.drafts import Draft, Unbillable
from settlement.billing.money import scale, spoken
from settlement.billing.periods import Period
from settlement.billing.pricing import Pricing
from settlement.billing.wording import span
from settlement.config import Settings
from settlement.extras.from_stripe.api import Snapshot
from settlement.extras.from_stripe.contracts import Contract
from settlement.extras.from_stripe.objects import Invoice, Subscription, day_of, source_of
from settlement.ledger.sql import Sql

_AGREE = "Next bills that agree, with tax and before any credit:"
_DIFFER = "Next bills to look at, with tax and before any credit:"
_ONLY_OURS = "Stripe won't renew these, so any next bill is ours:"
_TOO_SOON = (
    "These renew before first_period, when Settlement doesn't bill yet. Let Stripe renew them and "
    "import again, or make first_period earlier:"
)
_CANCEL = (
    "Still to be cancelled at Stripe, at the end of the period. Until then, a bill here for the "
    "same days is held:"
)


async def sections(
    sql: Sql, settings: Settings, contracts: Sequence[Contract], stripe: Snapshot
) -> dict[str, list[str]]:
    """Ours is what `preview` gives for the day on which Stripe would renew."""
    by_day = defaultdict[date, list[tuple[str, Subscription]]](list)
    too_soon = []
    for contract in contracts:
        for each in contract.subscriptions:
            day, account = day_of(each.renews_at, contract.zone), contract.account.id
            if str(day) >= str(settings.first_period):
                by_day[day].append((account, each))
            elif any(r.subscription == each.name and not r.last_day for r in contract.rows):
                too_soon.append(f"{account}: {each.id}, on {day}")
    found: dict[str, list[str]] = {
        heading: [] for heading in (_AGREE, _DIFFER, _ONLY_OURS, _TOO_SOON, _CANCEL)
    }
    for day, renewing in sorted(by_day.items()):
        gathered = await sources.gather(sql, settings, str(day), [name for name, _ in renewing])
        for account, own in renewing:
            words, agree = _compared(own, stripe.next_bills.get(own.id), gathered[account], day)
            heading = (_AGREE if own.will_renew else _ONLY_OURS) if agree else _DIFFER
            found[heading].append(f"{account}, {day}: {words}")
            found[_CANCEL] += [f"{account}: {own.id}, before {day}"] * own.will_renew
    return found | {_TOO_SOON: too_soon}


def _compared(
    own: Subscription, theirs: Invoice | str | None, gathered: Gathered | Unbillable, day: date
) -> tuple[str, bool]:
    said = "Stripe none" if theirs is None else f"Stripe's is unknown ({theirs})"
    if isinstance(theirs, Invoice):
        said = f"Stripe {spoken(theirs.total, theirs.currency.upper())}"
    try:
        draft = _ours(own, gathered)
    except Unbillable as problem:
        return f"{said}; ours would be held. {problem}", False
    said += f"; ours {spoken(draft.total_minor, draft.currency)}" if draft.lines else "; ours none"
    if any(item.price.is_metered for item in own.items.data):
        said += ", with usage to follow"
    if not isinstance(theirs, Invoice):
        return said, theirs is None

    expected_minor, slack_minor, month = theirs.total, 0, Period.of(day)
    if day.day > 1 and any(line.last_day == month.last_day for line in draft.lines):
        # Our months begin on the first, so this bill is for the rest of one.
        days = (month.last_day - day).days + 1
        said += f" for {span(day, month.last_day)}, which is {days}/{month.days} of a month"
        expected_minor = scale(theirs.total, days, month.days)
        slack_minor = 1 + len(draft.lines) + len(draft.discounts)  # Each is rounded.
    return said, abs(draft.total_minor - expected_minor) <= slack_minor


def _ours(own: Subscription, gathered: Gathered | Unbillable) -> Draft:
    """Stripe bills each subscription by itself, so the account's others are left out."""
    if isinstance(gathered, Unbillable):
        raise gathered
    inputs = gathered.inputs
    rows = tuple(row for row in inputs.subscriptions if source_of(row.name) == own.name)
    billed = tuple(
        each
        for each in inputs.history.billed
        if source_of(each.subscription) == own.name and each.source != "draft"
    )
    history = inputs.history.model_copy(update={"billed": billed, "open_months": ()})
    alone = {"subscriptions": rows, "charges": (), "history": history}
    return Pricing(inputs.model_copy(update=alone)).draft()
