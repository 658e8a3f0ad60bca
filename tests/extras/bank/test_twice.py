"""Money that reaches the books by two ways still counts once. Each account here is one case."""

import pytest

from tests.extras.bank.test_lines import PLAIN, SIGNED, bill, received, waiting
from tests.extras.bank.test_matching import TERMS, statement
from tests.extras.bank.test_pay_back import credit, leavers, refunded
from tests.support.office import MONTH

pytestmark = pytest.mark.slow


def test_a_line_that_may_have_been_typed_in_waits_for_a_person(office):
    office.add("later", **TERMS)
    office.run("2026-02")
    _, short, early = bill(office, "later", "short", "early")
    office.cli(f"record-payment {short} --reference Wire --date 2026-04-10")
    office.cli(f"record-payment {early} --reference 000123 --date 2026-04-01")
    lines = [
        f"10/04/2026,{short},32.20",
        f"10/04/2026,CHEQUE {early},37.20",
        "10/04/2026,LATER EXAMPLE LTD,37.20",
    ]
    statement(office, *lines, headings=PLAIN)
    office.cli("record-payment later 2026-02 --reference 0042")
    statement(office, *lines, headings=PLAIN)

    assert received(office) == {"short": 3720, "early": 3720, "later": 3720}
    doubts = [need["reason"].partition("came in: ")[2] for need in waiting(office)]
    assert [each.partition(",")[0] for each in doubts] == [
        f"it may be '{reference}'" for reference in ("Wire", "000123", "0042")
    ]
    office.cli(f"match-line 2 {early}")
    assert credit(office) == {"early": 3720}


def test_a_line_that_is_taken_back_and_recorded_again_counts_once_in_its_month(office):
    acme, bolt, cove = bill(office, "acme", "bolt", "cove")
    lines = [f"02/04/2026,{acme},37.20", f"02/04/2026,CHEQUE {bolt},37.20"]
    april = statement(office, *lines, headings=PLAIN).json
    statement(office, f"04/05/2026,UNPAID CHEQUE {bolt},-37.20", headings=PLAIN)
    office.cli(f"undo-import {april['id']} {SIGNED}")
    statement(office, *lines, headings=PLAIN)
    office.cli(f"reverse-payment {acme} --reference {acme} {SIGNED}")
    office.cli(f"match-line 4 {cove}")

    books = office.cli("close 2026-04 --seller uk --dry-run --json", expect=None).json["balances"]
    assert [each["amount"] for each in books if each["book"] == "Assets:Bank"] == ["74.40"]
    (returned,) = waiting(office)
    assert returned["cause"] == "returned"
    assert received(office) == {"bolt": 3720, "cove": 3720}


def test_cancelling_does_not_refund_credit_that_has_gone_by_transfer(office):
    leavers(office, "acme")
    office.configure(approval={"refunds_above": {"GBP": "50.00"}})
    office.cli("pay-back acme --amount 108 --ticket A --by Sam --reference FPS", expect=3)
    office.cli(f"cancel acme {MONTH} {SIGNED}", expect=None)
    office.cli("approve --ticket A --by Pat")
    assert (refunded(office), credit(office)) == ([("acme", 33000)], {})
