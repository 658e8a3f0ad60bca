"""What one term or month costs now, less what was billed for it, and the lines that say so."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from functools import cached_property

from settlement.billing import wording
from settlement.billing.discounts import discount_lines
from settlement.billing.drafts import Line, LineKind
from settlement.billing.items import Billed, Group, Item, subtract, total, worth_on
from settlement.billing.money import scale, spoken
from settlement.billing.periods import runs_of
from settlement.billing.terms import prorated

_FIXED, _PERCENTAGE = ("discount", "amount_off"), ("discount", "percent_off")


@dataclass(frozen=True)
class Difference:
    group: Group
    items: Sequence[Item]
    """With these on record, what was billed is what is due."""
    billed: Sequence[Billed]
    is_own: bool
    """It belongs on the bill in hand. Otherwise it corrects another, or makes up for one."""

    @cached_property
    def amount_minor(self) -> int:
        """How much more is due than was billed. It is zero if only the rounding has changed."""
        return total(self.items) if not self.billed or self.days else 0

    @cached_property
    def days(self) -> set[date]:
        """The days whose cost has changed."""
        days = {day for counts in self._by_rate.values() for day in counts if counts[day]}
        # More or less of a fixed amount may be left for the same days.
        fixed = [each for each in self.items if (each.kind, each.subject) == _FIXED]
        return days or {day for each in fixed if total(fixed) for day in each.days}

    @property
    def name(self) -> str:
        fees = [each for each in (*self.billed, *self.items) if each.kind == "fee"] or self.items
        if self.group.cadence == "arrears":
            return self.group.month.name
        return f"{fees[-1].label}, {wording.span(fees[-1].term_start, fees[-1].term_end)}"

    @property
    def spoken(self) -> str:
        tax = "with" if self.group.includes_tax else "before"
        return f"{spoken(abs(self.amount_minor), self.group.currency)} {tax} tax"

    @cached_property
    def shares(self) -> dict[str, int]:
        """Share a reduction among the payers that charged for its days, newest first."""
        paid: dict[str, list[Billed]] = defaultdict(list)
        for each in self.billed:
            if each.source != "moved":
                paid[each.payer].append(each)
        promised = Counter[str]()
        for item in (each for each in self.items if each.kind == "remainder"):
            promised[item.subject] -= item.amount_minor
        for_its_days = {payer: worth_on(own, self.days) for payer, own in paid.items()}
        promised.update(self._percentage_by_payer(for_its_days))
        shares, newest_first = Counter[str](), list(reversed(paid))
        whole = {payer: total(own) for payer, own in paid.items()}
        for most in (promised, for_its_days, whole):
            # An odd penny goes to one that has a share already.
            for payer in sorted(newest_first, key=lambda payer: not shares[payer]):
                room_minor = min(most[payer], whole[payer]) - shares[payer]
                shares[payer] += max(min(room_minor, -self.amount_minor - shares.total()), 0)
        return +shares

    def _percentage_by_payer(self, paid: dict[str, int]) -> dict[str, int]:
        """Share a new percentage discount in proportion, if some of the service was settled."""
        off_minor = -total(each for each in self.items if (each.kind, each.subject) == _PERCENTAGE)
        paid = {payer: minor for payer, minor in paid.items() if minor > 0}
        if off_minor <= 0 or not any(each.is_settled for each in self.billed):
            return {}
        return {payer: scale(off_minor, minor, sum(paid.values())) for payer, minor in paid.items()}

    @property
    def credit_minor(self) -> int:
        """The part of a reduction that is given back. A cancelled bill's part isn't."""
        giving = {each.payer for each in self.billed if each.source in ("document", "elsewhere")}
        return sum(minor for payer, minor in self.shares.items() if payer in giving)

    def items_for(self, payer: str) -> list[Item]:
        """The items of one payer's credit note: the whole change, less the others' shares."""
        model = max(self.items, key=lambda each: each.term_end)
        others = {each: minor for each, minor in self.shares.items() if each != payer}
        return subtract(
            self.items,
            [
                model.but(
                    kind="remainder",
                    subject=other,
                    label="Credit against another invoice",
                    remark="",
                    working="",
                    quantity=Decimal(1),
                    price=None,
                    negotiated=False,
                    first_day=min(self.days),
                    last_day=max(self.days),
                    amount_minor=-minor,
                    sign=-1,
                )
                for other, minor in others.items()
            ],
        )

    def lines(self) -> list[Line]:
        """The lines that explain it. They add up to its items, apart from any discounts."""
        items = [each for each in self.items if each.kind != "discount"]
        is_plain = all(each.sign > 0 and each.kind != "remainder" for each in items)
        if is_plain and (self.is_own or self.group.cadence != "arrears" or not self.billed):
            return [e.line() for e in items if e.price or e.kind not in ("fee", "waiver")]
        lines = [*self._changed_fees(), *self._changed_charges(), *self._changed_usage()]
        odd_minor = total(items) - sum(line.amount_minor for line in lines)
        if odd_minor and lines:
            last = lines[-1]
            working = f"{last.working}, rounded with the rest of the term"
            update = {"amount_minor": last.amount_minor + odd_minor, "working": working}
            lines[-1] = last.model_copy(update=update)
        elif odd_minor:
            lines.append(self._single("unused", f"Rounding on {self.name}", odd_minor))
        return lines

    def reasons(self) -> list[str]:
        """Each line of a reduction, with its working, in words for a credit note."""

        def reason(line: Line, is_less: bool) -> str:
            amount = wording.amount(abs(line.amount_minor), self.group.currency)
            working = " = ".join(filter(None, [line.working, amount]))
            return f"{'less ' * is_less}{line.description}: {working}"

        return [
            *(reason(line, line.amount_minor > 0) for line in self.lines()),
            *(reason(line, line.amount_minor < 0) for line in discount_lines(self.items)),
        ]

    @cached_property
    def _by_rate(self) -> dict[Hashable, Counter[date]]:
        """How many times more, or fewer, each rate applies on each day."""
        found: dict[Hashable, Counter[date]] = defaultdict(Counter)
        for item in self.items:
            found[item.rate].update(dict.fromkeys(item.days, item.sign))
        return found

    def _changed_fees(self) -> Iterator[Line]:
        fees = {e.rate: e for e in self.items if e.kind in ("fee", "waiver") and e.price}
        for sign in (-1, 1):
            for fee in fees.values():
                counts = self._by_rate[fee.rate]
                for times in range(max(sign * count for count in counts.values())):
                    for run in runs_of(day for day in counts if sign * counts[day] > times):
                        yield _changed_fee(prorated(fee, run[0], run[-1]), sign)

    def _changed_charges(self) -> Iterator[Line]:
        for charge in (each for each in self.items if each.kind == "charge"):
            withdrawn = {"label": f"Withdrawn: {charge.label}", "price": -(charge.price or 0)}
            yield (charge if charge.sign > 0 else charge.but(**withdrawn)).line()

    def _changed_usage(self) -> Iterator[Line]:
        """One line for changed usage, and for whatever else has no days of its own."""
        items = [each for each in self.items if each.kind in ("usage", "minimum", "remainder")]
        if not (amount_minor := total(items)):
            return
        if self.group.cadence != "arrears":
            verb = "credited" if amount_minor > 0 else "billed"
            yield self._single("unused", f"Already {verb} for {self.name}", amount_minor)
            return
        new = [each for each in items if each.sign > 0 and each.kind != "remainder"]
        steps = [f"{each.label}: {each.working}" for each in new]
        if before_minor := total(new) - amount_minor:
            steps.append(f"less {wording.amount(before_minor, self.group.currency)} billed before")
        what = "Late usage" if amount_minor > 0 else "Corrected usage"
        yield self._single("late_usage", f"{what} for {self.name}", amount_minor, "; ".join(steps))

    def _single(self, kind: LineKind, words: str, amount_minor: int, working: str = "") -> Line:
        days = sorted(day for each in self.items for day in (each.first_day, each.last_day))
        return Line.single(kind, words, amount_minor, self.group.currency, working).dated(days)


def _changed_fee(fee: Item, sign: int) -> Line:
    if fee.kind == "waiver" and sign > 0:
        return fee.line()
    if fee.kind == "waiver":
        return fee.undone().but(kind="fee", label="Fee no longer waived", remark="").line()
    if sign > 0:
        return fee.but(label=f"Remaining time on {fee.label}", remark="").line()
    unused = fee.undone().but(label=f"Unused time on {fee.label}", remark="").line()
    return unused.model_copy(update={"kind": "unused", "unit_price": -(fee.price or 0)})
