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


def credit_once_audited(office):
    office.run()
    office.cli(f"audit {MONTH}")
    return [each["amount"] for each in office.cli("debt --json").json["balances"]]


@pytest.mark.parametrize(("refund_failed", "credit"), [(False, "-22.80"), (True, "-34.80")])
def test_a_lost_dispute_takes_only_what_the_bank_took(office, invoice, refund_failed, credit):
    if refund_failed:
        fail_a_refund(office, invoice)
    office.sandbox.close_dispute(office.sandbox.dispute(intent(office, "acme").id).id, "lost")
    office.cli("reconcile", expect=3)
    office.cli(f"resolve acme {MONTH} --close {SIGNED}")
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
