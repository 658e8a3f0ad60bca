"""When a person must agree before money moves, and who may."""

from decimal import Decimal
from typing import Annotated

from pydantic import Field

from settlement.billing.money import spoken, to_minor
from settlement.billing.values import Amount, CurrencyCode, Value

Limits = dict[CurrencyCode, Amount]


def limit_minor(limits: Limits, currency: str) -> int | None:
    return to_minor(limits[currency], currency) if currency in limits else None


class ApprovalPolicy(Value):
    above: Limits = Field(default={})
    refunds_above: Limits = Field(default={})
    adjustments_up_to: Limits = Field(default={})
    """Without `review_all_notes`, a model's reading passes if it moves the total this little."""
    review_all_notes: bool = True
    """A bill waits until a person has seen its notes, whatever the model made of them."""
    expires_hours: Annotated[Decimal, Field(gt=0, le=24 * 366)] = Decimal(7 * 24)
    approvers: dict[str, Limits] | None = None
    """Who may approve, and up to how much. An empty table of limits means any amount."""

    def bill_question(
        self, total_minor: int, currency: str, *, noted: bool, model_change_minor: int | None
    ) -> str:
        """Why this bill needs approval, or "" if it doesn't.

        `noted` says that it has notes which only the model has read.
        """
        reasons = []
        above = limit_minor(self.above, currency)
        if above is not None and total_minor > above:
            reasons.append(f"The total is above {spoken(above, currency)}.")
        unseen = limit_minor(self.adjustments_up_to, currency)
        if model_change_minor is not None and (unseen is None or abs(model_change_minor) > unseen):
            reasons.append("The model read an adjustment from a note.")
        elif noted and self.review_all_notes:
            reasons.append("Every bill with a note is reviewed.")
        return " ".join(reasons)

    def refund_question(
        self, amount_minor: int, currency: str, *, proposed: bool, noun: str = "refund"
    ) -> str:
        """Why this refund needs approval, or "" if it doesn't."""
        if proposed:
            return "The model proposed it from a support message."
        above = limit_minor(self.refunds_above, currency)
        if above is not None and amount_minor > above:
            return f"The {noun} is above {spoken(above, currency)}."
        return ""

    def objection(self, person: str, amount_minor: int, currency: str) -> str:
        """Why this person can't approve this amount, or "" if they can."""
        if self.approvers is None:
            return ""
        if person not in self.approvers:
            return f"{person} is not listed under [approval.approvers]."
        if not (limits := self.approvers[person]):
            return ""
        if amount_minor and currency not in limits:
            return f"{person} may approve nothing in {currency}."
        if amount_minor > (most := limit_minor(limits, currency) or 0):
            return f"{person} may approve up to {spoken(most, currency)}."
        return ""
