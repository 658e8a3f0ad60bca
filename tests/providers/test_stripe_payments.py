import asyncio
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qsl, urlsplit

import pytest
import stripe.params

from providers.contracts import Misconfigured, NoAnswer, Refused, Unavailable, largest_payment_minor
from providers.sandbox.stripe_params import ACCEPTED
from providers.stripe_connection import StripeRefused
from providers.stripe_objects import REUSABLE_TYPES

LONG_AGO = datetime(2020, 1, 1, tzinfo=UTC)
INDIAN_CARD = "pm_card_indiaRecurringMandateSetupAndRenewalsSuccess"
SDK_TYPES = {
    "create": "PaymentIntentCreateParams",
    "confirm": "PaymentIntentConfirmParams",
    "cancel": "PaymentIntentCancelParams",
    "fetch": "PaymentIntentRetrieveParams",
    "refund": "RefundCreateParams",
    "list": "PaymentIntentListParams",
    "list_refunds": "RefundListParams",
    "balance": "BalanceRetrieveParams",
    "list_balance": "BalanceTransactionListParams",
    "list_disputes": "DisputeListParams",
    "customer": "CustomerRetrieveParams",
    "list_customers": "CustomerListParams",
    "method": "CustomerRetrievePaymentMethodParams",
    "list_methods": "CustomerListPaymentMethodsParams",
    "mandate": "MandateRetrieveParams",
}
INTENT = {"id": "pi_1", "status": "succeeded", "amount": 1000, "currency": "gbp", "created": 1}


def create(payments, key="create", **changes):
    usual = {"customer": "cus_a", "amount_minor": 1000, "currency": "GBP", "description": "October"}
    return payments.create(key, metadata={"period": "2026-10"}, **usual | changes)


def confirm(payments, payment_id, method="pm_card_visa", key="confirm", mandate=None):
    return payments.confirm(key, payment_id, method=method, mandate=mandate)


async def every(items):
    return [item async for item in items]


class Pace:
    def __init__(self):
        self.waited, self.slowed = [], []

    async def wait(self, endpoint):
        self.waited.append(endpoint)

    async def slow_down(self, endpoint):
        self.slowed.append(endpoint)


def test_the_sandbox_takes_only_parameters_that_the_sdk_knows():
    for operation, names in ACCEPTED.items():
        assert names <= set(getattr(stripe.params, SDK_TYPES[operation]).__annotations__)


async def test_every_request_is_paced_and_uses_parameters_that_the_sdk_knows(
    make_payments, monkeypatch
):
    sent, really_send = [], stripe.AIOHTTPClient.request_async

    async def watched(client, method, url, headers, post_data=None):
        sent.append(parse_qsl(post_data or urlsplit(url).query))
        return await really_send(client, method, url, headers, post_data)

    monkeypatch.setattr(stripe.AIOHTTPClient, "request_async", watched)
    payments = make_payments(throttle=(pace := Pace()))
    paid = await confirm(payments, (await create(payments)).id, mandate="mandate_1")
    await payments.cancel("cancel", paid.id)
    await payments.refund("refund", paid.id, amount_minor=1, metadata={"ticket": "T-1"})
    await payments.default_method("cus_nocard")
    await payments.saved_method("cus_a", "pm_link")
    await every(payments.customers())
    await every(payments.payments(since=LONG_AGO, customer="cus_a"))
    await every(payments.refunds(payment_id=paid.id, since=LONG_AGO))
    await every(payments.disputes(since=LONG_AGO))
    await every(payments.balance_transactions(since=LONG_AGO))
    await payments.balance()

    assert set(pace.waited) == set(SDK_TYPES)
    for endpoint, form in zip(pace.waited, sent, strict=True):
        known = getattr(stripe.params, SDK_TYPES[endpoint]).__annotations__
        assert {name.partition("[")[0] for name, _ in form} <= set(known)


@pytest.mark.parametrize(
    ("kind", "error", "key_spent", "charges"),
    [
        ("drop_before", NoAnswer, False, 0),
        ("drop_after", NoAnswer, False, 1),
        ("garble", NoAnswer, False, 1),
        ("outage", NoAnswer, False, 0),
        ("error_before", NoAnswer, True, 0),
        ("error_after", NoAnswer, True, 1),
        ("rate_limit", Unavailable, False, 0),
        ("reject", Refused, False, 0),
    ],
)
async def test_a_failed_confirm_is_sent_once_and_reported_honestly(
    sandbox, payments, kind, error, key_spent, charges
):
    payment = await create(payments)
    sandbox.fault("confirm", kind)
    with pytest.raises(error) as raised:
        await confirm(payments, payment.id)
    records = sandbox.records()
    assert getattr(raised.value, "key_spent", False) == key_spent
    assert len(records.charges) == charges
    assert [request.operation for request in records.requests] == ["create", "confirm"]


async def test_a_reply_that_never_comes_is_no_answer(sandbox, make_payments):
    sandbox.fault("create", "hold_after")
    with pytest.raises(NoAnswer, match=r"within 0\.6 seconds"):
        await create(make_payments(timeout_seconds=0.6))


async def test_no_connection_is_unavailable(make_payments, closed_port):
    with pytest.raises(Unavailable, match="STRIPE_API_BASE"):
        await create(make_payments(base_url=f"http://127.0.0.1:{closed_port}"))


async def test_a_key_in_use_is_no_answer_and_is_not_spent(sandbox, payments):
    sandbox.fault("create", "hold_during")
    first = asyncio.create_task(create(payments))
    await asyncio.to_thread(sandbox.wait_for_held)
    with pytest.raises(NoAnswer) as raised:
        await create(payments)
    sandbox.release()
    assert not raised.value.key_spent
    assert (await first).id == (await create(payments)).id
    assert [request.status for request in sandbox.records().requests] == [200, 409, 200]


async def test_a_failed_look_after_a_refused_confirm_is_no_answer(sandbox, payments):
    paid = sandbox.pay("cus_a", 1000)
    sandbox.fault("fetch", "reject")
    with pytest.raises(NoAnswer):
        await confirm(payments, paid.id)


async def test_a_429_slows_that_endpoint_down(sandbox, make_payments):
    sandbox.fault("create", "rate_limit")
    with pytest.raises(Unavailable):
        await create(make_payments(throttle=(pace := Pace())))
    assert pace.slowed == ["create"]


async def test_a_bad_key_is_named_but_not_shown(make_payments):
    with pytest.raises(Misconfigured, match="STRIPE_INDIA_KEY") as raised:
        await make_payments("sk_test_bad123", key_name="STRIPE_INDIA_KEY").check()
    assert "bad123" not in str(raised.value)


@pytest.mark.parametrize(
    ("api_key", "base_url"),
    [
        ("", "http://127.0.0.1:1"),
        ("sk_test_a\nb", "http://127.0.0.1:1"),
        ("sk_test_a", "http://stripe.example.com"),
        ("sk_test_a", "127.0.0.1:1"),
        ("sk_test_a", "https://user:hunter2@stripe.example.com"),
        ("sk_test_a", "http://127.0.0.1:port"),
    ],
)
def test_unusable_settings_are_refused_before_any_request(make_payments, api_key, base_url):
    with pytest.raises(Misconfigured) as raised:
        make_payments(api_key, base_url=base_url)
    assert "hunter2" not in str(raised.value)


def test_live_keys_are_recognised(make_payments):
    keys = ("sk_live_a", "rk_live_a", "sk_test_a", "rk_test_a")
    assert [make_payments(key).live for key in keys] == [True, True, False, False]


@pytest.mark.parametrize(
    ("status", "body", "error"),
    [
        (200, {}, NoAnswer),
        (200, "<html>", NoAnswer),
        (200, INTENT | {"amount": 999}, NoAnswer),
        (400, "<html>", NoAnswer),
        (400, {"error": ["odd"]}, NoAnswer),
        (502, "<html>", NoAnswer),
        (307, "", Misconfigured),
        (404, "<html>", Misconfigured),
        (
            404,
            {"error": {"type": "x", "message": "Unrecognized request URL (POST)"}},
            Misconfigured,
        ),
        (403, {"error": {"type": "x", "message": "Not\0 for\x1b sk_test_sandbox"}}, Misconfigured),
    ],
)
async def test_strange_replies(make_payments, answering, status, body, error):
    url, seen = await answering(status, body, {"Location": "/elsewhere"})
    with pytest.raises(error) as raised:
        await create(make_payments(base_url=url))
    assert len(seen) == 1
    assert str(raised.value).isprintable()
    assert "sk_test_sandbox" not in str(raised.value)


@pytest.mark.parametrize(
    ("changes", "status", "retryable"),
    [
        ({"status": "requires_action"}, "declined", False),
        ({"status": "requires_capture"}, "unrecognised", None),
        ({"last_payment_error": {"advice_code": "do_not_try_again"}}, "declined", False),
        ({"last_payment_error": {"code": "card_declined", "message": "N\0o"}}, "declined", True),
    ],
)
async def test_statuses(make_payments, answering, changes, status, retryable):
    url, _ = await answering(200, INTENT | {"status": "requires_payment_method"} | changes)
    payment = await make_payments(base_url=url).fetch("pi_1")
    assert payment.status == status
    assert (payment.decline and payment.decline.retryable) == retryable
    assert payment.decline is None or payment.decline.message.isprintable()


@pytest.mark.parametrize(
    ("method", "code", "retryable"),
    [
        ("pm_card_chargeCustomerFail", "generic_decline", True),
        ("pm_card_visa_chargeDeclinedInsufficientFunds", "insufficient_funds", True),
        ("pm_card_chargeDeclinedStolenCard", "stolen_card", False),
        ("pm_card_chargeDeclinedExpiredCard", "expired_card", False),
        ("pm_card_authenticationRequired", "authentication_required", False),
    ],
)
async def test_soft_and_hard_declines(payments, method, code, retryable):
    decline = (await confirm(payments, (await create(payments)).id, method)).decline
    assert (decline.code, decline.retryable) == (code, retryable)


@pytest.mark.parametrize(
    ("method", "code"),
    [
        ("pm_missing", "resource_missing"),
        ("pm_bacsDebit_success", "payment_intent_incompatible_payment_method"),
    ],
)
async def test_a_method_that_cannot_be_tried_is_refused(sandbox, payments, method, code):
    with pytest.raises(Refused) as raised:
        await confirm(payments, (await create(payments, currency="INR")).id, method)
    assert (raised.value.code, sandbox.records().charges) == (code, ())


@pytest.mark.parametrize(
    ("method", "currency", "hours", "ends"),
    [
        (INDIAN_CARD, "INR", 26, "succeeded"),
        ("pm_bacsDebit_success", "GBP", 96, "succeeded"),
        ("pm_sepaDebit_success", "EUR", 144, "succeeded"),
        ("pm_usBankAccount_success", "USD", 96, "succeeded"),
        ("pm_bacsDebit_insufficientFunds", "GBP", 96, "declined"),
    ],
)
async def test_slow_payments_finish_with_the_clock(
    sandbox, payments, method, currency, hours, ends
):
    payment = await create(payments, currency=currency)
    await confirm(payments, payment.id, method, mandate="mandate_1")
    sandbox.advance(timedelta(hours=hours - 1))
    assert (await payments.cancel("cancel", payment.id)).status == "processing"
    sandbox.advance(timedelta(hours=1))
    assert (await payments.fetch(payment.id)).status == ends


@pytest.mark.parametrize(
    ("method", "first", "later"),
    [
        ("pm_card_pendingRefund", "pending", "succeeded"),
        ("pm_card_refundFail", "succeeded", "failed"),
    ],
)
async def test_refunds_change_later(sandbox, payments, method, first, later):
    paid = sandbox.pay("cus_a", 1000, method=method)
    assert (await payments.refund("r", paid.id, amount_minor=400, metadata={})).status == first
    sandbox.advance(timedelta(days=1))
    [refund] = await every(payments.refunds(since=LONG_AGO))
    assert (refund.status, bool(refund.failure)) == (later, later == "failed")


async def test_a_disputed_payment_is_listed_and_cannot_be_refunded(sandbox, payments):
    paid = sandbox.pay("cus_a", 1000, method="pm_card_createDispute")
    [dispute] = await every(payments.disputes(since=LONG_AGO))
    assert (dispute.payment_id, dispute.amount_minor) == (paid.id, 1000)
    with pytest.raises(Refused, match="charged back"):
        await payments.refund("r", paid.id, amount_minor=1, metadata={})


async def test_every_page_is_read_and_paced(sandbox, make_payments):
    made = [sandbox.pay(f"cus_{n % 2}", 1000).id for n in range(205)]
    payments = make_payments(throttle=(pace := Pace()))
    assert [found.id for found in await every(payments.payments(since=LONG_AGO))] == made[::-1]
    assert pace.waited == ["list"] * 3
    assert len(await every(payments.payments(since=LONG_AGO, customer="cus_0"))) == 103


async def test_default_methods(sandbox, payments):
    sandbox.set_default_method("cus_a", "pm_new")
    assert await payments.default_method("cus_a") == "pm_new"
    assert await payments.default_method("cus_nocard") is None
    with pytest.raises(Refused, match="No such customer"):
        await payments.default_method("cus_missing")


@pytest.mark.parametrize("key", ["ಮಾದರಿ/2026-10", "long" * 100, "two\r\nlines"])
async def test_keys_that_no_header_can_carry_still_work(payments, key):
    first, again, other = [(await create(payments, k)).id for k in (key, key, key + "2")]
    assert first == again != other


async def test_a_currency_that_stripe_counts_differently_is_never_sent(sandbox, payments):
    with pytest.raises(Refused, match="ISK"):
        await create(payments, currency="ISK")
    assert sandbox.records().requests == ()


async def test_an_intent_that_allowed_only_cards_takes_link(sandbox, payments, monkeypatch):
    known = str(stripe.params.PaymentIntentConfirmParams.__annotations__)
    assert all(f"'{kind}'" in known for kind in REUSABLE_TYPES)
    with monkeypatch.context() as released:
        released.setattr("providers.stripe_payments._ANY_SAVED_METHOD", {})
        payment = await create(payments)
    assert sandbox.records().intents[0].method_types == ["card"]
    assert (await confirm(payments, payment.id, "pm_link")).status == "succeeded"


async def test_a_mandate_goes_only_with_its_own_method(sandbox, payments):
    sandbox.set_mandate("mandate_1", INDIAN_CARD)
    sandbox.fault("mandate", "outage")
    with pytest.raises(Unavailable):  # Not in doubt: no confirm has left.
        await confirm(payments, (await create(payments)).id, mandate="mandate_1")
    for method in (INDIAN_CARD, "pm_new"):
        await confirm(
            payments, (await create(payments, method)).id, method, f"{method}/", "mandate_1"
        )
    assert [charge.mandate for charge in sandbox.records().charges] == ["mandate_1", None]


@pytest.mark.parametrize("mandate", [None, "mandate_cancelled"])
async def test_no_active_mandate_is_a_hard_decline_in_our_words(sandbox, payments, mandate):
    sandbox.set_mandate("mandate_cancelled", INDIAN_CARD, active=False)
    payment = await confirm(payments, (await create(payments)).id, INDIAN_CARD, mandate=mandate)
    assert (payment.status, payment.decline.retryable) == ("declined", False)
    assert "missing or no longer valid" in payment.decline.message


@pytest.mark.parametrize(("currency", "digits"), [("GBP", 8), ("INR", 9)])
async def test_the_largest_payment_is_the_largest_that_stripe_takes(payments, currency, digits):
    largest = largest_payment_minor(payments, currency)
    assert largest == 10**digits - 1
    await create(payments, amount_minor=largest, currency=currency)
    with pytest.raises(Refused):
        await create(payments, "more", amount_minor=largest + 1, currency=currency)


async def test_a_restricted_keys_permissions_are_found_without_changing_anything(
    sandbox, make_payments
):
    payments = make_payments("rk_test_sandbox")
    assert await payments.missing_permissions() == []
    sandbox.fault("refund", "forbid")
    sandbox.fault("list_methods", "forbid")
    assert await payments.missing_permissions() == ["write refunds", "read payment methods"]
    assert not (sandbox.records().intents or sandbox.records().refunds)


async def test_the_sandbox_answers_as_stripe_was_recorded_to(sandbox, payments):
    paid = await confirm(payments, (await create(payments)).id)
    with pytest.raises(StripeRefused, match="greater than unrefunded") as too_much:
        await payments.refund("refund", paid.id, amount_minor=1001, metadata={})
    assert too_much.value.failure.code is None

    indian = await create(payments, "second", currency="INR")
    sandbox.set_mandate("mandate_old", INDIAN_CARD, active=False)
    refused = await confirm(payments, indian.id, INDIAN_CARD, "old", "mandate_old")
    assert (refused.decline.code, refused.decline.retryable) == ("mandate_invalid", False)
    assert 402 in [request.status for request in sandbox.records().requests]
    waiting = await confirm(payments, indian.id, INDIAN_CARD, "new", "mandate_new")
    assert (waiting.status, waiting.last_try) == ("processing", None)
