"""Documents like those that a month's billing issues."""

from datetime import date
from decimal import Decimal

from settlement.billing.drafts import Document, Draft, Line, TaxLine
from settlement.billing.parties import Customer, Seller, TaxRule

ENDORSEMENT = "Supply meant for export under LUT without payment of integrated tax"


def line(description, quantity, unit_price, amount_minor, working="", kind="usage"):
    return Line(
        kind=kind,
        description=description,
        quantity=quantity,
        unit_price=unit_price,
        amount_minor=amount_minor,
        working=working,
    )


def tax(name, percent, amount_minor):
    return TaxLine(name=name, percent=percent, amount_minor=amount_minor)


def changed(document, *, seller=None, customer=None, draft=None, **fields):
    for name, update in {"seller": seller, "customer": customer, "draft": draft}.items():
        fields[name] = getattr(document, name).model_copy(update=update)
    return document.model_copy(update=fields)


UK = Document(
    kind="invoice",
    number="UK-000042",
    issued_on=date(2026, 11, 1),
    account="harbour",
    period="2026-10",
    seller=Seller(
        name="Example Software Ltd",
        address="1 Example Street, Birmingham B1 1AA",
        country="GB",
        timezone="Europe/London",
        email="billing-uk@example.com",
        tax_id="GB999999973",
        tax=TaxRule(scheme="vat", percent=20),
        invoice_prefix="UK",
    ),
    customer=Customer(
        name="Harbour & Finch Ltd",
        email="accounts@example.org",
        address="14 Quay Road\nBristol BS1 4DB",
        country="GB",
        tax_id="GB123456782",
    ),
    draft=Draft(
        currency="GBP",
        lines=(
            line("Growth plan", 1, "99.00", 9900, "99.00 × 31/31 days", kind="fee"),
            line("Waived days", 1, None, -958, "99.00 × 3/31 days", kind="waiver"),
            line("API calls", 1_250_000, "0.0015", 187500, "1,250,000 × 0.0015"),
        ),
        discounts=(line("Launch offer, 10%", 1, None, 19644, kind="discount"),),
        taxes=(tax("VAT", 20, 35360),),
    ),
)
INTRA_STATE = Document(
    kind="invoice",
    number="IN/2627/000001",
    issued_on=date(2026, 11, 1),
    account="kaveri",
    period="2026-10",
    seller=Seller(
        name="Example Software Pvt Ltd",
        address="1 Example Road, Bengaluru 560001",
        country="IN",
        state="KA",
        timezone="Asia/Kolkata",
        email="billing-in@example.com",
        tax_id="29AAACE0001A1ZP",
        tax=TaxRule(scheme="gst", percent=18, sac="998315", lut="AD290326000001X"),
        invoice_prefix="IN",
    ),
    customer=Customer(
        name="ಕಾವೇರಿ ತಂತ್ರಜ್ಞಾನ Pvt Ltd",
        email="accounts@example.net",
        address="7 Temple Street, Mysuru 570001",
        country="IN",
        state="KA",
        tax_id="29AAACK0002B1Z5",
    ),
    draft=Draft(
        currency="INR",
        lines=(
            line("Starter plan", 1, "1999.00", 199900, "1,999.00 × 31/31 days", kind="fee"),
            line("API calls", 11_205_172, "0.11", 123256892),
        ),
        taxes=(tax("CGST", 9, 11111111), tax("SGST", 9, 11111111)),
    ),
)
INTER_STATE = changed(
    INTRA_STATE,
    customer={
        "name": "सह्याद्री उद्योग",
        "address": "9 Hill Road, Pune 411001",
        "state": "MH",
        "tax_id": "27AAACS0003C1Z2",
    },
    draft={"taxes": (tax("IGST", 18, 22222223),)},
)
EXPORT = changed(
    INTRA_STATE,
    customer={"name": "Beispiel GmbH", "country": "DE", "state": None, "tax_id": None},
    draft={"taxes": (), "tax_note": ENDORSEMENT},
)
FLAT = changed(
    UK,
    seller={"country": "US", "tax_id": None, "tax": TaxRule(scheme="flat", percent="8.875")},
    draft={"currency": "USD", "taxes": (tax("Tax", Decimal("8.875"), 15691),)},
)
CREDIT_NOTE = changed(
    UK,
    kind="credit_note",
    number="UK-CN-000007",
    issued_on=date(2026, 11, 9),
    corrects=UK.number,
    corrects_issued_on=UK.issued_on,
    reason="Outage on 3 October",
    draft={
        "lines": (line("Refund", 1, "10.00", 1000, kind="credit"),),
        "discounts": (),
        "taxes": (tax("VAT", 20, 200),),
    },
)
LONG = changed(
    UK,
    draft={
        "lines": tuple(line(f"Meter {n:02}", 500, "0.02", 1000, "500 × 0.02") for n in range(40)),
        "discounts": (),
        "taxes": (tax("VAT", 20, 8000),),
    },
)
CARRIED = changed(
    UK,
    carried_forward=True,
    balance_minor=5,
    draft={
        "lines": (line("API calls", 50, "0.002", 10),),
        "discounts": (),
        "taxes": (tax("VAT", 20, 2),),
    },
)
