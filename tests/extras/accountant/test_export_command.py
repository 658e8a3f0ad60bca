"""`export`."""

import csv
import json
from decimal import Decimal

import pytest
from pypdf import PdfReader

from tests.support.office import BASIC_MINOR, INDIAN, MONTH

DECLINED = "pm_card_chargeDeclined"


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def total(found, column, currency="GBP"):
    return sum(Decimal(row[column]) for row in found if row["currency"] == currency)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.slow
def test_an_export_adds_up_to_what_stripe_has_and_is_whole_or_absent(office, sandbox):
    office.add("refunded", "cancelled")
    office.sql("UPDATE accounts SET name = '=SUM(A1) Ltd'")
    office.add("transfer", "owing", payment_method=DECLINED)
    office.add("india", **INDIAN)
    invoice = office.run()["refunded"]["invoice"]
    office.cli(f"refund {invoice} --amount 6 --ticket T-1")
    office.cli(f"cancel cancelled {MONTH} --reason wrong")
    office.cli(f"record-payment transfer {MONTH} --reference BACS-77")

    office.cli(f"export {MONTH}")

    folder, records = office.folder / "exports", sandbox.records()
    invoices, lines, payments, tax = (
        rows(folder / f"{part}-{MONTH}.csv") for part in ("invoices", "lines", "payments", "tax")
    )
    assert total(invoices, "total") == 3 * Decimal("37.20") - 6
    assert total(lines, "amount") + total(tax, "tax_amount") == total(invoices, "total")
    assert [row["tax_name"] for row in tax if row["currency"] == "INR"] == ["CGST", "SGST"]
    assert "'=SUM(A1) Ltd" in {row["customer"] for row in payments}
    assert {row["reference"]: Decimal(row["amount"]) * 100 for row in payments} == {
        **{each.intent: each.amount_minor for each in records.paid},
        **{each.id: -each.amount_minor for each in records.refunds},
        "BACS-77": BASIC_MINOR,
    }
    assert all(row["credit_note"] for row in payments if row["kind"] == "refund")
    assert len(list((folder / f"pdfs-{MONTH}").iterdir())) == len(invoices) == 7
    pdf = PdfReader(folder / f"pdfs-{MONTH}" / f"invoice-{invoice}.pdf")
    assert invoice in pdf.pages[0].extract_text()

    issued = invoices[-1]["issued_on"][:7]
    for month, expected in ((MONTH, 0), (issued, 6)):
        office.cli(f"export {month} --by-issue-date --only invoices --format json --to tax")
        found = json.loads((office.folder / f"tax/invoices-issued-{month}.json").read_text())
        assert sum(each["currency"] == "GBP" for each in found) == expected
    assert len(contents(office.folder / "tax")) == 2

    before = contents(folder)
    office.cli(f"refund {invoice} --amount 1 --ticket T-2")
    (office.folder / "templates").mkdir()
    (office.folder / "templates/document.typ").write_text("#broken(")
    assert "document.typ" in office.cli(f"export {MONTH}", expect=1).err
    assert contents(folder) == before
    assert "--to" in office.cli(f"export {MONTH} --to settlement.toml", expect=1).err
