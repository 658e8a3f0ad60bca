"""Failures that are neither the customer's nor an outage."""

import pytest

from tests.support.office import BASIC_MINOR, MONTH


def test_a_refusal_of_our_request_is_not_blamed_on_the_customer(office, sandbox):
    office.add("acme")
    sandbox.fault("confirm", "reject")
    bill = office.run()["acme"]
    assert bill["state"] == "unpaid"
    assert "settlement retry" in bill["reason"]
    assert not sandbox.records().mails
    office.cli(f"retry acme {MONTH}")
    assert office.paid() == [("acme", BASIC_MINOR)]


@pytest.mark.slow
def test_an_address_that_is_put_off_for_ever_ends_up_with_a_person(office, sandbox):
    office.add("acme")
    sandbox.fault("rcpt", "defer", None)
    assert office.run()["acme"]["receipt"] == "pending"
    office.sql("UPDATE messages SET created_at = now() - interval '2 days'")
    assert office.run(expect=3)["acme"]["receipt"] == "failed"
