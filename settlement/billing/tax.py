"""Which taxes a seller charges a customer, and what they come to."""

from dataclasses import dataclass, field
from decimal import Decimal

from settlement.billing import india
from settlement.billing.drafts import TaxLine, Unbillable
from settlement.billing.money import scale
from settlement.billing.parties import Customer, Seller

OUTSIDE_SCOPE = (
    "No VAT charged: services supplied to a business abroad. "
    "Reverse charge: the customer is to account for any VAT due."
)
NONE_DUE = "No tax charged: services supplied to a consumer abroad."
# The words are prescribed by rule 46 of the CGST Rules.
_UNDER_LUT = "under bond or letter of undertaking without payment of integrated tax"
_SEZ = "Supply to SEZ unit or SEZ developer for authorised operations"
EXPORT_ENDORSEMENT = f"Supply meant for export {_UNDER_LUT}"

HOME_TAXES = ("VAT", "IGST", "CGST", "SGST", "UTGST")
"""Owed to the seller's own country, in its currency."""


@dataclass(frozen=True)
class Levy:
    percents: dict[str, Decimal] = field(default_factory=dict)
    note: str = ""

    def on(self, net_minor: int) -> tuple[TaxLine, ...]:
        """The taxes to add to an amount. Each is worked out on the whole sum, and rounded alone."""
        return self._of(net_minor, Decimal(100))

    def within(self, gross_minor: int) -> tuple[TaxLine, ...]:
        """The taxes that an amount includes."""
        return self._of(gross_minor, sum(self.percents.values(), Decimal(100)))

    def added_to(self, amount_minor: int) -> int:
        return amount_minor + sum(tax.amount_minor for tax in self.on(amount_minor))

    def _of(self, amount_minor: int, whole_percent: Decimal) -> tuple[TaxLine, ...]:
        over, times = whole_percent.as_integer_ratio()
        return tuple(
            TaxLine(
                name=name,
                percent=percent,
                amount_minor=scale(percent, amount_minor * times, over),
            )
            for name, percent in self.percents.items()
        )


def levy(seller: Seller, customer: Customer) -> Levy:
    is_island = {seller.country, customer.country} == {"GB", "IM"}
    is_abroad = customer.country != seller.country and not is_island  # The Isle of Man has UK VAT.
    theirs = None if customer.is_business else seller.tax.consumers_abroad.get(customer.country)
    abroad = {f"{customer.country} VAT": theirs} if is_abroad and theirs else {}
    match seller.tax.scheme:
        case "vat" if not is_abroad:
            return Levy({"VAT": seller.tax.percent})
        case "vat" if customer.is_business:
            return Levy(note=OUTSIDE_SCOPE)
        case "gst":
            return Levy(abroad, _export(seller, customer)) if is_abroad else _gst(seller, customer)
        case _ if is_abroad and theirs is not None:
            return Levy(abroad, "" if abroad else NONE_DUE)
        case "flat":
            return Levy({"Tax": seller.tax.percent} if seller.tax.percent else {})
    raise Unbillable(
        f"The customer is in {customer.country} and has no tax id or is no business, and a "
        "consumer abroad may owe their own country's tax. If it is a business, import the account "
        "with its tax_id, or with business as yes. If not, add that country's rate to the seller's "
        f'tax settings, like consumers_abroad = {{ {customer.country} = "20" }}.'
    )


def _export(seller: Seller, customer: Customer) -> str:
    if not seller.tax.lut:
        raise Unbillable(
            f"The customer is in {customer.country}, and an export without GST needs a letter of "
            "undertaking. Set lut in the seller's tax settings."
        )
    return f"{EXPORT_ENDORSEMENT} (LUT {seller.tax.lut})."


def _gst(seller: Seller, customer: Customer) -> Levy:
    state = india.state_code(customer.state or "")
    if state is None:
        cause = f"the unknown state {customer.state!r}" if customer.state else "no state"
        raise Unbillable(
            f"The customer is in India and has {cause}, so the place of supply is not known. "
            "Import the account with a state, like KA or Karnataka."
        )
    if customer.sez and not customer.tax_id:
        raise Unbillable(
            "The customer is in a special economic zone and has no GSTIN. Import the account with "
            "its tax_id."
        )
    if customer.sez and seller.tax.lut:
        return Levy(note=f"{_SEZ} {_UNDER_LUT} (LUT {seller.tax.lut}).")
    if customer.sez:  # Inter-state, even next door.
        return Levy({"IGST": seller.tax.percent}, f"{_SEZ} on payment of integrated tax.")
    if state != india.state_code(seller.state or ""):
        return Levy({"IGST": seller.tax.percent})
    half = seller.tax.percent / 2
    return Levy({"CGST": half, "UTGST" if state in india.UTGST_TERRITORIES else "SGST": half})
