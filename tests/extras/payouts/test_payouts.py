"""The books hold what Stripe's balance does, whatever has happened there and however we're run."""

import csv
import io
from collections import Counter
from datetime import date, timedelta
from decimal import Decimal
from typing import get_args

import pytest
import stripe

from providers.stripe_balance import KNOWN_TYPES, Source, StripeBalance, StripeTransaction
from tests.support.office import MONTH

EUROS = '\n[plans.euros]\ncurrency = "EUR"\nfee = "33.33"\n'
RATE = {"currency": "EUR", "to": "GBP", "date": "2020-01-01", "rate": "0.8567"}

# Connect, Issuing, Capital, reserves and top-ups: none is billing's, so each goes to suspense.
LEFT_TO_A_PERSON = """advance advance_funding anticipation_repayment application_fee
    application_fee_refund climate_order_purchase climate_order_refund connect_collection_transfer
    contribution fee_credit_funding inbound_transfer inbound_transfer_reversal
    issuing_authorization_hold issuing_authorization_release issuing_dispute
    issuing_dispute_provisional_credit issuing_dispute_provisional_credit_reversal
    issuing_transaction obligation_outbound obligation_reversal_inbound
    payment_network_reserve_hold payment_network_reserve_release payment_unreconciled
    payout_minimum_balance_hold payout_minimum_balance_release reserve_hold reserve_release
    reserve_transaction reserved_funds stripe_balance_payment_debit
    stripe_balance_payment_debit_reversal tax_fund topup topup_reversal transfer transfer_cancel
    transfer_failure transfer_refund"""


def books(office, column="amount"):
    """Each book's balance in minor units, by currency or, for `home_amount`, in pounds."""
    sums = Counter()
    for row in csv.DictReader(io.StringIO(office.cli("journal --to 2999-01-01").out)):
        minor, currency = int(Decimal(row[column]) * 100), row[column.replace("amount", "currency")]
        sums[row["debit"].partition(":")[2], currency] += minor
        sums[row["credit"].partition(":")[2], currency] -= minor
    return {key: minor for key, minor in sums.items() if minor}


def at_stripe(office, field="net_minor", category=None):
    listed = office.sandbox.balance_transactions()
    return sum(getattr(each, field) for each in listed if category in (None, each.category))


def intents(office):
    return {each.customer[4:]: each.id for each in office.sandbox.records().intents}


def test_every_type_in_the_sdk_has_been_thought_about():
    types = get_args(get_args(stripe.BalanceTransaction.__annotations__["type"])[0])
    assert sorted(types) == sorted([*KNOWN_TYPES, *LEFT_TO_A_PERSON.split()])
    fields = {"id": "txn_1", "amount": -5, "fee": 0, "currency": "gbp", "created": 1}

    def kind(type, category):
        read = StripeTransaction(**fields, type=type, reporting_category=category)
        return read.transaction().kind

    assert kind("stripe_fee", "fee") == "fee"
    assert {kind(each, "fee") for each in (*LEFT_TO_A_PERSON.split(), "new")} == {"other"}
    assert kind("adjustment", "new") == "other"


def test_only_fields_that_the_sdk_knows_are_read():
    sources = (stripe.Charge, stripe.Refund, stripe.Dispute, stripe.Payout)
    assert set(StripeTransaction.model_fields) <= set(stripe.BalanceTransaction.__annotations__)
    assert set(StripeBalance.model_fields) <= set(stripe.Balance.__annotations__)
    assert set(Source.model_fields) <= {name for each in sources for name in each.__annotations__}


@pytest.mark.slow
def test_fees_disputes_and_payouts_are_each_booked_once(office):
    office.config += EUROS
    office.configure()
    office.load("rates", RATE | {"until": "2099-01-01"})
    office.add("plain", "won", "lost")
    office.add("euros", plan="euros")
    office.add("slow", payment_method="pm_bacsDebit_insufficientFunds")
    office.run(expect=None)
    sandbox, paid = office.sandbox, intents(office)
    disputes = {name: sandbox.dispute(paid[name]).id for name in ("won", "lost")}
    stranger = sandbox.pay("cus_shop", 50_000)
    sandbox.adjust_balance(-1000, "stripe_fee", "fee")
    sandbox.adjust_balance(700, "invented", "invented")

    first = office.cli("payouts --json").json
    assert sorted(each["amount"] for each in first["suspense"]) == ["500.00", "7.00"]
    assert stranger.id in {each["id"] for each in first["suspense"]}
    found = books(office)
    assert found["Stripe", "GBP"] == at_stripe(office)
    assert ("Stripe", "EUR") not in found
    assert found["StripeFees", "GBP"] == at_stripe(office, "fee_minor") + 1000
    assert (found["Disputed", "GBP"], found["InTransit", "GBP"]) == (2 * 3720, -3720)
    assert found["Suspense", "GBP"] == -50_700

    for name, dispute_id in disputes.items():
        sandbox.close_dispute(dispute_id, name)
    sandbox.advance(timedelta(days=6))
    office.cli("reconcile", expect=3)
    second = office.cli("payouts --json").json
    assert (second["waiting"], second["payouts"][-1]["status"]) == ([], "paid")
    found = books(office, "home_amount")
    assert found.get(("Stripe", "GBP"), 0) == at_stripe(office)
    assert found["Bank", "GBP"] == -at_stripe(office, category="payout") > 0
    assert not {("Disputed", "GBP"), ("InTransit", "GBP")} & found.keys()
    assert found["Exchange", "GBP"] == 3426 - 3360  # EUR 40.00 at the invoice's rate, and Stripe's.

    before = office.sql("SELECT * FROM journal")
    assert "0 new" in office.cli("payouts").out
    assert office.sql("SELECT * FROM journal") == before


@pytest.mark.slow
def test_kills_and_rivals_change_nothing(office):
    office.add("one", "two")
    office.run()
    for moment in ("before_intent", "reply_held", "after_outcome"):
        office.sandbox.refund(intents(office)["one"], 100)
        office.kill_at("payouts", moment, "payouts")
    office.sandbox.fault("list_balance", "drop_after", times=2)
    assert "Run again" in office.cli("payouts", expect=None).err
    office.sandbox.advance(timedelta(days=4))
    assert [each.wait().code for each in [office.start("payouts") for _ in range(3)]] == [0] * 3
    found = books(office)
    assert ("Stripe", "GBP") not in found
    assert found["StripeFees", "GBP"] == at_stripe(office, "fee_minor") == 2 * 76
    assert found["Bank", "GBP"] == 2 * (3720 - 76) - 300
    assert found["InTransit", "GBP"] == 300  # Until `reconcile` has booked those refunds.

    office.edit_config("[sellers.uk]", "[sellers.britain]")  # A new company takes over the key.
    office.edit_config('invoice_prefix = "UK"', 'invoice_prefix = "GB"')
    office.load("accounts", *({"account": name, "seller": "britain"} for name in ("one", "two")))
    office.sandbox.refund(intents(office)["two"], 100)
    (balance,) = office.cli("payouts --json").json["balances"]
    assert balance["books"] == balance["stripe"] == "-1.00"


def test_a_late_fee_a_failed_payout_and_the_wrong_account(office):
    office.add("acme")
    office.sandbox.delay_fees(timedelta(hours=1))
    office.run()
    assert "yet to show payments of GBP 37.20" in office.cli("payouts").out
    office.sandbox.advance(timedelta(days=4))
    (payout,) = office.cli("payouts --json").json["payouts"]
    assert books(office)["Bank", "GBP"] == 3720 - 76

    office.sandbox.fail_payout(payout["id"])
    assert office.cli("payouts --json").json["payouts"][-1]["status"] == "failed"
    found = books(office)
    assert found["Stripe", "GBP"] == at_stripe(office) == 3720 - 76
    assert not {("Bank", "GBP"), ("InTransit", "GBP")} & found.keys()

    office.env["STRIPE_API_KEY"] = "sk_test_acct_other"
    assert "the right Stripe account" in office.cli("payouts", expect=1).err
    office.env["STRIPE_API_KEY"] = "sk_test_sandbox"
    office.sql("""INSERT INTO journal (cause, kind, event, debit, credit, amount_minor, currency,
                                       seller, day)
                  VALUES ('stray', 'cash', 'stray', 'stripe', 'bank', 1, 'GBP', 'uk', now())""")
    assert "and the books have GBP 36.45" in office.cli("payouts", expect=3).err


@pytest.mark.slow
def test_a_payout_takes_the_day_of_its_bank_line_and_a_close_waits_for_its_fees(office):
    office.add("acme")
    old = {"account": "acme", "number": "OLD-1", "date": "2025-06-15", "currency": "GBP"}
    office.load("balances", old | {"owed": "10.00"}, flags="--by ann")
    office.run()
    month = office.cli("clock --json").json["today"][:7]
    office.cli("clock --days 40")
    office.sandbox.outage("stripe")
    assert "Nothing was closed" in office.cli(f"close {month} --seller uk", expect=1).err
    office.sandbox.clear_faults()
    (payout,) = office.cli("payouts --json").json["payouts"]
    day = date.fromisoformat(payout["date"]) + timedelta(days=5)

    def arrivals():
        office.cli("payouts")
        rows = csv.DictReader(io.StringIO(office.cli("journal").out))
        sums = Counter()
        for row in (each for each in rows if each["description"] == "Payout arrived"):
            sums[row["date"]] += 1 if row["debit"] == "Assets:Bank" else -1
        return dict(+sums)

    by_stripe = arrivals()
    line = {"date": day, "description": "STRIPE PAYMENTS", "amount": payout["amount"]}
    office.load("payments", line, flags="--by ann")
    assert arrivals() == {str(day): 1} != by_stripe
    imports = {each["kind"]: each["id"] for each in office.cli("imports --json").json["imports"]}
    office.cli(f"undo-import {imports['payments']}")
    assert arrivals() == by_stripe

    office.cli(f"close {month} --seller uk")
    assert "has been closed" in office.cli(f"undo-import {imports['balances']}", expect=1).err


@pytest.mark.slow
def test_a_payment_made_outside_leaves_suspense_and_the_audit_once_it_is_dealt_with(office):
    office.add("recorded", "refunded", "other", collection="invoice")
    office.add("card")
    invoice = office.run()["recorded"]["invoice"]
    made = {n: office.sandbox.pay(f"cus_{n}", 3720).id for n in ("recorded", "refunded", "other")}

    def findings(expect):
        found = office.cli(f"audit {MONTH} --json", expect).json["findings"]
        return {each["account"]: each for each in found if each["kind"] == "outside_payment"}

    assert f"--reference {made['recorded']}" in findings(3)["recorded"]["detail"]
    assert len(office.cli("payouts --json").json["suspense"]) == 3
    office.cli(f"record-payment {invoice} --reference 'Stripe {made['recorded']}'")
    office.sandbox.refund(made["refunded"], 720)
    assert set(findings(3)) == {"refunded", "other"}
    office.sandbox.refund(made["refunded"])
    (left,) = findings(3).values()
    assert "can be signed off" in office.cli(f"audit {MONTH} --sign-off 1 --reason No", 1).err
    told = office.cli(left["command"].removeprefix("settlement ").replace("WHY", "Mugs --by ann"))
    assert "ann signed this off: Mugs" in told.out
    assert findings(0) == {}

    assert [e["id"] for e in office.cli("payouts --json").json["suspense"]] == [made["other"]]
    found = books(office)
    assert (found["Stripe", "GBP"], found["Suspense", "GBP"]) == (at_stripe(office), -3720)
    assert ("Bank", "GBP") not in found

    office.cli(f"reverse-payment recorded {MONTH} --reference 'Stripe {made['recorded']}' --why No")
    assert set(findings(3)) == {"recorded"}
    assert len(office.cli("payouts --json").json["suspense"]) == 2
    assert ("Bank", "GBP") not in books(office)
