"""What an import, or taking one back, does to service that has been billed."""

from collections.abc import Collection

from settlement.accounts import changes, sources
from settlement.billing.drafts import Unbillable
from settlement.billing.money import spoken
from settlement.billing.pricing import Pricing
from settlement.config import Settings
from settlement.ledger.sql import Sql

HEADING = "These change what has been billed, so the next run corrects it."
_BATCH = 1000


async def corrections(
    sql: Sql, settings: Settings, earlier: Collection[changes.Changed]
) -> list[str]:
    """A line for each term or month, of the accounts that have changed since `earlier`."""
    known = {each.account: each for each in earlier}
    accounts = [e.account for e in await changes.outstanding(sql) if known.get(e.account) != e]
    period, lines = await sources.furthest(sql), []
    for start in range(0, len(accounts), _BATCH):
        batch = accounts[start : start + _BATCH]
        found = await sources.gather(sql, settings, period, batch, is_bill=False)
        for account, gathered in sorted(found.items()):
            try:
                if isinstance(gathered, Unbillable):
                    raise gathered
                lines += _lines(Pricing(gathered.inputs))
            except Unbillable as problem:
                lines.append(f"{account}: {problem}")
    return lines


def _lines(pricing: Pricing) -> list[str]:
    lines = []
    for each in pricing.differences:
        amount_minor = max(each.amount_minor, 0) or each.credit_minor
        amount = spoken(amount_minor, each.group.currency)
        what = f"a credit note for {amount}"
        if each.amount_minor > 0:
            what = f"{amount} more on its next bill"
        tax = "with" if each.group.includes_tax else "before"
        if amount_minor:
            lines.append(f"{pricing.inputs.account} {each.group.month}: {what}, {tax} tax")
    return lines
