"""Every value that Stripe's SDK lists has been thought about, and one that it doesn't is safe."""

import re
import tomllib
from pathlib import Path

import pytest
import stripe

from providers.contracts import UNUSABLE_METHOD, Refused
from providers.stripe_objects import REUSABLE_TYPES, Failure, StripeDispute, StripeIntent

NEW = "not_yet_invented"


def listed(kind, field):
    return re.findall(r"'(\w+)'", str(kind.__annotations__[field]))


def test_error_codes():
    decided = tomllib.loads(Path(__file__).with_name("stripe_codes.toml").read_text())
    expected = dict.fromkeys(decided["retried"].split(), True)
    expected |= dict.fromkeys([*decided["final"].split(), NEW], False)
    codes = [*listed(stripe.PaymentIntent.LastPaymentError, "code"), NEW]
    assert {code: Failure(code=code).decline().retryable for code in codes} == expected


@pytest.mark.parametrize("field", ["code", "decline_code"])
@pytest.mark.parametrize(
    "reason",
    [
        "authentication_failure",
        "bank_account_restricted",
        "bank_account_unusable",
        "expired_payment_method",
        "payment_method_restricted",
    ],
)
def test_a_final_decline_is_final_in_either_field(field, reason):
    assert not Failure(**{"code": "card_declined", field: reason}).decline().retryable


def test_payment_statuses():
    def read(status):
        intent = StripeIntent(id="pi_1", status=status, amount=1, currency="gbp", created=1)
        return intent.payment().status

    assert {each: read(each) for each in [*listed(stripe.PaymentIntent, "status"), NEW]} == {
        "canceled": "cancelled",
        "processing": "processing",
        "requires_action": "declined",
        "requires_capture": "unrecognised",
        "requires_confirmation": "open",
        "requires_payment_method": "open",
        "succeeded": "succeeded",
        NEW: "unrecognised",
    }


def dispute(status, *amounts, settled_in="gbp"):
    moved = [{"amount": amount, "currency": settled_in} for amount in amounts]
    about = {"id": "du_1", "amount": 1000, "currency": "gbp", "reason": "general"}
    found = StripeDispute(**about, status=status, balance_transactions=moved).dispute()
    return found.status, found.amount_minor


def test_dispute_statuses():
    """Any but `won`, `lost` and `warning_closed` waits for a person."""
    waiting = [
        f"{stage}{step}"
        for stage in ("", "appeal_", "warning_")
        for step in ("needs_response", "under_review")
    ]
    as_given = [*waiting, "lost", "warning_closed", "won"]
    assert set(listed(stripe.Dispute, "status")) == {*as_given, "prevented"}
    assert [dispute(status, -1000)[0] for status in [*as_given, NEW]] == [*as_given, NEW]


def test_a_prevented_dispute_goes_by_the_money_that_moved():
    assert dispute("prevented") == dispute("prevented", -1000, 1000) == ("won", 1000)
    assert dispute("prevented", -400) == ("lost", 400)
    assert dispute("prevented", -1300, settled_in="usd") == ("lost", 1000)


def test_every_method_that_can_have_a_mandate_is_charged():
    assert {*REUSABLE_TYPES, "type"} == set(stripe.Mandate.PaymentMethodDetails.__annotations__)


async def test_a_saved_method_of_a_new_kind_is_named_and_not_taken_for_none(
    answering, make_payments
):
    customer_and_list = {"id": "cus_a", "data": [{"id": "pm_1", "type": NEW}], "has_more": False}
    url, _ = await answering(200, customer_and_list)
    with pytest.raises(Refused, match=NEW) as refusal:
        await make_payments(base_url=url).default_method("cus_a")
    assert refusal.value.code == UNUSABLE_METHOD
