"""Every line of a statement counts once. Each account here is one case, with 37.20 on terms."""

import pytest

from tests.extras.bank.test_matching import TERMS, invoices, statement
from tests.support.office import MONTH

PLAIN = "Date,Description,Amount,Status\n"
WITH_IDS = "Date,Description,Amount,Transaction ID\n"
SIGNED = "--by Sam --reason Checked"


def received(office):
    rows = office.sql(
        """SELECT account, sum(received)::int FROM positions JOIN bills ON id = bill_id
           GROUP BY 1 HAVING sum(received) <> 0"""
    )
    return dict(rows)


def waiting(office):
    result = office.cli("check --json", expect=None)
    assert result.code == (3 if result.json["waiting"] else 0)
    return result.json["waiting"]


def follow(office, command, invoice=""):
    filled = command.replace("NAME", "Sam").replace("WHY", "Checked").replace("INVOICE", invoice)
    return office.cli(filled.removeprefix("settlement "))


def bill(office, *accounts):
    office.add(*accounts, start=f"{MONTH}-01", **TERMS)
    office.run()
    numbers = invoices(office)
    return [numbers[f"{account}/{MONTH}"] for account in accounts]


def test_each_line_counts_once_however_statements_overlap(office):
    office.add("both", **TERMS)
    office.run("2026-02")
    names = "typed", "ids", "moved", "equal", "cheque", "refunded", "both"
    typed, ids, moved, equal, cheque, refunded, both = bill(office, *names)
    office.cli(f"record-payment {typed} --reference {typed} --amount 18.60 --date 2026-04-02")
    lines = [
        f"02/04/2026,{typed},18.60",
        f"05/04/2026,{typed},18.60",
        *[f"02/04/2026,{equal},10.00"] * 2,
        f"02/04/2026,CHEQUE {cheque},37.20",
        f"06/04/2026,UNPAID CHEQUE {cheque},-37.20",
        f"07/04/2026,CHEQUE {cheque},37.20",
        f"02/04/2026,{refunded},37.20,REFUNDED",
        f"02/04/2026,{both},74.40",
        "08/04/2026,VAT RETURN,-500.00",
    ]
    first = statement(office, *lines, headings=PLAIN).json
    assert [first[each] for each in ("new", "duplicate", "skipped")] == [6, 1, 2]
    assert [each["line"] for each in first["unmatched"]] == [7]
    longer = statement(office, *lines, lines[2], headings=PLAIN).json
    assert (longer["new"], longer["duplicate"], len(longer["unmatched"])) == (1, 7, 1)

    for day, id in (("02", "A1"), ("03", "A2")):
        lines = f"02/04/2026,{ids},18.60,{id}", f"{day}/04/2026,{moved},18.60,B1"
        statement(office, *lines, headings=WITH_IDS)

    (returned,) = waiting(office)
    assert (returned["kind"], returned["cause"]) == ("bank", "returned")
    assert f"{MONTH}: paid" in follow(office, returned["commands"][0]).out
    assert waiting(office) == []
    each_once = {"typed": 3720, "ids": 3720, "moved": 1860, "equal": 3000, "cheque": 3720}
    assert received(office) == each_once | {"both": 7440}
    assert office.sql("SELECT state FROM bills WHERE account = 'both'") == [("paid",)] * 2
    assert office.sql(
        "SELECT day::text FROM journal WHERE debit = 'bank' AND amount_minor < 0"
    ) == [("2026-04-06",)]


@pytest.mark.slow
def test_a_line_waits_until_a_person_deals_with_it(office):
    acme, bolt, cove, dune = bill(office, "acme", "bolt", "cove", "dune")
    lines = ["02/04/2026,J SMITH,32.20", "03/04/2026,INTEREST,0.12", "04/04/2026,NO NAME,20.00"]
    imported = statement(office, *lines, headings=PLAIN).json
    smith, interest, _ = waiting(office)
    assert "Bank line 1, 32.20 on 2026-04-02, 'J SMITH', came in" in smith["reason"]

    assert "no invoice 'UK-9'" in office.cli("match-line 1 UK-9", expect=1).err
    follow(office, smith["commands"][0], dune)
    office.cli(f"reverse-payment {dune} --reference 'J SMITH' {SIGNED}")
    assert "and then reversed" in waiting(office)[0]["reason"]
    assert "GBP 5.00 in bank charges" in office.cli(f"match-line 1 {acme} --fee 5").out
    assert "dealt with already" in office.cli(f"match-line 1 {acme}", expect=1).err
    follow(office, interest["commands"][1])
    office.cli(f"record-payment {bolt} --reference 'No name' --amount 20")
    assert waiting(office) == []
    assert statement(office, *lines, headings=PLAIN).json["duplicate"] == 3
    assert received(office) == {"acme": 3720, "bolt": 2000}

    office.cli(f"undo-import {imported['id']} --by Sam")
    assert (received(office), waiting(office)) == ({"bolt": 2000}, [])

    # Neither a moved balance nor another kind of export can show that a payment is new.
    with_balance = "Date,Description,Amount,Balance\n"
    statement(office, f"09/04/2026,{cove},10.00,10.00", headings=with_balance)
    statement(office, f"09/04/2026,{cove},10.00,20.00", headings=with_balance)
    statement(office, f"09/04/2026,{cove},10.00,20.00", headings=with_balance)
    statement(
        office, f"09/04/2026,FPS {cove.replace('-', ' 0')} COVE EXAMPLE,10.00,X9", headings=WITH_IDS
    )
    assert ["it may be" in need["reason"] for need in waiting(office)] == [True, True]
    assert received(office)["cove"] == 1000


@pytest.mark.slow
def test_a_banks_charge_settles_the_invoice_and_is_reversed_with_it(office):
    (acme,) = bill(office, "acme")
    books = "SELECT debit, sum(amount_minor) FROM journal WHERE kind = 'received' GROUP BY 1"
    assert "Check the --fee" in office.cli(f"record-payment {acme} --reference W --fee 40", 1).err
    for _ in range(2):
        office.cli(f"record-payment {acme} --reference Wire --fee 5.00")
    assert office.status()["acme"]["state"] == "paid"
    assert dict(office.sql(books)) == {"bank": 3220, "bank_fees": 500}
    office.cli(f"reverse-payment {acme} --reference Wire {SIGNED}")
    assert dict(office.sql(books)) == {"bank": 0, "bank_fees": 0}
    office.cli(f"audit {MONTH}")


@pytest.mark.slow
def test_what_was_imported_before_lines_were_kept_does_not_count_again(office):
    acme, bolt, cove = bill(office, "acme", "bolt", "cove")
    lines = [f"02/04/2026,{acme} {bolt},74.40,A1", f"02/04/2026,{cove},10.00,A2"]
    statement(office, *lines, headings=WITH_IDS)
    office.sql("DELETE FROM bank_lines; UPDATE transfers SET key = md5(key)")  # As 0.2 left them.

    report = statement(office, *lines, f"02/04/2026,{cove},10.00,A3", headings=WITH_IDS).json
    assert (report["duplicate"], report["new"]) == (2, 1)
    assert received(office) == {"acme": 3720, "bolt": 3720, "cove": 2000}
