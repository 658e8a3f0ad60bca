import pytest

from tests.support.office import MONTH

TERMS = {"collection": "invoice", "stripe_customer": "", "payment_method": ""}
HEADINGS = "Date,Description,Paid out,Paid in\n"


def statement(office, *lines, flags="--json", headings=HEADINGS):
    (office.folder / "bank.csv").write_text(headings + "\n".join(lines))
    return office.cli(f"import payments bank.csv --by Sam {flags}")


def owed(office, *accounts):
    return [office.cli(f"statement {a} --json").json["balances"][0]["owed"] for a in accounts]


def invoices(office):
    rows = office.sql("SELECT account, period, number FROM documents JOIN bills ON id = cause")
    return {f"{row.account}/{row.period}": row.number for row in rows}


@pytest.mark.slow
def test_a_statement_pays_what_it_names_once_and_can_be_taken_back(office):
    office.add("acme", "bolt", "cove", "dune", **TERMS)
    office.run("2026-02")
    office.run()
    number = invoices(office)
    lines = [
        f"02/04/2026,{number['acme/2026-02']} {number['acme/2026-03'].replace('-', '')},,80.00",
        "03/04/2026,BOLT EXAMPLE LTD,,37.20",
        f"04/04/2026,Part of {number['cove/2026-02']},,20.00",
        f"05/04/2026,{number['bolt/2026-02']},,37.20",
        "06/04/2026,DUNE EXAMPLE,,37.20",
        "07/04/2026,Interest,,0.12",
        "08/04/2026,Rent,500.00,",
        "08/04/2026,STRIPE PAYMENTS UK,,37.20",
    ]
    before = office.everything()
    said = statement(office, *lines, flags="--dry-run").out
    assert "4 new, 0 updated, 0 duplicate, 0 rejected, 2 skipped, 2 not matched" in said
    assert "GBP 5.60 too much, which is credit" in said
    assert "line 6: 37.20 on 2026-04-06, 'DUNE EXAMPLE': it names no invoice, and dune owed" in said
    assert office.everything() == before

    first = statement(office, *lines[:4]).json
    office.cli(f"record-payment dune {MONTH} --reference DUNE --by Sam")
    second = statement(office, *lines[2:], "09/04/2026,DUNE EXAMPLE 2,,1.00").json
    assert (first["new"], second["new"], second["duplicate"]) == (4, 0, 3)
    annotated = statement(office, f"{lines[2]},Checked", headings=f"{HEADINGS[:-1]},Remarks\n")
    assert annotated.json["duplicate"] == 1
    assert owed(office, "acme", "bolt", "cove", "dune") == ["-5.60", "0.00", "54.40", "37.20"]
    assert office.status()["bolt"]["state"] == "paid"

    office.cli(f"undo-import {first['id']} --by Sam")
    assert owed(office, "acme", "bolt", "cove") == ["74.40"] * 3
    assert office.status()["bolt"]["state"] == "invoiced"
    assert statement(office, *lines[:4]).json["new"] == 4
    office.run()
    office.cli(f"audit {MONTH}")
    assert office.paid() == []


@pytest.mark.slow
def test_what_would_take_a_guess_is_listed_and_withheld_tax_is_shared(office):
    office.add("acme", "bolt", **TERMS)
    office.run("2026-02")
    office.run()
    number = invoices(office)
    office.cli("cancel bolt 2026-02 --reason Mistake --by Sam")
    office.cli(f"record-payment bolt {MONTH} --reference Cheque --amount 10 --by Sam")
    march = number["bolt/2026-03"]
    lines = [
        f'2026-04-02,66.96,NEFT 1,"{number["acme/2026-02"]}, {number["acme/2026-03"]}",,,7.44',
        f"2026-04-02,37.20,NEFT 2,{number['bolt/2026-02']},,,",
        f"2026-04-02,10.00,NEFT 3,{march},,,",
        f"2026-04-02,27.20,NEFT 4,{march},,EUR,",
        f"2026-04-02,27.20,NEFT 5,{march},acme,,",
        "2026-04-02,27.20,NEFT 6,UK-999999,bolt,,",
        "2026-03-02,27.20,NEFT 7,,bolt,,",
    ]
    headings = "date,amount,reference,invoice,account,currency,withheld\n"
    report = statement(office, *lines, headings=headings).json
    assert [each["reason"].partition("': ")[2][:24] for each in report["unmatched"]] == [
        f"{number['bolt/2026-02']} was cancelled.",
        "it may be 'Cheque', reco",
        f"{march} is in GBP, and",
        "its invoice is not one o",
        "there is no invoice 'UK-",
        "it names no invoice, and",
    ]
    assert owed(office, "acme", "bolt") == ["0.00", "27.20"]
    assert office.sql("SELECT withheld_minor FROM transfers WHERE import_id > 0") == [(372,)] * 2


def test_a_transfer_for_a_declined_bill_stops_its_card(office):
    office.add("acme")
    office.sandbox.fault("confirm", "decline", only="cus_acme")
    office.run(expect=None)
    said = statement(office, f"02/04/2026,{invoices(office)['acme/2026-03']},,37.20", flags="").out
    assert "card payment open" in said
    assert office.run()["acme"]["state"] == "paid"
    assert [intent.status for intent in office.sandbox.records().intents] == ["canceled"]
