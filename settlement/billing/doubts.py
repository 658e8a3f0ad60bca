"""The differences that a person must see before they are billed or credited."""

from collections.abc import Iterator, Sequence
from datetime import date

from settlement.billing import wording
from settlement.billing.contract import Contract
from settlement.billing.differences import Difference
from settlement.billing.inputs import Adjustment
from settlement.billing.items import Item, total, worth_on
from settlement.billing.money import spoken
from settlement.billing.periods import DAY
from settlement.billing.tax import levy

FREE_MONTHS = 3
"""How many months before a bill's own a correction may reach without approval."""


def about(difference: Difference, contract: Contract) -> Iterator[str]:
    """Each reason why this difference may not be owed at all. Rejecting it settles it."""
    inputs, group = contract.inputs, difference.group
    what = f"{difference.spoken} {'more' if difference.amount_minor > 0 else 'less'}"
    what = f"It has {what} for {difference.name}"
    if _could_be_theirs(difference, contract):
        yield (
            f"{difference.name} starts on the first day that Settlement bills, so the system "
            "before it may have billed it too. If it did, import the subscription with "
            "billed_through, and redraft."
        )
    if through := _outrun_billed_through(difference, contract):
        yield (
            f"{what}, for days after its billed_through ({through}) and before the first that "
            "Settlement bills. If the system before it billed those too, correct that and redraft."
        )
    is_late = not difference.is_own
    day = min(difference.days, default=date.max) if is_late else date.max
    could_be_anothers = is_late or inputs.day or group.cadence != "arrears"
    if day < inputs.month.plus(-FREE_MONTHS).first_day:
        yield f"{what}, which reaches back to {wording.span(day, day)}."
    elif could_be_anothers and str(group.month) in inputs.history.unseen:
        yield f"{what}, which was left unbilled at the time."
    elif _could_be_cancelled(difference, contract):
        yield f"Its one-off charges for {difference.name} may be from a bill that was cancelled."
    if is_late and difference.amount_minor > 0 and any(e.other_seller for e in difference.billed):
        yield f"{what}, which another seller invoiced."
    rejected = [each for each in difference.billed if each.source == "rejected"]
    if rejected and worth_on(rejected, difference.days) < 0:
        yield f"{what}, and a credit note for those days was rejected, so they stay invoiced."


def at_stake(difference: Difference, contract: Contract) -> Sequence[Item]:
    """What rejecting it settles. Another system can't have billed what came after our first day."""
    if not (names := _could_be_theirs(difference, contract)):
        return _could_be_cancelled(difference, contract) or difference.items
    rows = tuple(row for row in contract.inputs.subscriptions if row.start <= contract.first_day)
    history = contract.inputs.history.model_copy(update={"months": {}})
    as_it_began = {"subscriptions": rows, "usage": (), "history": history}
    due = Contract(contract.inputs.model_copy(update=as_it_began)).due
    return [each for each in due if each.group == difference.group and each.subscription in names]


def _could_be_cancelled(difference: Difference, contract: Contract) -> list[Item]:
    """The charges on a month's own bill, if one of its days' was cancelled with no price."""
    inputs, group = contract.inputs, difference.group
    is_own_month = difference.is_own and not inputs.day and group.cadence == "arrears"
    if is_own_month and str(group.month) in inputs.history.unseen:
        return [each for each in difference.items if each.kind == "charge" and each.sign > 0]
    return []


def _outrun_billed_through(difference: Difference, contract: Contract) -> date | None:
    """A `billed_through` that leaves us days from before our time. The export may be stale."""
    is_first = all(each.source == "elsewhere" for each in difference.billed)
    if not is_first or difference.amount_minor <= 0 or difference.group.cadence == "arrears":
        return None
    early = [e for e in difference.items if e.kind == "fee" and e.first_day < contract.first_day]
    names = {each.subscription for each in early}
    given = (row.billed_through for row in contract.inputs.subscriptions if row.name in names)
    through = max(filter(None, given), default=None)
    return through if through and through + DAY < contract.first_day else None


def _could_be_theirs(difference: Difference, contract: Contract) -> set[str]:
    """The subscriptions whose term in it either system might bill."""
    told = {row.name for row in contract.inputs.subscriptions if row.billed_through}
    unsure = set() if difference.billed else {each.subscription for each in difference.items} - told
    return {
        term.subscription
        for term in contract.terms
        if (term.cadence, term.first_day) == (difference.group.cadence, contract.first_day)
        if term.billing_month.first_day < term.first_day == difference.group.month.first_day
        if term.subscription in unsure
    }


def reaching(difference: Difference, contract: Contract) -> list[Adjustment]:
    """The discounts in it that outrun their dates, and that nobody has yet decided on."""
    if not any(each.kind == "discount" and each.sign > 0 for each in difference.items):
        return []
    fees = [e for e in contract.due if e.kind == "fee" and e.group == difference.group]
    return contract.discounts.reaching(fees)


def about_reach(difference: Difference, contract: Contract, read: Sequence[Adjustment]) -> str:
    """A question that gives both amounts, if a discount outruns its dates, or else ""."""
    if not (discounts := reaching(difference, contract)):
        return ""
    inputs, group = contract.inputs, difference.group
    ids = {each.id for each in discounts}
    limited = tuple(
        each.model_copy(update={"reach": "dates"}) if each.id in ids else each
        for each in inputs.adjustments
    )
    other = Contract(inputs.model_copy(update={"adjustments": limited}), read)

    def cost(one: Contract) -> str:
        amount_minor = total(each for each in one.due if each.group == group)
        words = spoken(amount_minor, group.currency)
        if group.includes_tax:
            return words
        with_tax = levy(inputs.seller, inputs.customer).added_to(amount_minor)
        return f"{words} ({spoken(with_tax, group.currency)} with tax)"

    last_day = discounts[0].last_day or inputs.month.last_day
    return (
        f"A discount of {discounts[0].value}% ends on {wording.span(last_day, last_day)}, but "
        f"covers all of a term that begins by then. So {difference.name} costs {cost(contract)}. "
        f"Limited to its dates, with `reject --discount`, it would cost {cost(other)}."
    )
