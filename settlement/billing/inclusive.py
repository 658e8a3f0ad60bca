"""Prices that include tax. They are priced as the customer pays them, then shown without it."""

from collections.abc import Sequence
from typing import NamedTuple

from settlement.billing import wording
from settlement.billing.drafts import Draft, Line
from settlement.billing.items import Item
from settlement.billing.money import scale
from settlement.billing.tax import Levy


class Priced(NamedTuple):
    line: Line
    includes_tax: bool = False


def taxed(currency: str, items: Sequence[Priced], discounts: Sequence[Priced], tax: Levy) -> Draft:
    def net(line: Line, includes_tax: bool) -> Line:
        within = tax.within(line.amount_minor) if includes_tax else ()
        if not (tax_minor := sum(each.amount_minor for each in within)):
            return line
        gross = wording.amount(abs(line.amount_minor), currency)
        working = "; ".join(filter(None, [line.working, f"{gross} including tax"]))
        amount_minor = line.amount_minor - tax_minor
        return line.model_copy(
            update={"amount_minor": amount_minor, "unit_price": None, "working": working}
        )

    def sum_of(includes_tax: bool) -> int:
        signed = ((1, items), (-1, discounts))
        return sum(
            n * e.line.amount_minor for n, own in signed for e in own if e[1] == includes_tax
        )

    within, on_top = tax.within(sum_of(True)), tax.on(sum_of(False))
    lines, taken = [net(*each) for each in items], [net(*each) for each in discounts]

    # Tax is worked out once, on the whole, so the largest line takes the odd penny.
    odd_minor = sum_of(True) + sum_of(False) - sum(each.amount_minor for each in within)
    odd_minor -= sum(line.amount_minor for line in lines) - sum(d.amount_minor for d in taken)
    if odd_minor:
        n = max(range(len(lines)), key=lambda n: (items[n].includes_tax, lines[n].amount_minor))
        lines[n] = lines[n].model_copy(update={"amount_minor": lines[n].amount_minor + odd_minor})
    return Draft(
        currency=currency,
        lines=tuple(lines),
        discounts=tuple(taken),
        taxes=tuple(
            one.model_copy(update={"amount_minor": one.amount_minor + other.amount_minor})
            for one, other in zip(on_top, within, strict=True)
        ),
        tax_note=tax.note,
    )


def shared_out(draft: Draft, items: Sequence[Item], sign: int = 1) -> list[tuple[int, int]]:
    """Each item's part of its document before tax, and of the tax. A credit note's `sign` is -1.

    The parts add up to the document, since the largest item takes the odd pennies.
    """
    times, over = sum((tax.percent for tax in draft.taxes), 0).as_integer_ratio()
    parts = []
    for item in items:
        whole = 100 * over + times * item.includes_tax
        tax_minor = scale(item.amount_minor, times, whole)
        parts.append((item.amount_minor - tax_minor * item.includes_tax, tax_minor))
    if parts:
        n = max(range(len(items)), key=lambda n: sign * items[n].amount_minor)
        others = parts[:n] + parts[n + 1 :]
        parts[n] = (
            sign * draft.net_minor - sum(net_minor for net_minor, _ in others),
            sign * draft.tax_minor - sum(tax_minor for _, tax_minor in others),
        )
    return parts
