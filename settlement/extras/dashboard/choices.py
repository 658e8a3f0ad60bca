"""Which entries of the table of choices a card has as buttons. The others show as commands."""

import hashlib
from collections.abc import Container
from contextlib import suppress
from dataclasses import replace

from settlement.billing.drafts import Unbillable
from settlement.billing.money import spoken
from settlement.billing.pricing import Pricing
from settlement.bills import bills
from settlement.config import Settings
from settlement.corrections import reductions
from settlement.decisions import approvals
from settlement.decisions.approvals import Approval
from settlement.gate import Target
from settlement.ledger.sql import Sql
from settlement.reports.choices import Choice
from settlement.reports.needs import Need

_OTHER_COMMANDS = ("approve", "refund_again", "dismiss_note", "revoke", "redraft", "release")


def _reject(label: str, result: str, part: str = "") -> Choice:
    flag = f" --{part}" if part else ""
    return Choice(f"reject_{part}".rstrip("_"), label, result, f"reject {{target}}{flag} --by NAME")


OBJECTIONS = {
    "reading": _reject("Reject the reading", "It is priced without it, at {without}.", "reading"),
    "discount": _reject(
        "Limit the discount to its dates",
        "It is worked out again, with no discount after the discount's last day.",
        "discount",
    ),
    "bill": _reject("Reject the bill", "It is held, and won't be charged."),
    "correction": _reject(
        "Reject the correction", "What was in doubt won't be billed. The rest goes ahead."
    ),
    "refund": _reject("Reject the refund", "The customer doesn't get the {amount}."),
    "credit note": _reject("Reject the credit note", "The {amount} stays on the invoice."),
    "pay-back": _reject("Reject the pay-back", "The {amount} stays as the account's credit."),
}
"""What can be done in place of approving, by what the person objects to."""


def buttons(need: Need, added_kinds: Container[str] = ()) -> dict[str, Choice]:
    """By action, in the order to offer them. Several commands of one kind share a button."""
    found: dict[str, Choice] = {}
    for each in need.choices:
        if earlier := found.get(each.action):
            found[each.action] = replace(earlier, result=f"{earlier.result} {each.result}")
        elif each.is_resolve or each.action in _OTHER_COMMANDS or need.kind in added_kinds:
            found[each.action] = each
    return found


def version(need: Need) -> str:
    """Changes with anything that a card says, and when a need that was dealt with comes back."""
    return hashlib.sha256(repr((need.since, need.reason, need.choices)).encode()).hexdigest()[:16]


async def approval_of(sql: Sql, target: Target) -> Approval | None:
    waiting = await approvals.pending(sql, target.period, account=target.account)
    return next((each for each in waiting if each.target == target), None)


async def objections(sql: Sql, settings: Settings, approval: Approval) -> dict[str, Choice]:
    """What can be done in place of approving it, by action."""
    target, refund, names = approval.target, approval.refund, []
    if refund:
        if refund.corrects:
            with suppress(Unbillable):
                pricing = await reductions.look(sql, settings, target.account)
                reaching = pricing.reaching(pricing.to_credit.get(refund.bill_id, []))
                names += ["discount"] * bool(reaching)
        names.append(refund.noun)
    else:
        bill = await bills.find(sql, target.account, target.period)
        doubted = Pricing(bill.inputs, bill.adjustments) if bill.draft.doubts else None
        names += ["reading"] * bool(approval.adjustments)
        names += ["discount"] * bool(doubted and doubted.reaching(doubted.taken))
        names.append("correction" if doubted and doubted.doubtful() else "bill")
    facts = {
        "target": f"--ticket {target.ticket}" if refund else f"{target.account} {target.period}",
        "amount": spoken(approval.amount_minor, approval.currency),
        "without": spoken(approval.without_reading_minor or 0, approval.currency),
    }
    return {OBJECTIONS[name].action: OBJECTIONS[name].filled(**facts) for name in names}
