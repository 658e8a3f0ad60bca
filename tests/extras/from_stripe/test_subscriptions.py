"""`import subscriptions --from-stripe`, and the cut-over that follows it."""

import re
from datetime import date
from decimal import Decimal

import pytest
import stripe

from providers.sandbox.billing_examples import (
    VAT,
    discount,
    invoice,
    item,
    meter,
    noon,
    price,
    subscription,
)
from tests.support.office import BASIC_MINOR, account_row

LINE = "import subscriptions --from-stripe"
TEAM, YEARLY = price("team", 3100), price("yearly", 36500, "1 year")
MONTH, YEAR = ("2026-02-15", "2026-03-15"), ("2025-03-20", "2026-03-20")


@pytest.fixture
def office(office):
    office.config = 'first_period = "2026-03"' + office.config
    office.configure()
    return office


def add(office, *subscriptions, **details):
    """Put them at Stripe, with an account here for each customer. `details` are by account."""
    names = dict.fromkeys(each["customer"].removeprefix("cus_") for each in subscriptions)
    for name in names:
        office.sandbox.set_customer(f"cus_{name}", methods=["pm_link"], **details.get(name, {}))
    office.sandbox.add_billing(*subscriptions)
    office.load("accounts", *(account_row(name, payment_method="") for name in names))


def move_in(office, flags=""):
    """Take the plans that are offered, and import."""
    said = office.cli(f"{LINE} {flags}", expect=1).err
    office.config += said[said.index("\n[plans.") :]
    office.configure()
    return office.cli(f"{LINE} {flags} --json").json


def section(report, words):
    """Its lines, by account."""
    lines = [line for each in report["notices"] if words in each for line in each.split("\n  ")[1:]]
    return {re.split("[,: ]", line)[0]: line for line in lines}


def at_stripe(sandbox):
    client = stripe.StripeClient("sk_test_sandbox", base_addresses={"api": sandbox.url})
    return client.v1.subscriptions


def asked(sandbox, operation):
    return [each for each in sandbox.records().requests if each.operation == operation]


@pytest.mark.slow
def test_a_company_moves_in_and_is_billed_from_where_stripe_stopped(office, sandbox):
    quarter_off = discount("LOYAL", "2025-03-20", percent_off=25)
    trial = {"status": "trialing", "trial_end": noon("2026-03-10")}
    terms = {"collection_method": "send_invoice", "days_until_due": 14}
    add(
        office,
        subscription("annual", item(YEARLY, 10), period=YEAR, discounts=[quarter_off]),
        subscription(
            "monthly",
            item(TEAM, 2),
            item(price("support", 620)),
            period=MONTH,
            default_payment_method="pm_card_mastercard",
        ),
        subscription("trial", item(YEARLY), period=("2026-02-24", "2026-03-10"), **trial),
        subscription(
            "debtor",
            item(price("q", 18000, "3 month")),
            period=("2026-01-15", "2026-04-15"),
            **terms,
        ),
        subscription("gone", item(TEAM), period=MONTH, status="canceled"),
        monthly={"balance": -1000, "currency": "gbp", "invoice_credit_balance": {"gbp": 1000}},
    )
    sandbox.add_billing(
        invoice("debtor", "OLD-42", 43200, "2026-01-15"),
        invoice("annual", "OLD-43", 100, "2026-01-15", status="paid"),
        {"id": "ii_1", "object": "invoiceitem", "customer": "cus_annual"},
    )
    report = move_in(office, "--dry-run")
    assert not office.sql("SELECT FROM subscriptions UNION ALL SELECT FROM journal")
    assert (report["new"], report["skipped"], report["id"]) == (5, 1, None)
    agreed = section(report, "that agree")
    assert agreed["annual"] == "annual, 2026-03-20: Stripe GBP 3,285.00; ours GBP 3,285.00"
    assert "Stripe GBP 81.84; ours GBP 44.88 for 15 to 31 March" in agreed["monthly"]
    assert set(agreed) == set(section(report, "to be cancelled")) == {*agreed, "trial", "debtor"}
    assert "ii_1" in section(report, "stay at Stripe")["cus_annual"]
    assert "sub_Gone" in section(report, "won't be billed")["cus_gone"]

    office.cli(LINE)
    before = office.everything()
    assert office.cli(f"{LINE} --json").json["duplicate"] == 5
    assert office.everything() == before
    assert office.sql("SELECT collection, terms_days FROM accounts WHERE id = 'debtor'") == [
        ("invoice", 14)
    ]
    assert office.sql("SELECT number, total_minor FROM documents") == [("OLD-42", 43200)]
    writes = {each.operation for each in sandbox.records().requests if each.key}
    assert writes == {"preview_invoice"}

    at_stripe(sandbox).update("sub_Monthly", {"cancel_at_period_end": True})
    at_stripe(sandbox).cancel("sub_Trial")
    bills = office.run("2026-03-20", expect=3)
    assert bills["annual"]["state"] == "held"
    assert office.paid() == [("monthly", 4488 - 1000), ("trial", 43800)]
    assert {each.method for each in sandbox.records().paid} == {"pm_card_mastercard", "pm_link"}
    checks = office.cli("doctor --json --quick", expect=None).json["checks"]
    live = [each["accounts"] for each in checks if "still live" in each["detail"]]
    assert sorted(live) == [["annual"], ["debtor"]]

    at_stripe(sandbox).cancel("sub_Annual")
    report = office.cli(f"{LINE} --json").json
    assert set(section(report, "end differently")) == {"annual", "monthly", "trial"}
    assert not office.sql("SELECT FROM subscriptions WHERE last_day IS NOT NULL")
    office.run("2026-03-20", expect=None)
    assert ("annual", 328500) in office.paid()


def test_what_cannot_be_carried_over_is_refused_by_name(office, sandbox):
    half, other = (discount(name, "2026-01-01", percent_off=50) for name in ("HALF", "MORE"))
    some = discount("SOME", "2026-01-01", percent_off=5, applies_to={"products": ["prod_team"]})
    tiers = {"tiers": [{"up_to": None, "unit_amount_decimal": "5"}], "tiers_mode": "volume"}
    extra = item(price("extra", 100))
    cases = {
        "paused": ([item(TEAM)], {"status": "paused"}),
        "unpaid": ([item(TEAM)], {"status": "unpaid"}),
        "novel": ([item(TEAM)], {"status": "novel"}),
        "pause_collection": ([item(TEAM)], {"pause_collection": {"behavior": "void"}}),
        "schedule": ([item(TEAM)], {"schedule": "sub_sched_1"}),
        "pending_update": ([item(TEAM)], {"pending_update": {"expires_at": 1}}),
        "billing_thresholds": ([item(TEAM, billing_thresholds={"usage_gte": 1})], {}),
        "week": ([item(price("weekly", 100, "1 week"))], {}),
        "tiered": ([item(price("seats", None, **tiers))], {}),
        "currency": ([item(TEAM)], {"currency": "eur"}),
        "compounded": ([item(TEAM, discounts=[half])], {"discounts": [other]}),
        "some": ([item(TEAM), extra], {"discounts": [some]}),
        "exempt": ([item(TEAM)], {}),
        "already": ([item(TEAM)], {}),
    }
    add(
        office,
        subscription("fine", item(TEAM), period=MONTH),
        *(subscription(name, *own, period=MONTH, **more) for name, (own, more) in cases.items()),
        exempt={"tax_exempt": "exempt"},
    )
    sandbox.add_billing(subscription("stranger", item(TEAM), period=MONTH))
    office.load("subscriptions", {"account": "already", "plan": "basic", "start": "2026-01-01"})
    said = office.cli(LINE, expect=1).err
    assert office.sql("SELECT account FROM subscriptions") == [("already",)]
    office.config += said[said.index("\n[plans.") :]
    office.configure()

    report = office.cli(f"{LINE} --skip-invalid --json").json
    assert (report["new"], report["rejected"]) == (1, len(cases) + 1)
    refused = section(report, "can't be carried")
    assert "import accounts" in refused["cus_stranger"]
    for name in cases:
        assert name in refused[f"cus_{name}"].partition(": ")[2]

    flags = "--skip-invalid --ignore discounts --ignore tax_exempt --replace --json"
    report = office.cli(f"{LINE} {flags}").json
    assert set(section(report, "to look at")) == {"compounded", "some", "exempt"}
    assert office.sql("SELECT plan FROM subscriptions WHERE account = 'already'") == [
        ("price_team",)
    ]


def test_coupons_come_to_what_stripe_would_have_given(office, sandbox):
    def monthly(name, *dates, **coupon):
        own = [discount(name.upper(), *dates, **coupon)]
        return subscription(name, item(TEAM), period=MONTH, discounts=own)

    def yearly(name, *dates, **coupon):
        own = item(YEARLY, discounts=[discount(name.upper(), *dates, **coupon)])
        return subscription(name, own, period=YEAR)

    off = {"amount_off": 620, "currency": "gbp"}
    add(
        office,
        monthly("always", "2025-06-15", percent_off=10),
        monthly("until", "2026-01-15", "2026-04-20", percent_off=50),
        monthly("once", "2026-02-20", percent_off=100, duration="once"),
        monthly("fixed", "2025-06-15", **off),
        subscription("inherited", item(TEAM), period=MONTH),
        yearly("next", "2026-02-01", "2026-05-01", percent_off=20),
        yearly("spent", "2025-03-20", "2026-03-20", percent_off=20),
        yearly("sum", "2025-03-20", **off),
        inherited={"discount": discount("OWN", "2025-06-15", percent_off=10)},
    )
    report = move_in(office)
    assert not section(report, "to look at")

    # Everything from the renewal in March to the end of May. A day costs 1.00 in March and May.
    bills = office.cli("preview 2026-05-31 --json").json["bills"]
    assert {e["account"]: Decimal(e["subtotal"]) - Decimal(e["discount"]) for e in bills} == {
        "always": Decimal("71.10"),
        "inherited": Decimal("71.10"),
        "until": Decimal("48.00"),  # Half price up to 14 May.
        "once": Decimal("47.53"),  # Free up to 14 April.
        "fixed": Decimal("63.20"),
        "next": Decimal("292.00"),
        "spent": Decimal("365.00"),
        "sum": Decimal("358.80"),
    }
    assert not any("approv" in flag or "owed" in flag for e in bills for flag in e["flags"])


@pytest.mark.slow
def test_every_item_and_price_has_its_plan(office, sandbox):
    tiers = [
        {"up_to": 10, "unit_amount_decimal": "0", "flat_amount_decimal": "500"},
        {"up_to": None, "unit_amount_decimal": "0.25"},
    ]
    packs = {"divide_by": 5, "round": "up"}
    calls = price("calls", None, meter="mtr_calls", tiers=tiers, tiers_mode="graduated")
    logins = price("logins", 100, meter="mtr_logins", transform_quantity=packs)
    named = price("odd", 6200, product={"id": "prod_o", "object": "product", "name": 'A "B" \\ é'})
    lapses = {"end_behavior": {"missing_payment_method": "cancel"}}
    trial = {"status": "trialing", "trial_end": noon(MONTH[1]), "trial_settings": lapses}
    sandbox.add_billing(meter("calls"), meter("logins", "count"))
    add(
        office,
        subscription("many", *(item(price(f"n{n}", 3100)) for n in range(12)), period=MONTH),
        subscription("usage", item(calls), item(logins), item(named), period=MONTH),
        subscription("packs", item(price("p", 3100, transform_quantity=packs), 11), period=MONTH),
        subscription(
            "gross", item(TEAM), period=MONTH, default_tax_rates=[VAT | {"inclusive": True}]
        ),
        subscription("deal", item(price("deal", 1550, lookup_key="ours")), period=MONTH),
        subscription("leaving", item(TEAM), period=MONTH, cancel_at_period_end=True),
        subscription("tryer", item(TEAM), period=MONTH, **trial),
    )
    office.config += '[plans.ours]\ncurrency = "GBP"\nfee = "99"\nbilled = "advance"\n'
    office.configure()
    report = move_in(office)
    assert (report["new"], set(section(report, "set to end"))) == (20, {"leaving"})
    assert office.workspace.settings.plans["price_odd"].label == 'A "B" \\ é'
    assert office.sql("SELECT plan, fee FROM subscriptions WHERE account = 'deal'") == [
        ("ours", Decimal("15.50"))
    ]
    office.use("usage", 5000, at="2026-03-14T12:00:00Z")  # Stripe's to bill.
    office.use("usage", 410, at="2026-03-16T12:00:00Z")
    bills = office.cli("preview 2026-03 --json").json["bills"]
    assert {bill["account"]: bill["total"] for bill in bills} == {
        "many": "691.20",  # 17 days of March and all of April cost 48.00.
        "usage": "122.40",
        "packs": "172.80",
        "gross": "48.00",
        "deal": "28.80",
    }


@pytest.mark.slow
def test_a_renewal_at_stripe_is_never_billed_again(office, sandbox):
    sandbox.add_billing(meter("calls"))
    calls = item(price("calls", 10, meter="mtr_calls"))
    once = [discount("ONCE", "2026-02-20", percent_off=50, duration="once")]
    add(office, subscription("acme", item(TEAM), calls, period=MONTH, discounts=once))
    sandbox.add_billing(invoice("acme", "OLD-1", 100, "2026-02-15"))
    move_in(office)
    renewed = {"period": ("2026-03-15", "2026-04-15"), "start_date": noon(MONTH[0])}
    sandbox.add_billing(
        subscription("acme", item(TEAM, 2), calls, **renewed),
        invoice("acme", "OLD-1", 100, "2026-02-15", status="paid"),
    )
    assert "has changed" in office.cli(LINE, expect=1).err
    sandbox.add_billing(subscription("acme", item(TEAM), calls, status="active", **renewed))
    at_stripe(sandbox).update("sub_Acme", {"cancel_at_period_end": True})

    office.run("2026-04-15", expect=3)
    assert "through 2026-04-14" in " ".join(office.cli("check", expect=3).out.split())
    assert "through 2026-04-14" in str(office.cli("doctor --json --quick", expect=None).json)
    report = office.cli(f"{LINE} --json").json
    assert "OLD-1" in section(report, "no longer has")["acme"]
    assert office.sql("SELECT first_day FROM subscriptions WHERE plan = 'price_calls'") == [
        (date(2026, 4, 15),)
    ]
    office.cli("redraft acme 2026-04-15 --by ann", expect=None)
    office.run("2026-04-15", expect=None)
    assert office.paid() == [("acme", 1984)]  # 16 of April's 30 days, with the coupon used up.


@pytest.mark.slow
def test_only_stripes_own_answer_lets_a_bill_through(office, sandbox):
    add(office, subscription("acme", item(YEARLY), period=YEAR))
    move_in(office)
    office.add("plain")
    sandbox.reset()  # It has no such subscription now.
    sandbox.fault("list_subscriptions", "forbid")
    assert office.run(expect=3)["acme"]["state"] == "held"
    assert office.paid() == [("plain", BASIC_MINOR)]

    sandbox.fault("list_subscriptions", "hold_before")
    run = office.start("run 2026-03")
    sandbox.wait_for_held()
    office.sql("SELECT FROM bills WHERE account = 'acme' FOR UPDATE NOWAIT")  # No lock is held.
    sandbox.release()
    assert run.wait().code == 0
    requests = asked(sandbox, "list_subscriptions")
    assert {each.subject for each in requests} == {"cus_acme"}
    assert [each.status for each in requests] == [403, 200]
    assert office.paid() == [("acme", 43800), ("plain", BASIC_MINOR)]


@pytest.mark.slow
def test_an_outage_is_no_answer_but_with_no_key_billing_goes_on(office, sandbox):
    terms = {"collection_method": "send_invoice", "days_until_due": 30}
    add(office, *(subscription(name, item(YEARLY), period=YEAR, **terms) for name in "ab"))
    move_in(office)
    sandbox.fault("list_subscriptions", "outage")
    assert (
        office.cli("run 2026-03 --account a --json", expect=3).json["bills"][0]["state"] == "held"
    )
    assert [each.status for each in asked(sandbox, "list_subscriptions")[-2:]] == [503, 200]

    del office.env["STRIPE_API_KEY"]
    assert {bill["state"] for bill in office.run().values()} == {"invoiced"}


@pytest.mark.slow
def test_all_of_it_can_be_undone_and_imported_again(office, sandbox):
    coupon, terms = discount("A", YEAR[0], percent_off=5), {"collection_method": "send_invoice"}
    acme = subscription("acme", item(YEARLY), period=YEAR, discounts=[coupon], **terms)
    add(office, acme, acme={"balance": -500, "currency": "gbp"})
    sandbox.add_billing(invoice("acme", "OLD-1", 43200, YEAR[0]))
    report = move_in(office)
    owed = office.cli("debt --json").json

    for number in (*re.findall(r"undo-import (\d+)", str(report["notices"])), report["id"]):
        office.cli(f"undo-import {number} --by ann")
    assert not office.sql("SELECT FROM subscriptions UNION ALL SELECT FROM adjustments")
    assert office.sql("SELECT collection FROM accounts") == [("automatic",)]
    assert office.cli("debt --json").json != owed

    assert section(office.cli(f"{LINE} --json").json, "that agree") == section(report, "that agree")
    assert office.cli("debt --json").out.count("OLD-1") == str(owed).count("OLD-1") > 0


@pytest.mark.slow
def test_a_period_may_end_before_first_period_or_begin_in_it(office):
    early, late = ("2026-01-15", "2026-02-15"), ("2026-03-10", "2026-04-10")
    tenth_off = [discount("TENTH", late[0], percent_off=10)]
    add(
        office,
        subscription("early", item(TEAM), period=early),
        subscription("first", item(YEARLY), period=("2025-03-01", "2026-03-01")),
        subscription("late", item(TEAM), period=late, discounts=tenth_off),
        subscription("newer", item(YEARLY), period=(late[0], "2027-03-10"), discounts=tenth_off),
    )
    report = move_in(office)
    assert not section(report, "to look at")
    assert set(section(report, "before first_period")) == {"early"}
    assert "early" not in section(report, "to be cancelled")
    bills = office.cli("preview 2026-03 --json").json["bills"]
    due = (each for each in bills if each["total"] != "0.00")
    assert {each["account"]: (each["total"], bool(each["flags"])) for each in due} == {
        "early": ("93.00", True),  # From 15 February, which Stripe may have billed since.
        "first": ("438.00", False),
        "late": ("23.44", False),  # 21 days of April.
    }
