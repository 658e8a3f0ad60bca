"""Change a bill that hasn't been charged. Any approval of the old draft stops counting."""

from collections.abc import Sequence

from settlement.billing.inputs import Adjustment
from settlement.billing.pricing import change_minor, price
from settlement.billing.readings import Reading, check_adjustments
from settlement.bills.approval import POLICY
from settlement.bills.draft import reopen
from settlement.config import Settings
from settlement.errors import SettlementError
from settlement.gate import Overtaken, Signature, Target, deciding
from settlement.ledger import grants
from settlement.ledger.sql import Database


async def adjust(
    database: Database,
    settings: Settings,
    account: str,
    period: str,
    adjustments: Sequence[Adjustment],
    signature: Signature,
    *,
    draft: str | None = None,
) -> None:
    """Replace whatever was read from the notes. With no adjustments, this dismisses them."""
    target, event = Target(account, period), "adjusted" if adjustments else "note_dismissed"
    what = "; ".join(map(describe, adjustments))
    async with deciding(database, target, signature, event, what) as (sql, bill):
        grant = None if bill.collection else await grants.find(sql, bill.asked)
        stands = grant and grant.status in ("approved", "rejected")
        if grant and stands and grant.decided_by not in (signature.by, POLICY):
            raise Overtaken(
                f"The {target} was already {grant.status} by {grant.decided_by}. "
                "To change that, use `settlement revoke` first."
            )
        target.check_seen(bill.digest, draft)
        if not bill.is_pinned:
            raise SettlementError(
                f"The bill for {account} in {period} has no inputs yet. First run: "
                f"settlement run {period}"
            )
        if bill.inputs.day:
            raise SettlementError("Adjustments go on a month's bill. Or import them as a file.")
        if not adjustments and not bill.inputs.notes and not bill.adjustments:
            raise SettlementError(f"The bill for {account} in {period} has no note to dismiss.")
        check_adjustments(bill.inputs, adjustments)
        # Nobody reviews a discount, so it takes an approver. The new draft checks the total.
        currency = price(bill.inputs, adjustments).currency
        signature.need_approver(settings, abs(change_minor(bill.inputs, adjustments)), currency)
        reading = Reading(adjustments=tuple(adjustments), by=signature.by)
        await reopen(sql, bill, reading=reading, keep_inputs=True)


async def redraft(
    database: Database, settings: Settings, account: str, period: str, signature: Signature
) -> None:
    """Read the usage, prices and notes again as they are now."""
    async with deciding(database, Target(account, period), signature, "redrafted") as (sql, bill):
        if (grant := await grants.find(sql, bill.asked)) and grant.status == "rejected":
            signature.need_approver(settings, bill.asked.amount_minor, bill.currency)
        await reopen(sql, bill, reading=None, keep_inputs=False)


def describe(adjustment: Adjustment) -> str:
    first, last, value = adjustment.first_day, adjustment.last_day, adjustment.value
    days = f"{f' from {first}' if first else ''}{f' to {last}' if last else ''}"
    return {
        "waive_days": f"waive the days{days}",
        "percent_off": f"{value}% off",
        "amount_off": f"{value} off",
        "change_plan": f"move to the plan {value}{days}",
        "change_seats": f"change to {value} seats{days}",
        "end_subscription": f"end the subscription on {last or first}",
    }[adjustment.kind]
