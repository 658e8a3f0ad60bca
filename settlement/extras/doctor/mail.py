"""Find a broken template, or a sender that the relay refuses, before a customer's bill does."""

from datetime import UTC, date, datetime
from decimal import Decimal
from email.utils import format_datetime
from pathlib import Path
from uuid import uuid4

from providers.contracts import Mailer
from settlement.billing.drafts import Document, Draft, Line, TaxLine
from settlement.billing.parties import Customer, Seller, TaxRule
from settlement.documents.pdf import render_pdf
from settlement.mail import mime
from settlement.mail.compose import compose
from settlement.mail.outbox import Kind

INVOICE = Document(
    kind="invoice",
    number="UK-000001",
    issued_on=date(2026, 11, 1),
    account="sample",
    period="2026-10",
    seller=Seller(
        name="Example Software Ltd",
        address="1 Example Street, Birmingham B1 1AA",
        country="GB",
        timezone="Europe/London",
        email="billing@example.com",
        tax_id="GB999999973",
        tax=TaxRule(scheme="vat", percent=Decimal(20)),
        invoice_prefix="UK",
    ),
    customer=Customer(
        name="Example Customer Ltd",
        email="accounts@example.org",
        address="2 Example Road, Leeds LS1 1AA",
        country="GB",
    ),
    draft=Draft(
        currency="GBP",
        lines=(
            Line(
                kind="fee",
                description="Starter plan",
                quantity=Decimal(1),
                unit_price=Decimal(29),
                amount_minor=2900,
                working="29.00 × 31/31 days",
            ),
        ),
        taxes=(TaxLine(name="VAT", percent=Decimal(20), amount_minor=580),),
    ),
)
CREDIT_NOTE = INVOICE.model_copy(
    update={
        "kind": "credit_note",
        "number": "UK-CN-000001",
        "corrects": INVOICE.number,
        "corrects_issued_on": INVOICE.issued_on,
        "reason": "Billed in error",
    }
)
MAILS: tuple[tuple[Kind, Document], ...] = (
    ("receipt", INVOICE),
    ("receipt", INVOICE.model_copy(update={"balance_minor": -INVOICE.draft.total_minor})),
    ("receipt", INVOICE.model_copy(update={"carried_forward": True})),
    ("receipt", INVOICE.model_copy(update={"draft": Draft(currency="GBP", lines=())})),
    ("payment_failed", INVOICE),
    ("invoice", INVOICE.model_copy(update={"due_on": INVOICE.issued_on})),
    ("reminder", INVOICE.model_copy(update={"due_on": INVOICE.issued_on})),
    ("credit_note", CREDIT_NOTE),
)


def check_templates(templates: Path | None) -> None:
    """Render a sample of everything. The first broken template raises `SettlementError`."""
    for document in (INVOICE, CREDIT_NOTE):
        render_pdf(document, templates)
    for kind, document in MAILS:
        compose(
            kind,
            document,
            key="sample",
            recipient=document.customer.email,
            sent_at=datetime.now(UTC),
            detail="A sample.",
            templates=templates,
        )


async def check_sender(mailer: Mailer, seller: Seller, recipient: str | None) -> None:
    """Send a test message. With no recipient, begin one to the seller and abandon it."""
    sender, key = mime.ascii_address(seller.email), f"test-{uuid4()}"
    headers = {
        "From": mime.mailbox(seller.name, sender),
        "To": mime.ascii_address(recipient or sender),
        "Subject": "A test from Settlement",
        "Date": format_datetime(datetime.now(UTC)),
        "Message-ID": f"<{key}@{sender.rpartition('@')[2]}>",
        "Auto-Submitted": "auto-generated",
    }
    text = "Receipts will reach customers the way that this message reached you."
    async with mailer.envelope(sender, headers["To"]) as envelope:
        if recipient:
            await envelope.send(key, mime.message(headers, mime.alternatives(text, text)))
