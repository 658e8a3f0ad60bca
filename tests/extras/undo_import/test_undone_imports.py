"""A wrong file has reached bills by the time that it is taken back."""

from decimal import Decimal

import pytest

from tests.support.office import MONTH, account_row

DISCOUNT = {"kind": "percent_off", "first_day": "2026-03-01", "last_day": "2026-03-31"}


def undo_last(office):
    standing = [
        each for each in office.cli("imports --json").json["imports"] if not each["undone_by"]
    ]
    return office.cli(f"undo-import {standing[-1]['id']} --by Sam").out


def out_of_pocket(office, account):
    return sum(amount_minor for name, amount_minor in office.paid() if name == account)


@pytest.mark.slow
def test_wrong_usage_is_credited_where_invoiced_and_drafted_again_where_not(office):
    office.configure(approval={"above": {"GBP": "100"}})
    office.add("acme", "bolt")
    event = {"meter": "calls", "timestamp": "2026-03-10"}
    wrong = {"acme": 100, "bolt": 9000}
    office.load("usage", *(event | {"account": a, "quantity": q} for a, q in wrong.items()))
    assert office.run(expect=3)["bolt"]["state"] == "awaiting_approval"

    said = undo_last(office)
    assert "acme 2026-03: a credit note for GBP 10.00, before tax" in said
    assert "drafted again by the next run, or held if nothing is left:\n  bolt 2026-03" in said
    office.run()
    office.run("2026-04")
    assert [out_of_pocket(office, name) for name in wrong] == [2 * 3720] * 2
    assert "Undone by Sam" in office.cli("imports").out
    office.cli(f"audit {MONTH}")


@pytest.mark.slow
def test_invoiced_months_end_up_as_if_only_the_right_files_had_been_imported(office):
    office.add("acme", "bolt", "cove", "dune")
    office.load("accounts", account_row("echo"))
    office.load("adjustments", DISCOUNT | {"account": "acme", "value": 50})
    office.load(
        "charges", {"account": "bolt", "date": "2026-03-05", "description": "X", "amount": 20}
    )
    office.load(
        "subscriptions",
        {"account": "cove", "plan": "double", "start": "2026-01-01"},
        {"account": "echo", "plan": "basic", "start": "2026-01-01"},
    )
    office.run()
    assert "cove 2026-03: a credit note for GBP 31.00" in undo_last(office)
    assert "bolt 2026-03: a credit note for GBP 20.00" in undo_last(office)
    assert "acme 2026-03: GBP 15.50 more on its next bill" in undo_last(office)
    office.load("adjustments", DISCOUNT | {"account": "acme", "value": 10})
    office.run("2026-04")
    office.load("adjustments", DISCOUNT | {"account": "acme", "value": 90}, flags="--replace")
    office.run("2026-05")

    paid = {name: out_of_pocket(office, name) for name in ("acme", "bolt", "cove", "dune")}
    assert paid == {"acme": 3 * 3720 - 3348, "bolt": 3 * 3720, "cove": 3 * 3720, "dune": 3 * 3720}
    assert office.cli("statement echo --json").json["balances"][0]["owed"] == "-37.20"
    assert "March 2026" in office.cli("show acme 2026-04").out
    office.cli(f"audit {MONTH}")


@pytest.mark.slow
def test_a_term_and_a_month_that_was_missed_are_put_right_once(office):
    office.edit_config("[plans.double]", '[plans.double]\nbilled = "advance"')
    office.add("acme", plan="double", start="2026-03-01")
    office.add("bolt")
    office.load(
        "subscriptions",
        {"account": "acme", "plan": "double", "start": "2026-03-01", "seats": 3, "end": ""},
        {"account": "bolt", "plan": "basic", "start": "2026-01-01", "end": "2026-02-28"},
    )
    office.run()
    said = undo_last(office)
    assert "acme 2026-03: a credit note for GBP 124.00" in said
    assert "bolt 2026-03: GBP 31.00 more on its next bill" in said
    assert office.run("2026-04")["bolt"]["subtotal"] == "62.00"
    (balance,) = office.cli("statement acme --json").json["balances"]
    assert Decimal(balance["invoiced"]) - Decimal(balance["credited"]) == 3 * Decimal("74.40")


@pytest.mark.slow
def test_a_year_whose_discount_was_corrected_is_given_back_at_what_was_paid(office):
    office.edit_config('fee = "62.00"', 'fee = "365.00"\nbilled = "advance"\ninterval = "year"')
    office.add("less", "more", plan="double", start="2026-03-01")
    year = DISCOUNT | {"last_day": "2027-02-28"}
    office.load("adjustments", *(year | {"account": a, "value": 10} for a in ("less", "more")))
    office.run()
    undo_last(office)
    office.load("adjustments", year | {"account": "less", "value": 20})
    office.run("2026-04")
    office.add("less", "more", plan="double", start="2026-03-01", end="2026-11-30")
    office.run("2026-11")
    for account, net in (("less", 220), ("more", 275)):
        (balance,) = office.cli(f"statement {account} --json").json["balances"]
        assert (Decimal(balance["invoiced"]) - Decimal(balance["credited"])) * 5 == net * 6


def test_a_row_that_an_approved_change_made_outlives_the_file_and_is_named(office):
    office.configure(approval={"above": {"GBP": "1"}})
    office.add("acme")
    office.run(expect=3)
    office.cli(f"adjust acme {MONTH} --seats 2@2026-03-01 --by Sam --reason Grew")
    office.run(expect=None)
    office.cli(f"approve acme {MONTH} --by Ana", expect=None)
    office.run()
    assert "--replace.\n  acme: basic from 2026-03-01" in undo_last(office)


@pytest.mark.slow
def test_a_corrected_country_names_the_draft_and_an_account_with_bills_stays(office):
    office.configure(approval={"above": {"GBP": "10"}})
    office.add("acme", country="DE", tax_id="DE136695976")
    office.run(expect=3)
    (office.folder / "fix.csv").write_text("account,country,tax_id\nacme,GB,")
    said = office.cli("import accounts fix.csv").out
    assert "acme 2026-03: country DE → GB; tax_id DE136695976 → none" in said
    undo_last(office)
    undo_last(office)
    assert "These accounts have bills or credit, so they stay:\n  acme" in undo_last(office)


def test_an_invoice_at_a_wrong_rate_is_named(office):
    office.edit_config('[plans.double]\ncurrency = "GBP"', '[plans.double]\ncurrency = "EUR"')
    office.add("acme", plan="double")
    office.load(
        "rates",
        {
            "currency": "EUR",
            "to": "GBP",
            "date": "2026-01-01",
            "rate": "1.18",
            "until": "2099-12-31",
        },
    )
    office.run()
    assert undo_last(office).endswith("`settlement rebill`.\n  UK-000001\n")
