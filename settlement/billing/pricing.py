"""One subtraction: what is due, less what was billed. More is a bill, and less a credit note."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date
from functools import cached_property

from settlement.billing import doubts, endings, usage, wording
from settlement.billing.contract import Contract
from settlement.billing.differences import Difference
from settlement.billing.discounts import discount_lines
from settlement.billing.drafts import Draft, Line, Unbillable
from settlement.billing.inclusive import Priced, taxed
from settlement.billing.inputs import Adjustment, Inputs
from settlement.billing.items import Billed, Group, Item, subtract, total, unreversed
from settlement.billing.money import spoken
from settlement.billing.periods import DAY
from settlement.billing.tax import levy

_MOST_MINOR = 10**15  # With tax, thousands of these still add up within a bigint.


def price(inputs: Inputs, read: Sequence[Adjustment] = ()) -> Draft:
    """Price a bill. `read` holds the adjustments that were read from its notes."""
    return Pricing(inputs, read).draft()


def change_minor(inputs: Inputs, read: Sequence[Adjustment]) -> int:
    """What these adjustments add to the customer's cost, on this bill or by credit notes."""
    tax = levy(inputs.seller, inputs.customer)

    def cost_minor(pricing: Pricing) -> int:
        back = ((-each.credit_minor, each.group.includes_tax) for each in pricing.reductions)
        return pricing.draft().total_minor + sum(
            m if gross else tax.added_to(m) for m, gross in back
        )

    return cost_minor(Pricing(inputs, read)) - cost_minor(Pricing(inputs))


class Pricing:
    def __init__(self, inputs: Inputs, read: Sequence[Adjustment] = ()) -> None:
        self.inputs, self._read = inputs, read
        self.contract = Contract(inputs, read)
        self.differences: list[Difference] = []
        self.is_shared = False
        """Some differences are left out, because another open bill has a claim on them."""
        for difference in self._subtract():
            if self._is_another_bills(difference):
                self.is_shared = True
            else:
                self.differences.append(difference)

    @property
    def since(self) -> date:
        return self.inputs.history.since or self.inputs.month.first_day

    @cached_property
    def currency(self) -> str:
        """The bill's currency: the month's own, unless all that there is to bill is in another."""
        own = self.contract.currency
        more = [each.group.currency for each in self.differences if each.amount_minor > 0]
        return own if own in more or self.is_subscribed or not more else more[0]

    @cached_property
    def taken(self) -> list[Difference]:
        """The differences that go on this bill."""
        return [each for each in self.differences if self._takes(each)]

    @property
    def reductions(self) -> list[Difference]:
        return [each for each in self.differences if each.amount_minor < 0]

    @property
    def left(self) -> list[Difference]:
        """The increases that wait for another bill."""
        return [e for e in self.differences if e.amount_minor > 0 and not self._takes(e)]

    @property
    def to_credit(self) -> dict[str, list[Difference]]:
        """The reductions, by each invoiced bill that is to give part of them back."""
        found = defaultdict[str, list[Difference]](list)
        for each in self.reductions:
            invoiced = {item.payer for item in each.billed if item.source == "document"}
            for bill_id in sorted(invoiced.intersection(each.shares) - {"elsewhere"}):
                found[bill_id].append(each)
        return found

    @property
    def is_settled(self) -> bool:
        """Whether nothing is left for a credit note, or for another bill."""
        return not (self.is_shared or self.left or self.to_credit or self.owed_elsewhere)

    @property
    def owed_elsewhere(self) -> list[Difference]:
        """The reductions of service that another system billed."""
        return [each for each in self.reductions if "elsewhere" in each.shares]

    @property
    def items(self) -> list[Item]:
        """The items that go on this bill."""
        return [item for each in self.taken for item in each.items]

    @property
    def opening(self) -> list[Item]:
        """What the record lacks of the service that another system billed."""
        known = [each for each in self.inputs.history.billed if each.source == "elsewhere"]
        return [each.but(source="elsewhere") for each in subtract(self.contract.elsewhere, known)]

    @property
    def moved(self) -> list[tuple[str | None, list[Item]]]:
        """Changes that cost nothing, as when a subscription is renamed, each with its bill."""
        return [
            (
                next((item.bill_id for item in each.billed if item.bill_id), None),
                [item.but(source="moved") for item in each.items],
            )
            for each in self.differences
            if not each.amount_minor and not self._takes(each)
        ]

    @property
    def free(self) -> list[Item]:
        """The free terms in advance that get no bill. They are recorded so that they stay free."""
        terms = (e for e in self.taken if self.is_empty and e.group.cadence != "arrears")
        return [item.but(source="moved") for each in terms for item in each.items]

    @property
    def is_subscribed(self) -> bool:
        return bool(self.contract.periods.get(self.inputs.month))

    @property
    def is_empty(self) -> bool:
        return not any(line.amount_minor for line, _ in self._lines)

    @property
    def is_due(self) -> bool:
        """Whether a bill is needed: there is something to charge, or a note to be read."""
        if self.is_subscribed and self.inputs.notes:
            return True
        # If it only corrects others, a bill that is still to be drafted will take all of it.
        is_needed = not self.inputs.history.open_months or any(
            each.is_own and each.amount_minor for each in self.taken
        )
        return not self.is_empty and is_needed

    def draft(self) -> Draft:
        """The bill's lines and total. It has no lines if there is nothing to charge."""
        inputs, lines = self.inputs, [] if self.is_empty else self._lines
        is_needless = inputs.day or (inputs.history.billed and not inputs.usage)
        if not lines and not self.is_subscribed and not is_needless:
            has_usage = ", though it has usage" if inputs.usage else ""
            raise Unbillable(
                f"The account has no subscription in {inputs.month.name}{has_usage}, so there "
                "is nothing to bill. Import a subscription that covers the month."
            )
        if sum(line.amount_minor for line, _ in lines) > _MOST_MINOR:
            raise Unbillable(
                f"It comes to over {spoken(_MOST_MINOR, self.currency)}, which can't be right. "
                "Correct the usage, with `settlement import usage FILE --replace`, or the prices."
            )
        discounts = [each for each in self._discounts if each.line.amount_minor > 0]
        draft = taxed(self.currency, lines, discounts, levy(inputs.seller, inputs.customer))
        doubtful = tuple(why for each in self.taken for why in self.doubts_about(each))
        return draft.model_copy(update={"warnings": tuple(self.warnings()), "doubts": doubtful})

    def doubts_about(self, difference: Difference) -> list[str]:
        if not difference.amount_minor and difference.billed:
            return []
        found = list(doubts.about(difference, self.contract))
        if found and difference.amount_minor > 0:
            found.append("To bill the rest without that, reject it.")
        return [*found, *filter(None, [doubts.about_reach(difference, self.contract, self._read)])]

    def reaching(self, differences: Sequence[Difference]) -> list[int | None]:
        """The ids of the discounts that outrun their dates in these."""
        return [found.id for each in differences for found in doubts.reaching(each, self.contract)]

    def doubtful(self) -> list[Item]:
        """The bill's items that rejecting it would settle."""
        found = (e for e in self.taken if e.amount_minor and any(doubts.about(e, self.contract)))
        return [item for each in found for item in doubts.at_stake(each, self.contract)]

    def warnings(self) -> Iterator[str]:
        inputs, month = self.inputs, self.inputs.month
        if not inputs.day:
            yield from usage.warnings(month, inputs.usage, self.contract.periods[month])
        yield from endings.of_changes(inputs, self._read)
        yield from self.notices()
        for each in self.reductions:
            if each.credit_minor:
                amount = spoken(each.credit_minor, each.group.currency)
                yield f"{amount} is owed back on {each.name}. It goes on a credit note."

    def notices(self) -> Iterator[str]:
        """Warnings of what goes unbilled or unused, which a run gives even if there is no bill."""
        inputs = self.inputs
        for each in self.left:
            if each.group.currency != self.currency:
                yield f"{each.spoken} for {each.name} waits for a bill in that currency."
        starts = {each.group.month for each in self.taken if each.group.cadence != "month"}
        for discount, month, left_minor in self.contract.discounts.unused:
            if month == inputs.month or month in starts:
                left = spoken(left_minor, self.currency)
                yield f"{left} of the discount of {discount.value} for {month.name} is unused."
        if not inputs.day and inputs.month.first_day == self.contract.first_day:
            yield from self._missed_in_arrears()
        if not inputs.history.has_first_period:
            for term in dict.fromkeys(
                (each.label, each.term_start, each.term_end)
                for each in self.contract.elsewhere
                if each.kind == "fee" and not any(r.billed_through for r in inputs.subscriptions)
            ):
                yield (
                    f"{term[0]}, {wording.span(*term[1:])} began before the first month that was "
                    "run, and isn't billed. Run its own month to bill it, or set first_period."
                )

    def _missed_in_arrears(self) -> Iterator[str]:
        """Warn of days between `billed_through` and the first month, which no run can bill."""
        rows, eve = self.inputs.subscriptions, self.contract.first_day - DAY
        for part in self.contract.schedule.parts:
            own = [r.billed_through for r in rows if r.name == part.segment.name]
            through = max(filter(None, own), default=eve)
            days = through < eve and part.segment.within(through + DAY, eve)
            if days and part.term and part.term.cadence == "arrears":
                yield (
                    f"{wording.span(days.first_day, days.last_day)} is after billed_through and "
                    "before the first month, so nobody has billed it. Import it as a charge."
                )

    def _subtract(self) -> Iterator[Difference]:
        contract, inputs = self.contract, self.inputs
        due, billed = defaultdict[Group, list[Item]](list), defaultdict[Group, list[Billed]](list)
        for item in contract.due:
            due[item.group].append(item)
        for item in contract.elsewhere:
            billed[item.group].append(Billed.of(item.but(source="elsewhere")))
        for each in inputs.history.billed:
            if each.source != "elsewhere":
                billed[each.group].append(each)
        for group in sorted({*due, *billed}, key=lambda g: (g.cadence != "arrears", g)):
            for own_due, own_billed in self._apart(due[group], billed[group]):
                if items := subtract(own_due, own_billed):
                    is_own = str(inputs.month) in self._billing_months(group)
                    yield Difference(group, items, own_billed, is_own)

    def _apart(
        self, due: list[Item], billed: list[Billed]
    ) -> Iterator[tuple[list[Item], list[Billed]]]:
        """Split a group by subscription if some of it was settled.

        What was settled for one subscription is never netted with another's or a charge.
        """
        if not any(each.is_settled for each in billed) or self._is_renamed(due, billed):
            yield due, billed
            return
        for name in dict.fromkeys(each.subscription for each in (*due, *billed)):
            yield (
                [each for each in due if each.subscription == name],
                [each for each in billed if each.subscription == name],
            )

    def _is_renamed(self, due: list[Item], billed: list[Billed]) -> bool:
        """Whether a name that has gone lives on under another, and wasn't simply withdrawn."""
        names = {"", *(row.name for row in self.inputs.subscriptions)}
        gone = [each for each in billed if each.subscription not in names]
        if plans := {each.plan for each in unreversed(gone)}:
            known = {each.subscription for each in billed}
            return any(each.plan in plans and each.subscription not in known for each in due)
        # It was undone by another than the one that paid for it.
        return any(total(e for e in gone if e.payer == each.payer) for each in gone)

    def _billing_months(self, group: Group) -> set[str]:
        """The months on whose bills the group belongs."""
        if group.cadence == "arrears":
            return {str(group.month)}
        return {
            str(term.billing_month)
            for term in self.contract.terms
            if term.cadence == group.cadence and group.month.first_day <= term.first_day
            if term.first_day <= group.month.last_day
        }

    def _is_another_bills(self, difference: Difference) -> bool:
        """Whether to leave this difference to another open bill.

        A draft may rest on a note that isn't approved yet, so its terms are left alone.
        """
        is_drafted = any(each.source == "draft" for each in difference.billed)
        if self.inputs.day and all(each.sign > 0 for each in difference.items):
            is_drafted = False  # It undoes nothing in the draft, so a new deal needn't wait.
        if difference.is_own and not self.inputs.day and difference.amount_minor >= 0:
            return False
        months, waiting = self._billing_months(difference.group), self.inputs.history.open_months
        is_late = not difference.is_own and difference.amount_minor > 0
        if is_late and any(each < self.inputs.period for each in waiting):
            return True  # A correction goes on the earliest bill that can take it.
        return is_drafted or not months.isdisjoint(waiting)

    def _takes(self, difference: Difference) -> bool:
        if difference.group.currency != self.currency or difference.amount_minor < 0:
            return False
        if self.inputs.day and difference.group.cadence == "arrears":  # The month's, but charges.
            return any(each.kind == "charge" and each.sign > 0 for each in difference.items)
        is_new = all(each.sign > 0 for each in difference.items)
        return difference.amount_minor > 0 or (is_new and total(difference.items) == 0)

    @cached_property
    def _lines(self) -> list[Priced]:
        """The bill's lines, with fees and usage first, then charges, and then late usage."""
        lines = [
            Priced(line, each.group.includes_tax) for each in self.taken for line in each.lines()
        ]
        lines.sort(key=lambda each: {"charge": 1, "late_usage": 2}.get(each.line.kind, 0))
        withdrawn = (each for each in self._discounts if each.line.amount_minor < 0)
        return lines + [Priced(_withdrawn(line, self.currency), gross) for line, gross in withdrawn]

    @cached_property
    def _discounts(self) -> list[Priced]:
        return [
            Priced(line, includes_tax)
            for includes_tax in (False, True)
            for line in discount_lines([e for e in self.items if e.includes_tax == includes_tax])
        ]


def _withdrawn(discount: Line, currency: str) -> Line:
    words = f"{discount.description} no longer applies"
    return Line.single("fee", words, -discount.amount_minor, currency, discount.working)
