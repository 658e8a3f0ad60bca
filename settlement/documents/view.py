"""A document in words: all that templates are given, so that none of them does arithmetic."""

from dataclasses import dataclass
from decimal import Decimal

from providers.text import one_line
from settlement.billing import wording
from settlement.billing.drafts import Document, Line
from settlement.billing.india import gst_state_number, state_code, state_name
from settlement.billing.parties import Customer, Seller
from settlement.billing.periods import Period, is_opening, period_name
from settlement.billing.tax import HOME_TAXES
from settlement.documents import figures

TAX_ID_LABELS = {"vat": "VAT number", "gst": "GSTIN", "flat": "Tax ID"}


@dataclass(frozen=True)
class Entry:
    label: str
    value: str
    strong: bool = False


@dataclass(frozen=True)
class PartyView:
    name: str
    address: tuple[str, ...]
    email: str
    tax_id: str
    """With its label: `GSTIN 29AAACE0001A1ZP`."""


@dataclass(frozen=True)
class LineView:
    description: str
    working: str
    quantity: str
    unit_price: str
    amount: str


@dataclass(frozen=True)
class View:
    kind: str
    title: str
    number: str
    issued_on: str
    period: str
    account: str
    corrects: str
    reason: str
    seller: PartyView
    customer: PartyView
    facts: tuple[Entry, ...]
    lines: tuple[LineView, ...]
    tax_name: str
    tax_rate: str
    """One rate covers every line. Empty where no tax applies, which is not the same as 0%."""
    sac: str
    totals: tuple[Entry, ...]
    outcome: Entry
    """The last figure: what is due, credited or carried forward."""
    settled_by: str
    """`payment`, `transfer`, `credit`, `carrying` or `nothing`."""
    is_paid: bool
    due_on: str
    po_number: str
    ends: str
    """`cancelled` or `replaced`, for a credit note that ends its invoice."""
    portal_url: str
    notes: tuple[str, ...]


def view_of(document: Document) -> View:
    if document.paid_minor is not None:  # Whatever didn't come in was credited or withheld.
        asked_minor = document.draft.total_minor + document.balance_minor
        rest_minor = max(asked_minor - document.paid_minor, 0)
        document = document.model_copy(update={"settled_since_minor": rest_minor})
    seller, draft = document.seller, document.draft
    rate = sum((tax.percent for tax in draft.taxes), Decimal(0))
    return View(
        kind=document.kind,
        title=_title(document),
        number=one_line(document.number),
        issued_on=figures.day(document.issued_on),
        period=service_days(document),
        account=one_line(document.account),
        corrects="" if document.term else one_line(document.corrects or ""),
        reason=one_line(document.reason),
        seller=party_view(seller, seller),
        customer=party_view(document.customer, seller),
        facts=_facts(document),
        lines=tuple(_line(line, draft.currency) for line in draft.lines),
        tax_name="Tax" if seller.tax.scheme == "flat" else seller.tax.scheme.upper(),
        tax_rate=figures.percent(rate) if draft.taxes else "",
        sac=one_line(seller.tax.sac or ""),
        totals=_totals(document),
        outcome=_outcome(document),
        settled_by=_settled_by(document),
        is_paid=document.paid_minor is not None,
        due_on=figures.day(document.due_on) if document.due_on else "",
        po_number=one_line(document.customer.po_number or ""),
        ends=document.ends or "",
        portal_url=seller.portal_url or "",
        notes=_notes(document),
    )


def service_days(document: Document) -> str:
    """The days that it charges for, which are often not those of its bill's month."""
    if document.term:
        return one_line(document.term)
    if document.is_opening:
        return f"invoice {one_line(document.number)}"
    lines = document.draft.lines
    days = [day for line in lines for day in (line.first_day, line.last_day) if day]
    if not days:
        return period_name(document.period)
    first_day, last_day, month = min(days), max(days), Period.of(min(days))
    is_a_month = (first_day, last_day) == (month.first_day, month.last_day)
    return month.name if is_a_month else wording.span(first_day, last_day)


def place_of_supply(document: Document) -> str:
    """Under GST, the customer's state and its number. Otherwise the customer's country."""
    customer = document.customer
    return _gst_state(customer, document.seller) or _country(customer.country)


def _gst_state(party: Seller | Customer, seller: Seller) -> str | None:
    if seller.tax.scheme != "gst" or party.country != "IN":
        return None
    code = state_code(party.state or "")
    return code and f"{state_name(code)} ({gst_state_number(code)})"


def _country(code: str) -> str:
    name: str = figures.BRITISH.territories.get(code, one_line(code))
    return name


def _title(document: Document) -> str:
    if document.kind == "credit_note":
        return "Credit note"
    if document.is_opening:
        return "Balance of invoice"
    return "Tax invoice" if document.seller.tax.scheme == "gst" else "Invoice"


def _address_lines(address: str) -> tuple[str, ...]:
    """An address typed on one line breaks before its town, rather than inside the postcode."""
    lines = _lines_of(address)
    return tuple(lines[0].rsplit(", ", 1)) if len(lines) == 1 else lines


def party_view(party: Seller | Customer, seller: Seller) -> PartyView:
    address = _address_lines(party.address)
    place = (_gst_state(party, seller) or party.state or "", _country(party.country))
    written = {part.strip().casefold() for line in address for part in line.split(",")}
    unwritten = ", ".join(part for part in place if part and part.casefold() not in written)
    label = TAX_ID_LABELS[seller.tax.scheme] if party.country == seller.country else "Tax ID"
    return PartyView(
        name=one_line(party.name),
        address=address + _lines_of(unwritten),
        email=one_line(party.email),
        tax_id=f"{label} {one_line(party.tax_id)}" if party.tax_id else "",
    )


def _facts(document: Document) -> tuple[Entry, ...]:
    tax, issued_on = document.seller.tax, figures.day(document.issued_on)
    facts = {"Date of issue": issued_on}
    if tax.scheme == "vat" and document.kind == "invoice" and not document.is_opening:
        facts["Tax point"] = issued_on
    if document.due_on:
        facts["Due date"] = figures.day(document.due_on)
    if document.customer.po_number:
        facts["Purchase order"] = document.customer.po_number
    if document.replaces:
        facts["Replaces invoice"] = document.replaces
    if document.corrects:
        facts["Corrects invoice"] = f"For {document.term}" if document.term else document.corrects
    if document.corrects_issued_on and not document.term:
        facts["Invoice date"] = figures.day(document.corrects_issued_on)
    if not is_opening(document.period):
        facts["Billing period"] = period_name(document.period)
        if service_days(document) != facts["Billing period"]:
            facts["Service"] = service_days(document)
    facts["Account"] = document.account
    if tax.scheme == "gst":
        facts["Place of supply"] = place_of_supply(document)
        facts["Reverse charge"] = "No"
    facts["Currency"] = document.draft.currency
    return tuple(Entry(label, one_line(value)) for label, value in facts.items())


def _line(line: Line, currency: str) -> LineView:
    return LineView(
        description=one_line(line.description),
        working=one_line(line.working),
        quantity=figures.quantity(line.quantity, currency),
        unit_price="" if line.unit_price is None else figures.price(line.unit_price, currency),
        amount=figures.money(line.amount_minor, currency),
    )


def _totals(document: Document) -> tuple[Entry, ...]:
    draft = document.draft

    def entry(label: str, amount_minor: int, strong: bool = False) -> Entry:
        return Entry(one_line(label), figures.money(amount_minor, draft.currency), strong)

    totals = [entry("Subtotal", draft.subtotal_minor)] if draft.discounts else []
    totals += [entry(line.description, -line.amount_minor) for line in draft.discounts]
    scheme = document.seller.tax.scheme
    totals.append(entry("Taxable value" if scheme == "gst" else "Net total", draft.net_minor))
    for tax in draft.taxes:
        totals.append(entry(f"{tax.name} at {figures.percent(tax.percent)}", tax.amount_minor))
    if not draft.taxes and scheme != "flat":
        totals.append(entry("IGST" if scheme == "gst" else "VAT", 0))
    if document.is_opening:  # Its tax was shown when it was issued.
        totals = []
    if document.kind == "invoice":
        totals.append(entry("Total", draft.total_minor, strong=True))
        if document.balance_minor:
            label = "Brought forward" if document.balance_minor > 0 else "Credit applied"
            totals.append(entry(label, document.balance_minor))
        if document.settled_since_minor:
            totals.append(entry("Already settled", -document.settled_since_minor))
    return tuple(totals)


def _outcome(document: Document) -> Entry:
    if document.kind == "credit_note":
        label, amount_minor = "Total credited", document.draft.total_minor
    elif document.due_minor < 0:
        label, amount_minor = "Credit to your account", -document.due_minor
    else:
        unpaid = "Carried forward" if document.carried_forward else "Amount due"
        label = unpaid if document.paid_minor is None else "Amount paid"
        amount_minor = document.due_minor
    return Entry(label, figures.money(amount_minor, document.draft.currency), strong=True)


def _settled_by(document: Document) -> str:
    if document.kind == "credit_note":
        return "payment" if document.is_refunded else "credit"
    if document.due_minor > 0 and document.due_on and document.paid_minor is None:
        return "transfer"
    if document.due_minor > 0:
        return "carrying" if document.carried_forward else "payment"
    return "credit" if document.draft.total_minor > 0 else "nothing"


def _at_home(document: Document) -> str:
    """A note of the tax in the seller's own currency, where the law wants one."""
    draft, exchange = document.draft, document.exchange
    taxes = {tax.name: tax.amount_minor for tax in draft.taxes if tax.name in HOME_TAXES}
    if document.is_opening or not exchange or not (taxes or document.seller.tax.scheme == "gst"):
        return ""
    amounts = ", ".join(
        f"{name} {figures.money(exchange.convert(minor, draft.currency), exchange.currency)}"
        for name, minor in ({"net": draft.net_minor} | taxes).items()
    )
    return f"In {exchange.currency}, at {exchange.rate:f} to 1 {draft.currency}: {amounts}."


def _notes(document: Document) -> tuple[str, ...]:
    notes = [document.draft.tax_note, _at_home(document)]
    if document.reason:
        notes.append(f"Reason: {document.reason}")
    if document.kind == "invoice" and document.balance_minor > 0:
        notes.append("The amount brought forward was invoiced earlier and is not taxed again.")
    if _settled_by(document) == "transfer":
        bank = _lines_of(document.seller.bank_details or "Write to us for our bank details.")
        notes.append(f"Please pay by bank transfer, quoting {document.number}. {', '.join(bank)}")
    if _settled_by(document) == "carrying":
        notes.append("This amount is too small to collect, so it joins your next payment.")
    return tuple(filter(None, map(one_line, notes)))


def _lines_of(text: str) -> tuple[str, ...]:
    """The lines that have something on them."""
    return tuple(filter(None, map(one_line, text.splitlines())))
