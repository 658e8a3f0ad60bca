"""Check and store one-off charges."""

from decimal import Decimal
from functools import partial
from zoneinfo import ZoneInfo

from settlement.accounts import agreements
from settlement.accounts.agreements import Charge
from settlement.billing.plans import Plan
from settlement.billing.wording import quoted
from settlement.errors import SettlementError
from settlement.importing.agreements import plans_by_account
from settlement.importing.batch import Batch
from settlement.importing.comparison import by_account, compare, refuse_rivals, write
from settlement.importing.report import listed
from settlement.importing.rows import Row


async def store(batch: Batch) -> None:
    """A row corrects the stored charge that has its id, unless that is on a bill already."""
    change = await compare(batch, Charge, partial(_read_charge, await plans_by_account(batch)))
    named: dict[tuple[str, str | None], int] = {}
    for row, line in change.lines.items():
        if row.reference and (first := named.setdefault(row.key, line)) != line:
            raise SettlementError(
                f"{batch.report.file}: lines {first} and {line} give the id "
                f"{quoted(row.reference)} to different charges. Correct one of them."
            )
    billed = await agreements.billed_charges(batch.sql, [row.account for row in change.stored])
    replaced = {row for row in change.unmentioned if row.key in named}
    fixed = [row for row in change.unmentioned if change.stored[row] in billed]
    if batch.options.overlap == "replace":
        rivals = by_account(change.added)
        late = [r for r in fixed if r in replaced or any(map(r.competes_with, rivals[r.account]))]
        dropped = [row for row in change.unmentioned if row not in {*fixed, *replaced}]
    else:
        late, dropped = [row for row in fixed if row in replaced], []
    if late:
        raise SettlementError(
            f"{batch.report.file} changes charges that are on a bill already, so nothing was "
            f"imported.\n{listed(late)}\nCancel that bill first, or give a credit note for it."
        )
    if batch.options.overlap == "refuse":
        refuse_rivals(batch, change)
    await write(batch, change, dropped, replaced)


def _read_charge(plans: dict[str, list[Plan]], row: Row, account: str, zone: ZoneInfo) -> Charge:
    currency = row.currency("amount")
    possible = {currency} if currency else {plan.currency for plan in plans[account]}
    amount = row.money("amount", possible)
    quantity = row.number("quantity") if row.cell("quantity") else Decimal(1)
    day, description = row.day("date", zone), row.text("description")
    return Charge(account, day, description, amount, quantity, currency, row.optional("id"))
