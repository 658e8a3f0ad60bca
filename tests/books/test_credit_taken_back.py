"""A payment that goes back takes its own credit with it, and no more. A bill is 37.20."""

import pytest

from tests.money.helpers import SIGNED, bill, intent
from tests.support.office import MONTH

pytestmark = pytest.mark.slow


@pytest.fixture
def invoice(office):
    """Paid by card, and then 60.00 by transfer, which is credit."""
    number = bill(office, "acme")["acme"]
    office.cli(f"record-payment {number} --reference T-1 --amount 60.00 {SIGNED}")
    return number


def fail_a_refund(office, invoice):
    office.cli(f"refund {invoice} --amount 12.00 --ticket R-1 {SIGNED}")
    office.sandbox.fail_refund(office.sandbox.records().refunds[0].id)
    office.cli("reconcile", expect=3)


def lose_a_dispute(office):
    office.sandbox.close_dispute(office.sandbox.dispute(intent(office, "acme").id).id, "lost")
    waiting = office.cli("reconcile --json", expect=3).json["waiting"]
    assert [each["cause"] for each in waiting] == ["dispute"]
    office.cli(f"resolve acme {MONTH} --close {SIGNED}")


def credit_once_audited(office):
    office.run()
    office.cli(f"audit {MONTH}")
    return [each["amount"] for each in office.cli("debt --json").json["balances"]]


@pytest.mark.parametrize(("refund_failed", "credit"), [(False, "-22.80"), (True, "-34.80")])
def test_a_lost_dispute_takes_only_what_the_bank_took(office, invoice, refund_failed, credit):
    if refund_failed:
        fail_a_refund(office, invoice)
    lose_a_dispute(office)
    assert credit_once_audited(office) == [credit]


def test_a_reversed_transfer_takes_all_its_credit_though_a_refund_is_owed(office, invoice):
    fail_a_refund(office, invoice)
    office.cli(f"reverse-payment {invoice} --reference T-1 {SIGNED}", expect=3)
    office.cli(f"refund {invoice} --amount 12.00 --ticket R-1 {SIGNED}")
    assert credit_once_audited(office) == []


def test_what_is_left_of_a_failed_refund_that_cannot_be_repeated_becomes_credit(office, invoice):
    office.cli(f"record-payment {invoice} --reference T-2 --amount 15.00 {SIGNED}")
    fail_a_refund(office, invoice)
    pay_back = f"pay-back acme --amount 20.00 --ticket P-1 {SIGNED}"
    office.cli(pay_back, expect=None)
    office.cli(f"reverse-payment {invoice} --reference T-1 {SIGNED}", expect=3)
    office.sandbox.fail_refund(office.sandbox.records().refunds[-1].id)
    office.cli("reconcile", expect=3)
    office.cli(f"refund {invoice} --amount 12.00 --ticket R-1 {SIGNED}", expect=None)
    assert "GBP 15.00 is credit" in " ".join(office.cli(pay_back, expect=1).err.split())
    assert credit_once_audited(office) == ["-15.00"]


@pytest.fixture
def cancelled(office, invoice):
    """The transfer has become credit, and the card's refund has failed."""
    office.cli(f"cancel acme {MONTH} {SIGNED}")
    office.sandbox.fail_refund(office.sandbox.records().refunds[0].id)
    office.cli("reconcile", expect=3)
    return invoice


def test_reversing_a_cancelled_bills_transfer_leaves_its_failed_refund_whole(office, cancelled):
    office.cli(f"reverse-payment {cancelled} --reference T-1 {SIGNED}", expect=3)
    office.cli(f"resolve acme {MONTH} --close {SIGNED}")
    assert credit_once_audited(office) == []
    assert office.cli("statement acme --json").json["balances"][0]["returned"] == "37.20"


@pytest.mark.parametrize(("was_sent", "credit"), [(False, "-60.00"), (True, "-22.80")])
def test_a_lost_dispute_repays_a_cancelled_bills_failed_refund(office, cancelled, was_sent, credit):
    if was_sent:
        office.cli(f"resolve acme {MONTH} --close {SIGNED}")
    lose_a_dispute(office)
    assert credit_once_audited(office) == [credit]
