"""`export`, `debt` and `budgets`."""

import csv
import json
from datetime import datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import psycopg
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


def test_debt_is_aged_from_the_invoice_date(office):
    ages = {"a": 30, "b": 31, "c": 90, "d": 91}
    office.add(*ages, payment_method=DECLINED)
    office.add("slow", payment_method="pm_bacsDebit_success")
    office.add("paid", "tiny", plan="metered")
    office.use("tiny", 1)
    office.run()
    office.cli(
        "credit paid --amount 5 --currency GBP --ticket C-1 --by finance-lead --reason sorry"
    )
    today = datetime.now(ZoneInfo("Europe/London")).date()
    with psycopg.connect(office.database_url) as connection:
        connection.execute("SET session_replication_role = replica")  # Invoices are permanent.
        for account, days in ages.items():
            connection.execute(
                "UPDATE documents SET issued_on = %s - %s WHERE cause = %s",
                (today, days, f"uk/{account}/{MONTH}/1"),
            )

    report = office.cli("debt --json").json

    assert {
        debt["account"]: [name for name, amount in debt.items() if amount == "37.20"]
        for debt in report["debts"]
    } == {
        "a": ["days_0_30", "total"],
        "b": ["days_31_60", "total"],
        "c": ["days_61_90", "total"],
        "d": ["days_over_90", "total"],
        "slow": ["processing", "total"],
    }
    assert [each["total"] for each in report["totals"]] == ["186.00"]
    assert {each["account"]: each["amount"] for each in report["balances"]} == {
        "paid": "-5.00",
        "tiny": "0.12",
    }
    assert "186.00" in office.cli("debt").out


def follow_the_advice(office):
    """Run the command that the run printed for its one held bill."""
    (need,) = office.cli(f"run {MONTH} --json", expect=3).json["waiting"]
    office.cli(need["commands"][0].removeprefix("settlement ").replace("NAME", "finance-lead"))
    return need["commands"][0]


def test_a_months_ceiling_is_shown_and_reset_in_one_currency(office):
    office.configure(budgets={"charged_per_month": {"GBP": "50"}})
    office.add("a", "b")
    office.add("india", **INDIAN)
    office.run(expect=3)
    assert office.cli(f"budgets {MONTH} --json").json["month"][1:] == [
        {
            "name": "charged_per_month",
            "currency": currency,
            "spent": spent,
            "cap": cap,
            "held": held,
        }
        for currency, spent, cap, held in (
            ("GBP", "37.20", "50.00", 1),
            ("INR", "1180.00", None, 0),
        )
    ]
    office.cli(f"budgets {MONTH} --reset-month charged_per_month", expect=2)

    assert "--reset-month charged_per_month --currency GBP" in follow_the_advice(office)

    assert office.sql("SELECT spent FROM budgets ORDER BY scope") == [(0,), (118000,)]
    assert len(office.sql("SELECT 1 FROM threads WHERE due_at IS NOT NULL")) == 1
    office.run()
    assert [account for account, _ in office.paid()] == ["a", "b", "india"]


def test_a_months_model_calls_are_reset(office, sandbox):
    office.configure(budgets={"model_calls_per_month": 1})
    office.add("a", "b")
    office.load("notes", *({"account": a, "period": MONTH, "note": "Said hello."} for a in "ab"))
    office.configure(approval={"review_all_notes": False})
    sandbox.script("Said hello", {"adjustments": [], "unclear": False})

    assert "--reset-month model_calls_per_month" in follow_the_advice(office)

    office.run()
    assert len(office.paid()) == len(sandbox.records().model_calls) == 2


def test_a_threads_budgets_are_shown_and_reset_on_record(office):
    office.configure(budgets={"steps_per_thread": 3})
    office.add("acme")
    office.run(expect=3)
    (risk,) = office.cli(f"budgets {MONTH} --json").json["at_risk"]
    assert (risk["account"], risk["name"], risk["spent"]) == ("acme", "steps_per_thread", 3)
    assert "--reset ACCOUNT" in office.cli(f"budgets {MONTH}").out
    assert "no bill" in office.cli(f"budgets {MONTH} --reset nobody --by lead", expect=1).err

    assert "--reset acme" in follow_the_advice(office)

    assert office.run()["acme"]["receipt"] == "sent"
    assert office.paid() == [("acme", BASIC_MINOR)]
    logged = office.sql("SELECT person FROM thread_log WHERE event = 'budget_reset'")
    assert logged == [("finance-lead",)]
