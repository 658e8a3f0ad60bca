"""Old debts and old credit: collected and chased like our own, and never counted again."""

import csv
import io
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.office import BASIC_MINOR, MONTH

TODAY = datetime.now(UTC).date()
HEADINGS = "account,number,date,currency,due,owed,credit\n"


def bring_in(office, rows, flags="", expect=0, headings=HEADINGS):
    (office.folder / "old.csv").write_text(headings + rows)
    result = office.cli(f"import balances old.csv {flags}", expect)
    return " ".join((result.out + result.err).split())


def owed(office):
    rows = office.cli("debt --json").json["debts"]
    return {each["number"]: each["amount"] for row in rows for each in row["invoices"]}


def books(office):
    """Debits less credits, in pence."""
    rows = office.sql(
        """SELECT book, sum(minor) FROM journal,
               LATERAL (VALUES (debit, amount_minor), (credit, -amount_minor)) side (book, minor)
           GROUP BY 1 HAVING sum(minor) <> 0"""
    )
    return dict(rows)


@pytest.mark.slow
def test_old_debts_are_chased_paid_and_written_off_and_credit_is_used(office):
    office.configure(receipts={"attach_pdf": True})
    office.add("acme", "bolt", "cole")
    soon = TODAY + timedelta(days=20)
    rows = (
        "acme,INV-0417,2026-01-15,GBP,2026-02-14,432.00,\n"
        "acme,INV-0418,2026-01-15,GBP,,60.00,\n"
        f"bolt,INV-0500,2026-02-01,GBP,{soon},120.00,\n"
        "cole,CN-0031,2026-02-02,GBP,,,10.00\n"
    )
    assert "Owed: GBP 612.00. Credit: GBP 10.00." in bring_in(office, rows)
    assert books(office) == {"receivable": 61200, "balance": -1000, "opening": -60200}
    before = office.everything()
    assert "0 new, 0 updated, 4 duplicate" in bring_in(office, rows)
    assert office.everything() == before

    office.run()
    office.run()
    cards = [("acme", BASIC_MINOR), ("bolt", BASIC_MINOR), ("cole", BASIC_MINOR - 1000)]
    assert office.paid() == cards
    assert office.mailed("reminder") == ["acme"] and not office.mailed("invoice")
    assert owed(office) == {"INV-0417": "432.00", "INV-0418": "60.00", "INV-0500": "120.00"}

    (office.folder / "bank.csv").write_text(
        f"date,amount,reference\n{TODAY},432.00,ACME inv 0417\n"
    )
    office.cli("import payments bank.csv")
    office.cli("record-payment INV-0500 --reference Cheque --amount 20.00")
    office.cli("write-off INV-0418 --reason Disputed")
    for refused in (
        "refund INV-0417 --amount 1.00 --ticket T --by me",
        "credit-note INV-0500 --amount 1.00 --ticket T --reason Why",
        "cancel bolt 2026-02-01.1 --reason Why",
    ):
        assert "before Settlement" in office.cli(refused, expect=1).err
    office.run()
    assert owed(office) == {"INV-0500": "100.00"} and office.paid() == cards
    found = books(office)
    assert (found["revenue"], found["tax:VAT"], found["bad_debt"]) == (-9300, -1860, 6000)

    entries = office.cli("statement acme --json").json["entries"]
    assert [(e["date"], e["description"], e["amount"]) for e in entries[:2]] == [
        ("2026-01-15", "Unpaid balance of invoice INV-0417", "432.00"),
        ("2026-01-15", "Unpaid balance of invoice INV-0418", "60.00"),
    ]
    assert entries[-1]["balance"] == "0.00"
    journal = list(csv.DictReader(io.StringIO(office.cli("journal --format csv").out)))
    assert [row["description"] for row in journal].count("Opening balance") == 3
    office.cli(f"audit {MONTH}")
    office.cli("check")
    assert "432.00" in office.cli("show acme 2026-01-15.1").out


@pytest.mark.slow
def test_a_payment_from_before_the_balances_is_not_counted_again_unasked(office):
    office.add("acme")
    bring_in(office, "acme,INV-0417,2026-01-15,GBP,,50.00,\n")
    (office.folder / "bank.csv").write_text(
        "date,amount,reference\n2026-02-01,50.00,INV-0417\n2026-02-20,50.00,ACME\n"
    )
    office.cli("import payments bank.csv")
    lines = office.cli("check --json", expect=3).json["waiting"]
    assert ["in the balance of INV-0417" in each["reason"] for each in lines] == [True, True]
    assert owed(office) == {"INV-0417": "50.00"}

    office.cli("dismiss-line 1 --reason Counted")
    office.cli("match-line 2 INV-0417")
    assert (owed(office), books(office)["bank"]) == ({}, 5000)


@pytest.mark.slow
def test_a_wrong_file_is_taken_back_and_its_numbers_are_free_again(office):
    office.add("acme", "bolt")
    rows = "acme,7001,2026-01-15,GBP,,432.00,\nacme,7002,2026-01-16,GBP,,9.00,\n"
    wrong = bring_in(office, rows + "bolt,7003,2026-01-15,GBP,,-50.00,\n").split()[-1]
    office.run()
    office.cli("write-off 7002 --reason Small")
    office.cli("record-payment 7001 --reference Cheque --amount 2.00")
    assert "7001 has had a payment" in office.cli(f"undo-import {wrong}", expect=1).err
    office.cli("reverse-payment 7001 --reference Cheque --reason Wrong")

    told = " ".join(office.cli(f"undo-import {wrong}").out.split())
    assert "GBP 37.20 of it was used" in told
    assert not owed(office) and "opening" not in books(office) and "bad_debt" not in books(office)
    assert len(office.cli("statement acme --json").json["entries"]) == 2

    bring_in(office, "acme,7001,2026-01-15,GBP,,43.20,\nbolt,7003,2026-01-15,GBP,,,40.00\n")
    office.run("2026-04")
    assert owed(office) == {"7001": "43.20"}
    assert office.paid() == [("acme", BASIC_MINOR)] * 2 + [("bolt", 2 * BASIC_MINOR - 4000)]
    assert not office.sql("SELECT FROM threads WHERE hold IS NOT NULL OR due_at <= now()")
    office.cli("check")


@pytest.mark.slow
def test_rows_that_cannot_be_right_are_refused_by_line(office):
    office.add("acme")
    office.run()
    bring_in(office, "acme,A-1,2026-01-15,GBP,,5.00,\n")
    cases = {
        "acme,A-1,2026-01-15,GBP,,6.00,": "already imported",
        "acme,UK-000001,2026-01-15,GBP,,6.00,": "has issued UK-000001 itself",
        "acme,UK-000090,2026-01-15,GBP,,6.00,": "will issue UK-000090 itself",
        "acme,A-2,2026-01-15,GBP,,6.00,1.00": "both owed and credit",
        "acme,A-3,2026-01-15,GBP,,6.0055,": "not an amount of GBP",
        "acme,A-4,2026-01-15,GBP,,€6.00,": "not in the row's currency",
        "acme,A-5,2026-01-15,,,6.00,": "--default currency",
        "acme,A-6,2090-01-15,GBP,,6.00,": "can't be its date of issue",
        "acme,A-7,2026-01-15,GBP,2026-01-14,6.00,": "before its date",
        "acme,A-8,2026-01-15,GBP,,,": "what is left to pay",
        "nobody,A-9,2026-01-15,GBP,,6.00,": "is not an account",
    }
    before = office.everything()
    told = bring_in(office, "\n".join([*cases, "acme,B-1,2026-01-15,GBP,,1.00,"]), expect=1)
    lines = {int(each.split(",")[0]): each for each in told.split(" line ")[1:]}
    assert [why for n, why in enumerate(cases.values(), 2) if why not in lines[n]] == []
    assert office.everything() == before

    report = (
        'cus_acme,INV-1,15/01/2026,14/02/2026,Overdue,£900.00,£150.00,"£1,250.50"\n'
        "acme,INV-2,16/01/2026,,Paid,£9.00,£1.50,£0.00\n"
        "acme,INV-3,17/01/2026,,Void,£9.00,£1.50,£9.00\n"
        "acme,CN-1,18/01/2026,,Open,(£9.00),(£1.50),(£9.00)\n"
        'Total,,,,,,,"£1,241.50"\n'
    )
    headings = "Customer,Invoice Number,Invoice Date,Due Date,Status,Total,VAT,Amount Due\n"
    told = bring_in(office, report, headings=headings)
    assert "3 skipped" in told and "Owed: GBP 1,250.50. Credit: GBP 9.00." in told
