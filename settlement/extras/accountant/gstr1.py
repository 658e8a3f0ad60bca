"""GSTR-1's sections, each in the columns of the government's offline tool."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from decimal import Decimal

from anyascii import anyascii

from settlement.billing import india
from settlement.billing.money import to_major
from settlement.billing.tax import HOME_TAXES
from settlement.extras.accountant.sheets import Cell, Sheet
from settlement.extras.accountant.supplies import Supply

LARGE_MINOR = 1_00_000_00
"""Above this, an invoice to a consumer in another state is listed by itself."""

_RECIPIENT = "GSTIN/UIN of Recipient,Receiver Name"
_INVOICE = "Invoice Number,Invoice date,Invoice Value"
_NOTE = "Note Number,Note Date,Note Type,Place Of Supply"
_SHARE = "Applicable % of Tax Rate"
_VALUE = "Rate,Taxable Value,Cess Amount"
_HSN = (
    "HSN,Description,UQC,Total Quantity,Total Value,Taxable Value,Integrated Tax Amount,"
    "Central Tax Amount,State/UT Tax Amount,Cess Amount,Rate"
)
_HEADINGS = {
    "b2b": f"{_RECIPIENT},{_INVOICE},Place Of Supply,Reverse Charge,{_SHARE},Invoice Type,"
    f"E-Commerce GSTIN,{_VALUE}",
    "b2cl": f"{_INVOICE},Place Of Supply,{_SHARE},{_VALUE},E-Commerce GSTIN",
    "b2cs": f"Type,Place Of Supply,Rate,{_SHARE},Taxable Value,Cess Amount,E-Commerce GSTIN",
    "cdnr": f"{_RECIPIENT},{_NOTE},Reverse Charge,Note Supply Type,Note Value,{_SHARE},{_VALUE}",
    "cdnur": f"UR Type,{_NOTE},Note Value,{_SHARE},{_VALUE}",
    "exp": f"Export Type,{_INVOICE},Port Code,Shipping Bill Number,Shipping Bill Date,{_VALUE}",
    "hsn(b2b)": _HSN,
    "hsn(b2c)": _HSN,
    "docs": "Nature of Document,Sr. No. From,Sr. No. To,Total Number,Cancelled",
}

Cells = dict[str, Cell]


def section(supply: Supply) -> str:
    """A credit note follows its invoice. Small sales to consumers are declared net of theirs."""
    customer, is_note = supply.document.customer, supply.sign < 0
    if customer.country != "IN":
        return "cdnur" if is_note else "exp"
    if customer.tax_id:
        return "cdnr" if is_note else "b2b"
    if "IGST" in supply.taxes_minor and supply.at_home(supply.invoice_minor) > LARGE_MINOR:
        return "cdnur" if is_note else "b2cl"
    return "b2cs"


def sheets(supplies: list[Supply]) -> dict[str, Sheet]:
    found: dict[str, list[Cells]] = defaultdict(list)
    for each in supplies:
        if section(each) != "b2cs":
            found[section(each)].append(_listed(each))
    found["b2cs"] += _small([each for each in supplies if section(each) == "b2cs"])
    found["hsn(b2b)"] += _by_code([each for each in supplies if section(each) in ("b2b", "cdnr")])
    found["hsn(b2c)"] += _by_code([e for e in supplies if section(e) not in ("b2b", "cdnr")])
    found["docs"] += _issued(supplies)
    columns = {name: headings.split(",") for name, headings in _HEADINGS.items()}
    return {
        name: Sheet(columns[name], [list(map(row.get, columns[name])) for row in found[name]])
        for name in columns
    }


def receiver_name(name: str) -> str:
    """The tool refuses a row whose name is over 99 characters, or isn't plain ASCII."""
    words = re.sub(r"[^A-Za-z0-9&'.,()/-]", " ", anyascii(name)).split()
    return " ".join(words).lstrip("'.,/- ")[:99].rstrip()


def _rupees(amount_minor: int) -> Decimal:
    return to_major(amount_minor, "INR")


def _rate(supply: Supply) -> Decimal:
    percents = (tax.percent for tax in supply.document.draft.taxes if tax.name in HOME_TAXES)
    return sum(percents, Decimal(0)).normalize()


def _place(supply: Supply) -> str:
    customer = supply.document.customer
    code = india.state_code(customer.state or "") if customer.country == "IN" else None
    return f"{india.gst_state_number(code)}-{india.state_name(code)}" if code else ""


def _listed(supply: Supply) -> Cells:
    """Every column that any section has for one document. Credit notes are positive here."""
    document, customer = supply.document, supply.document.customer
    value = _rupees(supply.sign * (supply.net_minor + sum(supply.taxes_minor.values())))
    sez = f"SEZ supplies {'with' if document.draft.taxes else 'without'} payment"
    return {
        "GSTIN/UIN of Recipient": customer.tax_id,
        "Receiver Name": receiver_name(customer.name),
        **dict.fromkeys(("Invoice Number", "Note Number"), document.number),
        **dict.fromkeys(("Invoice date", "Note Date"), f"{document.issued_on:%d-%b-%Y}"),
        **dict.fromkeys(("Invoice Value", "Note Value"), value),
        **dict.fromkeys(
            ("Invoice Type", "Note Supply Type"), sez if customer.sez else "Regular B2B"
        ),
        "Note Type": "C",
        "UR Type": "B2CL" if customer.country == "IN" else "EXPWOP",
        "Export Type": "WOPAY",
        "Place Of Supply": _place(supply),
        "Reverse Charge": "N",
        "Rate": _rate(supply),
        "Taxable Value": _rupees(supply.sign * supply.net_minor),
    }


def _small(supplies: list[Supply]) -> Iterator[Cells]:
    sums = Counter[tuple[str, Decimal]]()
    for each in supplies:
        sums[_place(each), _rate(each)] += each.net_minor
    for (place, rate), net_minor in sorted(sums.items()):
        yield {
            "Type": "OE",
            "Place Of Supply": place,
            "Rate": rate,
            "Taxable Value": _rupees(net_minor),
        }


def _by_code(supplies: list[Supply]) -> Iterator[Cells]:
    groups: dict[tuple[str, Decimal], Counter[str]] = defaultdict(Counter)
    for each in supplies:
        key = (each.document.seller.tax.sac or "", _rate(each))
        groups[key].update(each.taxes_minor, net=each.net_minor)
    for (code, rate), sums in sorted(groups.items()):
        yield {
            "HSN": code,
            "UQC": "NA",  # Services have no unit.
            "Total Quantity": 0,
            "Total Value": _rupees(sums.total()),
            "Taxable Value": _rupees(sums["net"]),
            "Integrated Tax Amount": _rupees(sums["IGST"]),
            "Central Tax Amount": _rupees(sums["CGST"]),
            "State/UT Tax Amount": _rupees(sums["SGST"] + sums["UTGST"]),
            "Cess Amount": _rupees(0),
            "Rate": rate,
        }


def _issued(supplies: list[Supply]) -> Iterator[Cells]:
    numbers = defaultdict(list)
    for each in supplies:
        numbers[each.document.kind, each.series].append(each.document.number)
    for (kind, _), own in numbers.items():
        yield {
            "Nature of Document": "Invoices for outward supply"
            if kind == "invoice"
            else "Credit Note",
            "Sr. No. From": own[0],
            "Sr. No. To": own[-1],
            "Total Number": len(own),
            "Cancelled": 0,  # A cancelled invoice keeps its number, and has a credit note.
        }
