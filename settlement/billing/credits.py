"""Credit notes: part or all of an invoice given back, with its tax."""

from collections.abc import Sequence
from fractions import Fraction

from settlement.billing.drafts import Draft, Line
from settlement.billing.money import round_half_up, spoken
from settlement.errors import SettlementError


def credit(invoice: Draft, earlier: Sequence[Draft], amount_minor: int, description: str) -> Draft:
    """A note that totals `amount_minor`, tax included, at the invoice's own rates.

    The note that completes the invoice takes whatever is left of the net amount and of each tax,
    so the notes add up to the invoice exactly. A zero or negative invoice is credited whole.
    """
    left_minor = invoice.total_minor - sum(note.total_minor for note in earlier)
    taxes_left = [
        tax.amount_minor - sum(note.taxes[index].amount_minor for note in earlier)
        for index, tax in enumerate(invoice.taxes)
    ]
    if amount_minor == left_minor and (left_minor > 0 or not earlier):
        taxes = taxes_left
    elif 0 < amount_minor < left_minor:
        taxes = _taxes_within(invoice, amount_minor, taxes_left, left_minor - sum(taxes_left))
    else:
        raise SettlementError(
            f"Cannot credit {spoken(amount_minor, invoice.currency)}: the invoice has "
            f"{spoken(left_minor, invoice.currency)} left. Give a positive amount within that."
        )
    return Draft(
        currency=invoice.currency,
        lines=(Line.single("credit", description, amount_minor - sum(taxes), invoice.currency),),
        taxes=tuple(
            tax.model_copy(update={"amount_minor": share_minor})
            for tax, share_minor in zip(invoice.taxes, taxes, strict=True)
        ),
        tax_note=invoice.tax_note,
    )


def _taxes_within(
    invoice: Draft, amount_minor: int, taxes_left: list[int], net_left_minor: int
) -> list[int]:
    gross_percent = 100 + sum(Fraction(tax.percent) for tax in invoice.taxes)
    shares = [
        min(round_half_up(amount_minor * Fraction(tax.percent) / gross_percent), left)
        for tax, left in zip(invoice.taxes, taxes_left, strict=True)
    ]
    # Many small notes that each round their tax down can use up the net amount first.
    for index, left in enumerate(taxes_left):
        excess_minor = max(amount_minor - sum(shares) - net_left_minor, 0)
        shares[index] = min(shares[index] + excess_minor, left)
    return shares


def with_tax(invoice: Draft, earlier: Sequence[Draft], net_minor: int) -> int:
    """The total of a note that takes this much off the invoice before tax."""
    if net_minor >= invoice.net_minor - sum(note.net_minor for note in earlier):
        return invoice.total_minor - sum(note.total_minor for note in earlier)
    taxes = (round_half_up(net_minor * Fraction(tax.percent) / 100) for tax in invoice.taxes)
    return net_minor + sum(taxes)
