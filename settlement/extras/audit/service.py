"""Promise 8: compare the month's items, day by day, with the contract as it stands."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import date
from shlex import quote

from settlement.accounts import changes, sources
from settlement.billing import wording
from settlement.billing.drafts import Unbillable
from settlement.billing.items import Item
from settlement.billing.periods import Period, days_between
from settlement.billing.pricing import Pricing
from settlement.config import Settings
from settlement.extras.audit.findings import Finding
from settlement.ledger.sql import Sql

Served = tuple[str, str, str]
"""A subscription's fee, one of its meters, or a charge."""


async def days(sql: Sql, settings: Settings, period: str) -> list[Finding]:
    month, findings = Period.holding(period), list[Finding]()
    is_run = await sql.run("SELECT FROM months WHERE period = %(month)s", month=str(month))
    changed = {each.account for each in await changes.outstanding(sql)}
    async for batch in sources.candidates(sql, settings, str(month)):
        accounts = [each.account for each in batch]
        found = await sources.gather(sql, settings, str(month), accounts, is_bill=False)
        for each in batch:
            if isinstance(gathered := found[each.account], Unbillable):
                continue
            try:
                pricing = Pricing(gathered.inputs)
            except Unbillable:  # Its bill is held, and says why.
                continue
            # A change that is on its way to a bill or a credit note is no fault.
            was_run = bool(is_run) and str(month) in gathered.inputs.history.months
            findings += _of_account(pricing, month, was_run and each.account not in changed)
    return findings


def _of_account(pricing: Pricing, month: Period, is_final: bool) -> Iterator[Finding]:
    inputs, contract = pricing.inputs, pricing.contract
    ours = [each for each in inputs.history.billed if each.source != "elsewhere"]
    due, billed = _count(contract.due, month), _count([*ours, *contract.elsewhere], month)
    names: dict[Served, str] = {
        (e.kind, e.subscription, e.subject): e.label for e in (*ours, *contract.due)
    }
    for served, label in names.items():
        twice = [day for (s, day), n in billed.items() if s == served and n > max(due[s, day], 1)]
        if twice:
            yield Finding(
                "day_billed_twice",
                inputs.account,
                f"{label} is billed twice for {wording.days(twice)}.",
                f"settlement show {quote(inputs.account)} {month}",
            )
    missing = [e for own in pricing.differences if own.amount_minor > 0 for e in own.items]
    lacking = (key for key, n in _count(missing, month).items() if n > 0 and billed[key] <= 0)
    left_out = sorted(lacking) if is_final else []
    for served in dict.fromkeys(served for served, _ in left_out):
        when = wording.days(day for other, day in left_out if other == served)
        yield Finding(
            "day_left_out",
            inputs.account,
            f"{names[served]} is due for {when}, and has not been billed.",
            f"settlement show {quote(inputs.account)} {month}",
        )


def _count(items: Iterable[Item], month: Period) -> Counter[tuple[Served, date]]:
    """How many times each is charged for, on each of the month's days."""
    counts = Counter[tuple[Served, date]]()
    for each in items:
        if each.kind in ("fee", "usage", "minimum", "charge") and each.amount_minor:
            own = days_between(
                max(each.first_day, month.first_day), min(each.last_day, month.last_day)
            )
            served = each.kind, each.subscription, each.subject
            counts.update({(served, day): each.sign for day in own})
    return counts
